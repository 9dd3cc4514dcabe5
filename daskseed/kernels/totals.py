"""Rows by their labels: their order, and their totals in one pass."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from daskseed.kernels.jit import kernel
from daskseed.kernels.rows import for_kernel


def in_label_order(labels: np.ndarray) -> np.ndarray:
    """A stable `argsort`. NumPy sorts plain integers with vector instructions, many times as fast."""
    return np.asarray(np.sort(labels.astype(np.int64) << 32 | np.arange(len(labels))) & 0xFFFFFFFF)


def members_of(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each label that occurs, and its positions."""
    order = in_label_order(labels)
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    return zip(labels[order[starts]].tolist(), np.split(order, starts[1:]), strict=False)


def cluster_totals(
    labels: np.ndarray, costs: np.ndarray, weights: np.ndarray, k: int, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's cost, weight and number of rows, and the `most` costliest rows that have weight."""
    totals = (np.zeros(k), np.zeros(k), np.zeros(k, np.int64))
    costliest = np.empty(most + 1, np.int64)
    held = _add_up(labels, costs, for_kernel(weights), totals, costliest)
    return *totals, costliest[:held]


@kernel
def _add_up(labels: np.ndarray, costs: np.ndarray, weights: np.ndarray, totals: Any, costliest: np.ndarray) -> int:
    cluster_costs, cluster_weights, sizes = totals
    most = len(costliest) - 1
    # `costliest` stays sorted, and `threshold` is the cost that a row must exceed to enter it.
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
    return held


@kernel
def add_at(totals: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    """``totals[places] += rows``, without NumPy's two copies."""
    for i in range(len(places)):
        for j in range(rows.shape[1]):
            totals[places[i], j] += rows[i, j]


@kernel
def count_labels(labels: np.ndarray, counts_in: np.ndarray, sizes: np.ndarray) -> None:
    """``sizes += bincount(labels[counts_in])``, without NumPy's copies."""
    for i in range(len(labels)):
        sizes[np.uint32(labels[i])] += counts_in[i]


@kernel
def add_looked_up(values: np.ndarray, table: np.ndarray, labels: np.ndarray) -> None:
    """``values += table[labels]``, likewise."""
    for i in range(len(labels)):
        values[i] += table[np.uint32(labels[i])]
