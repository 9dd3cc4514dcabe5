"""`.npy` files, folders of them, and `.npz` archives."""

import math
import os
import pickletools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse

from daskseed.errors import DataError, StoreError
from daskseed.files.fetching import fetch_ranges
from daskseed.files.location import File, for_each
from daskseed.sources.arrays.memory import as_cube, bare_layout, open_memory
from daskseed.sources.arrays.stored import Joined, StoredArray, in_files, stored_source
from daskseed.sources.names import choose_component
from daskseed.sources.options import Options
from daskseed.sources.plan import Region
from daskseed.sources.source import Source, check_numbers
from daskseed.sources.sparse.matrices import open_sparse


class RawArray(StoredArray):
    """An array that lies in a file as it would in memory. A read maps only what it needs, while that is in use."""

    def __init__(self, file: File, offset: int, shape: tuple[int, ...], dtype: np.dtype, fortran: bool = False) -> None:
        check_numbers(dtype, file.name)
        if file.size < offset + math.prod(shape) * dtype.itemsize:
            raise StoreError(f"{file.name} is cut short; copy or write it again.")
        if fortran and file.remote:
            raise DataError(
                f"{file.name} is in Fortran order, which cannot be fetched by rows; save np.ascontiguousarray of it."
            )
        self.file = file
        self.shape = shape
        self.dtype = dtype
        self.remote = file.remote
        self._offset = offset
        self._fortran = fortran

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        rows = region[0]
        if not self.remote:
            order = "F" if self._fortran else "C"
            with self.file.reading():
                return np.memmap(self.file.path, self.dtype, "r", self._offset, self.shape, order)[region], []  # type: ignore[call-overload]
        # A range of bytes covers whole rows of the axis that it runs along, so a part of the second axis takes several.
        strides = [math.prod(self.shape[axis:]) * self.dtype.itemsize for axis in (1, 2)]
        if len(region) == 1 or region[1] == slice(0, self.shape[1]):
            data = self.file.read(self._offset + rows.start * strides[0], self._offset + rows.stop * strides[0])
            return np.frombuffer(data, self.dtype).reshape(-1, *self.shape[1:])[(slice(None), *region[1:])], []
        starts = self._offset + np.arange(rows.start, rows.stop) * strides[0] + region[1].start * strides[1]
        stops = starts + (region[1].stop - region[1].start) * strides[1]
        with self.file.reading():
            data = b"".join(fetch_ranges(self.file, starts.tolist(), stops.tolist(), 0).values())
        return np.frombuffer(data, self.dtype).reshape(len(starts), -1, *self.shape[2:])[:, :, *region[2:]], []


def _read_header(file: File) -> RawArray:
    with file.reading(), file.open(block_size=2**16) as stream:
        is_old = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read(stream)
        return RawArray(file, stream.tell(), shape, dtype, fortran)


def _stack_axis(file: File) -> int | None:
    """The axis that `dask.array.to_npy_stack` recorded. Its record is a pickle, so it is read without being run."""
    try:
        record = file.location.fs.cat_file(f"{os.path.dirname(file.path)}/info")
        values = [
            value for code, value, _ in pickletools.genops(record) if value is not None and "PUT" not in code.name
        ]
        return int(values[values.index("axis") + 1])
    except (FileNotFoundError, IsADirectoryError, PermissionError, ValueError):
        return None


def joined_source(kind: str, parts: Sequence[RawArray], options: Options, axis: int | None = None) -> Source:
    """A source over files that follow one another along an axis; by default, the first of the rows."""
    first = parts[0]
    row_axes = bare_layout(first, options).row_axes
    axis = row_axes[0] if axis is None else axis % len(first.shape)
    for part in parts:
        if len(part.shape) != len(first.shape) or np.delete(np.subtract(part.shape, first.shape), axis).any():
            raise DataError(
                f"{part.file.name} has shape {part.shape}, but {first.file.name} has {first.shape}; "
                f"files that are joined may differ only in axis {axis}."
            )
    array = Joined(parts, axis)
    layout = bare_layout(array, options)
    source = as_cube(stored_source(kind, [array], [layout]), layout)
    if layout.row_axes != (axis,):
        return source
    return in_files(source, [part.file.name for part in parts], array.starts)


def open_npy(files: Sequence[File], options: Options) -> Source:
    options.allow("a .npy file", "feature_dim")
    parts = for_each(_read_header, files)
    return joined_source("npy", parts, options, _stack_axis(files[0]) if len(files) > 1 else None)


def open_npz(files: Sequence[File], options: Options) -> Source:
    """An archive has no random access, so its array is loaded whole."""
    (file,) = files
    with file.open() as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive.files):  # from scipy.sparse.save_npz
            stream.seek(0)
            return open_sparse(scipy.sparse.load_npz(stream), options)
        array = archive[choose_component(archive.files, options.component, file.name)]
    return open_memory(array, replace(options, component=None))
