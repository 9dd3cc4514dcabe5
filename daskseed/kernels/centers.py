"""Centres, and the search for each row's nearest one, by whichever kernel suits the rows."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from daskseed.kernels import buffers, dense, products, sparse
from daskseed.kernels.norms import SQUARES, for_tiles
from daskseed.kernels.panels import aligned
from daskseed.kernels.rows import Rows, for_kernel, is_sparse
from daskseed.kernels.several import least_of_columns

T = TypeVar("T")

_NO_SUMS = (for_kernel(np.empty(0)), np.empty((0, 0)))
"""The weights and sums of a search that adds nothing up."""
_TABLE_VALUES = 2**17
_LANES = 64  # the dense kernels measure up to this many rows at a time


class Nearest(NamedTuple):
    """For each row: its nearest centre, the exact cost there, and roughly the cost at the next nearest."""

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
        self._prepared: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self.points)

    def __reduce__(self) -> tuple[Any, ...]:
        return Centers, (self.points, self.norm)

    def nearest(self, rows: Rows, picks: np.ndarray | None = None) -> Nearest:
        """Search the centres for every row, or for the picked ones."""
        return self._search(rows, buffers.counting(rows.shape[0]) if picks is None else picks, *_NO_SUMS)

    def nearest_with_sums(self, rows: Rows, weights: np.ndarray) -> tuple[Nearest, np.ndarray]:
        """Search the centres, and total each centre's weighted rows in float64 while they are in the cache."""
        # A vector that straddles two cache lines is slower to store.
        sums = aligned(self.points.shape, np.dtype(np.float64))
        sums[:] = 0
        return self._search(rows, buffers.counting(rows.shape[0]), for_kernel(weights), sums), sums

    def roughly_nearest(self, rows: Rows, count: int, picks: np.ndarray) -> np.ndarray:
        """Each picked row's `count` nearest centres, by costs in the rows' own precision."""
        labels = np.empty((len(picks), count), np.int32)
        for span, table in self.tables(rows, picks):
            labels[span] = least_of_columns(np.ascontiguousarray(table), count)
        return labels

    def several(self, rows: Rows, count: int, picks: np.ndarray | None = None) -> Several:
        """The `count` nearest centres of every row, or of the picked ones, by costs in float64."""
        picks = np.arange(rows.shape[0]) if picks is None else picks
        found = Several.none(len(picks), count)
        wide = self._once("wide", lambda: Centers(self.points.astype(np.float64), self.norm))
        for span, table in wide.tables(rows, picks):
            found.labels[span] = least_of_columns(np.ascontiguousarray(table), count)
            found.costs[span] = np.take_along_axis(table.T, found.labels[span], axis=1)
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

    def _once(self, key: Any, prepare: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._prepared:
                self._prepared[key] = prepare()
            prepared: T = self._prepared[key]
        return prepared

    def _in_one_type(self, rows: Rows) -> tuple[Rows, np.ndarray]:
        """Widen the rows rather than round the centres."""
        dtype = np.promote_types(rows.dtype, self.points.dtype)
        return rows.astype(dtype, copy=False), self._once(
            dtype, lambda: for_kernel(self.points.astype(dtype, copy=False))
        )

    def _by_columns(self, points: np.ndarray) -> sparse.Columns:
        return self._once(("columns", points.dtype), lambda: sparse.lay_out(points, self.norm))

    def _search(self, rows: Rows, picks: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> Nearest:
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


def costs_to(rows: Rows, center: np.ndarray, norm: int) -> np.ndarray:
    """The exact cost of every row at one centre."""
    if is_sparse(rows):
        return Centers(center[None], norm).nearest(rows).costs
    return dense.costs_to(for_kernel(rows), for_kernel(center[None].astype(np.float64)), norm)


def paired_costs(a: np.ndarray, b: np.ndarray, norm: int) -> np.ndarray:
    """The cost between each point of one array and the same of another."""
    dtype = np.result_type(a, b, np.float32)
    a, b = (for_kernel(points.astype(dtype, copy=False)) for points in np.broadcast_arrays(a, b))
    dense.paired_costs(a, b, for_tiles(norm), costs := np.empty(len(a)))
    return costs


def sum_by_label(rows: Rows, picks: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add each picked row, times its weight, to the sum that its entry in `labels` names."""
    module = sparse if is_sparse(rows) else dense
    module.sum_by_label(for_kernel(rows), for_kernel(picks), labels, for_kernel(weights), sums)
