"""Operations on a set of rows that is either a dense array or a CSR matrix."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from daskseed.kernels import dense
from daskseed.kernels.tiles import VECTOR_BYTES

Rows: TypeAlias = Any
"""A C-ordered float32 or float64 ndarray, or a CSR array with sorted, distinct column indices."""


def is_sparse(rows: Rows) -> bool:
    return not isinstance(rows, np.ndarray)


def float_type(dtype: np.dtype) -> np.dtype:
    """The type that values are measured in: float32 where it holds them exactly."""
    narrow = dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    return np.dtype(np.float32 if narrow else np.float64)


def as_rows(values: Any, dtype: np.dtype) -> Rows:
    """Bring stored values into the form that kernels take, copying only if they differ from it."""
    if scipy.sparse.issparse(values):
        rows = scipy.sparse.csr_array(values, dtype=dtype)
        if rows.indices.dtype != np.int32 and rows.nnz < 2**31:
            parts = (rows.data, rows.indices.astype(np.int32), rows.indptr.astype(np.int32))
            rows = scipy.sparse.csr_array(parts, shape=rows.shape)
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return rows
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(dtype), np.nan)
    by_columns = values.flags.f_contiguous and values.flags.aligned and values.dtype == dtype and values.ndim == 2
    if by_columns and min(values.shape) * dtype.itemsize >= VECTOR_BYTES:
        dense.transposed(for_kernel(values.T), rows := np.empty(values.shape, dtype))
        return rows
    rows = np.ascontiguousarray(values, dtype)
    return rows if rows.flags.aligned else rows.copy()


def as_dense(rows: Rows) -> np.ndarray:
    return np.asarray(rows.toarray() if is_sparse(rows) else rows)


def stack(pieces: Sequence[Any]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    if scipy.sparse.issparse(pieces[0]):
        return scipy.sparse.csr_array(scipy.sparse.vstack(pieces, format="csr"))
    return np.concatenate(pieces)


def stack_picked(pieces: Sequence[Rows], picks: Sequence[np.ndarray]) -> Rows:
    """Stack the picked rows of each piece, copying each dense row once."""
    if is_sparse(pieces[0]):
        return stack([piece[pick] for piece, pick in zip(pieces, picks, strict=True)])
    out = np.empty((sum(map(len, picks)), pieces[0].shape[1]), pieces[0].dtype)
    start = 0
    for piece, pick in zip(pieces, picks, strict=True):
        # The default mode, "raise", goes through a buffer.
        np.take(piece, pick, axis=0, out=out[start : start + len(pick)], mode="clip")
        start += len(pick)
    return out


def finite_rows(rows: Rows) -> np.ndarray | None:
    """Which rows hold neither NaN nor infinity; None if all do."""
    finite = np.isfinite(rows.data if is_sparse(rows) else rows)
    if finite.all():
        return None
    if not is_sparse(rows):
        return np.asarray(finite.all(axis=1))
    good = np.ones(rows.shape[0], bool)
    good[np.searchsorted(rows.indptr, np.flatnonzero(~finite), side="right") - 1] = False
    return good


def row_lengths(rows: Rows) -> np.ndarray:
    """Euclidean lengths, in float64."""
    squares = (
        rows.astype(np.float64).power(2).sum(axis=1)
        if is_sparse(rows)
        else np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
    )
    return np.asarray(np.sqrt(squares))


def scale_rows(rows: Rows, factors: np.ndarray) -> Rows:
    if is_sparse(rows):
        return with_values(rows, rows.data * np.repeat(factors, np.diff(rows.indptr)))
    return np.multiply(rows, factors[:, None], out=np.empty_like(rows), casting="same_kind")


def with_values(rows: Rows, values: np.ndarray) -> Rows:
    """A CSR matrix with the same pattern and type, and other values."""
    return scipy.sparse.csr_array((values.astype(rows.dtype), rows.indices, rows.indptr), shape=rows.shape)


def for_kernel(rows: Rows) -> Any:
    """The form that compiled code takes.

    numba compiles anew for read-only arrays and for each index type, so all take one form here.
    """
    if is_sparse(rows):
        return tuple(
            map(for_kernel, (rows.data, rows.indices.astype(np.int32, copy=False), rows.indptr.astype(np.int64)))
        )
    view = np.ascontiguousarray(rows).view()
    view.flags.writeable = False
    return view


def like(rows: Rows, values: np.ndarray) -> Rows:
    """A dense array, in the same form as `rows`."""
    return scipy.sparse.csr_array(values) if is_sparse(rows) else values
