"""A block of rows as a read sees it, and what every kind of read provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

from daskseed.errors import DataError
from daskseed.kernels.costs import costs_to
from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import Rows, as_dense, finite_rows
from daskseed.search.centers import Centers, Nearest

S = TypeVar("S")
T = TypeVar("T")

_SKIP = 'or pass missing="skip" to daskseed.read to leave such rows out.'
# Costs below this can be summed over any number of rows.
LARGEST_COST = 1e290


@dataclass(eq=False)
class Block:
    """The usable rows of one block, with their row numbers and weights.

    Looking for NaN would cost a pass over memory, and it shows in any cost anyway. So a read takes
    its costs from this class, which checks them, or else calls `check`.
    """

    rows: Rows
    row_indices: np.ndarray
    weights: np.ndarray
    space: Space = field(default_factory=Space)
    columns: Sequence[str] | None = None
    region: tuple[slice, ...] = ()
    kept: np.ndarray | None = None  # which rows of the region these are; None for all
    load_ids: Callable[[], Any] | None = None  # gives the `RowIds` of all the region's rows

    @cached_property
    def points(self) -> Rows:
        unmeasurable = self.space.unmeasurable(self.rows)
        if unmeasurable is not None and unmeasurable.any():
            slot = int(unmeasurable.argmax())
            raise DataError(
                f'row {self.row_indices[slot]} is all zeros, so it has no direction for metric="{self.space.metric}"'
                f"{self._whereabouts(slot)}; remove it, {_SKIP}"
            )
        return self.space.embed(self.rows)

    def costs_to(self, center: np.ndarray) -> np.ndarray:
        return self.checked(costs_to(self.points, center, self.space.norm))

    def nearest(self, centers: Centers) -> Nearest:
        if len(centers) == 1:
            costs = self.costs_to(centers.points[0])
            return Nearest(np.zeros(len(costs), np.int32), costs, np.broadcast_to(np.inf, len(costs)))
        found = centers.nearest(self.points)
        self.checked(found.costs)
        return found

    def nearest_with_sums(self, centers: Centers) -> tuple[Nearest, np.ndarray]:
        found, sums = centers.nearest_with_sums(self.points, self.weights)
        self.checked(found.costs)
        return found, sums

    def check(self) -> None:
        """Raise for any row that could not be measured."""
        self.costs_to(np.zeros(self.rows.shape[1], self.rows.dtype))

    def fill_out(self, values: np.ndarray, fill: Any) -> np.ndarray:
        """Lay one value for each usable row over the block's region, with `fill` at skipped rows."""
        if self.kept is not None:
            whole = np.full((len(self.kept), *values.shape[1:]), fill, values.dtype)
            whole[self.kept] = values
            values = whole
        return values.reshape(*(part.stop - part.start for part in self.region), *values.shape[1:])

    def part(self, region: tuple[slice, ...]) -> "Block":
        """The rows in a part of the block's region."""
        inside = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(region, self.region, strict=True))
        slots = self.fill_out(np.arange(len(self.row_indices)), -1)[inside].ravel()
        kept = None if self.kept is None else slots >= 0
        own = slots[slots >= 0]
        return Block(self.rows[own], self.row_indices[own], self.weights[own], self.space, self.columns, region, kept)

    def checked(self, costs: np.ndarray) -> np.ndarray:
        if len(costs) and not costs.max() < LARGEST_COST:
            self._explain(costs)
        return costs

    def _explain(self, costs: np.ndarray) -> NoReturn:
        finite = finite_rows(self.rows)
        if finite is None:
            row = self.row_indices[np.argmin(costs < LARGEST_COST)]
            raise DataError(f"the distance of row {row} overflows float64; divide the data by a constant.")
        first = int(np.argmin(finite))
        values = as_dense(self.rows[first : first + 1])[0]
        column = int(np.argmin(np.isfinite(values)))
        name = column if self.columns is None else repr(self.columns[column])
        kind = "NaN (a missing value)" if np.isnan(values[column]) else "infinity"
        raise DataError(
            f"row {self.row_indices[first]}, column {name} holds {kind}{self._whereabouts(first)}; correct it, {_SKIP}"
        )

    def _whereabouts(self, slot: int) -> str:
        """A row's file and ids, for an error about it."""
        if self.load_ids is None:
            return ""
        ids = self.load_ids()
        place = int(self.row_indices[slot]) - self.region[0].start
        parts = [] if ids.files is None else [f"row {ids.rows_in_file[place]} of {ids.files[place]}"]
        parts += [f"{name} {values[place].as_py()!r}" for name, values in ids.columns.items()]
        return f", at {' with '.join(parts)}" if parts else ""


class Reduction(ABC, Generic[S]):
    """One kind of read: a function of a block, and a way to merge its results."""

    title = "reading"
    summary_bytes = 0
    """The most that one summary holds; the engine sizes its merges by this."""
    max_fan_in = 8
    stays_on_driver = False
    """For data in memory: the blocks are taken in turn, without a graph."""

    @abstractmethod
    def summarize(self, block: Block) -> S: ...

    @abstractmethod
    def merge(self, summaries: Sequence[S]) -> S: ...


class Both(Reduction[tuple[S, T]]):
    """Two reductions in one read. The first names the read."""

    def __init__(self, first: Reduction[S], second: Reduction[T]) -> None:
        self._first = first
        self._second = second
        self.title = first.title
        self.summary_bytes = first.summary_bytes + second.summary_bytes
        self.max_fan_in = first.max_fan_in

    def summarize(self, block: Block) -> tuple[S, T]:
        return self._first.summarize(block), self._second.summarize(block)

    def merge(self, summaries: Sequence[tuple[S, T]]) -> tuple[S, T]:
        firsts, seconds = zip(*summaries, strict=True)
        return self._first.merge(firsts), self._second.merge(seconds)


class SumReduction(Reduction[np.ndarray]):
    """A reduction whose summaries are arrays that add up."""

    def merge(self, summaries: Sequence[np.ndarray]) -> np.ndarray:
        return np.asarray(np.sum(summaries, axis=0))


class ListReduction(Reduction[list[S]]):
    """A reduction that lists each block's results, in the order of the blocks."""

    def merge(self, summaries: Sequence[list[S]]) -> list[S]:
        return [item for summary in summaries for item in summary]
