"""Any source as a well-chunked Zarr store with checksums."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import zarr

from daskseed.api.dataset import read
from daskseed.api.problems import pose, report
from daskseed.engine.arrays import checked_points
from daskseed.engine.lazy import map_rows
from daskseed.engine.scan import Scan
from daskseed.engine.writing import ChunkWriter, Leftovers, WriteRows, create_array
from daskseed.errors import ArgumentError
from daskseed.files.kinds import DATA
from daskseed.files.output import Draft, Output
from daskseed.kernels.rows import Rows
from daskseed.sources.plan import block_rows
from daskseed.summaries.block import Block, Read

_SPARSE_CHUNK = 2**18


def convert(X: Any, path: str | os.PathLike[str], overwrite: bool, progress: bool) -> None:
    """Write rows × features in row order. A skipped row keeps its place, as NaN."""
    if Path(path).suffix.lower() not in ("", ".zarr"):
        raise ArgumentError(f"the copy is written as Zarr, not {Path(path).suffix}; end its name in .zarr.")
    data = read(X)
    if data.standardize:
        raise ArgumentError("a converted store keeps the data's own units; give standardize=True when you cluster it.")
    problem = pose(data, progress=progress)
    scan, source = problem.scan, data.source
    output = Output(path, DATA, overwrite, source.inputs)
    with output.drafting() as draft:
        node = (_write_dense if source.nonzeros is None else _write_sparse)(scan, draft)
        columns = source.columns and list(source.columns)
        node.attrs.update(format=DATA.format, version=DATA.version, columns=columns, skip_missing=bool(scan.skipped))
        output.commit(draft)
    report("convert", problem, seeded=False)


def _write_dense(scan: Scan, draft: Draft) -> Any:
    source = scan.source
    if len(source.plan.shape) > 1:  # tiles are not runs of rows
        flat = map_rows(scan, checked_points, source.dtype, np.nan, source.width).reshape(-1, source.width)
        scan.source, scan.skip_missing = read(flat).source, True
    # Chunks are a quarter of a block, so that little waits in the tree for a neighbour.
    chunks = (min(max(1, block_rows(source.row_bytes) // 4), scan.n_rows), source.width)
    array = create_array(draft.path, (scan.n_rows, source.width), chunks, source.dtype)
    scan.read(WriteRows(ChunkWriter(array, draft), checked_points, np.nan))
    return array


def _with_gaps(block: Block) -> Rows:
    """A sparse block's rows, with one NaN in the place of each skipped row."""
    rows = checked_points(block)
    if block.kept is None:
        return rows
    gap = scipy.sparse.csr_array(([np.nan], ([0], [0])), shape=(1, rows.shape[1]), dtype=rows.dtype)
    return scipy.sparse.vstack([rows, gap], format="csr")[
        np.where(block.kept, np.cumsum(block.kept) - 1, rows.shape[0])
    ]


class _CountNonzeros(Read[list[int]]):
    title = "counting non-zeros"

    def summarize(self, block: Block) -> list[int]:
        return [_with_gaps(block).nnz]

    def merge(self, summaries: Sequence[list[int]]) -> list[int]:
        return [count for counts in summaries for count in counts]


@dataclass
class _WriteCsr(Read[list[Leftovers]]):
    writers: list[ChunkWriter]  # of data, indices and indptr
    starts: dict[int, int]  # the non-zeros before each block, by its first row
    title = "writing"

    def summarize(self, block: Block) -> list[Leftovers]:
        rows, first = _with_gaps(block), block.region[0].start
        start, skip = self.starts[first], int(first > 0)  # the block before has written the first pointer
        parts = ((start, rows.data), (start, rows.indices), (first + skip, start + rows.indptr[skip:].astype(np.int64)))
        return [
            writer.write((slice(at, at + len(values)),), values) if len(values) else {}
            for writer, (at, values) in zip(self.writers, parts, strict=True)
        ]

    def merge(self, summaries: Sequence[list[Leftovers]]) -> list[Leftovers]:
        return [writer.merge(own) for writer, own in zip(self.writers, zip(*summaries, strict=True), strict=True)]


def _write_sparse(scan: Scan, draft: Draft) -> Any:
    """CSR, as AnnData lays it out."""
    source, starts = scan.source, np.cumsum([0, *scan.read(_CountNonzeros())]).tolist()
    shape = [scan.n_rows, source.width]
    group = zarr.create_group(
        draft.path, attributes={"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape}
    )
    parts = {
        "data": (starts[-1], source.dtype),
        "indices": (starts[-1], np.int32),
        "indptr": (scan.n_rows + 1, np.int64),
    }
    writers = [
        ChunkWriter(create_array(draft.path / name, [length], [max(1, min(length, _SPARSE_CHUNK))], dtype), draft)
        for name, (length, dtype) in parts.items()
    ]
    scan.read(_WriteCsr(writers, dict(zip(source.plan.edges[0].tolist(), starts, strict=True))))
    return group
