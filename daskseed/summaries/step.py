"""The read of one Lloyd step: the cost of the centres, and all that their update needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from daskseed.kernels.tally import tally
from daskseed.summaries.block import Block, Read
from daskseed.summaries.sampling import Sample, merge_samples
from daskseed.summaries.strata import Strata
from daskseed.summaries.table import Table
from daskseed.summaries.values import Tiles

_SPARE_ROWS = 32


@dataclass(frozen=True, eq=False)
class Step:
    costs: np.ndarray  # these three are by cluster
    weights: np.ndarray
    sizes: np.ndarray
    costliest: Table  # where empty clusters can move to, costliest first
    sums: np.ndarray | None  # for means
    members: Sample | None  # for medians and modes
    labels: Tiles


class LloydStep(Read[Step]):
    """With `members`, it samples each cluster; without, it sums each cluster's rows."""

    def __init__(
        self, centers: np.ndarray, members: Strata | None, member_bytes: int, keep_labels: bool, title: str
    ) -> None:
        self.centers, self.members, self.keep_labels, self.title = centers, members, keep_labels, title
        self.summary_bytes = member_bytes if members else centers.size * 8
        # Summaries wait for their merge, so large ones merge in pairs.
        self.max_fan_in = 2 if self.summary_bytes > 2**21 else 8

    def summarize(self, block: Block) -> Step:
        sums = members = None
        if self.members is None:
            (labels, costs, _), sums = block.nearest_with_sums(self.centers)
        else:
            labels, costs, _ = block.nearest(self.centers)
            members = Sample.of(block, [self.members.select(block, labels)], costs, notes=[labels])
        totals, weights, sizes, costliest = tally(labels, costs, block.weights, len(self.centers), _SPARE_ROWS)
        tiles = [(block.region, block.fill_out(labels, -1))] if self.keep_labels else []
        return Step(totals, weights, sizes, Table.of(block, costliest, costs), sums, members, tiles)

    def merge(self, summaries: Sequence[Step]) -> Step:
        tables = [step.costliest for step in summaries]
        spare = Table.join(tables, [np.arange(len(table)) for table in tables])
        sums, samples = [s.sums for s in summaries if s.sums is not None], [s.members for s in summaries if s.members]
        return Step(
            reduce(np.add, (step.costs for step in summaries)),
            reduce(np.add, (step.weights for step in summaries)),
            reduce(np.add, (step.sizes for step in summaries)),
            spare.take(np.lexsort((spare.numbers, -spare.costs))[:_SPARE_ROWS]),
            reduce(np.add, sums) if sums else None,
            merge_samples(samples, [self.members]) if self.members else None,
            [tile for step in summaries for tile in step.labels],
        )
