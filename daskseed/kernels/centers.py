"""Centres, and the search for each row's nearest one, by whichever kernel suits the rows."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from daskseed.kernels import dense, products, sparse
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import Rows, for_kernel, is_sparse

T = TypeVar("T")

_NO_WEIGHTS = for_kernel(np.empty(0))
_NO_SUMS = np.empty((0, 0))


class Nearest(NamedTuple):
    """For each row: its nearest centre, the exact cost there, and roughly the cost at the next nearest."""

    labels: np.ndarray
    costs: np.ndarray
    second_costs: np.ndarray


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
        return self._search(rows, np.arange(rows.shape[0]) if picks is None else picks, _NO_WEIGHTS, _NO_SUMS)

    def nearest_with_sums(self, rows: Rows, weights: np.ndarray) -> tuple[Nearest, np.ndarray]:
        """Search the centres, and total each centre's weighted rows in float64 while they are in the cache."""
        sums = np.zeros(self.points.shape)
        return self._search(rows, np.arange(rows.shape[0]), for_kernel(weights), sums), sums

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
            found = Nearest(*sparse.nearest(values, picks, self._by_columns(points), self.norm))
            if len(sums):
                sum_by_label(rows, picks, found.labels, weights, sums)
            return found
        if self.norm != SQUARES or not products.worthwhile(len(picks), rows.shape[1], len(points)):
            return Nearest(*dense.nearest(values, picks, points, self.norm, weights, sums))
        factors = self._once(("factors", points.dtype), lambda: products.factors_of(points))
        labels, costs, second_costs, sure = products.screen(values, picks, points, factors, weights, sums)
        unsure = np.flatnonzero(~sure)
        settled = dense.nearest(values, picks[unsure], points, self.norm, weights, sums)
        labels[unsure], costs[unsure], second_costs[unsure] = settled
        return Nearest(labels, costs, second_costs)


def costs_to(rows: Rows, center: np.ndarray, norm: int) -> np.ndarray:
    """The exact cost of every row at one centre."""
    if is_sparse(rows):
        return Centers(center[None], norm).nearest(rows).costs
    return dense.costs_to(for_kernel(rows), for_kernel(center[None].astype(np.float64)), norm)


def sum_by_label(rows: Rows, picks: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add each picked row, times its weight, to the sum that its entry in `labels` names."""
    module = sparse if is_sparse(rows) else dense
    module.sum_by_label(for_kernel(rows), picks, labels, for_kernel(weights), sums)
