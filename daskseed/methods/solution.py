"""What a solver finds."""

from dataclasses import dataclass

import numpy as np

from daskseed.summaries.values import ValuesByRegion


@dataclass(frozen=True, eq=False)
class Solution:
    """Centres in the data's units, and their cost and clusters on the rows that were measured."""

    centers: np.ndarray
    cost: float
    sizes: np.ndarray
    weights: np.ndarray
    costs: np.ndarray
    step: int = 0  # how many of Lloyd's steps over the data led to these centres
    labels: ValuesByRegion | None = None
    sketch: np.ndarray | None = None  # for medians and modes; see `local.sketches`
    prices: np.ndarray | None = None  # that hold the clusters under a cap


def costs_by_weight(cost: float, weights: np.ndarray) -> np.ndarray:
    """An estimate of each cluster's cost, for files that hold only the total."""
    return np.asarray(cost * weights / (weights.sum() or 1))
