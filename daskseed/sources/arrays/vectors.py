"""The files of vector benchmarks. In `.fvecs` and its kin each row starts with its length; `.fbin` has one header."""

import posixpath
from collections.abc import Sequence

import numpy as np

from daskseed.errors import DataError
from daskseed.files.location import File, for_each
from daskseed.sources.arrays.npy import RawArray, joined_source
from daskseed.sources.options import Options
from daskseed.sources.plan import Region
from daskseed.sources.source import Source

_VECS_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
_BIN_TYPES = {".fbin": "<f4", ".ibin": "<i4", ".u8bin": "u1", ".i8bin": "i1", ".f16bin": "<f2"}
_LENGTH = np.dtype("<i4")


class _Vecs(RawArray):
    def __init__(self, file: File, dtype: np.dtype) -> None:
        width = int.from_bytes(file.read(0, _LENGTH.itemsize), "little")
        row_bytes = _LENGTH.itemsize + width * dtype.itemsize
        if not width or file.size % row_bytes:
            raise DataError(f"{file.name} is not a whole number of rows of {width} values; copy or write it again.")
        self._skipped = _LENGTH.itemsize // dtype.itemsize
        self._whole = RawArray(file, 0, (file.size // row_bytes, self._skipped + width), dtype)
        super().__init__(file, 0, (self._whole.shape[0], width), dtype)

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        rows, _ = self._whole.read((region[0], slice(None)))
        if (np.ascontiguousarray(rows[:, : self._skipped]).view(_LENGTH) != self.shape[1]).any():
            raise DataError(
                f"the rows of {self.file.name} differ in length after row {region[0].start}; write it again."
            )
        return rows[:, self._skipped :][:, region[1]], []


def _open(file: File) -> RawArray:
    suffix = posixpath.splitext(file.name)[1].lower()
    if suffix in _VECS_TYPES:
        return _Vecs(file, np.dtype(_VECS_TYPES[suffix]))
    header = file.read(0, 8)
    shape = (int.from_bytes(header[:4], "little"), int.from_bytes(header[4:], "little"))
    dtype = np.dtype(_BIN_TYPES[suffix])
    if (expected := 8 + shape[0] * shape[1] * dtype.itemsize) != file.size:
        raise DataError(
            f"{file.name} has {file.size:,} bytes, but its header declares {shape[0]:,} × {shape[1]:,} values, which "
            f"take {expected:,}; copy it again, or correct the header if you have cut the file on purpose."
        )
    return RawArray(file, 8, shape, dtype)


def open_vectors(files: Sequence[File], options: Options) -> Source:
    options.allow("a file of vectors")
    return joined_source("vectors", for_each(_open, files), options)
