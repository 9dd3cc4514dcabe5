"""Sources over arrays that tasks open and read by themselves."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskseed.errors import StoreError
from daskseed.kernels.rows import float_type
from daskseed.sources.arrays.layout import JoinArrays, Layout, joint_format
from daskseed.sources.arrays.packing import Packing
from daskseed.sources.options import Options
from daskseed.sources.plan import Chunks, Region, block_rows, extents, largest_chunk, plan_blocks
from daskseed.sources.schema import Origin, Piece, RowIds, Watch
from daskseed.sources.source import Loaded, Source, bytes_per_row

ABSENT_ADVICE = 'pass absent_chunks="fill" to daskseed.read, or absent_chunks="skip" to leave out its rows'
# A shard may be far too large to hold; above this many blocks, its chunks are read one by one.
_MOST_BLOCKS_IN_SHARD = 4
# Where nothing is chunked, a gather reads a block in this many parts.
_PARTS_OF_BLOCK = 16


class StoredArray(ABC):
    """An array that a task opens and reads by itself."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[Chunks, ...] | None = None
    shards: tuple[Chunks, ...] | None = None
    remote = False
    has_gaps = False
    read_copies = 3
    watches: tuple[Watch, ...] = ()

    @abstractmethod
    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        """The values, and the parts of them whose rows are to be left out."""


def absent_rule(options: Options, fill: Any, dtype: np.dtype, packing: Packing | None) -> str:
    """What to do with storage that was never written. It needs no question if it reads as missing."""
    values = np.full(1, fill or 0, dtype)
    reads_as_missing = (dtype.kind == "f" and np.isnan(values)[0]) or (
        packing is not None and packing.is_missing(values)[0]
    )
    return "fill" if reads_as_missing and options.absent_chunks == "raise" else options.absent_chunks


def absent_error(part: str, name: str, fill: Any, advice: str = ABSENT_ADVICE) -> StoreError:
    return StoreError(
        f"{part} of {name} is absent: either all its values are {fill}, or the store is incomplete. To go on, {advice}."
    )


class Joined(StoredArray):
    """Arrays one after another along an axis. Each may have a packing of its own, and is then decoded here."""

    def __init__(self, parts: Sequence[StoredArray], axis: int, packings: Sequence[Packing | None] = ()) -> None:
        self._parts = parts
        self._axis = axis
        self._packings = packings or [None] * len(parts)
        self.starts = np.cumsum([0, *(part.shape[axis] for part in parts)])
        self.shape = _with(parts[0].shape, axis, int(self.starts[-1]))
        self.dtype = np.result_type(*{(how or part).dtype for part, how in zip(parts, self._packings, strict=True)})
        self.remote = any(part.remote for part in parts)
        self.has_gaps = any(part.has_gaps for part in parts)
        self.watches = tuple(watch for part in parts for watch in part.watches)
        if parts[0].chunks:
            self.chunks = _with(parts[0].chunks, axis, tuple(size for part in parts for size in self._sizes(part)))

    def _sizes(self, part: StoredArray) -> list[int]:
        length = part.shape[self._axis]
        step = largest_chunk(part.chunks[self._axis]) if part.chunks else 1
        return [min(step, length - start) for start in range(0, length, step)]

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        axis = self._axis
        wanted = region[axis]
        pieces = []
        gaps = []
        for i in range(self.starts.searchsorted(wanted.start, "right") - 1, self.starts.searchsorted(wanted.stop)):
            start, stop = np.clip([wanted.start, wanted.stop] - self.starts[i], 0, self._parts[i].shape[axis]).tolist()
            if stop > start:
                values, own_gaps = self._parts[i].read(_with(region, axis, slice(start, stop)))
                packing = self._packings[i]
                pieces.append(values if packing is None else packing.decode(values))
                shift = int(self.starts[i]) + start - wanted.start
                gaps += [_with(gap, axis, slice(gap[axis].start + shift, gap[axis].stop + shift)) for gap in own_gaps]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis, dtype=self.dtype), gaps


def _with(items: tuple[Any, ...], place: int, item: Any) -> tuple[Any, ...]:
    return (*items[:place], item, *items[place + 1 :])


@dataclass(frozen=True, eq=False)
class _FileOfRow:
    """Gives each row's file and its row in it, for files that are joined along the only row axis."""

    names: Sequence[str]
    starts: np.ndarray

    def __call__(self, region: Region) -> RowIds:
        rows = np.arange(region[0].start, region[0].stop)
        files = self.starts.searchsorted(rows, "right") - 1
        return RowIds({}, np.array(self.names, object)[files], rows - self.starts[files])


def in_files(source: Source, names: Sequence[str], starts: np.ndarray) -> Source:
    pieces = tuple(map(Piece, names, np.diff(starts).tolist()))
    return replace(source, load_ids=_FileOfRow(names, starts), schema=replace(source.schema, pieces=pieces))


@dataclass(frozen=True)
class _ReadArrays:
    arrays: Sequence[StoredArray]
    layouts: Sequence[Layout]
    chunk_rows: int  # along the first row axis

    def __call__(self, region: Region, offsets: np.ndarray | None) -> Loaded:
        if offsets is None:
            return self._read(region)
        # Read each run of neighbouring chunks that hold wanted rows, and nothing between the runs.
        places = np.array(np.unravel_index(offsets, extents(region))) + [[part.start] for part in region]
        breaks = np.flatnonzero(np.diff(places[0] // self.chunk_rows) > 1) + 1
        parts = []
        for run in np.split(places, breaks, axis=1):
            box = tuple(slice(int(along.min()), int(along.max()) + 1) for along in run)
            within = np.ravel_multi_index(tuple(run - run.min(axis=1, keepdims=True)), extents(box))
            parts.append(self._read(box).take(np.asarray(within)))
        absent = [np.zeros(len(part.values), bool) if part.absent is None else part.absent for part in parts]
        return Loaded(np.concatenate([_unmasked(part.values) for part in parts]), np.concatenate(absent))

    def _read(self, region: Region) -> Loaded:
        pieces = []
        absent = None
        for array, layout in zip(self.arrays, self.layouts, strict=True):
            values, gaps = array.read(layout.select(region))
            pieces.append(values)
            for gap in gaps:
                absent = np.zeros(extents(region), bool) if absent is None else absent
                absent[layout.along_rows(gap)] = True
        return Loaded(JoinArrays(self.layouts)(pieces, None).values, None if absent is None else absent.ravel())


def _unmasked(values: np.ndarray) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float_type(values.dtype)), np.nan)
    return values


def _common_chunks(grids: Sequence[tuple[Chunks, ...]], shape: Sequence[int], most_rows: int) -> list[Chunks]:
    """Along each row axis, the smallest chunks that split none of these; or if those are too large, the largest given.

    Uneven chunks are taken as they are.
    """
    common: list[Chunks] = []
    largest: list[Chunks] = []
    for axis, length in enumerate(shape):
        sizes = [grid[axis] for grid in grids]
        uneven = [size for size in sizes if not isinstance(size, int)]
        common.append(uneven[0] if uneven else min(length, math.lcm(*map(largest_chunk, sizes))))
        largest.append(uneven[0] if uneven else min(length, max(map(largest_chunk, sizes), default=1)))
    return common if math.prod(map(largest_chunk, common)) <= most_rows else largest


def stored_source(kind: str, arrays: Sequence[StoredArray], layouts: Sequence[Layout]) -> Source:
    """A source whose blocks follow the stored chunks, so that each is read once."""
    shape = layouts[0].along_rows(arrays[0].shape)
    width, dtype = joint_format(layouts, shape)
    row_bytes = bytes_per_row(dtype, width)
    most_rows = _MOST_BLOCKS_IN_SHARD * block_rows(row_bytes)

    chunked = [
        (layout, array.chunks, array.shards or array.chunks)
        for array, layout in zip(arrays, layouts, strict=True)
        if array.chunks
    ]
    chunks = _common_chunks([layout.along_rows(chunks) for layout, chunks, _ in chunked], shape, most_rows)
    shards = _common_chunks([layout.along_rows(shards) for layout, _, shards in chunked], shape, most_rows)
    objects_across = sum(
        math.prod(
            math.ceil(length / largest_chunk(shards[axis]))
            for axis, length in zip(layout.feature_axes, layout.feature_shape, strict=True)
        )
        for layout, _, shards in chunked
    )
    shards_fit = math.prod(map(largest_chunk, shards)) <= most_rows
    plan = plan_blocks(shape, shards if shards_fit else chunks, row_bytes, objects_across)
    chunk_rows = largest_chunk(chunks[0]) if chunked else max(1, plan.chunks[0][0] // _PARTS_OF_BLOCK)
    return Source(
        kind,
        plan,
        width,
        dtype,
        _ReadArrays(arrays, layouts, chunk_rows),
        origin=Origin(watches=tuple(watch for array in arrays for watch in array.watches)),
        remote=any(array.remote for array in arrays),
        has_gaps=any(array.has_gaps for array in arrays),
        read_copies=max(array.read_copies for array in arrays),
    )
