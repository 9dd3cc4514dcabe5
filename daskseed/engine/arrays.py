"""The data itself as a Dask array, in the form that dask-ml accepts."""

import dask.array as da
import numpy as np

from daskseed.engine.lazy import map_blocks, map_rows
from daskseed.engine.scan import Scan, nothing_left
from daskseed.engine.scheduler import await_workers
from daskseed.kernels.rows import Rows, as_dense
from daskseed.sources.plan import block_rows
from daskseed.summaries.block import Block


def checked_points(block: Block) -> Rows:
    block.check()
    return block.points


def _without_nan(rows: np.ndarray) -> np.ndarray:
    return rows[~np.isnan(rows[:, 0])]


def usable_rows(scan: Scan) -> da.Array:
    """Dense, full-width blocks of known length, in row order. Learning what is skipped takes a read."""
    source, plan = scan.source, scan.source.plan
    if len(plan.shape) == 1:
        lengths = (np.nan,) * plan.n_blocks if scan.may_skip else plan.chunks[0]
        array = map_blocks(scan, checked_points, source.dtype, (lengths, (source.width,)))
    else:
        array = (
            map_rows(scan, checked_points, source.dtype, np.nan, source.width)
            .reshape(-1, source.width)
            .rechunk({1: -1})
        )
        if scan.may_skip:
            array = array.map_blocks(
                _without_nan,
                chunks=((np.nan,) * array.numblocks[0], (source.width,)),
                meta=np.empty((0, 0), source.dtype),
            )
    if scan.may_skip:
        await_workers()
        array = array.compute_chunk_sizes()
        if not len(array):
            raise nothing_left(plan.n_rows)
        array = array.blocks[np.flatnonzero(array.chunks[0]).tolist()]
    if source.nonzeros is not None:
        step = block_rows(source.width * source.dtype.itemsize)
        lengths = tuple(min(step, rows - start) for rows in array.chunks[0] for start in range(0, rows, step))
        array = array.rechunk({0: lengths}, method="tasks").map_blocks(as_dense, meta=np.empty((0, 0), source.dtype))
    return array
