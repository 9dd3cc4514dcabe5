"""Which rows meet a filter. Arrow compares, and a filter's values never become part of a query's text."""

import datetime
import decimal
import operator
import re
import uuid
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.sources.options import ORDER_OPERATORS, SET_OPERATORS, Condition
from daskseed.sources.tables.arrow import compute, pa, plain, plain_type
from daskseed.sources.tables.csv_layout import MISSING

Filters: TypeAlias = Sequence[Sequence[Condition]]
"""A row must meet all the conditions of any one group."""

_TYPE_ERRORS = (ValueError, pa.ArrowNotImplementedError, pa.ArrowTypeError, ArithmeticError)
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:[-+\d:.]+Z?)?")
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda column, values: column.isin(values),
    "not in": lambda column, values: ~column.isin(values) & column.is_valid(),
}


def _moment(value: Any, zone: str | None) -> Any:
    """A date, a time or their text. One without a zone is in the column's."""
    nanoseconds = getattr(value, "nanosecond", 0)  # pandas' times have them
    if isinstance(value, str):
        nanoseconds = int(digits[1][:3].ljust(3, "0")) if (digits := re.search(r"\.\d{6}(\d+)", value)) else 0
        value = datetime.datetime.fromisoformat(value)
    if type(value) is datetime.date:
        value = datetime.datetime.combine(value, datetime.time())
    if not isinstance(value, datetime.datetime):
        return value
    moment = pa.scalar(value, pa.timestamp("us", zone or "UTC" if value.tzinfo else None))
    if zone and not value.tzinfo:
        moment = compute.assume_timezone(moment, zone)
    return pa.scalar(moment.value * 1000 + nanoseconds, pa.timestamp("ns", moment.type.tz)) if nanoseconds else moment


def _is_moment(value: Any, relation: str) -> bool:
    """Whether a column of text is to be read as times for this value. A day's text may still be matched as text."""
    match = _ISO_MOMENT.fullmatch(value) if isinstance(value, str) else None
    return bool(match["time"] or relation in ORDER_OPERATORS) if match else isinstance(value, datetime.date)


def _text_as_moments(column: Any, kind: Any) -> Any:
    """Text in ISO form as times, to the microsecond. Without a zone, a time is what its own clock showed."""
    texts = column.cast(pa.large_string())
    texts = compute.if_else(compute.utf8_lower(texts).isin(MISSING), pa.scalar(None, pa.large_string()), texts)
    texts = compute.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")
    if kind.tz is None:
        texts = compute.replace_substring_regex(texts, r"(:[\d.]+)(Z|[+-][\d:]+)$", r"\1")
    return texts.cast(kind)


def _comparable(value: Any, kind: Any) -> Any:
    """A value in terms of its column. From a command line, or a folder's name, every value starts as text."""
    if value is None or pa.types.is_null(kind):
        return value
    if "string" in str(kind):
        return str(value)
    if kind == pa.uuid():
        return uuid.UUID(str(value)).bytes
    if pa.types.is_floating(kind) and (isinstance(value, bool) or str(value).lower() in ("true", "false")):
        return float(str(value).lower() == "true")
    if pa.types.is_floating(kind) and isinstance(value, int):
        return float(value)
    if pa.types.is_decimal(kind) and not isinstance(value, bool):
        return decimal.Decimal(str(value))
    if pa.types.is_timestamp(kind):
        return _moment(value, kind.tz)
    if not isinstance(value, str):
        return value
    is_fraction = pa.types.is_integer(kind) and not value.lstrip("+-").isdecimal()
    return pa.scalar(value).cast(pa.float64() if is_fraction else kind).as_py()


def _plain_value(value: Any) -> Any:
    if not isinstance(value, np.datetime64):
        return value.item() if isinstance(value, np.generic) else value
    rounded = value.astype("datetime64[us]")
    return rounded.item() if rounded == value else str(value)


def _condition(name: str, relation: str, given: Any, schema: Any) -> Any:
    is_set = relation in SET_OPERATORS
    values = [_plain_value(value) for value in (given if is_set else [given])]
    column = compute.field(name)
    stored = schema.field(name).type
    kind = plain_type(stored)
    if relation in ORDER_OPERATORS and getattr(stored, "ordered", False) and "string" in str(kind):
        raise ArgumentError(
            f"filters= would compare the ordered categories of column {name!r} by the alphabet; "
            f"list those that you want, with 'in' instead of {relation!r}."
        )
    if relation in ORDER_OPERATORS and "string" in str(kind) and isinstance(values[0], int | float):
        raise ArgumentError(f"filters= would compare the text of column {name!r} with {given!r} by the alphabet.")
    if kind == pa.uint64():  # Arrow would compare it as a signed number
        kind = pa.decimal128(38, 9)
        column = column.cast(kind)
    if kind == pa.uuid():  # Arrow compares only their bytes
        column = column.cast(kind.storage_type)
    try:
        # As text, the same moment has many spellings, and those sort in other ways.
        if "string" in str(kind) and (moments := [value for value in values if _is_moment(value, relation)]):
            (zone,) = {"UTC" if _moment(value, None).type.tz else None for value in moments}  # all have one, or none
            kind = pa.timestamp("us", zone)
            column = _text_as_moments(column, kind)
        values = [_comparable(value, kind) for value in values]
        if is_set and pa.types.is_timestamp(kind) and kind.unit == "ns":  # a set has one type
            values = [value.cast(kind) if isinstance(value, pa.Scalar) else value for value in values]
        if is_set and pa.types.is_floating(kind) and 0 in values:  # Arrow's sets tell the two zeros apart
            values += [0.0, -0.0]
        condition = _COMPARISONS[relation](column, values if is_set else values[0])
        pa.schema({name: plain_type(stored)}).empty_table().filter(condition)
    except _TYPE_ERRORS:
        raise ArgumentError(
            f"filters= compares column {name!r}, of type {kind}, with {given!r}; use a value of that type."
        ) from None
    return condition


def expression(filters: Filters, schema: Any) -> Any:
    """The filters as an Arrow expression over a table with this schema."""
    groups = (reduce(operator.and_, (_condition(*condition, schema) for condition in group)) for group in filters)
    return reduce(operator.or_, groups)


def matching_rows(table: Any, filters: Filters) -> np.ndarray:
    """The positions of the rows of an Arrow table that meet the filters."""
    names = list(dict.fromkeys(name for group in filters for name, _, _ in group))
    position = "position of " + max(names, key=len)  # longer than any of the names, so it is none of them
    numbered = pa.table({name: plain(table[name]) for name in names} | {position: np.arange(len(table))})
    condition = expression(filters, table.schema)
    try:
        return np.sort(numbered.filter(condition)[position].to_numpy())
    except pa.ArrowInvalid as error:
        raise DataError(
            f"filters= cannot be compared with the data ({error}); write dates as 2025-01-31, or match their text."
        ) from None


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


def compared_values(filters: Filters, name: str) -> list[Any]:
    """All the values that a column is compared with."""
    conditions = [(relation, value) for group in filters for own, relation, value in group if own == name]
    return [item for relation, value in conditions for item in (value if relation in SET_OPERATORS else [value])]


def only_match_text(filters: Filters, name: str) -> bool:
    """Whether all that is asked of a column is whether it equals some text."""
    is_ordered = any(own == name and relation in ORDER_OPERATORS for group in filters for own, relation, _ in group)
    return not is_ordered and all(isinstance(value, str) for value in compared_values(filters, name))


def check_some_match(n_rows: int, filters: Filters | None) -> None:
    if filters and not n_rows:
        shown = [list(group) for group in filters]
        raise DataError(f"no row meets filters={shown[0] if len(shown) == 1 else shown!r}; check the values.")
