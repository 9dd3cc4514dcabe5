"""The one home of the numba settings.

Kernels are serial and release the GIL: numba's own thread pool can abort the process when Dask's
threads call into it. ``fastmath`` stays off, because reads rely on NaN to spread.

The kernels of a first call are handed their arrays. numba compiles each way of making one, which takes
longer than the kernel itself; and it cannot use `buffers`.
"""

import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba import extending

from daskseed.kernels.target import TARGET

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _cache_key() -> str:
    """A digest of all that decides the machine code, besides the processor that numba itself records.

    numba notices edits only to a kernel's own file, and not to the files of the functions that it calls.
    """
    digest = hashlib.blake2b(repr(TARGET).encode(), digest_size=6)
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


_CACHE_KEY = _cache_key()


@extending.intrinsic
def _borrowed(_: Any, value: Any) -> Any:
    def without_owner(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.BaseTuple):
            kinds: Any = kind
            items = [
                without_owner(context, builder, own, builder.extract_value(value, i)) for i, own in enumerate(kinds)
            ]
            return context.make_tuple(builder, kind, items)
        if not isinstance(kind, numba.types.Array):
            return value
        # An array's first field points to its owner.
        return builder.insert_value(value, value.type.elements[0](None), 0)

    return value(value), lambda context, builder, signature, args: without_owner(context, builder, value, args[0])


borrowed: Any = _borrowed
"""In a kernel: an array, or a tuple of them, whose references are not counted.

numba counts them with atomic instructions each time that it slices an array or passes one on, which
can take longer than a row's arithmetic. Only a kernel's arguments may be borrowed, since its caller keeps those alive.
"""


def cache_folder() -> str | None:
    """Where the machine code is kept; None if no folder is writable."""
    try:
        return str(numba.njit(cache=True)(_cache_key).stats.cache_path)
    except RuntimeError:
        return None


def inner(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only kernels call."""
    return extending.register_jitable(error_model="numpy")(function)


def unordered(function: Callable[P, R]) -> Callable[P, R]:
    """Like `inner`, for a function whose sums may be taken in any order, and so in vectors."""
    return extending.register_jitable(error_model="numpy", fastmath={"reassoc", "contract"})(function)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls, keeping its machine code on disk where possible."""
    compiled: Any

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal compiled
        try:
            return cast(R, compiled(*args, **kwargs))
        except (EOFError, OSError, pickle.UnpicklingError):  # a torn cache file, or a full disk
            compiled = uncached
            return cast(R, compiled(*args, **kwargs))

    # numba names a function's cache files after this.
    function.__qualname__ += f"_{_CACHE_KEY}"
    uncached = numba.njit(**_OPTIONS)(function)
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        compiled = uncached
    return call
