"""The table of `describe`, as a file."""

from collections.abc import Iterable
from typing import Any

from daskseed.errors import ArgumentError
from daskseed.extras import require
from daskseed.files.kinds import PLAIN
from daskseed.files.output import Output
from daskseed.outputs.label_tables import for_spreadsheet
from daskseed.outputs.parquet_parts import pa, parquet


def profiles_output(path: str, overwrite: bool, inputs: Iterable[str]) -> Output:
    output = Output(path, PLAIN, overwrite, inputs)
    if output.suffix not in (".csv", ".parquet"):
        raise ArgumentError(f"cannot tell a format from the output's name, {path}; end it in .csv or .parquet.")
    return output


def write_profiles(output: Output, profiles: Any) -> None:
    # An id of several columns has no one type, so it becomes text; and in CSV, so does each list of ids.
    examples = [[str(id) if isinstance(id, tuple) else id for id in ids] for ids in profiles["examples"]]
    cells = examples if output.suffix == ".parquet" else ["; ".join(map(str, ids)) for ids in examples]
    table = pa.Table.from_pandas(profiles.assign(examples=cells).reset_index(), preserve_index=False)
    with output.drafting() as draft:
        if output.suffix == ".parquet":
            parquet.write_table(table, draft.path)
        else:
            require("pyarrow.csv", "tables").write_csv(for_spreadsheet(table), draft.path)
        output.commit(draft)
