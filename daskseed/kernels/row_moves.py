"""A sweep of Hartigan's moves in which each row is offered every centre, for dense and sparse rows."""

import numpy as np

from daskseed.kernels.hartigan import Clusters, gains, try_move
from daskseed.kernels.jit import borrowed, inner, kernel
from daskseed.kernels.sparse import Csr


def best_rivals(table: np.ndarray, labels: np.ndarray, weights: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """For each column of a centres × rows table of costs, the other cluster that the row joins most cheaply."""
    rivals = labels.copy()
    _best_rivals(np.ascontiguousarray(table), labels, weights, masses, np.full(len(labels), np.inf), rivals)
    return rivals


@kernel
def _best_rivals(
    table: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    masses: np.ndarray,
    least: np.ndarray,
    rivals: np.ndarray,
) -> None:
    for c in range(len(masses)):
        for i in range(len(labels)):
            rise = table[c, i] * (masses[c] / (masses[c] + weights[i]))
            is_better = (rise < least[i]) & (labels[i] != c)
            least[i] = rise if is_better else least[i]
            rivals[i] = c if is_better else rivals[i]


@kernel
def move_dense(
    rows: np.ndarray, weights: np.ndarray, labels: np.ndarray, rivals: np.ndarray, clusters: Clusters, on_sphere: bool
) -> None:
    """Move each row to its rival if that lowers the cost."""
    rows, clusters = borrowed((rows, clusters))
    for i in range(len(labels)):
        if rivals[i] != labels[i] and try_move(clusters, labels[i], rivals[i], rows, i, weights[i], on_sphere, 1.0):
            labels[i] = rivals[i]


@inner
def _products(rows: Csr, i: int, sums: np.ndarray) -> tuple[float, float]:
    """A row's products with itself and with a cluster's sum."""
    data, indices, indptr = rows
    square = 0.0
    product = 0.0
    for p in range(indptr[i], indptr[i + 1]):
        square += np.float64(data[p]) ** 2
        product += data[p] * sums[indices[p]]
    return square, product


@kernel
def move_sparse(
    rows: Csr, weights: np.ndarray, labels: np.ndarray, rivals: np.ndarray, clusters: Clusters, on_sphere: bool
) -> None:
    """The same. Moving a centre would touch every column, so each is held as a sum and that sum's squared length."""
    data, indices, indptr = rows
    masses = clusters.masses
    sums = clusters.centers * masses.reshape(-1, 1)
    squares = (sums * sums).sum(axis=1)
    for i in range(len(labels)):
        own = labels[i]
        rival = rivals[i]
        if rival == own:
            continue
        square, own_product = _products(rows, i, sums[own])
        _, product = _products(rows, i, sums[rival])
        own_cost = square - (2 * own_product - squares[own] / masses[own]) / masses[own]
        cost = square - (2 * product - squares[rival] / masses[rival]) / masses[rival]
        if not gains(own_cost, masses[own], cost, masses[rival], weights[i], on_sphere, 1.0):
            continue
        labels[i] = rival
        for c, weight, with_row in ((own, -weights[i], own_product), (rival, weights[i], product)):
            squares[c] += weight * (2 * with_row + weight * square)
            masses[c] = np.sqrt(squares[c] / square) if on_sphere else masses[c] + weight
            for p in range(indptr[i], indptr[i + 1]):
                sums[c, indices[p]] += weight * data[p]
