"""The sample that `seed` solves: half by weight, a quarter by global rings, a quarter by local rings.

A *ring* is the rows whose cost lies between two powers of two. Every ring gets an equal share, so
rare, costly rows are kept at every scale. Global rings are around the first centre. Local rings
are around *anchors* that cover the large groups, and so they show small groups beside large ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from daskseed.kernels import buffers, walks
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import as_dense, for_kernel
from daskseed.kernels.totals import add_looked_up, count_labels
from daskseed.search.centers import Centers
from daskseed.summaries.block import Block
from daskseed.summaries.sampling import ENTRY_BYTES, SampledRows, SamplingRead
from daskseed.summaries.strata import Strata, joint_chances
from daskseed.summaries.table import TABLE_BYTES_PER_ROW, RowTable

_RINGS = 2048  # the exponents of float64
_SIZE_CLASSES = 4
_MOST_ANCHORS = 256
# A block picks its anchors among this many of its rows, and more if there are to be many anchors.
_LEAST_ROWS_FOR_ANCHORS = 1024
_ROWS_PER_ANCHOR = 8
_ROWS_FOR_MEDIAN = 256
# Fewer anchors are faster to search, so a block stops adding them once their cost is within this factor of what
# k centres would leave. A small group that such anchors fail to set apart either adds little to the cost, or has
# enough rows for the half of the sample that is drawn by weight.
_COST_FACTOR = 30
# A row is close to its anchor if its cost is within this factor of the median.
_CLOSE_FACTOR = 30

SAMPLE_BYTES_PER_ROW = TABLE_BYTES_PER_ROW + 3 * 4 + ENTRY_BYTES
"""What the sample holds for a row besides its values: the table's columns, its three strata, and its entry."""


def _rings(costs: np.ndarray, floor: float) -> np.ndarray:
    """The exponent of each cost. Those below `floor` differ too little to deserve rings of their own."""
    bits = np.maximum(costs, floor, out=buffers.empty(len(costs))).view(np.int64)
    return np.asarray(np.right_shift(bits, 52, out=buffers.empty(len(costs), np.int32), casting="unsafe"))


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
    are_rows: bool = False  # of the data, and distinct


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
        with_rows: bool = True,
    ) -> None:
        self.k = k
        self.first = first
        self.random = random
        self.usual_rows = usual_rows
        self.anchors = anchors
        self.with_rows = with_rows
        self.summary_bytes = int(size * (row_bytes + SAMPLE_BYTES_PER_ROW))
        self.selectors: list[Strata] = [
            Strata(size // 2, 1, random.child("by weight")),
            Strata(size // 4, _RINGS, random.child("global")),
            Strata(size // 4, _RINGS * _SIZE_CLASSES, random.child("local")),
        ]

    def summarize(self, block: Block) -> SampledRows:
        first_costs = block.costs_to(self.first)
        has_weight = block.weights > 0
        weighted = buffers.counting(len(has_weight)) if has_weight.all() else np.flatnonzero(has_weight)
        one_stratum = buffers.empty(len(first_costs), np.int32)
        one_stratum[:] = 0
        if not len(weighted):
            return self._select(block, [one_stratum] * len(self.selectors), first_costs)
        anchors = self._pick_anchors(block, weighted) if self.anchors is None else self.anchors.centers
        labels, anchor_costs, _ = block.nearest(anchors)
        median = float(np.median(anchor_costs[weighted[:: max(1, len(weighted) // _ROWS_FOR_MEDIAN)]]))
        if self.anchors is None:
            classes = self._own_size_classes(
                block, len(weighted), labels, anchor_costs <= _CLOSE_FACTOR * median, len(anchors)
            )
        else:
            classes = _size_classes(self.anchors.sizes, self.anchors.sizes.mean())
        global_rings = _rings(first_costs, median)
        # A local stratum is a ring around the anchors of one size class.
        local_rings = _rings(anchor_costs, median)
        add_looked_up(local_rings, classes * _RINGS, labels)
        return self._select(block, [one_stratum, global_rings, local_rings], anchor_costs)

    def _select(self, block: Block, strata: list[np.ndarray], costs: np.ndarray) -> SampledRows:
        selections = [selector.select(block, own) for selector, own in zip(self.selectors, strata, strict=True)]
        return SampledRows.of(block, selections, costs, self.with_rows, strata)

    def _own_size_classes(
        self, block: Block, n_weighted: int, labels: np.ndarray, is_close: np.ndarray, n_anchors: int
    ) -> np.ndarray:
        # The usual size is that in a full block, so that the anchors of a short one can count as rare.
        usual_size = n_weighted * max(1, self.usual_rows / len(labels)) / n_anchors
        # Only close rows count, since an anchor in a tiny group may be the nearest to a large group too.
        sizes = np.zeros(n_anchors, np.int64)
        count_labels(labels, is_close & (block.weights > 0), sizes)
        return _size_classes(sizes, usual_size)

    def _pick_anchors(self, block: Block, weighted: np.ndarray) -> Centers:
        """The shortest start of a k-means++ run, on some of the block's rows, that leaves little enough cost."""
        random = self.random.child("anchors", block.row_indices[0])
        norm = block.space.norm
        count = min(
            max(_LEAST_ROWS_FOR_ANCHORS, _ROWS_PER_ANCHOR * min(self.k, _MOST_ANCHORS)), max(len(weighted) // 4, 1)
        )
        most = min(self.k, _MOST_ANCHORS, max(count // 2, 1))
        some = block.points[weighted[(random.child("rows").uniforms(count) * len(weighted)).astype(np.int64)]]
        # By the triangle inequality, a pick cannot win a row whose own pick is over twice the row's distance away.
        picks, totals = walks.spread_out(
            for_kernel(some), count, random.uniforms(most), 4.0 if norm == SQUARES else 2.0, norm
        )
        # The last total estimates the cost of k centres. Where the run made only `most` picks, it is too high
        # by about k / most, so the factor is cut by as much.
        enough = totals <= totals[-1] * max(2, _COST_FACTOR * most / self.k)
        return Centers(as_dense(some[picks[: np.argmax(enough) + 1]]), norm)

    def weigh(self, sample: SampledRows) -> tuple[RowTable, np.ndarray]:
        """Each kept row once, at its weight over its chance of being kept by any of the three parts.

        Their weighted cost, at any fixed centres, is an unbiased estimate of the data's. With them comes the cost,
        at the anchors, of the unseen rows that each stands for.
        """
        table = sample.table
        kept, chances = joint_chances(self.selectors, sample.selections, table.weights, table.strata)
        slots = np.flatnonzero(kept)
        slots = slots[np.argsort(table.row_indices[slots])]
        table = table.take(slots)
        weights = table.weights / chances[slots]
        return replace(table, weights=weights), table.costs * (weights - table.weights)
