"""Sources made of N-D arrays: some axes are the rows, and at most one holds the features."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.kernels.rows import float_type
from daskseed.sources.plan import Plan, Region, block_rows, extents, plan_blocks
from daskseed.sources.source import Loaded, Source, bytes_per_row, check_not_empty, check_numbers


class StoredArray(ABC):
    """An array that a task opens and reads by itself."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None
    shards: tuple[int, ...] | None = None
    remote = False
    has_gaps = False

    @abstractmethod
    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        """The values, and the parts of them whose rows are to be left out."""


@dataclass(frozen=True)
class Layout:
    """How one array's axes become rows and features, and how its values are decoded."""

    row_axes: tuple[int, ...]
    feature_axis: int | None
    width: int
    dtype: np.dtype  # after decoding
    decode: Callable[[np.ndarray], np.ndarray] | None = None

    def along_rows(self, per_axis: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(per_axis[axis] for axis in self.row_axes)

    def select(self, region: Region) -> Region:
        """The part of the array that holds a region of rows."""
        parts = dict(zip(self.row_axes, region, strict=True))
        return tuple(
            parts.get(axis, slice(0, self.width)) for axis in range(len(region) + (self.feature_axis is not None))
        )

    def flatten(self, values: Any) -> np.ndarray:
        values = np.asanyarray(values)
        if self.decode is not None:
            values = self.decode(values)
        order = self.row_axes if self.feature_axis is None else (*self.row_axes, self.feature_axis)
        return np.asanyarray(values.transpose(order).reshape(-1, self.width))


def plain_layout(shape: Sequence[int], dtype: np.dtype, feature_dim: str | int | None) -> Layout:
    """The layout of an array whose axes have no names."""
    check_numbers(dtype)
    ndim = len(shape)
    if ndim < 2:
        raise DataError(
            f"the data is {ndim}-D, with shape {tuple(shape)}, but must be rows × features. "
            "Reshape your data: X.reshape(-1, 1) makes each value a row."
        )
    if feature_dim is None and ndim > 2:
        raise DataError(
            f"the data is {ndim}-D, with shape {tuple(shape)}; "
            "give daskseed.read the number of the axis that holds the features, as feature_dim=."
        )
    axis = -1 if feature_dim is None else feature_dim
    if isinstance(axis, str) or not -ndim <= axis < ndim:
        raise ArgumentError(
            f"feature_dim={feature_dim!r}, but this array's axes are numbered 0 to {ndim - 1}; use one of those."
        )
    axis %= ndim
    return Layout(tuple(other for other in range(ndim) if other != axis), axis, shape[axis], dtype)


def value_layout(ndim: int, dtype: np.dtype) -> Layout:
    """The layout of an array in which each value is a row."""
    return Layout(tuple(range(ndim)), None, 1, dtype)


def joint_format(layouts: Sequence[Layout], shape: Sequence[int]) -> tuple[int, np.dtype]:
    """The width and type of arrays laid side by side."""
    width = sum(layout.width for layout in layouts)
    check_not_empty(math.prod(shape), width)
    if len(layouts) == 1:
        return width, layouts[0].dtype
    return width, np.result_type(*(float_type(layout.dtype) for layout in layouts))


@dataclass(frozen=True)
class JoinArrays:
    """Loads a piece that is already a part of each array."""

    layouts: Sequence[Layout]

    def __call__(self, piece: Sequence[Any], offsets: np.ndarray | None) -> Loaded:
        columns = [layout.flatten(values) for layout, values in zip(self.layouts, piece, strict=True)]
        if len(columns) > 1:
            masked = any(isinstance(column, np.ma.MaskedArray) for column in columns)
            columns = [(np.ma if masked else np).concatenate(columns, axis=1)]
        return Loaded(columns[0]).take(offsets)


def held_source(
    kind: str,
    arrays: Sequence[Any],
    layouts: Sequence[Layout],
    chunks: Sequence[int] | None = None,
    plan: Plan | None = None,
) -> Source:
    """A source over arrays whose slices cost nothing until they are used."""
    shape = layouts[0].along_rows(arrays[0].shape)
    width, dtype = joint_format(layouts, shape)
    blocks = plan or plan_blocks(shape, chunks or [1] * len(shape), bytes_per_row(dtype, width))

    def piece(block: int) -> tuple[Any, ...]:
        return tuple(array[layout.select(blocks.region(block))] for array, layout in zip(arrays, layouts, strict=True))

    in_memory = all(isinstance(array, np.ndarray) for array in arrays)
    source = Source(kind, blocks, width, dtype, piece, JoinArrays(layouts), shipped=True, in_memory=in_memory)
    if in_memory and len(arrays) == 1 and layouts[0].row_axes == (0,):
        source.take = lambda numbers: layouts[0].flatten(arrays[0][numbers])
    return source


@dataclass(frozen=True)
class _ReadArrays:
    arrays: Sequence[StoredArray]
    layouts: Sequence[Layout]
    grain: int  # the rows of a chunk, along the first row axis

    def __call__(self, region: Region, offsets: np.ndarray | None) -> Loaded:
        if offsets is None:
            return self._read(region)
        # Read each run of neighbouring chunks that hold wanted rows, and nothing between the runs.
        places = np.array(np.unravel_index(offsets, extents(region))) + [[part.start] for part in region]
        parts = []
        for run in np.split(places, np.flatnonzero(np.diff(places[0] // self.grain) > 1) + 1, axis=1):
            box = tuple(slice(int(along.min()), int(along.max()) + 1) for along in run)
            within = np.ravel_multi_index(tuple(run - run.min(axis=1, keepdims=True)), extents(box))
            parts.append(self._read(box).take(np.asarray(within)))
        absent = [np.zeros(len(part.values), bool) if part.absent is None else part.absent for part in parts]
        return Loaded(np.concatenate([part.values for part in parts]), np.concatenate(absent))

    def _read(self, region: Region) -> Loaded:
        pieces, absent = [], None
        for array, layout in zip(self.arrays, self.layouts, strict=True):
            values, gaps = array.read(layout.select(region))
            pieces.append(values)
            for gap in gaps:
                absent = np.zeros(extents(region), bool) if absent is None else absent
                absent[layout.along_rows(gap)] = True
        return Loaded(JoinArrays(self.layouts)(pieces, None).values, None if absent is None else absent.ravel())


def stored_source(kind: str, arrays: Sequence[StoredArray], layouts: Sequence[Layout]) -> Source:
    """A source whose blocks follow the stored chunks, so that each is read once."""
    shape = layouts[0].along_rows(arrays[0].shape)
    width, dtype = joint_format(layouts, shape)
    row_bytes = bytes_per_row(dtype, width)

    def common(grids: Sequence[tuple[int, ...] | None]) -> list[int]:
        along = [layout.along_rows(grid) for layout, grid in zip(layouts, grids, strict=True) if grid]
        return [min(length, math.lcm(*(sizes[axis] for sizes in along))) for axis, length in enumerate(shape)]

    chunks, shards = common([a.chunks for a in arrays]), common([a.shards or a.chunks for a in arrays])
    across = sum(
        1
        if layout.feature_axis is None
        else math.ceil(layout.width / (array.shards or array.chunks)[layout.feature_axis])
        for array, layout in zip(arrays, layouts, strict=True)
        if array.chunks
    )
    # A shard may be far too large to hold, and its chunks can be read one by one.
    plan = plan_blocks(shape, shards if math.prod(shards) <= 4 * block_rows(row_bytes) else chunks, row_bytes, across)
    grain = chunks[0] if across else max(1, plan.chunks[0][0] // 16)
    return Source(
        kind,
        plan,
        width,
        dtype,
        plan.region,
        _ReadArrays(arrays, layouts, grain),
        remote=any(array.remote for array in arrays),
        has_gaps=any(array.has_gaps for array in arrays),
    )
