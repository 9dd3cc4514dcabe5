"""Independent draws in proportion to a mass whose total is not known until the read ends.

Each row has a Poisson clock whose rate is its mass. The M earliest ticks over all the data are M
independent draws with replacement, in random order, and "the M earliest" merges in a tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskseed.kernels import buffers, keyed
from daskseed.kernels.keyed import Randomness
from daskseed.search.centers import Centers
from daskseed.summaries.block import Block
from daskseed.summaries.oversampling import Coins
from daskseed.summaries.sampling import ENTRY_BYTES, SampledRows, SamplingRead, Selection, Selector
from daskseed.summaries.table import TABLE_BYTES_PER_ROW


class Clocks(Selector):
    """Keeps the `count` earliest ticks. `least_mass` is what the total is known to reach."""

    def __init__(self, count: int, random: Randomness, by_cost: bool, least_mass: float = 0.0) -> None:
        self.count = count
        self.key = random.key
        self.by_cost = by_cost
        self.least_mass = least_mass

    def select(self, block: Block, costs: np.ndarray) -> Selection:
        masses = np.multiply(costs, block.weights, out=buffers.empty(len(costs))) if self.by_cost else block.weights
        total = float(masses.sum())
        rate = keyed.safe_rate(self.count)
        bound = rate / max(total, self.least_mass) if total else 0.0
        room = int(keyed.safe_rate(int(min(rate, bound * total))))
        ticks, owners = keyed.ticks_before(self.key, block.row_indices, masses, bound, room)
        return self.trim(Selection(ticks, owners, np.zeros(len(ticks), np.int32), np.array([total])))

    def trim(self, selection: Selection) -> Selection:
        self.least_mass = max(self.least_mass, float(selection.totals[0]))
        if len(selection.keys) <= self.count:
            return selection
        return selection.take(np.argpartition(selection.keys, self.count)[: self.count])


def in_tick_order(selection: Selection) -> np.ndarray:
    """The slots drawn, as a sequence of independent draws."""
    return selection.slots[np.argsort(selection.keys)]


def draws_bytes(count: int, n_rows: int, row_bytes: float) -> int:
    """The most that a summary of `count` draws holds."""
    return int(count * ENTRY_BYTES + min(count, n_rows) * (TABLE_BYTES_PER_ROW + row_bytes))


@dataclass
class Draws(SamplingRead):
    """Draws rows by their weights, and by their costs at `centers`."""

    selectors: Sequence[Clocks | Coins]
    centers: Centers
    summary_bytes: int
    with_rows: bool = True
    title: str = "drawing candidates"

    def measure(self, block: Block) -> np.ndarray:
        return block.nearest(self.centers).costs

    def draw(self, block: Block, costs: np.ndarray) -> SampledRows:
        return SampledRows.of(block, [each.select(block, costs) for each in self.selectors], costs, self.with_rows)

    def summarize(self, block: Block) -> SampledRows:
        return self.draw(block, self.measure(block))
