"""Sources over arrays that the driver holds, and slices for the tasks."""

import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np

from daskseed.sources.arrays.layout import JoinArrays, Layout, joint_format
from daskseed.sources.plan import Plan, plan_blocks
from daskseed.sources.source import Source, bytes_per_row


def _is_mapped(array: Any) -> bool:
    """Whether the array is a view of a file, which may be larger than memory."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def held_source(
    arrays: Sequence[Any], layouts: Sequence[Layout], chunks: Sequence[int] | None = None, plan: Plan | None = None
) -> Source:
    """A source over arrays whose slices cost nothing until they are used."""
    shape = layouts[0].along_rows(arrays[0].shape)
    width, dtype = joint_format(layouts, shape)
    blocks = plan or plan_blocks(shape, chunks or [1] * len(shape), bytes_per_row(dtype, width))

    def piece(block: int) -> tuple[Any, ...]:
        return tuple(array[layout.select(blocks.region(block))] for array, layout in zip(arrays, layouts, strict=True))

    def take(rows: np.ndarray) -> np.ndarray:
        return layouts[0].flatten(arrays[0][rows])

    in_memory = all(isinstance(array, np.ndarray) for array in arrays)
    can_take = in_memory and len(arrays) == 1 and layouts[0].row_axes == (0,)
    return Source(
        "array",
        blocks,
        width,
        dtype,
        JoinArrays(layouts),
        piece,
        take=take if can_take else None,
        resident=arrays[0] if can_take and not _is_mapped(arrays[0]) else None,
        in_memory=in_memory,
        shipped=True,
    )
