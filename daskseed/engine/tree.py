"""The tree reduction.

Its shape follows from the blocks alone. So sums are taken in one order, and results are the same
bit for bit on any scheduler and any number of workers.
"""

import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef

from daskseed.engine.blocks import Job, Tally
from daskseed.engine.progress import Advance
from daskseed.engine.scheduler import ClusterScheduler, LocalScheduler

S = TypeVar("S")

# A scheduler spends about a millisecond on a task, so a large store gets several blocks a task;
# but not so many that a task is slow to cancel or to repeat.
_ENOUGH_TASKS = 2048
_MOST_BLOCKS = 64
_MOST_TASKS = 32_768
_MOST_SHIPPED_BYTES = 256 * 2**20


def blocks_per_task(n_blocks: int) -> int:
    return min(math.ceil(n_blocks / _ENOUGH_TASKS), _MOST_BLOCKS)


@dataclass
class Tree(Generic[S]):
    """Merges the summaries of groups of blocks, `fan_in` at a time."""

    job: Job[S]
    arguments: Callable[[Sequence[int]], Sequence[Any]]  # of Job.summarize, for a group of blocks
    upstream: Mapping[Any, Any]
    fan_in: int
    shipped_bytes: float  # what the driver sends for each block
    scheduler: LocalScheduler | ClusterScheduler
    advance: Advance

    def reduce(self, groups: Sequence[Sequence[int]]) -> Tally[S]:
        """Run the tree; one that is too large for a single graph runs as subtrees, one after another."""
        most = _MOST_TASKS
        if self.shipped_bytes and self.scheduler.ships_data:
            most = min(most, max(1, int(_MOST_SHIPPED_BYTES / self.shipped_bytes / len(groups[0]))))
        # Subtrees would each compute the ancestors that Dask blocks share.
        if len(groups) <= most or self.upstream:
            return self._compute(groups)
        span = 1
        while span * self.fan_in < len(groups):
            span *= self.fan_in
        return self.job.merge(*(self.reduce(groups[start : start + span]) for start in range(0, len(groups), span)))

    def _compute(self, groups: Sequence[Sequence[int]]) -> Tally[S]:
        # Dask's own keys ignore the stored bytes, so they could give results from before a rewrite.
        token = uuid.uuid4().hex
        job = TaskRef(f"job-{token}")
        graph: dict[Any, Any] = {job.key: DataNode(job.key, self.job)}
        leaves = {(f"read-{token}", i): len(group) for i, group in enumerate(groups)}
        for key, group in zip(leaves, groups, strict=True):
            graph[key] = Task(key, Job.summarize, job, *self.arguments(group))
        level: list[Any] = list(leaves)
        while len(level) > 1:
            below, level = level, []
            for start in range(0, len(below), self.fan_in):
                level.append((f"merge-{token}", len(graph)))
                graph[level[-1]] = Task(level[-1], Job.merge, job, *map(TaskRef, below[start : start + self.fan_in]))
        if self.upstream:
            graph = cull({**self.upstream, **graph}, level)[0]
        tally: Tally[S] = self.scheduler.compute(graph, level[0], leaves, self.advance)
        return tally
