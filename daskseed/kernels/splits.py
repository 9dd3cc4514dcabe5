"""2-means on many clusters at once, to find what a second centre would gain in each."""

import numpy as np

from daskseed.kernels.hartigan import Clusters, join, joining_cost, try_move
from daskseed.kernels.jit import borrowed, kernel
from daskseed.kernels.panels import tiles
from daskseed.kernels.sweeps import ShardRows

_SWEEPS = 2


@kernel
def halve(rows: ShardRows, positions: np.ndarray, labels: np.ndarray, halves: Clusters, on_sphere: bool) -> None:
    """Share rows between pairs of `halves`. Each label names the first of a pair, and becomes the row's half.

    The rows join one by one, and then Hartigan's moves follow.
    """
    rows, halves = borrowed((rows, halves))
    for i, position in enumerate(positions):
        row = rows.picks[position]
        weight = rows.weights[position]
        first = labels[i]
        first_cost = tiles.cost(rows.values, row, halves.centers, first, None)
        second_cost = tiles.cost(rows.values, row, halves.centers, first + 1, None)
        first_rise = joining_cost(first_cost, halves.masses[first], weight, on_sphere)
        labels[i] += joining_cost(second_cost, halves.masses[first + 1], weight, on_sphere) < first_rise
        join(halves, labels[i], rows.values, row, weight, on_sphere)
    for _ in range(_SWEEPS):
        for i, position in enumerate(positions):
            own = labels[i]
            if try_move(
                halves, own, own ^ 1, rows.values, rows.picks[position], rows.weights[position], on_sphere, 1.0
            ):
                labels[i] = own ^ 1


@kernel
def leaving_gains(costs: np.ndarray, masses: np.ndarray, half_masses: np.ndarray, on_sphere: bool) -> np.ndarray:
    """What each cluster's cost falls by if a half leaves it, whose centre has this cost at the cluster's."""
    gains = np.zeros(len(costs))
    for i in range(len(costs)):
        if on_sphere or half_masses[i] < masses[i]:
            gains[i] = -joining_cost(costs[i], masses[i], -half_masses[i], on_sphere)
    return gains
