"""Reading the row groups of Parquet files, in a task."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from daskseed.extras import require
from daskseed.files.fetching import fetch_ranges
from daskseed.files.location import File
from daskseed.sources.plan import block_rows
from daskseed.sources.schema import RowIds
from daskseed.sources.source import Loaded, bytes_per_row
from daskseed.sources.tables import filters as filtering
from daskseed.sources.tables.arrow import pa, plain_type, table_values, take
from daskseed.sources.tables.columns import Roles

parquet = require("pyarrow.parquet", "tables")

_BUFFER_BYTES = 2**20
_MOST_GAP_BYTES = 2**12
_FILES_AT_ONCE = 8
_PARTS_OF_BLOCK = 8


class Group(NamedTuple):
    """A row group, and where its rows that meet the filters lie in the data."""

    part: int
    number: int
    start: int
    rows: int


@dataclass(frozen=True, eq=False)
class Part:
    """A file, and the columns that it does not store."""

    file: File
    constants: Any  # a one-row table of the values in its folders' names
    range_index: dict[str, Any] | None = None  # pandas keeps a named RangeIndex as its start and step

    @property
    def added_names(self) -> list[str]:
        return self.constants.column_names + ([str(self.range_index["name"])] if self.range_index else [])

    def filters(self, roles: Roles) -> filtering.Filters | None:
        return None if roles.filters is None else filtering.given(roles.filters, self.constants)

    def added(self, name: str, rows_in_file: np.ndarray) -> Any:
        if self.range_index and name not in self.constants.column_names:
            return pa.array(self.range_index["start"] + self.range_index["step"] * rows_in_file)
        return pa.repeat(self.constants[name][0], len(rows_in_file))


class Footer(NamedTuple):
    metadata: Any
    schema: Any  # as the batches will have it; the metadata's own schema takes a UUID for bytes


def footer(file: File) -> Footer:
    """A footer grows with its file, so it is parsed once for each opening of the data, and not for each block."""
    return _footer(file, file.location.token)


@lru_cache(maxsize=16)
def _footer(file: File, token: str) -> Footer:
    with file.reading(), file.open(cache_type="none") if file.remote else pa.OSFile(file.path) as stream:
        reader = parquet.ParquetFile(stream)
        return Footer(reader.metadata, reader.schema_arrow)


def _fetch(file: File, metadata: Any, groups: Sequence[int], names: Sequence[str]) -> dict[tuple[int, int], bytes]:
    """The bytes of some columns of some groups."""
    paths = [metadata.schema.column(i).path for i in range(metadata.num_columns)]
    prefixes = tuple(f"{name}." for name in names)
    leaves = [i for i, path in enumerate(paths) if f"{path}.".startswith(prefixes)]
    chunks = [metadata.row_group(group).column(leaf) for group in groups for leaf in leaves]
    starts = [min(chunk.dictionary_page_offset or file.size, chunk.data_page_offset) for chunk in chunks]
    stops = [start + chunk.total_compressed_size for start, chunk in zip(starts, chunks, strict=True)]
    return fetch_ranges(file, starts, stops, _MOST_GAP_BYTES)


def _rows_in_file(metadata: Any, groups: Sequence[int]) -> np.ndarray:
    starts = np.cumsum([0, *(metadata.row_group(i).num_rows for i in range(max(groups) + 1))])
    return np.concatenate([np.arange(starts[group], starts[group + 1]) for group in groups])


def batches(part: Part, groups: Sequence[int], names: Sequence[str], size: int, prefetch: bool = True) -> Iterator[Any]:
    """Some columns of some groups, as tables of up to `size` rows. A large group is never decoded whole."""
    file = part.file
    metadata = footer(file).metadata
    added = [name for name in names if name in part.added_names]
    stored = [name for name in names if name not in added]
    rows_in_file = _rows_in_file(metadata, groups) if added else np.empty(0, np.int64)
    with file.reading(), ExitStack() as stack:
        if file.remote and prefetch and stored:
            known = {"data": _fetch(file, metadata, groups, stored), "strict": False}
            stream = stack.enter_context(file.open(cache_type="parts", cache_options=known))
        else:
            stream = stack.enter_context(file.open(cache_type="none") if file.remote else pa.OSFile(file.path))
        reader = parquet.ParquetFile(
            stream, metadata=metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        for batch in reader.iter_batches(size, groups, stored, use_threads=False):
            columns = {name: batch[name] for name in stored}
            columns |= {name: part.added(name, rows_in_file[: len(batch)]) for name in added}
            rows_in_file = rows_in_file[len(batch) :]
            yield pa.table(columns)


@dataclass(frozen=True, repr=False)
class ReadGroups:
    parts: Sequence[Part]
    roles: Roles
    id_types: dict[str, Any]

    def __call__(self, groups: Sequence[Group], offsets: np.ndarray | None) -> Loaded:
        if offsets is not None:
            # Only the groups that hold wanted rows are read.
            owners = np.searchsorted([group.start for group in groups], groups[0].start + offsets, "right") - 1
            unread = np.array([0 if i in owners else group.rows for i, group in enumerate(groups)])
            offsets = offsets - np.cumsum(unread)[owners]
            groups = [groups[i] for i in np.unique(owners)]
        n_rows = sum(group.rows for group in groups)
        values = None
        filled = 0
        for table in self._tables(groups, self.roles.names):
            some = table_values(table, self.roles, groups[0].start + filled)
            if len(some) == n_rows:
                return Loaded(some).take(offsets)
            if values is None:
                values = np.empty((n_rows, self.roles.width), self.roles.dtype, "F" if np.isfortran(some) else "C")
            values[filled : filled + len(some)] = some
            filled += len(some)
        return Loaded(values if values is None else values[:filled]).take(offsets)

    def _by_file(self, groups: Sequence[Group]) -> list[tuple[Part, list[int]]]:
        runs = itertools.groupby(groups, lambda group: group.part)
        return [(self.parts[part], [group.number for group in own]) for part, own in runs]

    def _tables(self, groups: Sequence[Group], names: Sequence[str]) -> Iterator[Any]:
        """These columns of the rows that meet the filters, a part at a time."""
        size = block_rows(bytes_per_row(self.roles.dtype, self.roles.width))
        if sum(group.rows for group in groups) > size:  # one large group, which is decoded a little at a time
            size = max(1, size // _PARTS_OF_BLOCK)

        def of_file(part: Part, numbers: list[int]) -> Iterator[Any]:
            filters = part.filters(self.roles)
            needed = names if filters is None else list(dict.fromkeys([*names, *self.roles.filter_names]))
            for table in batches(part, numbers, needed, size):
                yield table if filters is None else take(table, filtering.matching_rows(table, filters))

        files = self._by_file(groups)
        if len(files) > 1 and files[0][0].file.remote:
            with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
                yield from itertools.chain.from_iterable(pool.map(lambda file: list(of_file(*file)), files))
        else:
            yield from itertools.chain.from_iterable(itertools.starmap(of_file, files))

    def ids(self, groups: Sequence[Group]) -> RowIds:
        names = []
        rows = []
        for part, numbers in self._by_file(groups):
            own = _rows_in_file(footer(part.file).metadata, numbers)
            if filters := part.filters(self.roles):
                table = pa.concat_tables(batches(part, numbers, self.roles.filter_names, len(own)))
                own = own[filtering.matching_rows(table, filters)]
            names.append(np.full(len(own), part.file.name, object))
            rows.append(own)
        tables = list(self._tables(groups, self.roles.ids)) if self.roles.ids else []
        columns = {name: self._id_column(name, [table[name] for table in tables]) for name in self.roles.ids}
        return RowIds(columns, np.concatenate(names), np.concatenate(rows))

    def _id_column(self, name: str, parts: Sequence[Any]) -> Any:
        kind = self.id_types.get(name) or plain_type(parts[0].type)
        return pa.chunked_array([chunk for part in parts for chunk in part.cast(kind).chunks], kind)
