"""The table of `describe`, as a file."""

import datetime
from typing import Any

from daskseed.extras import require
from daskseed.files.output import Output
from daskseed.outputs.label_tables import for_spreadsheet
from daskseed.outputs.parquet_parts import pa, parquet

_PLAIN_IDS = (str, bytes, int, float, datetime.date, type(None))


def write_profiles(output: Output, profiles: Any) -> None:
    # An id that Arrow has no type for, such as one of several columns, becomes text; in CSV, so does each list of ids.
    examples = [[id if isinstance(id, _PLAIN_IDS) else str(id) for id in ids] for ids in profiles["examples"]]
    cells = examples if output.suffix == ".parquet" else ["; ".join(map(str, ids)) for ids in examples]
    # Arrow takes Python's whole numbers for int64, which a hash may exceed.
    is_unsigned = cells is examples and any(isinstance(id, int) and id >= 2**63 for ids in examples for id in ids)
    table = pa.Table.from_pandas(profiles.drop(columns="examples").reset_index(), preserve_index=False)
    table = table.append_column("examples", pa.array(cells, pa.list_(pa.uint64()) if is_unsigned else None))
    with output.drafting() as draft:
        if output.suffix == ".parquet":
            parquet.write_table(table, draft.path)
        else:
            require("pyarrow.csv", "tables").write_csv(for_spreadsheet(table)[0], draft.path)
        output.commit(draft)
