"""The reads of k-means‖: a round of independent picks, and the weight that each candidate draws."""

from dataclasses import dataclass

import numpy as np

from daskseed.kernels import keyed
from daskseed.kernels.keyed import Randomness
from daskseed.search.centers import Centers
from daskseed.summaries.block import Block, SumReduction
from daskseed.summaries.sampling import Selection, Selector


class Coins(Selector):
    """Keeps each row with probability min(1, expected × mass / total mass), where its mass is its weighted cost.

    That is, if u/mass < expected/total. The total only grows, so it need not be known beforehand.
    """

    def __init__(self, expected: float, random: Randomness) -> None:
        self.expected = expected
        self.key = random.key
        self.bound = np.inf

    def select(self, block: Block, costs: np.ndarray) -> Selection:
        masses = costs * block.weights
        strata = np.zeros(len(masses), np.int32)
        keys, owners, _ = keyed.priorities_within(self.key, block.row_indices, masses, strata, np.array([self.bound]))
        return self.trim(Selection(keys, owners, strata[owners], np.array([masses.sum()])))

    def trim(self, selection: Selection) -> Selection:
        bound = self.expected / selection.totals[0] if selection.totals[0] else np.inf
        self.bound = min(self.bound, bound)
        return selection.take(np.flatnonzero(selection.keys < bound))


@dataclass
class NearestWeights(SumReduction):
    """The total weight of the rows that are nearest to each candidate."""

    candidates: Centers
    title = "weighing candidates"

    def summarize(self, block: Block) -> np.ndarray:
        return np.bincount(block.nearest(self.candidates).labels, block.weights, len(self.candidates))
