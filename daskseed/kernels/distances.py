"""Costs between rows and centres, whichever kernel suits the rows."""

from typing import NamedTuple

import numpy as np

from daskseed.kernels import dense, products, sparse
from daskseed.kernels.rows import Rows, for_kernel, is_sparse
from daskseed.kernels.tiles import SQUARES

_NO_WEIGHTS, _NO_SUMS = for_kernel(np.empty(0)), np.empty((0, 0))


class Nearest(NamedTuple):
    """For each row: its nearest centre, the exact cost there, and roughly the cost at the next nearest."""

    labels: np.ndarray
    costs: np.ndarray
    seconds: np.ndarray


def _common_type(rows: Rows, centers: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Widen the rows rather than round the centres."""
    dtype = np.promote_types(rows.dtype, centers.dtype)
    return rows.astype(dtype, copy=False), centers.astype(dtype, copy=False)


def costs_to(rows: Rows, center: np.ndarray, norm: int) -> np.ndarray:
    """The exact cost of every row at one centre."""
    if is_sparse(rows):
        return nearest(rows, center[None], norm).costs
    return dense.costs_to(for_kernel(rows), for_kernel(center[None].astype(np.float64)), norm)


def nearest(rows: Rows, centers: np.ndarray, norm: int, picks: np.ndarray | None = None) -> Nearest:
    """Search the centres for every row, or for the picked ones."""
    return _search(rows, centers, norm, np.arange(rows.shape[0]) if picks is None else picks, _NO_WEIGHTS, _NO_SUMS)


def nearest_with_sums(rows: Rows, centers: np.ndarray, norm: int, weights: np.ndarray) -> tuple[Nearest, np.ndarray]:
    """Search the centres, and total each centre's weighted rows in float64."""
    sums = np.zeros(centers.shape)
    return _search(rows, centers, norm, np.arange(rows.shape[0]), for_kernel(weights), sums), sums


def _search(
    rows: Rows, centers: np.ndarray, norm: int, picks: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> Nearest:
    rows, centers = _common_type(rows, centers)
    values, centers = for_kernel(rows), for_kernel(centers)
    if is_sparse(rows):
        found = Nearest(*sparse.nearest(values, picks, sparse.lay_out(centers, norm), norm))
        if len(sums):
            add_rows(rows, picks, found.labels, weights, sums)
        return found
    if norm != SQUARES or not products.worthwhile(len(picks), rows.shape[1], len(centers)):
        return Nearest(*dense.nearest(values, picks, centers, norm, weights, sums))
    labels, costs, seconds, sure = products.screen(values, picks, centers, weights, sums)
    rest = np.flatnonzero(~sure)
    labels[rest], costs[rest], seconds[rest] = dense.nearest(values, picks[rest], centers, norm, weights, sums)
    return Nearest(labels, costs, seconds)


def all_costs(rows: Rows, centers: np.ndarray, norm: int, picks: np.ndarray) -> np.ndarray:
    """The costs as a centres × picks table, for callers that bound its size."""
    rows, centers = _common_type(rows, centers)
    if is_sparse(rows):
        return sparse.all_costs(for_kernel(rows), picks, sparse.lay_out(centers, norm), norm)
    return dense.all_costs(for_kernel(rows), picks, for_kernel(centers), norm)


def add_rows(rows: Rows, picks: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add each picked row, times its weight, to the sum that its entry in `labels` names."""
    module = sparse if is_sparse(rows) else dense
    module.add_rows(for_kernel(rows), picks, labels, for_kernel(weights), sums)
