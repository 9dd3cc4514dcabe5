"""The exact cost of given centres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskseed.summaries.block import Block, Read


@dataclass
class Costs(Read[np.ndarray]):
    """The total weighted cost of each of several sets of centres."""

    center_sets: Sequence[np.ndarray]
    title = "measuring the cost"

    def summarize(self, block: Block) -> np.ndarray:
        return np.array([(block.nearest(centers).costs * block.weights).sum() for centers in self.center_sets])

    def merge(self, summaries: Sequence[np.ndarray]) -> np.ndarray:
        return np.asarray(np.sum(summaries, axis=0))
