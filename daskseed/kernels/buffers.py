"""Large arrays whose memory is used again.

The system clears every page of an array that is new, which takes as long as decompressing a chunk. An allocator
keeps some freed memory to avoid that; but Dask's nanny starts workers with ``MALLOC_TRIM_THRESHOLD_`` set,
so theirs keeps none.
"""

import functools
import math
import weakref
from collections import deque
from typing import Any

import numpy as np

_LEAST_BYTES = 2**16
_MOST_BYTES = 48 * 2**20
_MOST_IDLE_BYTES = 128 * 2**20
_MOST_SHARED_ROWS = 2**19

# A deque needs no lock, which a finalizer could not safely take. The oldest come first.
_idle: deque[np.ndarray] = deque()


def empty(shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Like `numpy.empty`. Its memory comes back once the array and all its views are gone."""
    dtype = np.dtype(dtype)
    count = math.prod(shape) if isinstance(shape, tuple) else int(shape)
    if dtype.kind not in "biuf" or not _LEAST_BYTES <= count * dtype.itemsize <= _MOST_BYTES:
        return np.empty(shape, dtype)
    buffer = _take(count * dtype.itemsize)
    # Views of an array that does not own its memory keep that array alive, and not just the owner.
    lent = np.frombuffer(buffer.data, dtype, count)
    weakref.finalize(lent, _give_back, buffer).atexit = False
    return lent.reshape(shape)


def _take(size: int) -> np.ndarray:
    step = 1 << (size.bit_length() - 3)
    size = -(-size // step) * step  # few sizes, so that one fits again
    for _ in range(len(_idle)):
        try:
            buffer = _idle.pop()
        except IndexError:  # another thread was faster
            break
        if len(buffer) == size:
            return buffer
        _idle.appendleft(buffer)
    return np.empty(size, np.uint8)


def _give_back(buffer: np.ndarray) -> None:
    _idle.append(buffer)
    while sum(map(len, _idle.copy())) > _MOST_IDLE_BYTES:
        try:
            _idle.popleft()
        except IndexError:
            break


def release() -> None:
    """Give the idle memory back to the system."""
    _idle.clear()


@functools.cache
def _constants() -> tuple[np.ndarray, np.ndarray]:
    arrays = np.arange(_MOST_SHARED_ROWS), np.ones(_MOST_SHARED_ROWS)
    for array in arrays:
        array.flags.writeable = False
    return arrays


def counting(count: int) -> np.ndarray:
    """``numpy.arange(count)``, which may not be written to."""
    return _constants()[0][:count] if _LEAST_BYTES < 8 * count <= 8 * _MOST_SHARED_ROWS else np.arange(count)


def ones(count: int) -> np.ndarray:
    """``numpy.ones(count)``, which may not be written to."""
    return _constants()[1][:count] if _LEAST_BYTES < 8 * count <= 8 * _MOST_SHARED_ROWS else np.ones(count)
