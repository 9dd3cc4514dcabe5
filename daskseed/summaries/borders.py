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
        self,
        quota: int,
        random: Randomness,
        with_rows: bool,
        narrowest: float = NARROWEST_MARGIN,
        emphasis: np.ndarray | None = None,
    ) -> None:
        self.quota = quota
        self.selectors = [Strata(quota, 1, random)]
        self._with_rows = with_rows
        self._narrowest = narrowest
        self._emphasis = emphasis  # a factor on the chances of each cluster's rows

    def select(self, block: Block, found: Nearest, *more_strata: np.ndarray) -> SampledRows:
        with np.errstate(divide="ignore", invalid="ignore"):
            margins = 1 - np.fmin(np.abs(found.costs / found.second_costs), 1)
        masses = block.weights / (self._narrowest + margins)
        if self._emphasis is not None:
            masses *= self._emphasis[found.labels]
        strata = [np.zeros_like(found.labels), *more_strata]
        selections = [selector.select(block, own, masses) for selector, own in zip(self.selectors, strata, strict=True)]
        return SampledRows.of(block, selections, found.costs, self._with_rows, [found.labels, masses, *strata])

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
        self,
        quota: int,
        random: Randomness,
        with_rows: bool,
        narrowest: float,
        emphasis: np.ndarray | None,
        k: int,
        turn: int,
    ) -> None:
        super().__init__(quota, random, with_rows, narrowest, emphasis)
        self._stride = k + turn
        # Clusters with room to spare need few borders settled, and the emphasis finds those better than shared strata.
        own = 0 if emphasis is not None and k * k > quota else quota // 2
        self._count = max(1, min(k * self._stride, own // _LEAST_SHARE))
        self.selectors = [Strata(quota - own, 1, random), Strata(own, self._count, random.child("borders"))]

    def strata(self, labels: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        return ((labels.astype(np.int64) * self._stride + rivals) % self._count).astype(np.int32)
