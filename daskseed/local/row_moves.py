"""Hartigan's moves over a whole sample on the driver."""

import numpy as np

from daskseed.kernels.hartigan import Clusters
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.row_moves import best_rivals, move_dense, move_sparse
from daskseed.kernels.rows import Rows, for_kernel, is_sparse
from daskseed.local.centers import cluster_centers
from daskseed.local.clustering import Clustering
from daskseed.search.centers import Centers
from daskseed.search.threads import in_shares, search_work

_TABLE_WORK = 2  # times that of a search of the same size
_SHIFT_FACTOR = 1.05


def after_row_moves(clustering: Clustering) -> Clustering:
    """The clusters after one sweep of the moves, and a Lloyd step."""
    sample = clustering.sample
    labels = clustering.labels.copy()
    clusters = _clusters(clustering, labels)
    search = Centers(clusters.centers, SQUARES)

    def rivals_of(rows: Rows, picks: np.ndarray) -> list[np.ndarray]:
        rivals = np.empty(len(picks), labels.dtype)
        for span, table in search.tables(rows, picks):
            own = picks[span]
            rivals[span] = best_rivals(table, labels[own], sample.weights[own], clusters.masses)
        return [rivals]

    picks = _may_move(clustering, clusters.masses)
    rivals = labels.copy()
    (rivals[picks],) = in_shares(rivals_of, sample.points, len(clustering), picks)
    sample.count_work(_TABLE_WORK * search_work(sample.points, len(picks), len(clustering)))
    move = move_sparse if is_sparse(sample.points) else move_dense
    move(for_kernel(sample.points), for_kernel(sample.weights), labels, rivals, clusters, sample.space.on_sphere)
    return Clustering(sample, _clusters(clustering, labels).centers)


def _may_move(clustering: Clustering, masses: np.ndarray) -> np.ndarray:
    """The rows that could gain, were their next nearest cluster the lightest, and the centres to shift a little."""
    weights = clustering.sample.weights
    own = masses.take(clustering.labels)
    lightest = masses.min()
    with np.errstate(all="ignore"):
        least_rise = clustering.second_costs() * (lightest / (lightest + weights)) * (1 - weights / own)
    return np.flatnonzero(~(least_rise > _SHIFT_FACTOR * clustering.costs))


def _clusters(clustering: Clustering, labels: np.ndarray) -> Clusters:
    """The centres and masses under some labels. A cluster without rows keeps its centre."""
    sample = clustering.sample
    k = len(clustering)
    means = cluster_centers("mean", sample.points, sample.weights, sample.every, labels, k)
    return Clusters(*sample.space.centers_and_masses(means, np.bincount(labels, sample.weights, k), clustering.centers))
