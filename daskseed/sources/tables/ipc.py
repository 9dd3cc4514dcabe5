"""Arrow IPC files, which Feather files are too. A task maps its file, and takes its batches."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskseed.files.location import File, for_each
from daskseed.sources.options import TABLE_OPTIONS, Options
from daskseed.sources.plan import block_rows, plan_parts
from daskseed.sources.schema import RowIds, pieces_of
from daskseed.sources.source import Loaded, Source, bytes_per_row, check_not_empty
from daskseed.sources.tables.arrow import agreed, pa, plain, table_values, take, with_list_widths
from daskseed.sources.tables.blocks import table_source
from daskseed.sources.tables.columns import Roles
from daskseed.sources.tables.filters import check_some_match, matching_rows
from daskseed.sources.tables.streams import arrow_roles, open_stream


@contextmanager
def _reader(file: File, names: Sequence[str] | None = None) -> Iterator[Any]:
    """A reader that decodes only the named columns. It copies those, even where it could map all the columns."""
    with file.reading(), file.open() if file.remote else pa.memory_map(file.path) as stream:
        schema = pa.ipc.open_file(stream).schema
        fields = sorted(map(schema.get_field_index, names or ()))
        yield pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False))


def _tables(file: File, names: Sequence[str] | None = None) -> Iterator[Any]:
    with _reader(file, names) as reader:
        for number in range(reader.num_record_batches):
            yield pa.table(reader.get_batch(number))


class _Run(NamedTuple):
    """Some consecutive rows of a batch, before any filter."""

    file: File
    batch: int
    offset: int
    length: int
    first_in_file: int


@dataclass(frozen=True)
class _ReadRuns:
    roles: Roles
    is_mapped: bool

    def _rows(self, runs: Sequence[_Run], names: Sequence[str]) -> Iterator[tuple[_Run, Any, np.ndarray]]:
        """For each run: its rows that meet the filters, and their numbers in the file."""
        needed = list(dict.fromkeys([*names, *self.roles.filter_names]))
        for file, own in itertools.groupby(runs, lambda run: run.file):
            with _reader(file, None if self.is_mapped else needed) as reader:
                for run in own:
                    table = pa.table(reader.get_batch(run.batch).slice(run.offset, run.length)).select(needed)
                    if self.roles.filters:
                        rows = matching_rows(table, self.roles.filters)
                        yield run, take(table, rows), rows + run.first_in_file
                    else:
                        yield run, table, np.arange(run.length) + run.first_in_file

    def __call__(self, runs: Sequence[_Run], offsets: np.ndarray | None) -> Loaded:
        parts = [
            table_values(table, self.roles, run.first_in_file) for run, table, _ in self._rows(runs, self.roles.names)
        ]
        return Loaded(parts[0] if len(parts) == 1 else np.concatenate(parts)).take(offsets)

    def ids(self, runs: Sequence[_Run]) -> RowIds:
        _, tables, rows = zip(*self._rows(runs, self.roles.ids or self.roles.names[:1]), strict=True)
        columns = {
            name: pa.chunked_array([chunk for table in tables for chunk in plain(table[name]).chunks])
            for name in self.roles.ids
        }
        files = np.repeat(np.array([run.file.name for run in runs], object), list(map(len, rows)))
        return RowIds(columns, files, np.concatenate(rows))


def _is_mapped(file: File) -> bool:
    """Whether batches are used where they lie in the file. If they are decompressed or fetched, each comes whole."""
    with _reader(file) as reader:
        columns = reader.get_batch(0).columns if reader.num_record_batches and not file.remote else []
        return bool(columns) and not any(part.is_mutable for column in columns for part in column.buffers() if part)


def _runs(file: File, roles: Roles, is_mapped: bool) -> list[tuple[_Run, int]]:
    """A file's batches in runs, of up to a block if they can be cut, and how many rows of each meet the filters."""
    step = block_rows(bytes_per_row(roles.dtype, roles.width))
    with _reader(file) as reader:
        schema = reader.schema
    # Arrow has no count of a batch's rows, so the narrowest column gives it.
    narrowest = min(schema, key=lambda field: field.type.bit_width if pa.types.is_primitive(field.type) else 2**30)
    runs = []
    start = 0
    for number, table in enumerate(_tables(file, None if is_mapped else roles.filter_names or [narrowest.name])):
        length = step if is_mapped else max(len(table), 1)
        for offset in range(0, len(table), length):
            part = table.slice(offset, length)
            count = len(matching_rows(part, roles.filters)) if roles.filters else len(part)
            runs += [(_Run(file, number, offset, len(part), start + offset), count)] * (count > 0)
        start += len(table)
    return runs


def _streamed(files: Sequence[File]) -> Iterator[tuple[str, Any]]:
    for file in files:
        with file.reading(), file.open() as stream:
            yield from (
                (file.name, batch) for batch in (_tables(file) if _has_footer(file) else pa.ipc.open_stream(stream))
            )


def _has_footer(file: File) -> bool:
    return file.read(0, 6) == b"ARROW1"


def _schema(file: File) -> Any:
    with file.reading(), file.open() as stream:
        return (pa.ipc.open_file if _has_footer(file) else pa.ipc.open_stream)(stream).schema


def _of_all_files(files: Sequence[File], options: Options, roles: Roles) -> Roles:
    schemas = for_each(_schema, files)
    for file, schema in zip(files, schemas, strict=True):
        roles = agreed(roles, file.name, schema, schemas[0], options)
    return roles


def open_ipc(files: Sequence[File], options: Options) -> Source:
    options.allow("an Arrow file", *TABLE_OPTIONS)
    if not all(for_each(_has_footer, files)):  # the stream format can be read only from its start
        return open_stream("Arrow IPC stream", _streamed(files), options, partial(_of_all_files, files, options))

    def tables(names: Sequence[str] | None = None) -> Iterator[Any]:
        return (table for file in files for table in _tables(file, names) if len(table))

    first = next(tables(), None)
    check_not_empty(first is not None, first is not None)
    roles = with_list_widths(_of_all_files(files, options, arrow_roles(first, options)), lambda name: tables([name]))
    is_mapped = _is_mapped(files[0])
    counted = [run for runs in for_each(lambda file: _runs(file, roles, is_mapped), files) for run in runs]
    check_some_match(len(counted), roles.filters)
    runs, lengths = zip(*counted, strict=True)
    plan, spans = plan_parts(lengths, bytes_per_row(roles.dtype, roles.width))
    schema = roles.schema(pieces=pieces_of((run.file.name for run in runs), lengths))
    load = _ReadRuns(roles, is_mapped)
    return table_source("Arrow IPC", plan, load, lambda block: runs[spans[block]], schema, remote=files[0].remote)
