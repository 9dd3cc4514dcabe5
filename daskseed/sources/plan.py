"""How the rows are cut into blocks. A plan depends on the data alone, never on the workers."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from daskseed.kernels import buffers

BLOCK_BYTES = 20 * 2**20
ROW_OVERHEAD = 48
"""What a read holds for each row besides its values: number, weight, cost and label."""
_MOST_CHUNKS = 512

Region: TypeAlias = tuple[slice, ...]
Chunks: TypeAlias = int | Sequence[int]
"""The stored chunks along one axis: a regular length, or each length."""


@dataclass(frozen=True, eq=False)
class Plan:
    """A grid of blocks over the row axes.

    A table has one row axis. A cube has several, its blocks are tiles, and its rows are numbered
    in C order.
    """

    edges: tuple[np.ndarray, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as runs of equal blocks, so that a plan for millions of them is a few bytes to send."""
        runs = []
        for lengths in map(np.diff, self.edges):
            starts = np.flatnonzero(np.diff(lengths, prepend=-1))
            runs.append((lengths[starts], np.diff(starts, append=len(lengths))))
        return _from_runs, (runs,)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(edges[-1]) for edges in self.edges)

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    @cached_property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple((edges[1:] - edges[:-1]).tolist()) for edges in self.edges)

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each block."""
        return np.asarray(functools.reduce(np.multiply.outer, map(np.diff, self.edges))).ravel()

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape)

    @property
    def n_blocks(self) -> int:
        return math.prod(self.grid)

    @cached_property
    def regular_chunks(self) -> tuple[int, ...]:
        """Chunks for an output: the blocks themselves, if they are all alike."""
        return tuple(int((edges[1:] - edges[:-1]).max()) for edges in self.edges)

    @property
    def largest(self) -> int:
        """The number of rows in the largest block."""
        return math.prod(self.regular_chunks)

    def place(self, block: int) -> tuple[int, ...]:
        return (block,) if len(self.edges) == 1 else tuple(map(int, np.unravel_index(block, self.grid)))

    def region(self, block: int) -> Region:
        return tuple(
            slice(int(edges[i]), int(edges[i + 1])) for edges, i in zip(self.edges, self.place(block), strict=True)
        )

    def locate(self, numbers: np.ndarray) -> dict[int, np.ndarray]:
        """For each block that holds some of these sorted rows, their offsets within it."""
        blocks = offsets = np.zeros(len(numbers), np.int64)
        for edges, coordinate in zip(self.edges, np.unravel_index(numbers, self.shape), strict=True):
            i = np.searchsorted(edges, coordinate, side="right") - 1
            blocks = blocks * (len(edges) - 1) + i
            offsets = offsets * (edges[i + 1] - edges[i]) + coordinate - edges[i]
        order = np.argsort(blocks, kind="stable")
        touched, starts = np.unique(blocks[order], return_index=True)
        return dict(zip(touched.tolist(), np.split(offsets[order], starts[1:]), strict=True))


def _from_runs(runs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Plan:
    return Plan(tuple(np.append(0, np.repeat(*run).cumsum()) for run in runs))


def extents(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def within(part: Region, whole: Region) -> Region:
    """Where `part` lies in an array that holds `whole`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, whole, strict=True))


def largest_chunk(chunks: Chunks) -> int:
    return chunks if isinstance(chunks, int) else max(chunks)


def _spans(part: slice, chunks: Chunks) -> list[tuple[int, slice]]:
    """The number and the span of each chunk that a part of an axis touches."""
    if isinstance(chunks, int):
        touched = range(part.start // chunks, (part.stop - 1) // chunks + 1)
        return [(i, slice(i * chunks, (i + 1) * chunks)) for i in touched]
    edges = np.cumsum([0, *chunks])
    touched = range(edges.searchsorted(part.start, "right") - 1, edges.searchsorted(part.stop))
    return [(i, slice(int(edges[i]), int(edges[i + 1]))) for i in touched]


def cells(region: Region, chunks: Sequence[Chunks]) -> Iterator[tuple[tuple[int, ...], Region, Region]]:
    """For each chunk that a region touches: its place, their overlap, and all that it covers."""
    for spans in itertools.product(*map(_spans, region, chunks)):
        place, cover = zip(*spans, strict=True)
        overlap = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(region, cover, strict=True))
        yield place, overlap, cover


def region_indices(region: Region, shape: tuple[int, ...]) -> np.ndarray:
    """The index of each row of a region, in C order."""
    count = region[0].stop - region[0].start
    indices = np.add(buffers.counting(count), region[0].start, out=buffers.empty(count, np.int64))
    for part, length in zip(region[1:], shape[1:], strict=True):
        indices = (indices[:, None] * length + np.arange(part.start, part.stop)).ravel()
    return indices


def block_rows(row_bytes: float) -> int:
    """The number of rows that a block aims for."""
    return max(1, int(BLOCK_BYTES // (row_bytes + ROW_OVERHEAD)))


def plan_blocks(shape: Sequence[int], chunks: Sequence[Chunks], row_bytes: float, chunks_across: int = 0) -> Plan:
    """Merge stored chunks into blocks, along the last axis first. No chunk is split.

    `chunks_across` is how many chunks a row is spread over, where each one costs a request.
    """
    sizes = [min(largest_chunk(along), length) for along, length in zip(chunks, shape, strict=True)]
    rows = block_rows(row_bytes)
    if chunks_across:
        rows = min(rows, math.prod(sizes) * _MOST_CHUNKS // chunks_across)
    edges: list[np.ndarray] = []
    for axis in reversed(range(len(shape))):
        room = rows // math.prod(sizes[:axis] + sizes[axis + 1 :])
        edges.insert(0, _merge(shape[axis], chunks[axis], room))
        sizes[axis] = int((edges[0][1:] - edges[0][:-1]).max())
    return Plan(tuple(edges))


def plan_parts(lengths: Sequence[int], row_bytes: float) -> tuple[Plan, list[slice]]:
    """Blocks of whole parts, such as row groups or partitions, and the parts of each block."""
    starts = np.cumsum([0, *lengths])
    plan = plan_blocks([int(starts[-1])], [lengths], row_bytes)
    return plan, list(itertools.starmap(slice, itertools.pairwise(starts.searchsorted(plan.edges[0]).tolist())))


def _merge(length: int, chunks: Chunks, room: int) -> np.ndarray:
    if isinstance(chunks, int):
        edges = np.arange(0, length + (step := max(1, room // chunks) * chunks), step)
        edges[-1] = length
        return edges
    cuts = [0]
    stop = 0
    for chunk in chunks:
        if chunk and stop > cuts[-1] and stop + chunk - cuts[-1] > room:
            cuts.append(stop)
        stop += chunk
    return np.array([*cuts, length])
