"""A search in which a row goes to the centre where its cost plus the centre's price is least."""

from typing import Any

import numpy as np

from daskseed.kernels import buffers
from daskseed.kernels.costs import paired_costs
from daskseed.kernels.rows import Rows, as_dense
from daskseed.search.centers import Centers, Nearest, Several
from daskseed.search.shortcuts import suits_screen

_VALUES_AT_ONCE = 2**18


class PricedCenters(Centers):
    """Centres with prices that are not negative. The costs that it gives leave the prices out."""

    def __init__(self, points: np.ndarray, norm: int, prices: np.ndarray) -> None:
        super().__init__(points, norm)
        self.prices = prices

    def __reduce__(self) -> tuple[Any, ...]:
        return PricedCenters, (self.points, self.norm, self.prices)

    def with_prices(self, rows: Rows, count: int, picks: np.ndarray) -> Several:
        """Like `several`, but each cost includes its price."""
        return super().several(rows, count, picks)

    def several(self, rows: Rows, count: int, picks: np.ndarray | None = None) -> Several:
        picks = buffers.counting(rows.shape[0]) if picks is None else picks
        labels, costs = self.with_prices(rows, count, picks)
        for rank in range(count):
            costs[:, rank] = self._costs(rows, picks, labels[:, rank])
        return Several(labels, costs)

    def nearest_and_rivals(self, rows: Rows) -> tuple[Nearest, np.ndarray]:
        """And each row's second choice. Its cost there is given as its own, plus how much dearer that choice is."""
        picks = buffers.counting(rows.shape[0])
        choices, values = self.with_prices(rows, min(2, len(self)), picks)
        labels = np.ascontiguousarray(choices[:, 0])
        costs = self._costs(rows, picks, labels)
        with np.errstate(invalid="ignore"):
            return Nearest(labels, costs, costs + (values[:, -1] - values[:, 0])), choices[:, -1]

    def _search(self, rows: Rows, picks: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> Nearest:
        return self._first_of_several(rows, picks, weights, sums)

    def _costs(self, rows: Rows, picks: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Taking the price off again would round a small cost away."""
        costs = np.empty(len(picks))
        step = max(1, _VALUES_AT_ONCE // rows.shape[1])
        for start in range(0, len(picks), step):
            part = slice(start, start + step)
            costs[part] = paired_costs(as_dense(rows[picks[part]]), self.points[labels[part]], self.norm)
        return costs

    def _has_shortcut(self, rows: Rows, count: int) -> bool:
        """Boxes know no prices."""
        return super()._has_shortcut(rows, count) and suits_screen(len(self), rows.shape[1], count)

    def _several_by_floats(self, rows: Rows, count: int, picks: np.ndarray) -> Several:
        return self._from_tables(rows, count, picks)
