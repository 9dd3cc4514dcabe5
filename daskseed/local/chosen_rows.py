"""The rows chosen as centres so far."""

from collections.abc import Callable

import numpy as np

from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import Rows, as_dense
from daskseed.search.centers import Centers
from daskseed.summaries.table import RowTable


class ChosenRows:
    """Up to k rows, in the order chosen. `advance` hears of each addition."""

    def __init__(self, k: int, width: int, dtype: np.dtype, space: Space, advance: Callable[[int], object]) -> None:
        self.k = k
        self.count = 0
        self.space = space
        self.norm = space.norm
        self.row_indices = np.empty(k, np.int64)
        self.rows = np.empty((k, width), dtype)
        self._points = np.empty((k, width), dtype)
        self._advance = advance

    @property
    def points(self) -> np.ndarray:
        return self._points[: self.count]

    @property
    def centers(self) -> Centers:
        return Centers(self.points, self.norm)

    @property
    def wanted(self) -> int:
        return self.k - self.count

    def add(self, table: RowTable, points: Rows, slots: np.ndarray) -> None:
        """Add rows of a table, whose embedded rows are `points`."""
        new = slice(self.count, self.count + len(slots))
        self.row_indices[new] = table.row_indices[slots]
        self.rows[new] = as_dense(table.rows[slots])
        self._points[new] = as_dense(points[slots])
        self.count += len(slots)
        self._advance(len(slots))
