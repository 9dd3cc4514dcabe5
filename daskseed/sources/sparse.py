"""SciPy sparse matrices, and the block plan for any CSR data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse

from daskseed.sources import plan
from daskseed.sources.arrays import plain_layout
from daskseed.sources.source import Loaded, Options, Source, bytes_per_row, check_not_empty

POINTERS_AT_ONCE = 2**20


def plan_by_nonzeros(pointers: Iterable[np.ndarray], dtype: np.dtype, least: int = 0) -> tuple[plan.Plan, np.ndarray]:
    """Blocks of about equal size however unevenly the rows are filled, and the non-zeros before each edge.

    `pointers` is the index pointer array, in consecutive parts. A block has room for `least` non-zeros.
    """
    per_row = bytes_per_row(dtype, 0, nonzeros=0)
    per_value = bytes_per_row(dtype, 0, nonzeros=1) - per_row
    room = max(plan.BLOCK_BYTES, least * per_value)
    edges, counts, row, level = [0], [0], 0, 0
    for part in pointers:
        sizes = part.astype(np.int64) * per_value + np.arange(row, row + len(part)) * (plan.ROW_OVERHEAD + per_row)
        levels = sizes // room
        for cut in np.flatnonzero(np.diff(levels, prepend=level)).tolist():
            edges.append(row + cut)
            counts.append(int(part[cut]))
        row, level, last = row + len(part), levels[-1], int(part[-1])
    if edges[-1] < row - 1:
        edges.append(row - 1)
        counts.append(last)
    return plan.Plan((np.array(edges),)), np.array(counts)


def _load(piece: tuple[Any, ...], offsets: np.ndarray | None) -> Loaded:
    data, indices, pointers, width = piece
    return Loaded(
        scipy.sparse.csr_array((data, indices, pointers - pointers[0]), shape=(len(pointers) - 1, width))
    ).take(offsets)


def open_sparse(matrix: Any, options: Options) -> Source:
    """CSR is used where it lies. Any other sparse format is converted, which copies it."""
    options.allow("a sparse matrix")
    plain_layout(matrix.shape, matrix.dtype, None)
    check_not_empty(*matrix.shape)
    matrix, (n_rows, width) = scipy.sparse.csr_array(matrix), matrix.shape
    blocks, counts = plan_by_nonzeros(
        (matrix.indptr[start : start + POINTERS_AT_ONCE] for start in range(0, n_rows + 1, POINTERS_AT_ONCE)),
        matrix.dtype,
    )

    def piece(block: int) -> tuple[Any, ...]:
        (rows,), filled = blocks.region(block), slice(counts[block], counts[block + 1])
        return matrix.data[filled], matrix.indices[filled], matrix.indptr[rows.start : rows.stop + 1], width

    return Source(
        "sparse matrix",
        blocks,
        width,
        matrix.dtype,
        piece,
        _load,
        nonzeros=matrix.nnz / n_rows,
        shipped=True,
        in_memory=True,
        take=matrix.__getitem__,
    )
