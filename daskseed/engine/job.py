"""One call's work: the data, how to measure and weigh its rows, and the limits to keep to."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TypeVar

import numpy as np

from daskseed.engine.blocks import BlockLoader
from daskseed.engine.counts import RowCounts
from daskseed.engine.memory import Budget
from daskseed.engine.progress import Advance, progress_bar
from daskseed.engine.scheduler import Scheduler, current_scheduler, driver_threads
from daskseed.engine.shelves import TaskShelf
from daskseed.engine.tasks import Partial
from daskseed.engine.tree import reduce_apart, reduce_blocks
from daskseed.engine.weights import Weights
from daskseed.errors import DaskseedError
from daskseed.kernels import buffers
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.metrics import Space
from daskseed.sharded.shelf import Kept, Part
from daskseed.sources.source import Loaded, Source
from daskseed.summaries.block import Reduction
from daskseed.summaries.table import TABLE_BYTES_PER_ROW, Collect, RowTable

S = TypeVar("S")
T = TypeVar("T")

# A gather sees a sample of the rows, so its counts may be off by some standard deviations.
_STANDARD_DEVIATIONS = 4


class Purpose(Enum):
    """What the rows are read for, which decides how many of them may be skipped."""

    FIT = "most must be usable"
    MEASURE = "some must be usable"
    LABEL = "none need be usable"


@dataclass(frozen=True)
class Report:
    """What a call has read."""

    rows: int
    skipped: int | None  # known after a full read
    reads: float  # full reads, plus the share of the blocks that each gather touched
    random_state: int | None

    @property
    def whole_reads(self) -> int:
        return math.ceil(self.reads - 1e-9)


class _ReadCount:
    """The running count behind a `Report`. A job's variants all add to the same one."""

    def __init__(self) -> None:
        self.reads = 0.0
        self.skipped: int | None = None


@dataclass(frozen=True, eq=False)
class Job:
    """The data as methods see it: something to read whole, or to gather rows from."""

    source: Source
    space: Space = field(default_factory=Space)
    weights: Weights = field(default_factory=Weights)
    random: Randomness = field(default=Randomness(0))
    budget: Budget = field(default_factory=Budget)
    progress: bool = False
    purpose: Purpose = Purpose.FIT
    reads_the_data: bool = True  # False if `source` is a cache or a sample of it, whose reads do not count
    _count: _ReadCount = field(default_factory=_ReadCount)

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    @property
    def rows_in_budget(self) -> int:
        """How many rows one summary can hold."""
        return int(self.budget.summary // (self.source.row_bytes + 2 * TABLE_BYTES_PER_ROW))

    @property
    def loader(self) -> BlockLoader:
        return BlockLoader(self.source, self.space, self.weights.on_plan(self.source.plan))

    @property
    def gathers_freely(self) -> bool:
        """Whether the rows can be indexed where they lie, so that gathering some takes no read."""
        return all(source.take is not None for source in self.loader.sources)

    def branch(self, *purpose: object) -> "Job":
        """The same job, with independent random numbers."""
        return replace(self, random=self.random.child(*purpose))

    def report(self, seeded: bool = True) -> Report:
        reads = self._count.reads + self.source.opening_reads
        return Report(self.n_rows, self._count.skipped, reads, self.random.seed if seeded else None)

    def count_reads_of(self, piece: "Job") -> None:
        """Add what was read of a piece of this data."""
        self._count.reads += piece._count.reads * piece.n_rows / self.n_rows
        self._count.skipped = (self._count.skipped or 0) + (piece._count.skipped or 0)

    def bar(self, title: str, total: int) -> AbstractContextManager[Advance]:
        return progress_bar(self.progress, title, total)

    def read(self, reduction: Reduction[S]) -> S:
        """Visit every block once."""
        summary, counts = self._reduce(reduction, range(self.source.plan.n_blocks), {}, self.progress)
        self._count_read(counts)
        return summary

    def read_apart(
        self,
        reductions: Sequence[Reduction[S]],
        bundles: Sequence[Sequence[int]],
        finish: Callable[[Reduction[S], S], tuple[Part, T]],
        shelf: TaskShelf,
    ) -> tuple[list[Kept], list[T]]:
        """Visit every block once, for a part on the shelf and a report from each bundle of blocks."""
        scheduler = self.scheduler_for_bundles()
        with self._watching_files():
            kept, partials = reduce_apart(
                self.loader, reductions, bundles, finish, shelf, scheduler, self.budget, self.progress
            )
        counts = RowCounts.total([each.counts for each in partials])
        counts.check_marks()
        self._count_read(counts)
        return kept, [each.summary for each in partials]

    def scheduler_for_bundles(self) -> Scheduler:
        """Rows that the driver holds are not worth sending to a cluster, only to be sampled."""
        return driver_threads() if self.source.shipped else current_scheduler()

    def _count_read(self, counts: RowCounts) -> None:
        if self.reads_the_data:
            self._count.reads += 1
        self._count.skipped = self.n_rows - counts.usable
        if self.purpose is not Purpose.LABEL:
            counts.check_some_left(self.source)
        if self.purpose is Purpose.FIT:
            counts.check_most_left(self.source)

    def collect(self) -> RowTable:
        """Every usable row, for data that fits in the budget."""
        return self.read(Collect(self._table_bytes(self.n_rows), "reading")).in_row_order()

    def gather(self, row_indices: np.ndarray, is_spot_check: bool = False) -> RowTable:
        """The usable rows among these sorted, distinct ones, from only the chunks that hold them.

        A spot check of a few rows is not counted, shown, or held to the rule on skipped rows.
        """
        loader = self.loader
        collect = Collect(self._table_bytes(len(row_indices)))
        if self.gathers_freely:
            values, *weights = (source.take(row_indices) for source in loader.sources if source.take)
            block, counts = loader.finish(Loaded(values), row_indices, next(iter(weights), None))
            table = collect.summarize(block)
        else:
            offsets = self.source.plan.locate(row_indices)
            table, counts = self._reduce(collect, list(offsets), offsets, self.progress and not is_spot_check)
            if not is_spot_check and self.reads_the_data:
                self._count.reads += len(offsets) / self.source.plan.n_blocks
        if not is_spot_check and counts.usable and self.purpose is Purpose.FIT:
            counts.check_most_left(self.source, margin=_STANDARD_DEVIATIONS * math.sqrt(len(row_indices)))
        return table.in_row_order()

    def peek(self, reduction: Reduction[S], row_indices: np.ndarray) -> S:
        """Summarise a few sorted rows. As for a spot check, that is not counted."""
        offsets = self.source.plan.locate(row_indices)
        return self._reduce(reduction, list(offsets), offsets, False).summary

    def _table_bytes(self, count: int) -> int:
        return int(count * (self.source.row_bytes + TABLE_BYTES_PER_ROW))

    def _reduce(
        self, reduction: Reduction[S], blocks: Sequence[int], offsets: Mapping[int, np.ndarray], progress: bool
    ) -> Partial[S]:
        with self._watching_files():
            result = reduce_blocks(self.loader, reduction, blocks, offsets, self.budget, progress)
        result.counts.check_marks()
        return result

    @contextmanager
    def _watching_files(self) -> Iterator[None]:
        try:
            yield
        except DaskseedError:
            self.source.origin.check_unchanged()  # a file that has changed explains any other error
            raise
        finally:
            buffers.release()
        self.source.origin.check_unchanged()
