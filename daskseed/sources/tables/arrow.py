"""Arrow columns as numbers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.errors import DataError
from daskseed.extras import require
from daskseed.sources.names import listing
from daskseed.sources.options import Options
from daskseed.sources.source import check_not_empty
from daskseed.sources.tables.columns import Column, Roles

pa = require("pyarrow", "tables")
compute = require("pyarrow.compute", "tables")


def _storage(kind: Any) -> Any:
    return getattr(kind, "storage_type", kind)


def _is_spark_vector(kind: Any) -> bool:
    return bool(pa.types.is_struct(kind) and set(kind.names) == {"type", "size", "indices", "values"})


def _is_bfloat16(kind: Any) -> bool:
    return getattr(kind, "extension_name", "") == "lance.bfloat16"


def plain_type(kind: Any) -> Any:
    """A type without its dictionary or views, which not every Arrow function takes."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return (
        pa.large_string() if pa.types.is_string_view(kind) else pa.large_binary() if kind == pa.binary_view() else kind
    )


def plain(values: Any) -> Any:
    """Values in their `plain_type`."""
    if pa.types.is_dictionary(values.type):  # Arrow cannot decode one of views, which Polars makes
        values = values.cast(pa.dictionary(values.type.index_type, plain_type(values.type)))
    return values.cast(plain_type(values.type))


def take(table: Any, rows: np.ndarray) -> Any:
    """Some rows of a table. Arrow cannot take those of views."""
    return pa.table([plain(values) for values in table.columns], table.column_names).take(rows)


def describe(name: str, kind: Any, is_index: bool = False) -> Column:
    """A column's description. A list of variable length has width 0 until a row of it is seen."""
    if _is_spark_vector(kind := _storage(kind)):
        return Column(name, np.dtype(np.float64), is_list=True, width=0, is_index=is_index)
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    item = kind.value_type if is_list or pa.types.is_dictionary(kind) else kind
    item = pa.float32() if _is_bfloat16(item) else item
    dtype: np.dtype | None = None
    if pa.types.is_integer(item) or pa.types.is_floating(item) or pa.types.is_boolean(item):
        dtype = np.dtype(item.to_pandas_dtype())
    elif pa.types.is_decimal(item) or pa.types.is_null(item):
        dtype = np.dtype(np.float64)
    words = "text" if "string" in str(kind) else f"values of type {kind}"
    return Column(name, dtype, words, is_list, getattr(kind, "list_size", 0) if is_list else 1, is_index)


def stored_columns(schema: Any) -> list[Column]:
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    return [describe(field.name, field.type, field.name in indexes) for field in schema]


def is_untyped(kind: Any) -> bool:
    return bool(pa.types.is_null(getattr(kind, "value_type", kind)))


def agreed(roles: Roles, name: str, schema: Any, first: Any, options: Options, added: Sequence[str] = ()) -> Roles:
    """The roles, with the features in types that also hold this file's values. It lacks the `added` columns."""
    own = {column.name: column for column in stored_columns(schema)}
    features = []
    for column in roles.features:
        other = own.get(column.name)
        if column.name in added or (other and is_untyped(schema.field(column.name).type)):
            other = column
        if other is None or other.dtype is None or column.dtype is None or other.is_list != column.is_list:
            raise DataError(
                f"column {column.name!r} is absent from {name}, or of another kind there; make the files agree."
            )
        features.append(replace(column, dtype=np.result_type(column.dtype, other.dtype)))
    extra = [column for column in own.values() if column.name not in first.names and not column.is_index]
    lacking = set(roles.all_names) - set(own) - set(added)
    if lacking or (extra and options.columns is None and options.model_names is None):
        raise DataError(f"{name} has other columns than the first file: {listing(schema.names)}; make the files agree.")
    return replace(roles, features=tuple(features))


def _lengths(lists: Any) -> Any:
    if not _is_spark_vector(lists.type):
        return compute.list_value_length(lists)
    # Only a sparse vector states its size.
    size, values = (compute.struct_field(lists, name) for name in ("size", "values"))
    return compute.coalesce(size, compute.list_value_length(values))


def _spark_rows(vectors: Any, width: int) -> np.ndarray:
    kinds, indices, values = (compute.struct_field(vectors, name) for name in ("type", "indices", "values"))
    is_dense = np.asarray(kinds) == 1
    rows = np.zeros((len(vectors), width))
    rows[is_dense] = _numbers(compute.list_flatten(values.filter(is_dense))).reshape(-1, width)
    indices, values = (column.filter(~is_dense) for column in (indices, values))
    owners = np.repeat(np.flatnonzero(~is_dense), np.asarray(compute.list_value_length(indices)))
    rows[owners, np.asarray(compute.list_flatten(indices))] = _numbers(compute.list_flatten(values))
    return rows


def _first_length(lists: Any) -> int:
    """The length of the first list that is neither null nor empty; 0 if there is none."""
    if pa.types.is_null(lists.type):
        return 0
    lengths = _lengths(lists.cast(_storage(lists.type))).fill_null(0).to_numpy()
    return int(lengths[np.argmax(lengths > 0)]) if len(lengths) else 0


def with_list_widths(roles: Roles, batches: Callable[[str], Iterable[Any]]) -> Roles:
    """The roles, with each list's width taken from its first row. ``batches(name)`` gives the table in parts."""
    features = list(roles.features)
    for i, column in enumerate(features):
        if not column.width:
            lengths = (_first_length(batch[column.name]) for batch in batches(column.name))
            features[i] = replace(column, width=next(filter(None, lengths), 0))
            check_not_empty(1, features[i].width)
    return replace(roles, features=tuple(features))


def table_values(table: Any, roles: Roles, first_row: int) -> np.ndarray:
    """The features of an Arrow table, as rows × features."""
    return roles.matrix(lambda column: column_values(table[column.name], column, first_row), len(table))


def _numbers(values: Any) -> np.ndarray:
    if _is_bfloat16(values.type):  # it is the upper half of a float32
        halves = pa.chunked_array([values] if isinstance(values, pa.Array) else values).combine_chunks().storage
        bits = np.asarray(halves.view(pa.uint16()).fill_null(0x7FC0))
        return (bits.astype(np.uint32) << 16).view(np.float32)
    values = plain(values) if pa.types.is_dictionary(values.type) else values
    if pa.types.is_decimal(values.type) or (values.null_count and not pa.types.is_floating(values.type)):
        values = values.cast(pa.float64(), safe=False)
    return np.asarray(values.to_numpy(zero_copy_only=False))


def column_values(values: Any, column: Column, first_row: int) -> np.ndarray:
    """A column's numbers, with NaN for nulls. A null list is a row of NaN."""
    if not column.is_list:
        return _numbers(values)
    if pa.types.is_null(values.type):
        return np.full((len(values), column.width), np.nan)
    values = values.cast(_storage(values.type))
    # Flattening would hide null and ragged rows.
    lengths = _lengths(values).fill_null(-1).to_numpy()
    present = lengths >= 0
    if (ragged := np.flatnonzero(present & (lengths != column.width))).size:
        raise DataError(
            f"column {column.name!r} is ragged: row {first_row + ragged[0]} has {lengths[ragged[0]]} values, "
            f"but the first has {column.width}; give every row the same number."
        )
    if not present.any():
        rows = np.empty((0, column.width))
    elif _is_spark_vector(values.type):
        rows = _spark_rows(values.filter(present), column.width)
    else:
        rows = _numbers(compute.list_flatten(values)).reshape(-1, column.width)
    if present.all():
        return rows
    whole = np.full((len(lengths), column.width), np.nan, np.result_type(rows.dtype, np.float32))
    whole[present] = rows
    return whole
