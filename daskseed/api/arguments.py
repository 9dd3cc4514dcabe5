"""Checks of the arguments that several public functions share."""

import numbers
import os
import secrets
import sys
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from dask.utils import parse_bytes

from daskseed.engine.memory import Budget
from daskseed.errors import ArgumentError, ArgumentTypeError
from daskseed.kernels.metrics import METRICS, Space
from daskseed.sources.arrays.memory import as_array
from daskseed.sources.names import listing
from daskseed.sources.source import Source, check_numbers

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(f"{name}={value!r} is not a whole number; use an int >= {least}.")
    if int(value) < least:
        raise ArgumentError(f"{name}={value} is too small; use {name} >= {least}.")
    return int(value)


def check_number(name: str, value: Any, least: float, most: float = sys.float_info.max) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= float(value) <= most:
        wanted = (
            f"a finite number >= {least:g}" if most == sys.float_info.max else f"a number from {least:g} to {most:g}"
        )
        raise ArgumentError(f"{name}={value!r} is out of range; use {wanted}.")
    return float(value)


def check_max_size(value: Any) -> float | None:
    """A cap. Infinity stands for "equal", whose number is known only after a read."""
    if value is None or (isinstance(value, str) and value == "equal"):
        return None if value is None else np.inf
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < np.inf:
        raise ArgumentError(f'max_size={value!r} is not a size; use a number of rows, or "equal".')
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name}={value!r} is not known; use one of {listing(list(choices))}.")
    return value


def check_metric(metric: Any) -> Space:
    return METRICS[check_choice("metric", metric, METRICS)]


def check_path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ArgumentTypeError(f"{name}={value!r} is not a path; use text or a pathlib.Path.")
    return os.fspath(value)


def check_method_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that only some methods take, without those that were not given."""
    checks: dict[str, Callable[[str, Any], Any]] = {
        "m": check_count,
        "rounds": check_count,
        "sample_size": check_count,
        "oversampling": partial(check_number, least=0.1),
        "effort": partial(check_number, least=0),
        "balance": partial(check_number, least=0, most=1),
        "cache": check_path,
    }
    is_optional = ("sample_size", "cache")
    return {
        name: checks[name](name, value)
        for name, value in options.items()
        if not (value is None and name in is_optional)
    }


def check_seed(random_state: Any) -> int:
    """One number from which all randomness follows. A generator moves on; global state is never used."""
    if random_state is None:
        return secrets.randbits(32)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(7), "little")
    if isinstance(random_state, numbers.Integral):
        return check_count("random_state", random_state, least=0)
    raise ArgumentTypeError(
        f"random_state={random_state!r} cannot seed; use None, an int, a RandomState or a Generator."
    )


def check_budget(memory_budget: Any) -> Budget:
    if memory_budget is None:
        return Budget()
    try:
        size = parse_bytes(memory_budget)
    except (ValueError, TypeError, AttributeError, OverflowError):
        size = 0
    if size <= 0:
        raise ArgumentError(
            f'memory_budget={memory_budget!r} is not a size; use a number of bytes, or text such as "2GB".'
        )
    return Budget(size)


class CentersError(ArgumentError):
    """Centres lack some of the data's features. That is right if no row has those."""


def check_centers(name: str, centers: Any, source: Source) -> np.ndarray:
    """Centres in the data's float type, or in float64 if that would round them."""
    width = source.width
    dtype = source.dtype
    own = tuple(map(str, getattr(centers, "column_names", getattr(centers, "columns", ()))))
    if source.schema.columns and own != source.schema.columns and set(own) == set(source.schema.columns):
        raise ArgumentError(
            f"{name} has the data's columns in another order; order them as {listing(source.schema.columns)}."
        )
    one_row = source.schema.grid and source.schema.grid.features
    if one_row is not None and set(one_row.dims) < set(getattr(centers, "dims", ())):
        centers = centers.transpose(..., *one_row.dims)
    array = as_array(centers, name)
    check_numbers(array.dtype, name)
    # Named centres have the features' own shape, and NaN for those that no row has.
    array = array.reshape(len(array), -1) if array.ndim > 2 and hasattr(centers, "dims") else array
    array = array[:, ~np.isnan(array).all(axis=0)] if array.ndim == 2 and array.shape[1] > width else array
    if array.ndim != 2 or not len(array) or array.shape[1] != width:
        raise CentersError(
            f"{name} has shape {array.shape}, but the data has {width} features; use shape (k, {width})."
        )
    array = np.ma.filled(array.astype(np.float64), np.nan) if np.ma.isMaskedArray(array) else array
    if not np.isfinite(array).all():
        raise CentersError(
            f"{name} holds NaN or infinity in row {np.argmin(np.isfinite(array).all(axis=1))}; use finite values."
        )
    with np.errstate(over="ignore"):
        narrow = np.array(array, dtype, order="C")
    return narrow if (narrow == array).all() else np.array(array, np.float64, order="C")
