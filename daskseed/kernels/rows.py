"""Operations on a set of rows that is either a dense array or a CSR matrix."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, TypeVar, cast

import numpy as np
import scipy.sparse

from daskseed.kernels import buffers
from daskseed.kernels.jit import kernel
from daskseed.kernels.panels import VECTOR_BYTES, tiles

if TYPE_CHECKING:
    from typing_extensions import TypeIs


class SparseRows(Protocol):
    """What daskseed uses of a `scipy.sparse.csr_array`, whose column indices are sorted and distinct."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]
    dtype: np.dtype
    nnz: int
    size: int

    def __getitem__(self, key: Any) -> Self: ...

    def astype(self, dtype: Any, copy: bool = True) -> Self: ...

    def tocsc(self) -> Any: ...

    def toarray(self) -> np.ndarray: ...


Rows: TypeAlias = np.ndarray | SparseRows
"""Rows of float32 or float64: a C-ordered array, or CSR."""

R = TypeVar("R", bound=Rows)


def is_sparse(rows: Rows) -> "TypeIs[SparseRows]":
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
    is_by_columns = values.ndim == 2 and values.flags.f_contiguous and not values.flags.c_contiguous
    if not is_by_columns:
        return _plain(values, dtype)
    _transposed(
        for_kernel(_plain(values.T, dtype)), np.arange(values.shape[1]), rows := buffers.empty(values.shape, dtype)
    )
    return rows


def _plain(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if values.dtype == dtype and values.flags.c_contiguous and values.flags.aligned:
        return np.asarray(values)
    np.copyto(copy := buffers.empty(values.shape, dtype), values, "unsafe")
    return copy


@kernel
def _transposed(columns: np.ndarray, every: np.ndarray, out: np.ndarray) -> None:
    """Several times as fast as NumPy. `every` numbers the columns."""
    side = VECTOR_BYTES // columns.itemsize
    for start in range(0, columns.shape[1], side):
        for j in range(0, len(columns), side):
            tiles.transpose_square(columns, every, out, j, start)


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
    out = buffers.empty((sum(map(len, picks)), *pieces[0].shape[1:]), pieces[0].dtype)
    start = 0
    for piece, pick in zip(pieces, picks, strict=True):
        # The default mode, "raise", goes through a buffer.
        np.take(as_dense(piece), pick, axis=0, out=out[start : start + len(pick)], mode="clip")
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
        scipy.sparse.csr_array(rows, dtype=np.float64).power(2).sum(axis=1)
        if is_sparse(rows)
        else np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
    )
    return np.asarray(np.sqrt(squares))


def scale_rows(rows: R, factors: np.ndarray) -> R:
    if is_sparse(rows):
        return with_values(rows, rows.data * np.repeat(factors, np.diff(rows.indptr)))
    values = as_dense(rows)
    return cast(R, np.multiply(values, factors[:, None], out=np.empty_like(values), casting="same_kind"))


def with_values(rows: SparseRows, values: np.ndarray) -> Any:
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
    view.setflags(write=False)
    return view


def like(rows: Rows, values: np.ndarray) -> Rows:
    """A dense array, in the same form as `rows`."""
    return scipy.sparse.csr_array(values) if is_sparse(rows) else values
