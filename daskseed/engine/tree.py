"""The tree reduction that every read is.

Its shape follows from the blocks, the budget and whether the data is remote, never from the workers. So sums
 are taken in one order, and results are the same
bit for bit on any scheduler and any number of workers.
"""

import math
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef

from daskseed.engine.blocks import BlockLoader
from daskseed.engine.memory import Budget, check_fit
from daskseed.engine.progress import Advance, progress_bar
from daskseed.engine.scheduler import Scheduler, current_scheduler
from daskseed.engine.tasks import Partial, ReadTasks
from daskseed.summaries.block import Reduction

S = TypeVar("S")

# A scheduler spends about a millisecond on a task, so a large store gets several blocks a task;
# but not so many that a task is slow to cancel or to repeat.
_ENOUGH_TASKS = 2048
_MOST_BLOCKS = 64
_MOST_TASKS = 32_768
_MOST_SHIPPED_BYTES = 256 * 2**20
_REMOTE_OVERLAP = 4
# No worker is smaller than this, so smaller work needs no questions to the scheduler.
_SURELY_FITS = 64 * 2**20


def blocks_per_task(n_blocks: int) -> int:
    return min(math.ceil(n_blocks / _ENOUGH_TASKS), _MOST_BLOCKS)


def reduce_blocks(
    loader: BlockLoader,
    reduction: Reduction[S],
    blocks: Sequence[int],
    offsets: Mapping[int, np.ndarray],
    budget: Budget,
    progress: bool,
) -> Partial[S]:
    """Summarise these blocks, or the rows at their `offsets`, on the current scheduler."""
    plan = loader.source.plan
    overlap = _REMOTE_OVERLAP if loader.source.remote else 1
    with progress_bar(progress, reduction.title, len(blocks)) as advance:
        if plan.n_blocks == 1 and all(source.in_memory for source in loader.sources):
            return ReadTasks(reduction, loader, overlap).summarize(blocks, offsets, *loader.pieces(0))
        scheduler = current_scheduler()
        size = max(blocks_per_task(len(blocks)), overlap)
        groups = [blocks[start : start + size] for start in range(0, len(blocks), size)]
        fan_in = budget.fan_in(reduction.summary_bytes, reduction.max_fan_in)
        block_bytes = math.ceil(loader.block_bytes) * min(overlap, len(blocks))
        merge_bytes = (min(fan_in, len(groups)) + 1) * reduction.summary_bytes
        if max(block_bytes, merge_bytes) > _SURELY_FITS:
            check_fit(scheduler.workers(), plan.largest, block_bytes, len(groups), merge_bytes)
        tasks = ReadTasks(reduction, loader.for_tasks(), overlap)
        return _Tree(tasks, loader, offsets, fan_in, scheduler, advance).reduce(groups)


@dataclass(frozen=True)
class _Tree(Generic[S]):
    """Merges the summaries of groups of blocks, `fan_in` at a time."""

    tasks: ReadTasks[S]
    loader: BlockLoader
    offsets: Mapping[int, np.ndarray]
    fan_in: int
    scheduler: Scheduler
    advance: Advance

    def reduce(self, groups: Sequence[Sequence[int]]) -> Partial[S]:
        """Run the tree; one that is too large for a single graph runs as subtrees, one after another."""
        sources = self.loader.sources
        most = _MOST_TASKS
        shipped_bytes = self.loader.source.plan.largest * sum(each.row_bytes for each in sources if each.shipped)
        if shipped_bytes and self.scheduler.ships_data:
            most = min(most, max(1, int(_MOST_SHIPPED_BYTES / shipped_bytes / len(groups[0]))))
        # Subtrees would each compute the ancestors that Dask blocks share.
        if len(groups) <= most or any(source.graph for source in sources):
            return self._compute(groups)
        span = 1
        while span * self.fan_in < len(groups):
            span *= self.fan_in
        subtrees = (self.reduce(groups[start : start + span]) for start in range(0, len(groups), span))
        return self.tasks.merge(*subtrees)

    def _arguments(self, group: Sequence[int]) -> list[Any]:
        """What `ReadTasks.summarize` takes for a group of blocks."""
        offsets = {block: self.offsets[block] for block in group} if self.offsets else {}
        if self.loader.source.piece is None and self.loader.weights is None:
            return [group, offsets]
        return [group, offsets, *(piece for block in group for piece in self.loader.pieces(block))]

    def _compute(self, groups: Sequence[Sequence[int]]) -> Partial[S]:
        # Dask's own keys ignore the stored bytes, so they could give results from before a rewrite.
        token = uuid.uuid4().hex
        shared = TaskRef(f"job-{token}")
        graph: dict[Any, Any] = {shared.key: DataNode(shared.key, self.tasks)}
        leaves = {(f"read-{token}", i): len(group) for i, group in enumerate(groups)}
        for key, group in zip(leaves, groups, strict=True):
            graph[key] = Task(key, ReadTasks.summarize, shared, *self._arguments(group))
        level: list[Any] = list(leaves)
        while len(level) > 1:
            below = level
            level = []
            for start in range(0, len(below), self.fan_in):
                key = (f"merge-{token}", len(graph))
                graph[key] = Task(key, ReadTasks.merge, shared, *map(TaskRef, below[start : start + self.fan_in]))
                level.append(key)
        if upstream := {key: task for source in self.loader.sources for key, task in source.graph.items()}:
            graph = cull(upstream | graph, level)[0]
        result: Partial[S] = self.scheduler.compute(graph, level[0], leaves, self.advance)
        return result
