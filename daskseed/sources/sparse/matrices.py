"""SciPy sparse matrices, and the block plan for any CSR data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from daskseed.errors import ArgumentError, DataError
from daskseed.sources import plan
from daskseed.sources.arrays.layout import plain_layout
from daskseed.sources.arrays.packing import Packing, packing_of
from daskseed.sources.formats import is_a
from daskseed.sources.options import Options
from daskseed.sources.source import Loaded, Source, bytes_per_row, check_not_empty

POINTERS_AT_ONCE = 2**20


def plan_by_nonzeros(pointers: Iterable[np.ndarray], dtype: np.dtype, least: int = 0) -> tuple[plan.Plan, np.ndarray]:
    """Blocks of about equal size however unevenly the rows are filled, and the non-zeros before each edge.

    `pointers` is the index pointer array, in consecutive parts. A block has room for `least` non-zeros.
    """
    per_row = bytes_per_row(dtype, 0, nonzeros=0)
    per_value = bytes_per_row(dtype, 0, nonzeros=1) - per_row
    room = max(plan.BLOCK_BYTES, least * per_value)
    edges = [0]
    counts = [0]
    row = 0
    level = 0
    for part in pointers:
        sizes = part.astype(np.int64) * per_value + np.arange(row, row + len(part)) * (plan.ROW_OVERHEAD + per_row)
        levels = sizes // room
        for cut in np.flatnonzero(np.diff(levels, prepend=level)).tolist():
            edges.append(row + cut)
            counts.append(int(part[cut]))
        row = row + len(part)
        level = levels[-1]
        last = int(part[-1])
    if edges[-1] < row - 1:
        edges.append(row - 1)
        counts.append(last)
    return plan.Plan((np.array(edges),)), np.array(counts)


def is_sparse_matrix(value: Any) -> bool:
    return scipy.sparse.issparse(value) or is_a(value, "sparse:SparseArray")


def as_csr(matrix: Any) -> scipy.sparse.csr_array:
    """A SciPy or pydata/sparse matrix as CSR. Any other layout is copied."""
    if scipy.sparse.issparse(matrix):
        return scipy.sparse.csr_array(matrix)
    if matrix.ndim != 2 or matrix.fill_value != 0:
        raise DataError("a sparse array must be rows × features, with a fill value of 0; reshape it, or make it dense.")
    return scipy.sparse.csr_array(matrix.asformat("coo").tocsr())


def sparse_packing(dtype: np.dtype, options: Options) -> Packing | None:
    if options.nodata is not False and options.nodata == 0:
        raise ArgumentError("nodata=0 would make nearly every row of a sparse matrix missing; leave it out.")
    return packing_of({}, dtype, options.nodata)


def without_no_data(rows: scipy.sparse.csr_array, packing: Packing | None) -> scipy.sparse.csr_array:
    """The rows, with NaN for each no-data value."""
    if packing is None:
        return rows
    return scipy.sparse.csr_array((packing.decode(rows.data), rows.indices, rows.indptr), rows.shape)


@dataclass(frozen=True)
class _LoadRows:
    width: int
    packing: Packing | None

    def __call__(self, piece: tuple[np.ndarray, ...], offsets: np.ndarray | None) -> Loaded:
        data, indices, pointers = piece
        rows = scipy.sparse.csr_array((data, indices, pointers - pointers[0]), shape=(len(pointers) - 1, self.width))
        return Loaded(without_no_data(rows, self.packing)).take(offsets)


def open_sparse(matrix: Any, options: Options) -> Source:
    """CSR is used where it lies."""
    options.allow("a sparse matrix")
    plain_layout(matrix.shape, matrix.dtype, None)
    check_not_empty(*matrix.shape)
    matrix = as_csr(matrix)
    n_rows, width = matrix.shape
    packing = sparse_packing(matrix.dtype, options)
    pointers = (matrix.indptr[start : start + POINTERS_AT_ONCE] for start in range(0, n_rows + 1, POINTERS_AT_ONCE))
    blocks, counts = plan_by_nonzeros(pointers, matrix.dtype)

    def piece(block: int) -> tuple[np.ndarray, ...]:
        (rows,) = blocks.region(block)
        filled = slice(counts[block], counts[block + 1])
        return matrix.data[filled], matrix.indices[filled], matrix.indptr[rows.start : rows.stop + 1]

    return Source(
        "sparse matrix",
        blocks,
        width,
        matrix.dtype,
        _LoadRows(width, packing),
        piece,
        take=lambda rows: without_no_data(matrix[rows], packing),
        nonzeros=matrix.nnz / n_rows,
        in_memory=True,
        shipped=True,
    )
