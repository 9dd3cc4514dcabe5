"""The data as methods see it: something to read whole, or to gather rows from."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from daskseed.engine.blocks import BlockMaker, Job, Tally
from daskseed.engine.memory import Budget, check_fit
from daskseed.engine.progress import Advance, progress_bar
from daskseed.engine.scheduler import current_scheduler
from daskseed.engine.tree import Tree, blocks_per_task
from daskseed.errors import ArgumentError, DataError
from daskseed.kernels.metrics import Space
from daskseed.sources.plan import ROW_OVERHEAD
from daskseed.sources.source import Loaded, Source
from daskseed.summaries.block import Read
from daskseed.summaries.table import TABLE_BYTES, Collect, Table

S = TypeVar("S")

_REMOTE_OVERLAP = 4
# No worker is smaller than this, so smaller work needs no questions to the scheduler.
_SURELY_FITS = 64 * 2**20


def nothing_left(n_rows: int) -> DataError:
    return DataError(
        f"nothing is left to cluster: all {n_rows:,} rows were skipped as missing; check the columns chosen."
    )


def no_weight() -> ArgumentError:
    return ArgumentError("sample_weight is zero for every usable row; at least one weight must be positive.")


@dataclass(eq=False)
class Scan:
    """A source, how to measure its rows, and a count of what has been read."""

    source: Source
    space: Space = field(default_factory=Space)
    skip_missing: bool = False
    weights: Source | None = None  # one column, on the same plan
    budget: Budget = field(default_factory=Budget)
    progress: bool = False
    reads: float = 0
    """Full reads, plus the share of the blocks that each counted gather touched."""
    skipped: int | None = None
    """Known after a full read."""

    @property
    def n_rows(self) -> int:
        return self.source.plan.n_rows

    @property
    def may_skip(self) -> bool:
        return self.skip_missing or self.source.has_gaps

    @property
    def rows_in_budget(self) -> int:
        """How many rows one summary can hold."""
        return int(self.budget.summary // (self.source.row_bytes + 2 * TABLE_BYTES))

    @property
    def make(self) -> BlockMaker:
        source, load_weights = self.source, None if self.weights is None else self.weights.load
        return BlockMaker(
            source.load,
            load_weights,
            source.plan.shape,
            source.width,
            source.dtype,
            source.columns,
            self.space,
            self.skip_missing,
        )

    def bar(self, title: str, total: int) -> AbstractContextManager[Advance]:
        return progress_bar(self.progress, title, total)

    def read(self, read: Read[S]) -> S:
        """Visit every block once."""
        summary, rows, weight = self._reduce(read, range(self.source.plan.n_blocks), {})
        self.reads += 1
        self.skipped = self.n_rows - rows
        if not rows:
            raise nothing_left(self.n_rows)
        if not weight:
            raise no_weight()
        return summary

    def visit(self, read: Read[S], blocks: Sequence[int]) -> S:
        """Visit some of the blocks."""
        return self._reduce(read, blocks, {}).summary

    def collect(self) -> Table:
        """Every usable row, for data that fits in the budget."""
        return self.read(Collect(self._table_bytes(self.n_rows), "reading")).in_row_order()

    def gather(self, numbers: np.ndarray, counted: bool = True) -> Table:
        """The usable rows among these sorted, distinct numbers, from only the chunks that hold them."""
        source, weights = self.source, self.weights
        read = Collect(self._table_bytes(len(numbers)))
        if source.take is not None and (weights is None or weights.take is not None):
            picked = weights.take(numbers) if weights and weights.take else None
            return read.summarize(self.make.finish(Loaded(source.take(numbers)), numbers, picked))
        offsets = source.plan.locate(numbers)
        self.reads += counted * len(offsets) / source.plan.n_blocks
        return self._reduce(read, list(offsets), offsets, shown=counted).summary.in_row_order()

    def _table_bytes(self, count: int) -> int:
        return int(count * (self.source.row_bytes + TABLE_BYTES))

    def _reduce(
        self, read: Read[S], blocks: Sequence[int], offsets: Mapping[int, np.ndarray], shown: bool = True
    ) -> Tally[S]:
        source, weights, plan = self.source, self.weights, self.source.plan
        sources = [source] if weights is None else [source, weights]
        job = Job(read, self.make, plan, _REMOTE_OVERLAP if source.remote else 1)

        def arguments(group: Sequence[int]) -> list[Any]:
            own = {block: offsets[block] for block in group} if offsets else {}
            if source.addressed and weights is None:
                return [group, own]
            return [
                group,
                own,
                *(p for block in group for p in (source.piece(block), weights and weights.piece(block))),
            ]

        with progress_bar(self.progress and shown, read.title, len(blocks)) as advance:
            if plan.n_blocks == 1 and all(each.in_memory for each in sources):
                return job.summarize(*arguments(blocks))
            scheduler = current_scheduler()
            size = max(blocks_per_task(len(blocks)), job.overlap)
            groups = [blocks[start : start + size] for start in range(0, len(blocks), size)]
            fan_in = self.budget.fan_in(read.summary_bytes, read.max_fan_in)
            # A block is held as stored, as decoded and as floats.
            block_bytes = math.ceil(plan.largest * (3 * source.row_bytes + ROW_OVERHEAD)) * job.overlap
            merge_bytes = (min(fan_in, len(groups)) + 1) * read.summary_bytes
            if max(block_bytes, merge_bytes) > _SURELY_FITS:
                check_fit(scheduler.workers(), plan.largest, block_bytes, len(groups), merge_bytes)
            upstream = {key: task for each in sources for key, task in each.graph.items()}
            shipped = plan.largest * sum(each.row_bytes for each in sources if each.shipped)
            return Tree(job, arguments, upstream, fan_in, shipped, scheduler, advance).reduce(groups)
