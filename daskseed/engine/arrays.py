"""The data itself as a Dask array, in the form that dask-ml accepts."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from daskseed.engine.job import Job
from daskseed.engine.lazy import map_blocks, map_rows
from daskseed.kernels.rows import as_dense
from daskseed.sources.plan import block_rows
from daskseed.summaries.block import Block, SumReduction


def checked_points(block: Block) -> Any:
    block.check()
    return block.points


def _without_nan(rows: np.ndarray) -> np.ndarray:
    return rows[~np.isnan(rows[:, 0])]


@dataclass
class _CountUsable(SumReduction):
    """The usable rows before each of some stops, and after the one before it."""

    stops: np.ndarray
    title = "counting rows"

    def summarize(self, block: Block) -> np.ndarray:
        return np.diff(block.row_indices.searchsorted(self.stops), prepend=0)


def usable_rows(job: Job) -> da.Array:
    """Dense, full-width blocks of known length, in row order. Learning what is skipped takes a read."""
    source = job.source
    across = (source.width,)
    meta = np.empty((0, 0), source.dtype)
    is_cube = len(source.plan.shape) > 1
    lengths = source.plan.chunks[0]
    if is_cube:  # tiles are not runs of rows
        tiles = map_rows(job.loader, checked_points, source.dtype, np.nan, source.width)
        array = tiles.reshape(-1, source.width).rechunk({1: -1})
        lengths = array.chunks[0]
    if source.may_skip:
        lengths = tuple(job.read(_CountUsable(np.cumsum(lengths))).tolist())
    if not is_cube:
        array = map_blocks(job.loader, checked_points, source.dtype, (lengths, across))
    elif source.may_skip:
        array = array.map_blocks(_without_nan, chunks=(lengths, across), meta=meta)
    if not all(lengths):
        array = array.blocks[np.flatnonzero(lengths).tolist()]
    if source.nonzeros is not None:
        step = block_rows(source.width * source.dtype.itemsize)
        lengths = tuple(min(step, rows - start) for rows in array.chunks[0] for start in range(0, rows, step))
        array = array.rechunk({0: lengths}, method="tasks").map_blocks(as_dense, meta=meta)
    return array
