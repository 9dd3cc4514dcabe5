"""Which rows meet a filter. Arrow compares, and a filter's values never become part of a query's text."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.extras import require
from daskseed.sources.options import Condition
from daskseed.sources.tables.arrow import pa

Filters: TypeAlias = Sequence[Sequence[Condition]]
"""A row must meet all the conditions of any one group."""

_ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError, OverflowError)


def _comparable(value: Any, kind: Any) -> Any:
    """A value in terms of its column. From a command line, or a folder's name, every value starts as text."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if value is None or pa.types.is_null(kind):
        return value
    if "string" in str(kind):
        return str(value)
    if pa.types.is_floating(kind) and (isinstance(value, bool) or str(value).lower() in ("true", "false")):
        return float(str(value).lower() == "true")
    if not isinstance(value, str):
        return value
    is_fraction = pa.types.is_integer(kind) and not value.lstrip("+-").isdecimal()
    return pa.scalar(value).cast(pa.float64() if is_fraction else kind).as_py()


def expression(filters: Filters, schema: Any) -> Any:
    """The filters as an Arrow expression over a table with this schema."""

    def typed(name: str, operator: str, value: Any) -> Condition:
        kind = schema.field(name).type
        try:
            is_set = operator in ("in", "not in")
            condition = (name, operator, [_comparable(v, kind) for v in value] if is_set else _comparable(value, kind))
            schema.empty_table().select([name]).filter(parquet.filters_to_expression([condition]))
        except _ARROW_ERRORS:
            raise ArgumentError(
                f"filters= compares column {name!r}, of type {kind}, with {value!r}; use a value of that type."
            ) from None
        return condition

    parquet = require("pyarrow.parquet", "tables")
    return parquet.filters_to_expression([[typed(*condition) for condition in group] for group in filters])


def matching_rows(table: Any, filters: Filters) -> np.ndarray:
    """The positions of the rows of an Arrow table that meet the filters."""
    names = list(dict.fromkeys(name for group in filters for name, _, _ in group))
    position = "position of " + max(names, key=len)  # longer than any of the names, so it is none of them
    numbered = pa.table({name: table[name] for name in names} | {position: np.arange(len(table))})
    return np.sort(numbered.filter(expression(filters, numbered.schema))[position].to_numpy())


def given(filters: Filters, constants: Any) -> Filters | None:
    """What is left of the filters for rows that share the values of a one-row table.

    None if all those rows meet them, and no group if none does.
    """
    left = []
    for group in filters:
        settled = [condition for condition in group if condition[0] in constants.column_names]
        if not settled or len(matching_rows(constants, [settled])):
            left.append([condition for condition in group if condition[0] not in constants.column_names])
    return None if [] in left else left


def check_some_match(n_rows: int, filters: Filters | None) -> None:
    if filters and not n_rows:
        shown = [list(group) for group in filters]
        raise DataError(f"no row meets filters={shown[0] if len(shown) == 1 else shown!r}; check the values.")
