"""Anything with Arrow's stream interface: Arrow tables and data sets, Polars, DuckDB, Lance and Hugging Face data."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError
from daskseed.files.location import Location
from daskseed.sources.formats import is_a
from daskseed.sources.names import positions
from daskseed.sources.options import TABLE_OPTIONS, Options
from daskseed.sources.plan import plan_blocks
from daskseed.sources.schema import RowIds
from daskseed.sources.source import Loaded, Source, bytes_per_row, check_not_empty
from daskseed.sources.tables.arrow import column_values, pa, plain, stored_columns, table_values, with_list_widths
from daskseed.sources.tables.blocks import table_source
from daskseed.sources.tables.columns import HEAD_ROWS, Roles, choose_roles
from daskseed.sources.tables.filters import check_some_match, matching_rows
from daskseed.sources.tables.spool import Batch, serialized, spooled_source

_BATCH_ROWS = 8192


def open_arrow(data: Any, options: Options) -> Source:
    options.allow("an Arrow table", *TABLE_OPTIONS)
    if is_a(data, "pyarrow:Table", "pyarrow:RecordBatch", "polars:DataFrame"):
        return _open_table(pa.table(data), options)
    with Location(f"<{type(data).__name__}>").reading():
        return open_stream(type(data).__name__, ((None, batch) for batch in _stream(data, options)), options)


def _wanted(names: Sequence[str], options: Options) -> list[str]:
    """The columns to ask a lazy table for. All of them, unless the options name each one that is used."""
    filtered = [name for group in options.filters or () for name, _, _ in group]
    asked = [*(options.columns or ()), *(options.id or ()), *filter(None, [options.weight]), *filtered]
    places = set(positions(asked, names))
    return [name for i, name in enumerate(names) if i in places or None in places or options.columns is None]


def _stream(data: Any, options: Options) -> Iterator[Any]:
    """The table in batches. Lazy tables differ only in how they are asked for a stream."""
    if is_a(data, "pyarrow.dataset:Dataset"):
        return iter(data.to_batches(columns=_wanted(data.schema.names, options), batch_size=_BATCH_ROWS))
    if is_a(data, "polars:LazyFrame"):
        import polars

        names = data.collect_schema().names()
        chosen = polars.nth([names.index(name) for name in _wanted(names, options)])  # a name could read as a pattern
        return map(pa.table, data.select(chosen).collect_batches(chunk_size=_BATCH_ROWS))
    if is_a(data, "datasets:Dataset", "datasets:IterableDataset"):
        shown = getattr(data, "format", {})
        if shown.get("type") == "custom":
            raise ArgumentError(
                "the data set has a transform, which only its own rows apply; use its map method instead."
            )
        if shown.get("columns") and not shown["output_all_columns"]:
            data = data.select_columns(shown["columns"])
        chosen = data.select_columns(_wanted(data.column_names, options)) if data.column_names else data
        return iter(chosen.with_format("arrow").iter(_BATCH_ROWS))
    if hasattr(data, "to_arrow_reader"):  # DuckDB's own batches have a million rows
        return iter(data.to_arrow_reader(_BATCH_ROWS))
    return iter(pa.RecordBatchReader.from_stream(data))


def arrow_roles(first: Any, options: Options) -> Roles:
    columns = stored_columns(first.schema)
    return choose_roles(columns, options, lambda column: column_values(first[column.name][:HEAD_ROWS], column, 0))


def _chosen(table: Any, roles: Roles) -> tuple[Any, np.ndarray | None]:
    """The columns that are used, in plain types, of the rows that meet any filters; and then those rows' places."""
    features = set(roles.names)
    columns = {name: table[name] for name in roles.all_names}
    chosen = pa.table({name: c if name in features else plain(c) for name, c in columns.items()})
    rows = matching_rows(table, roles.filters) if roles.filters else None
    return chosen if rows is None else chosen.take(rows), rows


def _weights(table: Any, roles: Roles) -> np.ndarray | None:
    return None if roles.weight is None else table_values(table, roles.of_weight(), 0).ravel()


def open_stream(
    kind: str,
    stream: Iterator[tuple[str | None, Any]],
    options: Options,
    widen: Callable[[Roles], Roles] = lambda roles: roles,
) -> Source:
    """A stream has no random access and no known length, so the one read that counts it also spools it.

    It gives each Arrow batch with the name of its file, if it has one.
    """
    stream = (item for item in stream if len(item[1]))
    held = list(itertools.islice(stream, 1))
    check_not_empty(len(held), len(held) and 1)

    def looking_ahead(name: str) -> Iterator[Any]:
        yield from [batch for _, batch in held]
        for item in stream:
            held.append(item)
            yield item[1]

    roles = with_list_widths(widen(arrow_roles(held[0][1], options)), looking_ahead)

    def batches() -> Iterator[Batch]:
        first_row = 0
        seen: Counter[str | None] = Counter()
        for file, batch in itertools.chain(held, stream):
            table, rows = _chosen(batch, roles)
            values = table_values(table, roles, first_row)
            ids = {name: table[name] for name in roles.ids}
            places = seen[file] + (np.arange(len(batch)) if rows is None else rows)
            yield Batch(values, ids, _weights(table, roles), file, places)
            first_row += len(table)
            seen[file] += len(batch)

    return spooled_source(kind, batches(), roles)


@dataclass(frozen=True)
class _Slice:
    """Some rows of a table in memory. Arrow would pickle the whole table with each slice."""

    start: int
    table: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_slice, (self.start, serialized(self.table))


def _unpickled_slice(start: int, data: Any) -> _Slice:
    return _Slice(start, pa.ipc.open_stream(data).read_all())


@dataclass(frozen=True)
class _LoadSlice:
    roles: Roles

    def __call__(self, piece: _Slice, offsets: np.ndarray | None) -> Loaded:
        return Loaded(table_values(piece.table, self.roles, piece.start)).take(offsets)

    def ids(self, piece: _Slice) -> RowIds:
        return RowIds({name: piece.table[name] for name in self.roles.ids})


def _open_table(table: Any, options: Options) -> Source:
    check_not_empty(*table.shape)
    roles = with_list_widths(arrow_roles(table, options), lambda name: table.select([name]).to_batches())
    chosen, _ = _chosen(table, roles)
    check_some_match(len(chosen), roles.filters)
    plan = plan_blocks([len(chosen)], [1], bytes_per_row(roles.dtype, roles.width))
    load = _LoadSlice(roles)

    def piece(block: int) -> _Slice:
        (rows,) = plan.region(block)
        return _Slice(rows.start, chosen[rows])

    weights = _weights(chosen, roles)
    return table_source("Arrow table", plan, load, piece, roles.schema(), weights=weights, in_memory=True, shipped=True)
