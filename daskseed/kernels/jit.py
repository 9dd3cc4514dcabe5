"""The one home of the numba settings.

Kernels are serial and release the GIL: numba's own thread pool can abort the process when Dask's
threads call into it. ``fastmath`` stays off, because reads rely on NaN to spread.
"""

import functools
import pickle
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def inner(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call."""
    return cast(Callable[P, R], numba.njit(**_OPTIONS)(function))


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls, keeping its machine code on disk where possible."""
    uncached = numba.njit(**_OPTIONS)(function)
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        compiled = uncached

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal compiled
        try:
            return cast(R, compiled(*args, **kwargs))
        except (EOFError, OSError, pickle.UnpicklingError):  # a torn cache file, or a full disk
            compiled = uncached
            return cast(R, compiled(*args, **kwargs))

    return call
