"""Any source as a well-chunked Zarr store with checksums."""

import operator
import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import zarr

from daskseed.engine.arrays import checked_points
from daskseed.engine.job import Job
from daskseed.engine.lazy import map_rows
from daskseed.errors import ArgumentError
from daskseed.files.draft import Draft
from daskseed.files.kinds import DATA
from daskseed.files.output import Output
from daskseed.kernels.rows import SparseRows
from daskseed.outputs.zarr_writing import ChunkWriter, WriteArrays, create_array
from daskseed.sources.arrays.dask_array import dask_source
from daskseed.sources.arrays.layout import plain_layout
from daskseed.sources.plan import Region, block_rows
from daskseed.sources.schema import Schema
from daskseed.summaries.block import Block, ListReduction

_SPARSE_CHUNK = 2**18


def convert(job: Job, path: str | os.PathLike[str], overwrite: bool) -> None:
    """Write rows × features in row order. A skipped row keeps its place, as NaN."""
    source = job.source
    output = Output(source.origin.beside(path), DATA, overwrite, source.origin.inputs)
    if output.suffix not in ("", ".zarr"):
        raise ArgumentError(f"the copy is written as Zarr, not {output.suffix}; end its name in .zarr.")
    with output.drafting() as draft:
        node = (_write_dense if source.nonzeros is None else _write_sparse)(job, draft)
        columns = source.schema.columns and list(source.schema.columns)
        skips = bool(job.report().skipped)
        node.attrs.update(format=DATA.format, version=DATA.version, columns=columns, skip_missing=skips)
        output.commit(draft)


def _write_dense(job: Job, draft: Draft) -> Any:
    source = job.source
    if len(source.plan.shape) > 1:  # tiles are not runs of rows
        # Rows with gaps are passed on as they are, so that the read below counts them.
        with_gaps = replace(job, source=replace(source, missing="raise")).loader
        rows = map_rows(with_gaps, operator.attrgetter("rows"), source.dtype, np.nan, source.width).reshape(
            -1, source.width
        )
        flat = dask_source([rows], [plain_layout(rows.shape, rows.dtype, None)])
        missing = source.missing if source.skips_missing else "skip" if source.has_gaps else "raise"
        job = replace(job, source=replace(flat, missing=missing, schema=Schema(source.schema.columns)))
    # Chunks are a quarter of a block, so that little waits in the tree for a neighbour.
    chunks = (min(max(1, block_rows(source.row_bytes) // 4), job.n_rows), source.width)
    array = create_array(draft.folder.zarr_store(), (job.n_rows, source.width), chunks, source.dtype)
    job.read(WriteArrays([ChunkWriter(array, draft.folder)], _dense_parts))
    return array


def _dense_parts(block: Block) -> list[tuple[Region, np.ndarray]]:
    return [(block.region, block.fill_out(checked_points(block), np.nan))]


def _with_gaps(block: Block) -> SparseRows:
    """A sparse block's rows, with one NaN in the place of each skipped row."""
    rows = checked_points(block)
    if block.kept is None:
        return rows
    gap = scipy.sparse.csr_array(([np.nan], ([0], [0])), shape=(1, rows.shape[1]), dtype=rows.dtype)
    return scipy.sparse.vstack([rows, gap], format="csr")[
        np.where(block.kept, np.cumsum(block.kept) - 1, rows.shape[0])
    ]


class _CountNonzeros(ListReduction[int]):
    title = "counting non-zeros"

    def summarize(self, block: Block) -> list[int]:
        return [_with_gaps(block).nnz]


def _sparse_parts(starts: dict[int, int], block: Block) -> list[tuple[Region, np.ndarray]]:
    """Of data, indices and indptr. `starts` has the non-zeros before each block, by its first row."""
    rows = _with_gaps(block)
    first = block.region[0].start
    start = starts[first]
    skip = int(first > 0)  # the block before has written this one's first pointer
    parts = ((start, rows.data), (start, rows.indices), (first + skip, start + rows.indptr[skip:].astype(np.int64)))
    return [((slice(at, at + len(values)),), values) for at, values in parts]


def _write_sparse(job: Job, draft: Draft) -> Any:
    """CSR, as AnnData lays it out."""
    source = job.source
    starts = np.cumsum([0, *job.read(_CountNonzeros())]).tolist()
    shape = [job.n_rows, source.width]
    group = zarr.create_group(
        draft.folder.zarr_store(),
        attributes={"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape},
    )
    parts = {
        "data": (starts[-1], source.dtype),
        "indices": (starts[-1], np.int32),
        "indptr": (job.n_rows + 1, np.int64),
    }
    writers = [
        ChunkWriter(
            create_array((draft.folder / name).zarr_store(), [length], [max(1, min(length, _SPARSE_CHUNK))], dtype),
            draft.folder,
        )
        for name, (length, dtype) in parts.items()
    ]
    job.read(
        WriteArrays(writers, partial(_sparse_parts, dict(zip(source.plan.edges[0].tolist(), starts, strict=True))))
    )
    return group
