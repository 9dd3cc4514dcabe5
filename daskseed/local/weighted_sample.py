"""The points that the solver clusters."""

import numpy as np

from daskseed.kernels.keyed import fingerprints
from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import Rows, as_dense
from daskseed.search.centers import Centers, Nearest
from daskseed.search.threads import in_shares, search_work


class WeightedSample:
    """Distinct points of positive weight, and a count of the work done on them."""

    def __init__(self, points: Rows, weights: np.ndarray, space: Space) -> None:
        self.points = points
        self.weights = weights
        self.space = space
        self.every = np.arange(len(weights))
        self.work = 0.0

    @staticmethod
    def merged(points: Rows, weights: np.ndarray, space: Space) -> "WeightedSample":
        """Equal points become one, in an order that neither the rows' order nor their units change."""
        usable = np.flatnonzero(weights > 0)
        digests, positions = fingerprints(points)
        _, firsts, groups = np.unique(digests[usable], return_index=True, return_inverse=True)
        order = np.argsort(positions[usable[firsts]], kind="stable")
        return WeightedSample(points[usable[firsts[order]]], np.bincount(groups, weights[usable])[order], space)

    def __len__(self) -> int:
        return len(self.weights)

    def dense(self, picks: np.ndarray) -> np.ndarray:
        return as_dense(self.points[picks])

    def count_work(self, work: float) -> None:
        self.work += work

    def search(self, centers: np.ndarray, picks: np.ndarray | None = None) -> Nearest:
        picks = self.every if picks is None else picks
        self.count_work(search_work(self.points, len(picks), len(centers)))
        return Nearest(*in_shares(Centers(centers, self.space.norm).nearest_two, self.points, len(centers), picks))
