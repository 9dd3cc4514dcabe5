"""Exact k-means++ draws from a pool of rows that was drawn for earlier centres.

Costs only fall as centres are added. A row drawn in proportion to its old cost, and accepted with
probability new cost / old cost, is therefore an exact draw in proportion to its new cost.
"""

import numpy as np

from daskseed.kernels import walks
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.rows import Rows, for_kernel
from daskseed.local.chosen_rows import ChosenRows
from daskseed.search.threads import nearest_in_threads
from daskseed.summaries.table import RowTable

_BATCH = 1024


class Pool:
    """Draws in order, from a table whose costs are those at the centres in `chosen` now."""

    def __init__(
        self, chosen: ChosenRows, table: RowTable, points: Rows, slots: np.ndarray, random: Randomness
    ) -> None:
        self._chosen = chosen
        self._table = table
        self._points = points
        self._slots = slots
        self._thresholds = random.uniforms(len(slots)) * table.costs[slots]
        self._seen = chosen.count
        self._walked = 0

    def accept(self, goal: int) -> None:
        """Add centres until there are `goal` of them, or the pool runs out."""
        chosen = self._chosen
        while chosen.count < goal and self._walked < len(self._slots):
            batch = slice(self._walked, self._walked + _BATCH)
            slots = self._slots[batch]
            costs = self._table.costs[slots]
            if chosen.count > self._seen:
                newer = chosen.points[self._seen :]
                costs = np.minimum(costs, nearest_in_threads(self._points, newer, chosen.norm, slots).costs)
            accepted, walked = walks.accept_in_order(
                for_kernel(self._points), slots, costs, self._thresholds[batch], goal - chosen.count, chosen.norm
            )
            chosen.add(self._table, self._points, accepted)
            self._walked += walked
