"""`.npy` files, folders of them, and `.npz` archives."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from daskseed.errors import DataError, StoreError
from daskseed.sources.arrays import StoredArray, plain_layout, stored_source
from daskseed.sources.location import Location
from daskseed.sources.memory import open_memory
from daskseed.sources.plan import Region
from daskseed.sources.source import Options, Source, check_numbers, choose_component
from daskseed.sources.sparse import open_sparse


class _File(NamedTuple):
    path: str
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype
    offset: int


def _read_header(location: Location, path: str) -> _File:
    with location.reading(path), location.fs.open(path, block_size=2**16) as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = _File(
            path,
            *(np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file),
            file.tell(),
        )
        name = location.describe(path)
        check_numbers(header.dtype, name)
        if file.seek(0, 2) < header.offset + math.prod(header.shape) * header.dtype.itemsize:
            raise StoreError(f"{name} is cut short; copy or write it again.")
    if header.fortran and location.remote:
        raise DataError(
            f"{name} is in Fortran order, which cannot be fetched by rows; save np.ascontiguousarray of it."
        )
    return header


class _NpyFiles(StoredArray):
    """Files joined along their first axis. A read maps only what it needs, and only while that is in use."""

    def __init__(self, location: Location, files: Sequence[_File]) -> None:
        self._location, self._files, self.remote = location, files, location.remote
        self._starts = np.cumsum([0, *(file.shape[0] for file in files)])
        self.shape, self.dtype = (
            (int(self._starts[-1]), *files[0].shape[1:]),
            np.result_type(*{file.dtype for file in files}),
        )

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        rows, parts = region[0], []
        for i in range(
            np.searchsorted(self._starts, rows.start, "right") - 1, np.searchsorted(self._starts, rows.stop)
        ):
            start, stop = np.clip([rows.start, rows.stop] - self._starts[i], 0, self._files[i].shape[0]).tolist()
            if stop > start:
                parts.append(self._read_rows(self._files[i], start, stop)[(slice(None), *region[1:])])
        return parts[0] if len(parts) == 1 else np.concatenate(parts), []

    def _read_rows(self, file: _File, start: int, stop: int) -> np.ndarray:
        with self._location.reading(file.path):
            if not self.remote:
                return np.memmap(file.path, file.dtype, "r", file.offset, file.shape, "F" if file.fortran else "C")[
                    start:stop
                ]
            size = math.prod(file.shape[1:]) * file.dtype.itemsize
            data = self._location.fs.cat_file(
                file.path, start=file.offset + start * size, end=file.offset + stop * size
            )
            return np.frombuffer(data, file.dtype).reshape(stop - start, *file.shape[1:])


def open_npy(location: Location, paths: Sequence[str], options: Options) -> Source:
    options.allow("a .npy file", "feature_dim")
    files = location.each(_read_header, paths)
    for file in files:
        if file.shape[1:] != files[0].shape[1:]:
            raise DataError(
                f"{location.describe(file.path)} has shape {file.shape}, but {location.describe(files[0].path)} has "
                f"{files[0].shape}; the files of a folder may differ only in their first axis."
            )
    plain_layout(files[0].shape, files[0].dtype, options.feature_dim)
    array = _NpyFiles(location, files)
    return stored_source("npy", [array], [plain_layout(array.shape, array.dtype, options.feature_dim)])


def open_npz(location: Location, options: Options) -> Source:
    """An archive has no random access, so its array is loaded whole."""
    with location.fs.open(location.path) as file, np.load(file, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive.files):  # from scipy.sparse.save_npz
            file.seek(0)
            return open_sparse(scipy.sparse.load_npz(file), options)
        array = archive[choose_component(archive.files, options.component, location.name)]
    return open_memory(array, replace(options, component=None))
