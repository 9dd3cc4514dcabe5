"""Costs and sums that need no search, for dense and sparse rows."""

import numpy as np

from daskseed.kernels import buffers, dense, sparse
from daskseed.kernels.norms import for_tiles
from daskseed.kernels.rows import Rows, for_kernel, is_sparse
from daskseed.kernels.totals import in_label_order


def costs_to(rows: Rows, center: np.ndarray, norm: int) -> np.ndarray:
    """The exact cost of every row at one centre."""
    if not is_sparse(rows):
        return dense.costs_to(for_kernel(rows), for_kernel(center[None].astype(np.float64)), norm)
    dtype = np.promote_types(rows.dtype, center.dtype)
    columns = sparse.lay_out(for_kernel(center[None].astype(dtype)), norm)
    every = for_kernel(np.arange(rows.shape[0]))
    return sparse.nearest(for_kernel(rows.astype(dtype, copy=False)), every, columns, norm)[1]


def paired_costs(a: np.ndarray, b: np.ndarray, norm: int) -> np.ndarray:
    """The cost between each point of one array and the same of another."""
    dtype = np.result_type(a, b, np.float32)
    pair = (a, b) if a.shape == b.shape else np.broadcast_arrays(a, b)
    a, b = (for_kernel(points.astype(dtype, copy=False)) for points in pair)
    dense.paired_costs(a, b, for_tiles(norm), costs := np.empty(len(a)))
    return costs


def sum_by_label(rows: Rows, picks: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add each picked row, times its weight, to the sum that its entry in `labels` names."""
    module = sparse if is_sparse(rows) else dense
    if is_sparse(rows):  # wide sums outgrow the cache, so one is finished before the next
        order = in_label_order(labels)
        picks, labels = picks[order], labels[order]
    module.sum_by_label(for_kernel(rows), for_kernel(picks), labels, for_kernel(weights), sums)


def cluster_sums(rows: Rows, weights: np.ndarray, picks: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    sums = buffers.empty((k, rows.shape[1]))
    sums.fill(0)
    sum_by_label(rows, picks, labels, weights, sums)
    return sums
