"""The checks of `read`'s options."""

import codecs
import numbers
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np

from daskseed.api.arguments import check_choice, check_count
from daskseed.errors import ArgumentError
from daskseed.sources.names import listing
from daskseed.sources.options import ORDER_OPERATORS, SET_OPERATORS, Condition

_OPERATORS = ("==", "=", "!=", *ORDER_OPERATORS, *SET_OPERATORS)


def check_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Each option in the form that `Options` holds."""
    checks: dict[str, Callable[[Any], Any]] = {
        "component": partial(_text, "component"),
        "columns": partial(_names, "columns"),
        "id": partial(_names, "id"),
        "weight": partial(_one_name, "weight"),
        "filters": _filters,
        "feature_dim": _dims,
        "feature_weight": lambda value: value,  # it is checked against the data
        "missing": lambda value: check_choice("missing", value, ("raise", "skip", "impute")),
        "nodata": _no_data,
        "absent_chunks": lambda value: check_choice("absent_chunks", value, ("raise", "fill", "skip")),
        "standardize": _standardize,
        "match": lambda value: check_choice("match", value, ("name", "position")),
        "header": _header,
        "sep": lambda value: _mark("sep", value, r"\s+", r"\t"),
        "decimal": partial(_mark, "decimal"),
        "encoding": _encoding,
    }
    given = dict(given)
    more: dict[str, Any] = {"nodata_text": given.pop("nodata")} if isinstance(given.get("nodata"), str) else {}
    columns = _several(given.get("columns"))
    given |= {"columns": columns} if given.get("columns") is not None else {}
    if len(columns) and all(isinstance(value, bool | np.bool_) for value in columns):
        more |= {"picks": tuple(np.flatnonzero(columns).tolist()), "mask_length": len(columns)}
        del given["columns"]
    elif len(columns) and all(isinstance(value, numbers.Integral) for value in columns):
        more["picks"] = tuple(map(int, columns))
    return {name: checks[name](value) for name, value in given.items()} | more


def _standardize(value: Any) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_ | None) or value not in (None, 0, 1):
        raise ArgumentError(
            f"standardize={value!r} is not True or False; to scale features in another way, use feature_weight=."
        )
    return bool(value)


def _text(option: str, value: Any) -> str | None:
    if not isinstance(value, str | None):
        raise ArgumentError(f"{option}={value!r} is not text; give one name.")
    return value


def _one_name(option: str, value: Any) -> str:
    if not isinstance(value, str | numbers.Integral):
        raise ArgumentError(f"{option}= takes the name of a column or variable; pass values as sample_weight.")
    return str(value)


def _several(value: Any) -> list[Any]:
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def _names(option: str, value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None
    names = tuple(map(str, _several(value)))
    if not names or len(set(names)) < len(names):
        raise ArgumentError(f"{option}=[{listing(names)}] is empty or repeats a name; name each column once.")
    return names


def _dims(value: Any) -> tuple[str | int, ...] | None:
    if value is None:
        return None
    dims = _several(value)
    if not dims or not all(isinstance(dim, str | numbers.Integral) for dim in dims):
        raise ArgumentError(f"feature_dim={value!r} names no axis; give a name or a number, or several.")
    return tuple(dim if isinstance(dim, str) else int(dim) for dim in dims)


def _condition(condition: Any) -> Condition:
    is_triple = isinstance(condition, list | tuple) and len(condition) == 3 and isinstance(condition[1], str)
    if not is_triple or condition[1].lower() not in _OPERATORS:
        raise ArgumentError(
            f"filters= holds {condition!r}, which is not a column, an operator and a value, such as "
            f'("lang", "==", "en"); the operators are {", ".join(_OPERATORS)}.'
        )
    name, operator, value = condition
    takes_several = operator.lower() in SET_OPERATORS
    if takes_several != (np.iterable(value) and not isinstance(value, str | bytes | dict)):
        raise ArgumentError(f"in filters=, {operator!r} takes {'a list of values' if takes_several else 'one value'}.")
    return str(name), operator.lower(), tuple(map(_unpacked, value)) if takes_several else _unpacked(value)


def _unpacked(value: Any) -> Any:
    """A model's file holds bytes in a dict."""
    return bytes.fromhex(value["hex"]) if isinstance(value, dict) else value


def _filters(value: Any) -> tuple[tuple[Condition, ...], ...] | None:
    if value is None:
        return None

    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if isinstance(item, list | tuple) and item else 0

    if isinstance(value, list | tuple) and not value:
        return None
    groups = value if depth(value) > 2 else [value] if depth(value) == 2 else [[value]]
    return tuple(tuple(map(_condition, _several(group))) for group in groups)


def _header(value: Any) -> bool | int | None:
    if isinstance(value, str) and value == "infer":
        return None
    if value is None or isinstance(value, bool | np.bool_):
        return bool(value)
    return check_count("header", value, least=0)


def _mark(option: str, value: Any, *others: str) -> str | None:
    is_character = isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n'
    if value is not None and not is_character and value not in others:
        raise ArgumentError(f'{option}={value!r} is not one plain character; use one such as ",".')
    return value


def _encoding(value: Any) -> str | None:
    try:
        name = None if value is None else codecs.lookup(value).name
        "".encode(name or "utf-8")
    except (LookupError, TypeError):
        raise ArgumentError(f'encoding={value!r} is not known; use one such as "utf-8" or "cp1252".') from None
    return name


def _no_data(value: Any) -> float | Literal[False] | None:
    if value is None or value is False:
        return value
    if value is True or not isinstance(value, numbers.Real):
        raise ArgumentError(f"nodata={value!r} is not a number; give the value that means no data, or False for none.")
    return int(value) if isinstance(value, numbers.Integral) else float(value)
