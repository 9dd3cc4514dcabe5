"""Hartigan's moves over a whole sample on the driver."""

import numpy as np

from daskseed.kernels.hartigan import Clusters
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.row_moves import best_rivals, move_dense, move_sparse
from daskseed.kernels.rows import for_kernel, is_sparse
from daskseed.local.centers import cluster_centers
from daskseed.local.clustering import Clustering
from daskseed.search.centers import Centers
from daskseed.search.threads import cores, in_threads, search_work

_TABLE_WORK = 2  # times that of a search of the same size


def after_row_moves(clustering: Clustering) -> Clustering:
    """The clusters after one sweep of the moves, and a Lloyd step."""
    sample = clustering.sample
    labels = clustering.labels.copy()
    clusters = _clusters(clustering, labels)
    search = Centers(clusters.centers, SQUARES)

    def rivals_of(picks: np.ndarray) -> list[np.ndarray]:
        return [
            best_rivals(np.ascontiguousarray(table), labels[picks[span]], sample.weights[picks[span]], clusters.masses)
            for span, table in search.tables(sample.points, picks)
        ]

    shares = np.array_split(np.arange(len(sample)), cores())
    rivals = np.concatenate([part for parts in in_threads(rivals_of, shares) for part in parts])
    sample.count_work(_TABLE_WORK * search_work(sample.points, len(sample), len(clustering)))
    move = move_sparse if is_sparse(sample.points) else move_dense
    move(for_kernel(sample.points), for_kernel(sample.weights), labels, rivals, clusters, sample.space.on_sphere)
    return Clustering(sample, _clusters(clustering, labels).centers)


def _clusters(clustering: Clustering, labels: np.ndarray) -> Clusters:
    """The centres and masses under some labels. A cluster without rows keeps its centre."""
    sample = clustering.sample
    k = len(clustering)
    means = cluster_centers("mean", sample.points, sample.weights, np.arange(len(sample)), labels, k)
    return Clusters(*sample.space.centers_and_masses(means, np.bincount(labels, sample.weights, k), clustering.centers))
