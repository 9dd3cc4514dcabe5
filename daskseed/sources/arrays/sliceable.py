"""Any object with `shape`, `dtype` and NumPy slicing. It is read block by block, and never whole."""

import threading
from contextlib import nullcontext
from typing import Any

import numpy as np

from daskseed.errors import ArgumentTypeError
from daskseed.sources.arrays.memory import as_array, as_cube, bare_layout
from daskseed.sources.arrays.stored import StoredArray, stored_source
from daskseed.sources.formats import is_a
from daskseed.sources.options import Options
from daskseed.sources.plan import Chunks, Region
from daskseed.sources.source import Source

# The NetCDF C library may crash if two threads call it.
_NETCDF_LOCK = threading.Lock()


class _Sliceable(StoredArray):
    def __init__(self, array: Any) -> None:
        self._array = array
        self._is_netcdf = is_a(array, "netCDF4:Variable")
        self.shape = tuple(map(int, array.shape))
        try:
            # netCDF4 gives the stored type, and then scales what it reads.
            self.dtype = array[(slice(1),) * array.ndim].dtype if self._is_netcdf else np.dtype(array.dtype)
        except TypeError:
            raise ArgumentTypeError(f"the data's dtype, {array.dtype!r}, is not NumPy's; convert it.") from None
        chunks = array.chunking() if self._is_netcdf else getattr(array, "chunks", None)
        if isinstance(chunks, list | tuple) and len(chunks) == len(self.shape):
            self.chunks = tuple(map(_as_chunks, chunks))

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        with _NETCDF_LOCK if self._is_netcdf else nullcontext():
            return as_array(self._array[region]), []


def _as_chunks(along: Any) -> Chunks:
    return tuple(map(int, along)) if np.iterable(along) else int(along)


def open_sliceable(array: Any, options: Options) -> Source:
    options.allow("an array", "feature_dim")
    stored = _Sliceable(array)
    layout = bare_layout(stored, options)
    return as_cube(stored_source(type(array).__name__, [stored], [layout]), layout, is_a(array, "netCDF4:Variable"))
