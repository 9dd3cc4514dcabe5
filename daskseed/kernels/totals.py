"""Totals over a block's labels, in one pass."""

import numpy as np

from daskseed.kernels.jit import kernel


@kernel
def cluster_totals(
    labels: np.ndarray, costs: np.ndarray, weights: np.ndarray, k: int, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's cost, weight and number of rows, and the `most` costliest rows that have weight."""
    cluster_costs = np.zeros(k)
    cluster_weights = np.zeros(k)
    sizes = np.zeros(k, np.int64)
    # `costliest` stays sorted, and `threshold` is the cost that a row must exceed to enter it.
    costliest = np.empty(most + 1, np.int64)
    held = 0
    threshold = 0.0
    for i in range(len(labels)):
        label = np.uint32(labels[i])
        cluster_costs[label] += weights[i] * costs[i]
        cluster_weights[label] += weights[i]
        sizes[label] += 1
        if costs[i] > threshold and weights[i] > 0:
            place = held
            while place and costs[costliest[place - 1]] < costs[i]:
                costliest[place] = costliest[place - 1]
                place -= 1
            costliest[place] = i
            held = min(held + 1, most)
            if held == most:
                threshold = costs[costliest[most - 1]]
    return cluster_costs, cluster_weights, sizes, costliest[:held]


@kernel
def add_at(totals: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    """``totals[places] += rows``, without NumPy's two copies."""
    for i in range(len(places)):
        for j in range(rows.shape[1]):
            totals[places[i], j] += rows[i, j]
