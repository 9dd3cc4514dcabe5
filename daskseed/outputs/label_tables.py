"""Labels as a table, beside each row's ids: a folder of Parquet files, or one CSV file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from daskseed.engine.job import Job
from daskseed.extras import require
from daskseed.files.draft import Draft, Place
from daskseed.files.spreadsheet import FORMULA, SIGNED_NUMBER, as_text
from daskseed.outputs.labels import Request
from daskseed.outputs.parquet_parts import pa, parquet, part_name, write_part
from daskseed.outputs.row_tables import RowTables
from daskseed.summaries.block import Block, Reduction
from daskseed.summaries.profiles import as_objects


@dataclass
class _WriteParts(Reduction[None]):
    folder: Place
    tables: RowTables
    title = "writing labels"

    def summarize(self, block: Block) -> None:
        write_part(self.folder / part_name(block.region[0].start), self.tables(block)[0])

    def merge(self, summaries: Sequence[None]) -> None:
        return None


def _write_parts(job: Job, request: Request, folder: Place, draft: Draft) -> list[Place]:
    """Have the tasks write Parquet files, and list them in order."""
    folder.make_folder()
    if request.grouped:
        from daskseed.outputs.grouping import write_grouped

        return write_grouped(job, RowTables.of(job, request), folder, (draft.scratch / "blocks").make_folder())
    job.read(_WriteParts(folder, RowTables.of(job, request)))
    return [folder / part_name(start) for start in job.source.plan.edges[0][:-1].tolist()]


def _row_groups(parts: Sequence[Place]) -> Iterator[Any]:
    for part in parts:
        with part.open("rb") as file:
            reader = parquet.ParquetFile(file)
            yield from map(reader.read_row_group, range(reader.num_row_groups))


def write_parquet(job: Job, request: Request, draft: Draft) -> None:
    if not draft.folder.location.remote:
        _write_parts(job, request, draft.folder, draft)
        return
    # Only a single object can be replaced in one step.
    groups = _row_groups(_write_parts(job, request, draft.scratch, draft))
    first = next(groups)
    with (
        (draft.folder.make_folder() / part_name(0)).open("wb") as file,
        parquet.ParquetWriter(file, first.schema, write_page_checksum=True) as writer,
    ):
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)


def write_csv(job: Job, request: Request, draft: Draft) -> None:
    csv = require("pyarrow.csv", "tables")
    with open(draft.path, "wb") as file:
        for group in _row_groups(_write_parts(job, request, draft.scratch, draft)):
            csv.write_csv(for_spreadsheet(group), file, csv.WriteOptions(include_header=not file.tell()))


def for_spreadsheet(table: Any) -> Any:
    """A table with a column for each item of a list of fixed length, and with no text that would run as a formula."""
    compute = require("pyarrow.compute", "tables")
    columns = []
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_fixed_size_list(values.type):
            columns += [(f"{name}[{i}]", compute.list_element(values, i)) for i in range(values.type.list_size)]
            continue
        if pa.types.is_nested(values.type) or "binary" in str(values.type) or hasattr(values.type, "storage_type"):
            values = pa.array([_cell(item) for item in as_objects(values)], pa.string())
        if "string" in str(values.type):
            values = values.cast(pa.large_string())
            guarded = compute.replace_substring_regex(values, FORMULA, r"'\1")
            values = compute.if_else(compute.match_substring_regex(values, SIGNED_NUMBER), values, guarded)
        columns.append((name, values))
    return pa.table([values for _, values in columns], [as_text(name) for name, _ in columns])


def _cell(item: Any) -> str | None:
    return item.hex() if isinstance(item, bytes) else None if item is None else str(item)
