"""Writing a result for each row to Zarr, from the tasks of a read."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from daskseed.files.draft import Place
from daskseed.sources.plan import Region, cells, extents, within
from daskseed.summaries.block import Block, Reduction

PartialChunks: TypeAlias = dict[tuple[int, ...], list[tuple[Region, np.ndarray]]]
"""For each chunk that is not yet whole, the parts of it that are known."""


def create_array(store: Any, shape: Sequence[int], chunks: Sequence[int], dtype: Any, **options: Any) -> zarr.Array:
    """An array of ours: it has checksums, and `ChunkWriter` writes every chunk of it."""
    return zarr.create_array(
        store,
        shape=tuple(shape),
        chunks=tuple(chunks),
        dtype=dtype,
        zarr_format=3,
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        **options,
    )


class ChunkWriter:
    """Writes each chunk once and whole, so tasks need no lock, and one that is repeated does no harm.

    A block that ends inside a chunk passes its part up the tree, to the merge that completes the chunk.
    """

    def __init__(self, array: zarr.Array, place: Place) -> None:
        self._array = array.with_config({"write_empty_chunks": True})
        self._place = place

    def write(self, region: Region, values: np.ndarray) -> PartialChunks:
        """Write values that cover a region of the leading axes, and all of the others."""
        parts = {place: [(part, values[within(part, region)])] for place, part, _ in cells(region, self._array.chunks)}
        return {place: [(where, part.copy()) for where, part in left] for place, left in self.merge([parts]).items()}

    def merge(self, partial_chunks: Iterable[PartialChunks]) -> PartialChunks:
        joined: PartialChunks = {}
        for place, parts in itertools.chain.from_iterable(each.items() for each in partial_chunks):
            joined.setdefault(place, []).extend(parts)
        for place, parts in list(joined.items()):
            cover = self._cover(place)
            if sum(math.prod(extents(where)) for where, _ in parts) == math.prod(extents(cover)):
                chunk = np.empty(extents(cover) + self._array.shape[len(cover) :], self._array.dtype)
                for where, part in joined.pop(place):
                    chunk[within(where, cover)] = part
                with self._place.writing():
                    self._array[cover] = chunk
        return joined

    def _cover(self, place: tuple[int, ...]) -> Region:
        return tuple(
            slice(i * size, min((i + 1) * size, length))
            for i, size, length in zip(place, self._array.chunks, self._array.shape, strict=False)
        )


@dataclass
class WriteArrays(Reduction[list[PartialChunks]]):
    """``parts(block)`` gives a region and its values for each writer."""

    writers: Sequence[ChunkWriter]
    parts: Callable[[Block], Sequence[tuple[Region, np.ndarray]]]
    title: str = "writing"

    def summarize(self, block: Block) -> list[PartialChunks]:
        pairs = zip(self.writers, self.parts(block), strict=True)
        return [writer.write(region, values) if len(values) else {} for writer, (region, values) in pairs]

    def merge(self, summaries: Sequence[list[PartialChunks]]) -> list[PartialChunks]:
        return [writer.merge(own) for writer, own in zip(self.writers, zip(*summaries, strict=True), strict=True)]
