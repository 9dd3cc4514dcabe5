"""The sample that `seed` solves: half by weight, a quarter by global rings, a quarter by local rings.

A *ring* is the rows whose cost lies between two powers of two. Every ring gets an equal share, so
rare, costly rows are kept at every scale. Global rings are around the first centre. Local rings
are around *anchors* that cover the large groups, and so they show small groups beside large ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskseed.kernels import walks
from daskseed.kernels.centers import Centers
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import Rows, as_dense, for_kernel
from daskseed.summaries.block import Block
from daskseed.summaries.sampling import Sample, SamplingRead
from daskseed.summaries.strata import Strata
from daskseed.summaries.table import TABLE_BYTES

_RINGS = 2048  # the exponents of float64
_SIZE_CLASSES = 4
_MOST_ANCHORS = 256
# Anchors may leave this many times the cost that k centres would. A group that hides within that
# cost, and matters, is large enough for the half that is drawn by weight.
_SLACK = 30

ROW_BYTES = TABLE_BYTES + 12 + 20
"""What the sample holds for a row besides its values: the table's columns, its notes, and its entry."""


def _rings(costs: np.ndarray, floor: float) -> np.ndarray:
    """The exponent of each cost. Those below `floor` differ too little to deserve rings of their own."""
    return (np.maximum(costs, floor).view(np.int64) >> 52).astype(np.int32)


def _size_classes(sizes: np.ndarray, usual: float) -> np.ndarray:
    """0 for anchors with a usual number of rows, and one more for each factor of 4 below that.

    An outlier that is an anchor is at distance 0 from it, and would vanish among the ordinary rows.
    """
    shortfall = np.log2(max(usual, 1) / np.maximum(sizes, 1)) // 2
    return np.asarray(np.clip(shortfall, 0, _SIZE_CLASSES - 1), np.int32)


@dataclass(frozen=True, eq=False)
class Anchors:
    """Anchors for all blocks, with the number of rows that each is thought to have."""

    centers: Centers
    sizes: np.ndarray


class Weighted(NamedTuple):
    """Rows whose weighted cost, at any fixed centres, is an unbiased estimate of the data's."""

    rows: Rows
    weights: np.ndarray
    exposures: np.ndarray  # the cost at the anchors of the unseen rows that each row stands for


class RingSample(SamplingRead):
    """Samples `size` rows. Without `anchors`, each block picks its own."""

    title = "sampling"

    def __init__(
        self,
        size: int,
        k: int,
        first: np.ndarray,
        random: Randomness,
        usual_rows: float,
        row_bytes: float,
        anchors: Anchors | None = None,
    ) -> None:
        self.k, self.first, self.random, self.usual_rows, self.anchors = k, first, random, usual_rows, anchors
        self.summary_bytes = int(size * (row_bytes + ROW_BYTES))
        self.selectors: list[Strata] = [
            Strata(size // 2, 1, random.child("by weight")),
            Strata(size // 4, _RINGS, random.child("global")),
            Strata(size // 4, _RINGS * _SIZE_CLASSES, random.child("local")),
        ]

    def summarize(self, block: Block) -> Sample:
        costs = block.costs_to(self.first)
        usable = np.flatnonzero(block.weights > 0)
        strata, local_costs, floor = [np.zeros(len(costs), np.int32)] * 3, costs, 0.0
        if len(usable):
            anchors = self._pick_anchors(block, usable) if self.anchors is None else self.anchors.centers
            labels, local_costs, _ = block.nearest(anchors)
            floor = float(np.median(local_costs[usable[:: max(1, len(usable) // 256)]]))
            if self.anchors is None:
                # In a short block, such as the last, every anchor has few rows.
                usual = len(usable) * max(1, self.usual_rows / len(costs)) / len(anchors)
                # Only close rows count: an anchor in a tiny group also owns any large group beside it.
                close = (local_costs <= _SLACK * floor) & (block.weights > 0)
                classes = _size_classes(np.bincount(labels, close, len(anchors)), usual)
            else:
                classes = _size_classes(self.anchors.sizes, self.anchors.sizes.mean())
            strata[1:] = _rings(costs, floor), _rings(local_costs, floor) + (classes * _RINGS)[labels]
        selections = [selector.select(block, own) for selector, own in zip(self.selectors, strata, strict=True)]
        return Sample.of(block, selections, local_costs, notes=strata)

    def _pick_anchors(self, block: Block, usable: np.ndarray) -> Centers:
        """The shortest start of a k-means++ run, on some of the block's rows, that leaves little enough cost."""
        random, norm = self.random.child("anchors", block.row_indices[0]), block.space.norm
        count = min(max(1024, 8 * min(self.k, _MOST_ANCHORS)), max(len(usable) // 4, 1))
        most = min(self.k, _MOST_ANCHORS, max(count // 2, 1))
        some = block.points[usable[(random.child("rows").uniforms(count) * len(usable)).astype(np.int64)]]
        picks, totals = walks.spread_out(
            for_kernel(some), count, random.uniforms(most), 4.0 if norm == SQUARES else 2.0, norm
        )
        # With fewer anchors than centres, a part of the slack is already spent.
        enough = totals <= totals[-1] * max(2, _SLACK * most / self.k)
        return Centers(as_dense(some[picks[: np.argmax(enough) + 1]]), norm)

    def weigh(self, sample: Sample) -> Weighted:
        """Each kept row once, at its weight over its chance of being kept by any of the three parts."""
        table, kept, missed = sample.table, np.zeros(len(sample.table), bool), np.zeros(len(sample.table))
        for selector, selection, strata in zip(self.selectors, sample.selections, table.notes, strict=True):
            own, chances = selector.chances(selection, table.weights, strata)
            kept |= own
            with np.errstate(divide="ignore"):
                missed += np.log1p(-chances)
        slots = np.flatnonzero(kept)
        slots = slots[np.argsort(table.row_indices[slots])]
        table, weights = table.take(slots), table.weights[slots] / -np.expm1(missed[slots])
        return Weighted(table.rows, weights, table.costs * (weights - table.weights))
