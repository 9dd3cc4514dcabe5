"""Reading regions of an HDF5 dataset, without mistaking storage that was never written for data."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskseed.errors import DataError
from daskseed.extras import require
from daskseed.files.fetching import FetchedFile
from daskseed.files.location import File, Location
from daskseed.sources.arrays.hdf5_ranges import ByteRanges
from daskseed.sources.arrays.packing import Packing
from daskseed.sources.arrays.stored import StoredArray, absent_error, absent_rule
from daskseed.sources.listing import FileWatch, list_files
from daskseed.sources.options import Options
from daskseed.sources.plan import Chunks, Region, cells, within

h5py = require("h5py", "hdf5")


@contextmanager
def opened(
    file: File, cache_bytes: int | None = None, fetched: Mapping[tuple[int, int], bytes] | None = None
) -> Iterator[Any]:
    stream = FetchedFile(file, fetched or {}) if file.remote else file.path
    with file.reading(), h5py.File(stream, "r", rdcc_nbytes=cache_bytes) as root:
        yield root


def local_file(path: str) -> File:
    return list_files(Location(path)).files[0]


def outside_error(file: File, name: str) -> DataError:
    return DataError(
        f"{name} in {file.name} keeps its values in other files, which HDF5 cannot follow from a URL; "
        "download the files, or pass the URL of the one that holds the values."
    )


@dataclass(frozen=True, eq=False)
class _Unwritten:
    """A grid over a dataset, and which of its cells hold nothing."""

    chunks: Sequence[Chunks]
    absent: np.ndarray

    def within(self, region: Region) -> list[Region]:
        """The absent parts of a region."""
        return [part for place, part, _ in cells(region, self.chunks) if self.absent[place]]


def _unwritten_chunks(dataset: Any, ranges: ByteRanges | None) -> _Unwritten | None:
    chunks = dataset.chunks or dataset.shape
    absent = np.ones([-(-n // size) for n, size in zip(dataset.shape, chunks, strict=True)], bool)
    if dataset.chunks is None:
        return None if dataset.external or dataset.id.get_storage_size() else _Unwritten(chunks, absent)
    if ranges is not None:  # the chunks are listed already
        return _Unwritten(chunks, ranges.absent_chunks) if ranges.absent_chunks.any() else None
    if dataset.id.get_num_chunks() == absent.size:
        return None

    def mark(chunk: Any) -> None:
        absent[tuple(np.floor_divide(chunk.chunk_offset, chunks))] = False

    dataset.id.chunk_iter(mark)
    return _Unwritten(chunks, absent)


def _source_path(dataset: Any, name: str) -> str | None:
    """The file of a virtual dataset's source, in the places where HDF5 looks for it."""
    own = dataset.file.filename
    folder = os.path.dirname(own)
    places = [own] if name == "." else [os.path.join(folder, name), os.path.join(folder, os.path.basename(name)), name]
    return next(filter(os.path.isfile, places), None)


def _is_complete(path: str | None, name: str, selection: Any) -> bool:
    """Whether the selected part of a virtual dataset's source is all there."""
    if path is None:
        return False
    with h5py.File(path, "r") as file:
        if name not in file:
            return False
        source = file[name]
        unwritten = _unwritten(source)
        is_all = selection.get_select_type() == h5py.h5s.SEL_ALL
        box = tuple(slice(0, length) for length in source.shape) if is_all else _box(selection)
        fits = all(part.stop <= length for part, length in zip(box, source.shape, strict=True))
        return fits and not (unwritten and unwritten.within(box))


def _box(selection: Any) -> Region:
    return tuple(slice(first, last + 1) for first, last in zip(*selection.get_select_bounds(), strict=True))


def _unmapped_parts(dataset: Any) -> _Unwritten | None:
    """The parts of a virtual dataset that no source fills."""
    sources = dataset.virtual_sources()
    if any("%b" in source.file_name + source.dset_name for source in sources):
        return None  # HDF5 sizes a dataset over a series of files by the files that it finds
    boxes = [_box(source.vspace) for source in sources]
    edges = [
        np.unique([0, length, *(end for box in boxes for end in (box[axis].start, box[axis].stop))]).clip(0, length)
        for axis, length in enumerate(dataset.shape)
    ]
    absent = np.ones([len(along) - 1 for along in edges], bool)
    complete = [_is_complete(_source_path(dataset, s.file_name), s.dset_name, s.src_space) for s in sources]
    # Interleaved sources share a box, so the incomplete ones are marked last.
    for is_complete, box in sorted(zip(complete, boxes, strict=True), key=lambda pair: not pair[0]):
        spans = (along.searchsorted([part.start, part.stop]) for along, part in zip(edges, box, strict=True))
        absent[tuple(slice(*ends) for ends in spans)] = not is_complete
    return _Unwritten([np.diff(along).tolist() for along in edges], absent) if absent.any() else None


def _unwritten(dataset: Any, ranges: ByteRanges | None = None) -> _Unwritten | None:
    if not dataset.size:
        return None
    return _unmapped_parts(dataset) if dataset.is_virtual else _unwritten_chunks(dataset, ranges)


class Hdf5Array(StoredArray):
    """A dataset. Each read opens the file, so nothing holds it between calls."""

    def __init__(self, dataset: Any, file: File, options: Options, packing: Packing | None = None) -> None:
        others = []
        if file.remote and (dataset.is_virtual or dataset.external):
            raise outside_error(file, dataset.name)
        if not file.remote and not os.path.samefile(dataset.file.filename, file.path):  # behind an external link
            file = local_file(dataset.file.filename)
            others.append(file)
        if dataset.is_virtual:
            paths = {_source_path(dataset, source.file_name) for source in dataset.virtual_sources()}
            others += map(local_file, sorted(filter(None, paths)))
        self.shape = dataset.shape
        self.dtype = dataset.dtype
        self.chunks = dataset.chunks
        self.remote = file.remote
        self.watches = tuple(FileWatch(other.location, [other]) for other in others)
        self._file = file
        self._name = dataset.name
        self._fill = dataset.fillvalue
        self._absent = absent_rule(options, self._fill, self.dtype, packing)
        self._ranges = ByteRanges(dataset, file) if file.remote else None
        self._unwritten = _unwritten(dataset, self._ranges)
        self.has_gaps = self._unwritten is not None and self._absent == "skip"
        self._cache_bytes = _cache_bytes(dataset)

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        absent = self._unwritten.within(region) if self._unwritten else []
        if absent and self._absent == "raise":
            place = ", ".join(f"{part.start}:{part.stop}" for part in absent[0])
            raise absent_error(f"the part {self._name}[{place}]", self._file.name, self._fill)
        fetched = self._ranges.fetch(region) if self._ranges else None
        with opened(self._file, self._cache_bytes, fetched) as file:
            values = file[self._name][region]
        gaps = [within(part, region) for part in absent]
        for gap in gaps:
            values[gap] = self._fill  # a dataset may be set never to fill
        return values, gaps if self.has_gaps else []


def _cache_bytes(dataset: Any) -> int | None:
    """A read takes each chunk once, so a cache only adds a copy.

    But without one, HDF5 reads a chunk that is narrower than the dataset in runs of a few values.
    """
    if dataset.chunks is None:
        return None
    return 0 if dataset.chunks[1:] == dataset.shape[1:] else math.prod(dataset.chunks) * dataset.dtype.itemsize
