"""Dask arrays, dense or of sparse blocks."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse
from dask.task_spec import List, Task, TaskRef

from daskseed.errors import DataError
from daskseed.kernels.rows import as_rows, float_type
from daskseed.sources.arrays import JoinArrays, Layout, joint_format, plain_layout
from daskseed.sources.plan import Plan, plan_blocks
from daskseed.sources.source import Loaded, Options, Source, bytes_per_row


def _join_blocks(grid: tuple[int, ...], *blocks: Any) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    nested = np.empty(len(blocks), object)
    for i, block in enumerate(blocks):
        nested[i] = as_rows(block, float_type(block.dtype)) if isinstance(block, np.ma.MaskedArray) else block
    if scipy.sparse.issparse(blocks[0]):
        return scipy.sparse.bmat(nested.reshape(grid), format="csr")
    return np.block(nested.reshape(grid).tolist())


@dataclass(frozen=True)
class _LoadBlocks:
    layouts: Sequence[Layout]
    sparse: bool

    def __call__(self, piece: Sequence[Any], offsets: np.ndarray | None) -> Loaded:
        if self.sparse:
            return Loaded(scipy.sparse.csr_array(piece[0])).take(offsets)
        # A Dask array does not always know that its blocks are sparse.
        return JoinArrays(self.layouts)([p.toarray() if scipy.sparse.issparse(p) else p for p in piece], offsets)


def dask_source(
    arrays: Sequence[da.Array], layouts: Sequence[Layout], plan: Plan | None = None, nonzeros: float | None = None
) -> Source:
    """A source whose blocks are neighbouring Dask blocks, joined in the task that uses them."""
    shape, chunks = layouts[0].along_rows(arrays[0].shape), layouts[0].along_rows(arrays[0].chunks)
    width, dtype = joint_format(layouts, shape)
    chunks = chunks if plan is None else plan.chunks
    blocks = plan or plan_blocks(shape, chunks, bytes_per_row(dtype, width, nonzeros))
    aligned = [
        array
        if layout.along_rows(array.chunks) == chunks
        else array.rechunk(dict(zip(layout.row_axes, chunks, strict=True)), method="tasks")
        for array, layout in zip(arrays, layouts, strict=True)
    ]
    aligned = list(dask.optimize(*aligned))
    stops = [[np.cumsum(along) for along in array.chunks] for array in aligned]

    def piece(block: int) -> List:
        joins = []
        for array, layout, ends in zip(aligned, layouts, stops, strict=True):
            indices = [
                [
                    i
                    for i in range(np.searchsorted(end, part.start, "right"), int(np.searchsorted(end, part.stop)) + 1)
                    if sizes[i]
                ]
                for part, end, sizes in zip(layout.select(blocks.region(block)), ends, array.chunks, strict=True)
            ]
            references = (TaskRef((array.name, *index)) for index in itertools.product(*indices))
            joins.append(Task(None, _join_blocks, tuple(map(len, indices)), *references))
        return List(*joins)

    graph = {key: task for array in aligned for key, task in dict(array.dask).items()}
    load = _LoadBlocks(layouts, nonzeros is not None)
    return Source("Dask array", blocks, width, dtype, piece, load, graph, nonzeros=nonzeros)


def with_known_shape(array: da.Array, options: Options) -> tuple[da.Array, int]:
    """The array with its block lengths known, and the number of reads that took."""
    if not any(math.isnan(length) for length in array.shape):
        return array, 0
    options.await_workers()
    return array.copy().compute_chunk_sizes(), 1


def _density(array: da.Array, options: Options) -> float | None:
    """Non-zeros in a row of the first block, or None if the blocks are dense."""
    if not array.size or not scipy.sparse.issparse(da.utils.meta_from_array(array)):
        return None
    band = array.blocks[next(i for i, rows in enumerate(array.chunks[0]) if rows)]
    options.await_workers()
    counts = dask.compute(*(block.nnz for block in band.to_delayed().ravel()))
    return float(sum(counts) / band.shape[0])


def open_dask_array(array: da.Array, options: Options) -> Source:
    options.allow("a Dask array", "feature_dim")
    plain_layout(array.shape, array.dtype, options.feature_dim)  # refuse before any counting
    array, reads = with_known_shape(array, options)
    layout = plain_layout(array.shape, array.dtype, options.feature_dim)
    nonzeros = _density(array, options)
    if nonzeros is not None and layout.row_axes != (0,):
        raise DataError("the rows of a sparse array must be its first axis; transpose it.")
    source = dask_source([array], [layout], nonzeros=nonzeros)
    source.opening_reads = reads
    return source
