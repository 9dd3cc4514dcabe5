"""Dask arrays, dense or of sparse blocks."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse
from dask.task_spec import List, Task, TaskRef

from daskseed.errors import DataError
from daskseed.kernels.rows import as_rows, float_type
from daskseed.sources.arrays.layout import JoinArrays, Layout, joint_format
from daskseed.sources.arrays.memory import as_cube, bare_layout
from daskseed.sources.options import Options
from daskseed.sources.plan import Plan, plan_blocks
from daskseed.sources.source import Loaded, Opened, Source, Uncounted, bytes_per_row
from daskseed.sources.sparse.matrices import as_csr, is_sparse_matrix, without_no_data


def _join_blocks(grid: tuple[int, ...], *blocks: Any) -> Any:
    parts = [as_csr(block) if is_sparse_matrix(block) else block for block in blocks]
    if len(parts) == 1:
        return parts[0]
    nested = np.empty(len(parts), object)
    for i, part in enumerate(parts):
        nested[i] = as_rows(part, float_type(part.dtype)) if isinstance(part, np.ma.MaskedArray) else part
    if scipy.sparse.issparse(parts[0]):
        return scipy.sparse.bmat(nested.reshape(grid), format="csr")
    return np.block(nested.reshape(grid).tolist())


@dataclass(frozen=True)
class _LoadBlocks:
    layouts: Sequence[Layout]
    sparse: bool

    def __call__(self, piece: Sequence[Any], offsets: np.ndarray | None) -> Loaded:
        if self.sparse:
            return Loaded(without_no_data(scipy.sparse.csr_array(piece[0]), self.layouts[0].packing)).take(offsets)
        # A Dask array does not always know that its blocks are sparse.
        return JoinArrays(self.layouts)([p.toarray() if scipy.sparse.issparse(p) else p for p in piece], offsets)


def _touched(part: slice, stops: np.ndarray, lengths: Sequence[int]) -> list[int]:
    """The Dask blocks along one axis that hold some of a part of it."""
    first = int(stops.searchsorted(part.start, "right"))
    last = int(stops.searchsorted(part.stop))
    return [i for i in range(first, last + 1) if lengths[i]]


def dask_source(
    arrays: Sequence[da.Array], layouts: Sequence[Layout], plan: Plan | None = None, nonzeros: float | None = None
) -> Source:
    """A source whose blocks are neighbouring Dask blocks, joined in the task that uses them."""
    shape = layouts[0].along_rows(arrays[0].shape)
    width, dtype = joint_format(layouts, shape)
    chunks = layouts[0].along_rows(arrays[0].chunks) if plan is None else plan.chunks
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
        for array, layout, own_stops in zip(aligned, layouts, stops, strict=True):
            indices = list(map(_touched, layout.select(blocks.region(block)), own_stops, array.chunks))
            references = (TaskRef((array.name, *index)) for index in itertools.product(*indices))
            joins.append(Task(None, _join_blocks, tuple(map(len, indices)), *references))
        return List(*joins)

    graph = {key: task for array in aligned for key, task in dict(array.dask).items()}
    load = _LoadBlocks(layouts, nonzeros is not None)
    return Source("Dask array", blocks, width, dtype, load, piece, graph, nonzeros=nonzeros)


def with_known_shape(array: da.Array, finish: Callable[[da.Array, int], Opened]) -> Opened:
    """Call `finish` with the array, once its block lengths are known, and the number of reads that took."""
    if not any(math.isnan(length) for length in array.shape):
        return finish(array, 0)

    def with_shapes(shapes: Sequence[tuple[int, ...]]) -> Opened:
        grid = np.reshape(shapes, (*array.numblocks, array.ndim))
        lengths = (np.moveaxis(grid[..., axis], axis, -1).reshape(-1, n)[0] for axis, n in enumerate(array.numblocks))
        chunks = tuple(tuple(along.tolist()) for along in lengths)
        return finish(da.Array(array.dask, array.name, chunks, meta=da.utils.meta_from_array(array)), 1)

    return Uncounted([block.shape for block in array.to_delayed().ravel()], with_shapes)


def open_dask_array(array: da.Array, options: Options) -> Opened:
    options.allow("a Dask array", "feature_dim")
    bare_layout(array, options)  # refuse before any counting

    def finish(known: da.Array, reads: int) -> Opened:
        layout = bare_layout(known, options)

        def source(nonzeros: float | None) -> Source:
            return as_cube(replace(dask_source([known], [layout], nonzeros=nonzeros), opening_reads=reads), layout)

        if not known.size or not is_sparse_matrix(da.utils.meta_from_array(known)):
            return source(None)
        if layout.row_axes != (0,) or known.ndim > 2:
            raise DataError("a sparse array must be rows × features; transpose or reshape it.")
        # The first rows give the density.
        first = known.blocks[next(i for i, rows in enumerate(known.chunks[0]) if rows)]
        counts = [block.nnz for block in first.to_delayed().ravel()]
        return Uncounted(counts, lambda found: source(float(sum(found) / first.shape[0])))

    return with_known_shape(array, finish)
