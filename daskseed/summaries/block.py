"""A block of rows as a read sees it, and what every kind of read provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

from daskseed.errors import DataError
from daskseed.kernels import distances
from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import Rows, as_dense, finite_rows, row_lengths

S = TypeVar("S")

_SKIP = 'or pass missing="skip" to daskseed.read to leave such rows out.'
# Costs below this can be summed over any number of rows.
_LARGEST_COST = 1e290


@dataclass(eq=False)
class Block:
    """The usable rows of one block, with their row numbers and weights.

    Looking for NaN would cost a pass over memory, and it shows in any cost anyway. So a read takes
    its costs from this class, which checks them, or else calls `check`.
    """

    rows: Rows
    numbers: np.ndarray
    weights: np.ndarray
    space: Space = field(default_factory=Space)
    columns: Sequence[str] | None = None
    region: tuple[slice, ...] = ()
    kept: np.ndarray | None = None  # which rows of the region these are; None for all
    ids: Any = None  # of all the region's rows

    @cached_property
    def points(self) -> Rows:
        scaled = self.space.scale(self.rows)
        if self.space.metric.spherical:
            lengths = row_lengths(scaled)
            if not lengths.all():
                row = self.numbers[np.flatnonzero(lengths == 0)[0]]
                raise DataError(
                    f'row {row} is all zeros, so it has no direction for metric="cosine"; remove it, {_SKIP}'
                )
            self._checked(lengths)
        return self.space.metric.project(scaled)

    def costs_to(self, center: np.ndarray) -> np.ndarray:
        return self._checked(distances.costs_to(self.points, center, self.space.metric.norm))

    def nearest(self, centers: np.ndarray) -> distances.Nearest:
        if len(centers) == 1:
            costs = self.costs_to(centers[0])
            return distances.Nearest(np.zeros(len(costs), np.int32), costs, np.broadcast_to(np.inf, len(costs)))
        found = distances.nearest(self.points, centers, self.space.metric.norm)
        self._checked(found.costs)
        return found

    def nearest_with_sums(self, centers: np.ndarray) -> tuple[distances.Nearest, np.ndarray]:
        found, sums = distances.nearest_with_sums(self.points, centers, self.space.metric.norm, self.weights)
        self._checked(found.costs)
        return found, sums

    def check(self) -> None:
        """Raise for any row that could not be measured."""
        self.costs_to(np.zeros(self.rows.shape[1], self.rows.dtype))

    def fill_out(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Lay one value for each usable row over the block's region, with `fill` at skipped rows."""
        if self.kept is not None:
            whole = np.full((len(self.kept), *values.shape[1:]), fill, values.dtype)
            whole[self.kept] = values
            values = whole
        return values.reshape(*(part.stop - part.start for part in self.region), *values.shape[1:])

    def part(self, start: int, stop: int) -> "Block":
        """Some consecutive rows of a block that has one row axis."""
        first, kept = self.region[0].start, None if self.kept is None else self.kept[start:stop]
        own = slice(*np.searchsorted(self.numbers, [first + start, first + stop]))
        region = (slice(first + start, first + stop),)
        return Block(self.rows[own], self.numbers[own], self.weights[own], self.space, self.columns, region, kept)

    def _checked(self, costs: np.ndarray) -> np.ndarray:
        if len(costs) and not costs.max() < _LARGEST_COST:
            self._explain(costs)
        return costs

    def _explain(self, costs: np.ndarray) -> NoReturn:
        finite = finite_rows(self.rows)
        if finite is None:
            row = self.numbers[np.argmin(costs < _LARGEST_COST)]
            raise DataError(f"the distance of row {row} overflows float64; divide the data by a constant.")
        first = int(np.argmin(finite))
        values = as_dense(self.rows[first : first + 1])[0]
        column = int(np.argmin(np.isfinite(values)))
        name = column if self.columns is None else repr(self.columns[column])
        kind = "NaN (a missing value)" if np.isnan(values[column]) else "infinity"
        raise DataError(f"row {self.numbers[first]}, column {name} holds {kind}; correct it, {_SKIP}")


class Read(ABC, Generic[S]):
    """One kind of read: a function of a block, and a way to merge its results."""

    title = "reading"
    summary_bytes = 0
    """The most that one summary holds; the engine sizes its merges by this."""
    max_fan_in = 8

    @abstractmethod
    def summarize(self, block: Block) -> S: ...

    @abstractmethod
    def merge(self, summaries: Sequence[S]) -> S: ...
