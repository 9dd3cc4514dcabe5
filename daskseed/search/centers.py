"""Centres, and the exact search for each row's nearest ones, by whichever kernel suits the rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from daskseed.kernels import buffers, dense, products, sparse
from daskseed.kernels.costs import sum_by_label
from daskseed.kernels.norms import SQUARES, for_tiles
from daskseed.kernels.panels import aligned
from daskseed.kernels.rows import Rows, for_kernel, is_sparse
from daskseed.kernels.several import least_of_columns, settle_table
from daskseed.search.shortcuts import Prepared, Shortcuts, has_shortcut

_NO_SUMS = (for_kernel(np.empty(0)), np.empty((0, 0)))
"""The weights and sums of a search that adds nothing up."""
_TABLE_VALUES = 2**17
_LANES = 64  # the dense kernels measure up to this many rows at a time


class Nearest(NamedTuple):
    """For each row: its nearest centre, the exact cost there, and roughly the cost at the next nearest.

    Only `Centers.nearest_two`, and any search of up to 100 centres, is sure to know the last. Others give infinity.
    """

    labels: np.ndarray
    costs: np.ndarray
    second_costs: np.ndarray


class Several(NamedTuple):
    """For each row, its several nearest centres and the costs there, nearest first."""

    labels: np.ndarray
    costs: np.ndarray

    @staticmethod
    def none(n_rows: int, count: int) -> "Several":
        return Several(np.full((n_rows, count), -1, np.int32), np.full((n_rows, count), np.inf))


class Centers:
    """Centres, as points of the space in which rows are measured.

    A search needs them laid out for its kernel. That is done on first use, once in each process,
    and all the blocks of a read share it.
    """

    def __init__(self, points: np.ndarray, norm: int) -> None:
        self.points = points
        self.norm = norm
        self.prices = np.zeros(len(points))  # see `PricedCenters`
        self._once = Prepared()

    def __len__(self) -> int:
        return len(self.points)

    def __reduce__(self) -> tuple[Any, ...]:
        return Centers, (self.points, self.norm)

    def nearest(self, rows: Rows, picks: np.ndarray | None = None) -> Nearest:
        """Search the centres for every row, or for the picked ones."""
        return self._search(rows, buffers.counting(rows.shape[0]) if picks is None else picks, *_NO_SUMS)

    def nearest_two(self, rows: Rows, picks: np.ndarray) -> Nearest:
        """Like `nearest`, with the costs at the next nearest."""
        return self._by_floats(rows, picks, *_NO_SUMS)

    def nearest_with_sums(self, rows: Rows, weights: np.ndarray) -> tuple[Nearest, np.ndarray]:
        """Search the centres, and total each centre's weighted rows in float64 while they are in the cache."""
        # A vector that straddles two cache lines is slower to store.
        sums = aligned(self.points.shape, np.dtype(np.float64))
        sums[:] = 0
        return self._search(rows, buffers.counting(rows.shape[0]), for_kernel(weights), sums), sums

    def several(self, rows: Rows, count: int, picks: np.ndarray | None = None) -> Several:
        """The `count` nearest centres of every row, or of the picked ones, by their exact costs."""
        picks = buffers.counting(rows.shape[0]) if picks is None else picks
        rows, points = self._in_one_type(rows)
        if not self._has_shortcut(rows, count):
            return self._several_by_floats(rows, count, picks)
        found = Several.none(len(picks), count)
        shortcuts = self._once(("shortcuts", points.dtype), lambda: Shortcuts(points, self.prices))
        shortcuts.search(for_kernel(rows), picks, *found)
        left = np.flatnonzero(found.labels[:, -1] < 0)
        if len(left):
            found.labels[left], found.costs[left] = self._several_by_floats(rows, count, picks[left])
        return found

    def tables(self, rows: Rows, picks: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """`all_costs` for a few picks at a time."""
        step = max(1, _TABLE_VALUES // len(self) // _LANES) * _LANES
        for start in range(0, len(picks), step):
            some = picks[start : start + step]
            yield slice(start, start + step), self.all_costs(rows[some], np.arange(len(some)))

    def all_costs(self, rows: Rows, picks: np.ndarray) -> np.ndarray:
        """The costs as a centres × picks table, for callers that bound its size."""
        rows, points = self._in_one_type(rows)
        if is_sparse(rows):
            return sparse.all_costs(for_kernel(rows), picks, self._by_columns(points), self.norm)
        return dense.all_costs(for_kernel(rows), picks, points, self.norm)

    def _has_shortcut(self, rows: Rows, count: int) -> bool:
        return self.norm == SQUARES and not is_sparse(rows) and has_shortcut(len(self), rows.shape[1], count)

    def _in_one_type(self, rows: Rows) -> tuple[Rows, np.ndarray]:
        """Widen the rows rather than round the centres."""
        dtype = np.promote_types(rows.dtype, self.points.dtype)
        return rows.astype(dtype, copy=False), self._once(
            dtype, lambda: for_kernel(self.points.astype(dtype, copy=False))
        )

    def _by_columns(self, points: np.ndarray) -> sparse.Columns:
        return self._once(("columns", points.dtype), lambda: sparse.lay_out(points, self.norm))

    def _search(self, rows: Rows, picks: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> Nearest:
        if not self._has_shortcut(rows, 1):
            return self._by_floats(rows, picks, weights, sums)
        return self._first_of_several(rows, picks, weights, sums)

    def _first_of_several(self, rows: Rows, picks: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> Nearest:
        labels, costs = (values.reshape(-1) for values in self.several(rows, 1, picks))
        if len(sums):  # in the rows' order, whichever search settled each
            sum_by_label(rows, picks, labels, weights, sums)
        return Nearest(labels, costs, np.broadcast_to(np.inf, len(picks)))

    def _several_by_floats(self, rows: Rows, count: int, picks: np.ndarray) -> Several:
        if count == 1:
            labels, costs, _ = self._by_floats(rows, picks, *_NO_SUMS)
            return Several(labels[:, None], costs[:, None])
        return self._from_tables(rows, count, picks)

    def _from_tables(self, rows: Rows, count: int, picks: np.ndarray) -> Several:
        found = Several.none(len(picks), count)
        if is_sparse(rows):
            wide = self._once("wide", lambda: Centers(self.points.astype(np.float64), self.norm))
            for span, table in wide.tables(rows, picks):
                table += self.prices[:, None]
                found.labels[span] = least_of_columns(np.ascontiguousarray(table), count)
                found.costs[span] = np.take_along_axis(table.T, found.labels[span], axis=1)
            return found
        rows, points = self._in_one_type(rows)
        slack, floor = dense.rounding(points)
        rounding = (1 / slack, floor, float(np.finfo(rows.dtype).max))
        for span, table in self.tables(rows, picks):
            given = (for_kernel(rows), for_kernel(picks[span]), points, self.prices, for_tiles(self.norm), rounding)
            settle_table(np.ascontiguousarray(table), *given, found.labels[span], found.costs[span])
        # A row without a finite cost gets any centre, and its reader the error.
        np.maximum(found.labels, 0, out=found.labels)
        return found

    def _by_floats(self, rows: Rows, picks: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> Nearest:
        rows, points = self._in_one_type(rows)
        values = for_kernel(rows)
        if is_sparse(rows):
            found = Nearest(*sparse.nearest(values, for_kernel(picks), self._by_columns(points), self.norm))
            if len(sums):
                sum_by_label(rows, picks, found.labels, weights, sums)
            return found
        if self.norm != SQUARES or not products.worthwhile(len(picks), rows.shape[1], len(points)):
            return Nearest(*dense.nearest(values, picks, points, self.norm, weights, sums))
        factors = self._once(("factors", points.dtype), lambda: products.factors_of(points))
        labels, costs, second_costs, sure = products.screen(values, picks, points, factors, weights, sums)
        unsure = np.flatnonzero(~sure)
        if len(unsure):
            settled = dense.nearest(values, picks[unsure], points, self.norm, weights, sums)
            labels[unsure], costs[unsure], second_costs[unsure] = settled
        return Nearest(labels, costs, second_costs)
