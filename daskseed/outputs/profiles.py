"""The table of `describe`, as a file."""

import datetime
from collections.abc import Iterable
from typing import Any

from daskseed.errors import ArgumentError
from daskseed.extras import require
from daskseed.files.kinds import PLAIN
from daskseed.files.output import Output
from daskseed.outputs.label_tables import for_spreadsheet
from daskseed.outputs.parquet_parts import pa, parquet

_PLAIN_IDS = (str, bytes, int, float, datetime.date, type(None))


def profiles_output(path: str, overwrite: bool, inputs: Iterable[str]) -> Output:
    output = Output(path, PLAIN, overwrite, inputs)
    if output.suffix not in (".csv", ".parquet"):
        raise ArgumentError(f"cannot tell a format from the output's name, {path}; end it in .csv or .parquet.")
    return output


def write_profiles(output: Output, profiles: Any) -> None:
    # An id that Arrow has no type for, such as one of several columns, becomes text; in CSV, so does each list of ids.
    examples = [[id if isinstance(id, _PLAIN_IDS) else str(id) for id in ids] for ids in profiles["examples"]]
    cells = examples if output.suffix == ".parquet" else ["; ".join(map(str, ids)) for ids in examples]
    table = pa.Table.from_pandas(profiles.assign(examples=cells).reset_index(), preserve_index=False)
    with output.drafting() as draft:
        if output.suffix == ".parquet":
            parquet.write_table(table, draft.path)
        else:
            require("pyarrow.csv", "tables").write_csv(for_spreadsheet(table)[0], draft.path)
        output.commit(draft)
