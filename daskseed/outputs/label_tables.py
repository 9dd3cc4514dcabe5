"""Labels and other results as a table, beside each row's ids: a folder of Parquet files, or one CSV file."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.extras import require
from daskseed.files.draft import Draft, Place
from daskseed.files.kinds import Kind, beside
from daskseed.files.location import Location
from daskseed.files.output import Output
from daskseed.files.spreadsheet import FORMULA, HARMLESS_ID, as_text
from daskseed.outputs.labels import Request, check_rows_are_known
from daskseed.outputs.parquet_parts import pa, parquet, part_name, write_part
from daskseed.outputs.row_tables import RowTables
from daskseed.summaries.block import Block, Reduction
from daskseed.summaries.profiles import as_objects

logger = logging.getLogger("daskseed")

# S3 takes an object in at most 10,000 parts.
_MOST_UPLOADS = 9000
_LEAST_UPLOAD_BYTES = 50 * 2**20


@dataclass
class _WriteParts(Reduction[None]):
    folder: Place
    tables: RowTables
    title = "writing labels"

    def summarize(self, block: Block) -> None:
        write_part(self.folder / part_name(sum(part.start for part in block.region)), self.tables(block)[0])

    def merge(self, summaries: Sequence[None]) -> None:
        return None


WriteParts: TypeAlias = Callable[[Place, Place], list[Place]]
"""Has the tasks write Parquet files in a folder, and lists them in order. It is given a scratch folder too."""


def _write_parts(job: Job, request: Request, folder: Place, scratch: Place) -> list[Place]:
    if request.grouped:
        from daskseed.outputs.grouping import write_grouped

        return write_grouped(job, RowTables.of(job, request), folder, scratch)
    job.read(_WriteParts(folder, RowTables.of(job, request)))
    return block_parts(job, folder)


def block_parts(job: Job, folder: Place) -> list[Place]:
    """The part of each block, for rows along one axis. Any other axes have the length 1."""
    return [folder / part_name(start) for start in max(job.source.plan.edges, key=max)[:-1].tolist()]


def write_parquet(job: Job, request: Request, draft: Draft) -> None:
    _as_parquet(partial(_write_parts, job, request), draft)


def write_csv(job: Job, request: Request, draft: Draft) -> None:
    _as_csv(partial(_write_parts, job, request), draft)


def table_output(job: Job, location: Location, kind: Kind, overwrite: bool) -> Output:
    """The output for a table of another kind than labels, with the ids of the data's rows."""
    schema = job.source.schema
    output = Output(
        location,
        beside(kind, {*schema.id_names, *map(str, schema.grid.dims if schema.grid else ())}),
        overwrite,
        job.source.origin.inputs,
    )
    if output.suffix not in ("", ".parquet", ".csv"):
        raise ArgumentError(f"the result is a table, not {output.suffix}; end the output's name in .parquet or .csv.")
    if len(job.source.plan.shape) > 1:
        raise ArgumentError("the rows of a cube have no place in such a table; pass a 2-D array or a table.")
    check_rows_are_known(job)
    return output


def write_table(output: Output, write_parts: WriteParts) -> None:
    with output.drafting() as draft:
        (_as_csv if output.suffix == ".csv" else _as_parquet)(write_parts, draft)
        output.commit(draft)


def _written(write_parts: WriteParts, folder: Place, draft: Draft) -> list[Place]:
    return write_parts(folder.make_folder(), (draft.scratch / "blocks").make_folder())


def _row_groups(parts: Sequence[Place]) -> Iterator[Any]:
    for part in parts:
        with part.open("rb") as file:
            reader = parquet.ParquetFile(file)
            yield from map(reader.read_row_group, range(reader.num_row_groups))


def _as_parquet(write_parts: WriteParts, draft: Draft) -> None:
    if not draft.folder.location.remote:
        _written(write_parts, draft.folder, draft)
        return
    # Only a single object can be replaced in one step.
    groups = _row_groups(_written(write_parts, draft.scratch, draft))
    upload_bytes = max(draft.scratch.location.fs.du(draft.scratch.path) // _MOST_UPLOADS, _LEAST_UPLOAD_BYTES)
    first = next(groups)
    with (
        (draft.folder.make_folder() / part_name(0)).open("wb", block_size=upload_bytes) as file,
        parquet.ParquetWriter(file, first.schema, write_page_checksum=True) as writer,
    ):
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)


def _as_csv(write_parts: WriteParts, draft: Draft) -> None:
    csv = require("pyarrow.csv", "tables")
    n_guarded = 0
    with open(draft.path, "wb") as file:
        for group in _row_groups(_written(write_parts, draft.scratch, draft)):
            table, count = for_spreadsheet(group)
            csv.write_csv(table, file, csv.WriteOptions(include_header=not file.tell()))
            n_guarded += count
    if n_guarded:
        logger.warning(
            "%d ids start like a formula, and have an apostrophe before them; Parquet keeps them.", n_guarded
        )


def for_spreadsheet(table: Any) -> tuple[Any, int]:
    """A table with a column for each item of a list of fixed length, and with no text that would run as a formula.

    The number is that of the cells that got an apostrophe.
    """
    n_guarded = 0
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
            guarded = compute.if_else(compute.match_substring_regex(values, HARMLESS_ID), values, guarded)
            n_guarded += compute.sum(compute.not_equal(guarded, values), min_count=0).as_py()
            values = guarded
        columns.append((name, values))
    return pa.table([values for _, values in columns], [as_text(name) for name, _ in columns]), n_guarded


def _cell(item: Any) -> str | None:
    return item.hex() if isinstance(item, bytes) else None if item is None else str(item)
