"""Parquet files and folders, read by row group."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from daskseed.errors import DataError
from daskseed.extras import require
from daskseed.sources.arrow import column_values, describe, first_length, pa
from daskseed.sources.columns import HEAD_ROWS, Column, Features, choose_features
from daskseed.sources.location import Location
from daskseed.sources.plan import plan_blocks
from daskseed.sources.source import Loaded, Options, Source, bytes_per_row, check_not_empty, listing


class _Group(NamedTuple):
    file: int
    index: int  # type: ignore[assignment]
    start: int
    rows: int


@contextmanager
def _opened(location: Location, path: str, footer: Any = None) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "tables")
    with location.reading(path), ExitStack() as stack:
        file = stack.enter_context(location.fs.open(path, cache_type="none") if location.remote else pa.OSFile(path))
        yield parquet.ParquetFile(file, metadata=footer, page_checksum_verification=True, pre_buffer=location.remote)


@lru_cache(maxsize=4)
def _footer(location: Location, path: str, version: str) -> Any:
    """A footer grows with its file, so it is not parsed again for each block. `version` changes with the file."""
    with _opened(location, path) as file:
        return file.metadata


@dataclass(frozen=True, repr=False)
class _ReadGroups:
    location: Location
    paths: Sequence[str]
    features: Features
    with_ids: bool = False

    def __call__(self, groups: Sequence[_Group], offsets: np.ndarray | None) -> Loaded:
        if offsets is not None:
            # Only the groups that hold wanted rows are read.
            owners = np.searchsorted([group.start for group in groups], groups[0].start + offsets, "right") - 1
            unread = np.array([0 if i in owners else group.rows for i, group in enumerate(groups)])
            groups, offsets = [groups[i] for i in np.unique(owners)], offsets - np.cumsum(unread)[owners]
        id_names = [self.features.id_name] if self.with_ids and self.features.id_name else []
        parts, ids = [], []
        for file_number, own in itertools.groupby(groups, lambda group: group.file):
            location, path = self.location, self.paths[file_number]
            with (
                location.reading(path),
                _opened(location, path, _footer(location, path, location.fs.ukey(path))) as file,
            ):
                for group in own:
                    table = file.read_row_group(group.index, self.features.names + id_names, use_threads=False)
                    parts.append(self._matrix(table, group.start))
                    ids += [chunk for name in id_names for chunk in table[name].chunks]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return Loaded(values, ids=pa.chunked_array(ids) if ids else None).take(offsets)

    def _matrix(self, table: Any, start: int) -> np.ndarray:
        return self.features.matrix(lambda column: column_values(table[column.name], column, start), len(table))


def _read_footer(location: Location, path: str) -> tuple[Any, list[int]]:
    with _opened(location, path) as file:
        return file.schema_arrow, [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]


def _columns(schema: Any) -> list[Column]:
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    return [describe(field.name, field.type, field.name in indexes) for field in schema]


def _batches(location: Location, paths: Sequence[str], names: list[str]) -> Iterator[Any]:
    for path in paths:
        with _opened(location, path) as file:
            for group in range(file.num_row_groups):
                yield from file.iter_batches(HEAD_ROWS, [group], names, use_threads=False)


def _agree(column: Column, schema: Any, name: str) -> Column:
    """The column, in a type that also holds this file's values."""
    kind = schema.field(column.name).type if column.name in schema.names else None
    if kind is not None and pa.types.is_null(kind) and not column.is_list:
        return column
    other = None if kind is None else describe(column.name, kind)
    if other is None or other.dtype is None or column.dtype is None or other.is_list != column.is_list:
        raise DataError(
            f"column {column.name!r} is absent from {name}, or of another kind there; make the files agree."
        )
    return replace(column, dtype=np.result_type(column.dtype, other.dtype))


def open_parquet(location: Location, paths: Sequence[str], options: Options) -> Source:
    footers = [
        (path, *footer)
        for path, footer in zip(paths, location.each(_read_footer, paths), strict=True)
        if any(footer[1])
    ]
    check_not_empty(len(footers), len(footers) and 1)
    paths, first = [path for path, _, _ in footers], footers[0][1]
    columns = _columns(first)
    whole = [c.name for c in columns if not c.is_list and c.dtype is not None and c.dtype.kind in "iu"]
    head = cache(lambda: next(_batches(location, paths, whole)))
    features = choose_features(columns, options, lambda column: column_values(head()[column.name], column, 0))

    chosen = list(features.columns)
    for path, schema, _ in footers:
        if not schema.equals(first):
            name = location.describe(path)
            chosen = [_agree(column, schema, name) for column in chosen]
            extra = [c.name for c in _columns(schema) if c.name not in first.names and not c.is_index]
            if (extra and options.columns is None) or (features.id_name and features.id_name not in schema.names):
                raise DataError(
                    f"{name} has other columns than the first file: {listing(schema.names)}; make the files agree."
                )
    for i, column in enumerate(chosen):
        if not column.width:
            lengths = (first_length(batch[column.name]) for batch in _batches(location, paths, [column.name]))
            chosen[i] = replace(column, width=next(filter(None, lengths), 0))
            check_not_empty(1, chosen[i].width)
    features = replace(features, columns=tuple(chosen))

    sizes = [(file, index, rows) for file, footer in enumerate(footers) for index, rows in enumerate(footer[2]) if rows]
    starts = np.cumsum([0, *(rows for _, _, rows in sizes)])
    groups = [_Group(file, index, int(start), rows) for (file, index, rows), start in zip(sizes, starts, strict=False)]
    plan = plan_blocks(
        [int(starts[-1])], [[group.rows for group in groups]], bytes_per_row(features.dtype, features.width)
    )
    firsts, load = np.searchsorted(starts, plan.edges[0]), _ReadGroups(location, paths, features)
    source = Source(
        "Parquet",
        plan,
        features.width,
        features.dtype,
        lambda block: groups[firsts[block] : firsts[block + 1]],
        load,
        remote=location.remote,
    )
    return features.describe(source, replace(load, with_ids=True))
