"""A sample that favours the rows nearest to changing cluster."""

import numpy as np

from daskseed.kernels.keyed import Randomness
from daskseed.search.centers import Nearest
from daskseed.summaries.block import Block
from daskseed.summaries.sampling import SampledRows
from daskseed.summaries.strata import Strata, joint_chances

NARROWEST_MARGIN = 0.01
"""Rows whose two least costs differ by less than this share are all about as likely to change cluster."""
# A stratum keeps at least so many rows.
_LEAST_SHARE = 3


class Borders:
    """Draws up to `quota` rows, each by its weight over its margin. Its table's first note is each row's label."""

    def __init__(
        self, quota: int, random: Randomness, narrowest: float = NARROWEST_MARGIN, emphasis: np.ndarray | None = None
    ) -> None:
        self.quota = quota
        self.selectors = [Strata(quota, 1, random)]
        self._narrowest = narrowest
        self._emphasis = emphasis  # a factor on the chances of each cluster's rows

    def select(self, block: Block, found: Nearest, *more_strata: np.ndarray, with_rows: bool = True) -> SampledRows:
        with np.errstate(divide="ignore", invalid="ignore"):
            margins = 1 - np.fmin(np.abs(found.costs / found.second_costs), 1)
        masses = block.weights / (self._narrowest + margins)
        if self._emphasis is not None:
            masses *= self._emphasis[found.labels]
        strata = [np.zeros_like(found.labels), *more_strata]
        selections = [selector.select(block, own, masses) for selector, own in zip(self.selectors, strata, strict=True)]
        return SampledRows.of(block, selections, found.costs, with_rows, [found.labels, masses, *strata])

    def weights(self, sample: SampledRows) -> np.ndarray:
        """The weight that each row of the table stands for."""
        _, masses, *strata = sample.table.strata
        kept, chances = joint_chances(self.selectors, sample.selections, masses, strata)
        return np.where(kept, sample.table.weights / chances, 0)


class EachBorder(Borders):
    """Shares half of the quota equally among the borders, so that a crowded one cannot take it all.

    A border is a row's first and second choice. Where there are too many, some share a stratum, as the `turn` decides.
    """

    def __init__(
        self, quota: int, random: Randomness, narrowest: float, emphasis: np.ndarray | None, k: int, turn: int
    ) -> None:
        super().__init__(quota, random, narrowest, emphasis)
        self._stride = k + turn
        self._count = max(1, min(k * self._stride, quota // 2 // _LEAST_SHARE))
        self.selectors = [Strata(quota // 2, 1, random), Strata(quota // 2, self._count, random.child("borders"))]

    def strata(self, labels: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        return ((labels.astype(np.int64) * self._stride + rivals) % self._count).astype(np.int32)
