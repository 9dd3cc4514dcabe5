"""The exact cost of given centres, and the weight of a given row's copies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskseed.search.centers import Centers
from daskseed.summaries.block import Block, SumReduction


@dataclass
class Costs(SumReduction):
    """The total weighted cost of each of several sets of centres."""

    center_sets: Sequence[Centers]
    title = "measuring the cost"

    def summarize(self, block: Block) -> np.ndarray:
        return np.array([(block.nearest(centers).costs * block.weights).sum() for centers in self.center_sets])


@dataclass
class Copies(SumReduction):
    """The total weight of the rows that are at one point."""

    point: np.ndarray
    title = "counting equal rows"

    def summarize(self, block: Block) -> np.ndarray:
        return np.array([block.weights[block.costs_to(self.point) == 0].sum()])
