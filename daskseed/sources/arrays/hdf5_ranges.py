"""Where an HDF5 dataset's values lie in its file, so that those of a region can be fetched at once."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from daskseed.extras import require
from daskseed.files.fetching import ScoutedFile, fetch_ranges
from daskseed.files.location import File
from daskseed.sources.plan import Region, extents, region_indices

h5py = require("h5py", "hdf5")

# HDF5 reads at least this much of a dataset that has no chunks.
_SIEVE_BYTES = 2**16
# Values that lie in many short runs would bring the gaps between them along.
_MOST_COPIES = 2
_SPARE_BYTES = 16 * 2**20
# By default a node of the tree lists from 32 to 64 chunks.
_LEAST_CHUNKS_IN_NODE = 32
_MOST_LOOKUPS = 2048


def _fetch_index(dataset: Any, file: File, grid: Sequence[int]) -> None:
    """Fetch the tree of a dataset's chunks level by level. HDF5 would ask for one node after another."""
    n_chunks = math.prod(grid)
    cells = np.unravel_index(np.arange(0, n_chunks, _LEAST_CHUNKS_IN_NODE)[:_MOST_LOOKUPS], grid)
    offsets = (np.transpose(cells) * dataset.chunks).tolist()
    stream = ScoutedFile(file)
    with h5py.File(stream, "r") as root:
        scout = root[dataset.name]
        stream.is_refusing = True
        while True:
            for offset in offsets:
                # HDF5 looks a chunk up before it finds that there is no room to read it.
                with suppress(OSError, RuntimeError, ValueError):
                    scout.id.read_direct_chunk(offset, out=bytearray())
            if not stream.fetch_refused():
                return


class ByteRanges:
    def __init__(self, dataset: Any, file: File) -> None:
        self._file = file
        self._shape = dataset.shape
        self._chunks = dataset.chunks
        self._item_bytes = dataset.dtype.itemsize
        self._start = dataset.id.get_offset()  # None unless the values lie in one run
        if dataset.chunks:
            # HDF5 finds one chunk's place by going through all those before it, so they are listed once.
            grid = [math.ceil(length / size) for length, size in zip(self._shape, self._chunks, strict=True)]
            self._ranges = np.zeros((*grid, 2), np.int64)
            if math.prod(grid) > _LEAST_CHUNKS_IN_NODE:
                _fetch_index(dataset, file, grid)
            dataset.id.chunk_iter(self._note)

    @property
    def absent_chunks(self) -> np.ndarray:
        return np.asarray(self._ranges[..., 1] == 0)

    def _note(self, chunk: Any) -> None:
        place = tuple(offset // size for offset, size in zip(chunk.chunk_offset, self._chunks, strict=True))
        self._ranges[place] = chunk.byte_offset, chunk.byte_offset + chunk.size

    def fetch(self, region: Region) -> dict[tuple[int, int], bytes]:
        """A region's bytes. Other threads can use HDF5 meanwhile."""
        most_bytes = _MOST_COPIES * math.prod(extents(region)) * self._item_bytes + _SPARE_BYTES
        with self._file.reading():
            return fetch_ranges(self._file, *self._of(region), _SIEVE_BYTES, most_bytes)

    def _of(self, region: Region) -> tuple[list[int], list[int]]:
        """The starts and the stops."""
        if not self._chunks:
            return ([], []) if self._start is None else self._runs(region)
        cells = tuple(
            slice(part.start // size, math.ceil(part.stop / size))
            for part, size in zip(region, self._chunks, strict=True)
        )
        ranges = self._ranges[cells].reshape(-1, 2)
        starts, stops = ranges[ranges[:, 1] > 0].T
        return starts.tolist(), stops.tolist()

    def _runs(self, region: Region) -> tuple[list[int], list[int]]:
        """A run for each index along the axes before the last one that the region cuts."""
        cut = max((axis for axis, part in enumerate(region) if part.stop - part.start < self._shape[axis]), default=0)
        firsts = region_indices(
            (*region[:cut], slice(region[cut].start, region[cut].start + 1)), self._shape[: cut + 1]
        )
        step = math.prod(self._shape[cut + 1 :]) * self._item_bytes
        starts = self._start + firsts * step
        size = (region[cut].stop - region[cut].start) * step
        end = self._start + math.prod(self._shape) * self._item_bytes
        return starts.tolist(), np.minimum(starts + size + _SIEVE_BYTES, end).tolist()
