"""Opening Parquet files and folders: their columns, their partitions, and the row groups that a filter leaves."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import unquote

from daskseed.errors import DataError
from daskseed.extras import require
from daskseed.files.location import File, for_each
from daskseed.sources.names import listing, positions
from daskseed.sources.options import ORDER_OPERATORS, TABLE_OPTIONS, Options
from daskseed.sources.plan import plan_parts
from daskseed.sources.schema import pieces_of
from daskseed.sources.source import Source, bytes_per_row, check_not_empty
from daskseed.sources.tables import filters as filtering
from daskseed.sources.tables.arrow import (
    agreed,
    column_values,
    describe,
    is_untyped,
    pa,
    plain_type,
    stored_columns,
    with_list_widths,
)
from daskseed.sources.tables.blocks import table_source
from daskseed.sources.tables.columns import HEAD_ROWS, Column, Roles, choose_roles, may_be_id
from daskseed.sources.tables.parquet_groups import Group, Part, ReadGroups, batches, footer

_PARTITION = re.compile(r"/([^/=]+)=([^/]*)(?=/)")
_PARTITION_TYPES = (
    (pa.int64(), re.compile(r"-?\d{1,18}")),
    (pa.float64(), re.compile(r"-?(0|[1-9]\d{0,14})(\.(0|\d*[1-9]))?(e[-+]\d+)?")),
    (pa.bool_(), re.compile("true|false", re.IGNORECASE)),
)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(files: Sequence[File], options: Options) -> Source:
    options.allow("a Parquet table", *TABLE_OPTIONS)
    parts = _parts(files, options)
    check_not_empty(len(parts), len(parts) and 1)
    schemas = [schema for _, schema, _ in parts]
    first = parts[0][0]
    columns = _columns(first, schemas)

    whole = [column.name for column in columns if may_be_id(column) and not column.is_index]
    head = cache(lambda: next(_small_batches([first], whole)))
    roles = choose_roles(columns, options, lambda column: column_values(head()[column.name], column, 0))
    for part, schema, _ in parts:
        if not schema.equals(schemas[0]):
            roles = agreed(roles, part.file.name, schema, schemas[0], options, part.added_names)
    roles = with_list_widths(roles, lambda name: _small_batches([part for part, _, _ in parts], [name]))

    groups = _groups(parts, roles)
    filtering.check_some_match(len(groups), roles.filters)
    plan, spans = plan_parts([group.rows for group in groups], bytes_per_row(roles.dtype, roles.width))
    load = ReadGroups([part for part, _, _ in parts], roles, _id_types(roles, schemas))
    # pandas stores an index only if it is more than the numbers from 0; Dask stores even that, under this name.
    has_index = any(column.is_index and column.name != "__null_dask_index__" for column in stored_columns(schemas[0]))
    pieces = pieces_of((parts[group.part][0].file.name for group in groups), (group.rows for group in groups))
    schema = roles.schema(has_stored_index=has_index, pieces=pieces)
    remote = any(file.remote for file in files)
    return table_source("Parquet", plan, load, lambda block: groups[spans[block]], schema, remote=remote)


def _partitions(files: Sequence[File]) -> Any:
    """The values in folder names such as lang=en, with a row for each file."""
    found = [{unquote(key): unquote(value) for key, value in _PARTITION.findall(file.path)} for file in files]
    columns = {}
    for key in dict.fromkeys(key for values in found for key in values):
        texts = [None if values.get(key, _NULL_PARTITION) == _NULL_PARTITION else values[key] for values in found]
        distinct = {text for text in texts if text is not None}
        kind = next((kind for kind, form in _PARTITION_TYPES if all(map(form.fullmatch, distinct))), pa.string())
        values = pa.array(texts, pa.string())
        is_code = len(values.cast(kind).unique()) < len(values.unique())  # as 01 beside 1 is
        columns[key] = values if is_code else values.cast(kind)
    return pa.table(columns)


def _parts(files: Sequence[File], options: Options) -> list[tuple[Part, Any, list[int]]]:
    """Each file that has rows, with its schema and the lengths of its row groups.

    A file in a partition that the filters rule out is not even opened.
    """
    partitions = _partitions(files)
    keys = partitions.column_names
    parts = {file: Part(file, partitions.take([i]) if keys else partitions) for i, file in enumerate(files)}
    if options.filters and keys:

        def exact(name: str) -> str:
            (place,) = positions([name], keys)
            return name if place is None else keys[place]

        filters = [[(exact(name), operator, value) for name, operator, value in group] for group in options.filters]
        parts = {file: part for file, part in parts.items() if filtering.given(filters, part.constants) != []}
        filtering.check_some_match(len(parts), options.filters)

    def read_footer(file: File) -> tuple[Part, Any, list[int]]:
        metadata, schema = footer(file)
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = [index for index in indexes if isinstance(index, dict) and index["name"] not in (None, *schema.names)]
        # A part of a frame, such as a partition, keeps the range of the whole, which does not say which rows it has.
        ranges = [own for own in ranges if len(range(own["start"], own["stop"], own["step"])) == metadata.num_rows]
        constants = parts[file].constants.drop_columns([key for key in keys if key in schema.names])
        part = replace(parts[file], constants=constants, range_index=ranges[0] if ranges else None)
        return part, schema, [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]

    return [found for found in for_each(read_footer, list(parts)) if any(found[2])]


def _columns(first: Part, schemas: Sequence[Any]) -> list[Column]:
    """The first file's columns. One that holds only nulls there has the type that a later file gives it."""
    schema = schemas[0]
    for i, field in enumerate(schema):
        if is_untyped(field.type):
            later = (other.field(field.name) for other in schemas if field.name in other.names)
            schema = schema.set(i, next((found for found in later if not is_untyped(found.type)), field))
    columns = stored_columns(schema)
    columns += [describe(field.name, field.type, is_index=True) for field in first.constants.schema]
    if first.range_index:
        columns.append(describe(str(first.range_index["name"]), pa.int64(), is_index=True))
    return columns


def _id_types(roles: Roles, schemas: Sequence[Any]) -> dict[str, Any]:
    """For each stored id column, a type that holds its values in every file."""
    types: dict[str, Any] = {}
    for name in roles.ids:
        kinds = {plain_type(schema.field(name).type) for schema in schemas if name in schema.names}
        try:
            joined = [pa.schema({name: kind}) for kind in kinds]
            types |= {name: pa.unify_schemas(joined, promote_options="permissive").field(0).type} if kinds else {}
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            raise DataError(
                f"the id {name!r} has the types {listing(sorted(map(str, kinds)))} in different files; make them agree."
            ) from None
    return types


def _small_batches(parts: Sequence[Part], names: list[str]) -> Iterator[Any]:
    for part in parts:
        for index in range(footer(part.file).metadata.num_row_groups):
            yield from batches(part, [index], names, HEAD_ROWS, prefetch=False)


def _groups(parts: Sequence[tuple[Part, Any, list[int]]], roles: Roles) -> list[Group]:
    """The row groups that hold some of the data's rows, and how many."""
    by_file = {part.file: (part, schema, lengths) for part, schema, lengths in parts}
    counted = for_each(lambda file: _count_matches(*by_file[file], roles), list(by_file))
    groups = []
    start = 0
    for number, lengths in enumerate(counted):
        for index, rows in enumerate(lengths):
            if rows:
                groups.append(Group(number, index, start, rows))
                start += rows
    return groups


def _count_matches(part: Part, schema: Any, lengths: list[int], roles: Roles) -> list[int]:
    """The rows of each group that meet the filters. Only groups whose statistics leave that open are read."""
    filters = part.filters(roles)
    if filters is None:
        return lengths
    counts = [0] * len(lengths)
    candidates: Sequence[int] = range(len(lengths)) if filters else []
    # A range index has no statistics, and Arrow cannot use those of a UUID. Those of floats leave out NaN, and
    # take 0 for -0, so they answer only questions of order.
    without_statistics = set(part.added_names) - set(part.constants.column_names)
    without_statistics |= {field.name for field in schema if field.type == pa.uuid()}
    unordered = {name for group in filters for name, relation, _ in group if relation not in ORDER_OPERATORS}
    without_statistics |= {field.name for field in schema if pa.types.is_floating(field.type)} & unordered
    if filters and without_statistics.isdisjoint(roles.filter_names):
        with part.file.reading(), part.file.open() as stream:
            fragment = require("pyarrow.dataset", "tables").ParquetFileFormat().make_fragment(stream)
            condition = filtering.expression(filters, fragment.physical_schema)
            with suppress(
                pa.ArrowInvalid, pa.ArrowNotImplementedError
            ):  # comparing the rows settles it, or says why not
                candidates = [group.id for group in fragment.subset(condition).row_groups]
    for index in candidates:
        found = batches(part, [index], roles.filter_names, lengths[index] or 1)
        counts[index] = sum(len(filtering.matching_rows(batch, filters)) for batch in found)
    return counts
