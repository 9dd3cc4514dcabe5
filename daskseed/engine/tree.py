"""The tree reduction that every read is.

Its shape follows from the blocks, the budget and whether the data is remote, never from the workers. So sums
are taken in one order, and results are the same bit for bit on any scheduler and any number of workers.
"""

import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef

from daskseed.engine.blocks import BlockLoader
from daskseed.engine.memory import Budget, check_fit
from daskseed.engine.progress import Advance, progress_bar, task_name
from daskseed.engine.scheduler import Scheduler, current_scheduler
from daskseed.engine.shelves import TaskShelf
from daskseed.engine.tasks import Partial, ReadTasks
from daskseed.sharded.shelf import Kept, Part
from daskseed.summaries.block import Reduction

S = TypeVar("S")

# A scheduler spends about 2 ms on a task, a third of a block's time, so a large store gets several blocks a task;
# but not so many that a task is slow to cancel or to repeat.
_FEW_TASKS = 32
_USUAL_BLOCKS = 6
_ENOUGH_TASKS = 2048
_MOST_BLOCKS = 64
_MOST_TASKS = 32_768
_MOST_SHIPPED_BYTES = 256 * 2**20
_REMOTE_OVERLAP = 4
# No worker is smaller than this, so smaller work needs no questions to the scheduler.
_SURELY_FITS = 64 * 2**20


def blocks_per_task(n_blocks: int, usual: int = _USUAL_BLOCKS) -> int:
    return min(max(math.ceil(n_blocks / _ENOUGH_TASKS), min(n_blocks // _FEW_TASKS, usual)), _MOST_BLOCKS)


def reduce_blocks(
    loader: BlockLoader,
    reduction: Reduction[S],
    blocks: Sequence[int],
    offsets: Mapping[int, np.ndarray],
    budget: Budget,
    progress: bool,
) -> Partial[S]:
    """Summarise these blocks, or the rows at their `offsets`, on the current scheduler."""
    rows = sum(map(len, offsets.values())) if offsets else loader.source.n_rows
    with progress_bar(progress, reduction.title, len(blocks), rows) as advance:
        is_held = all(source.in_memory for source in loader.sources)
        if reduction.stays_on_driver or (is_held and loader.source.plan.n_blocks == 1):
            tasks = ReadTasks(reduction, loader, 1)
            partials = []
            for block in blocks:
                partials.append(tasks.summarize([block], offsets, *loader.pieces(block)))
                advance(1)
            return tasks.merge(*partials)
        tree = _Tree(loader, reduction, offsets, budget, current_scheduler(), advance)
        groups = tree.groups(blocks, len(blocks))
        tree.check_fit(groups)
        return tree.reduce(groups)


def reduce_apart(
    loader: BlockLoader,
    reductions: Sequence[Reduction[S]],
    bundles: Sequence[Sequence[int]],
    finish: Callable[[Reduction[S], S], tuple[Part, Any]],
    shelf: TaskShelf,
    scheduler: Scheduler,
    budget: Budget,
    progress: bool,
) -> tuple[list[Kept], list[Partial[Any]]]:
    """Summarise each bundle of blocks by a reduction of its own. `finish` gives a part for the shelf, and a report."""
    n_blocks = loader.source.plan.n_blocks
    kept: list[Kept] = []
    reports = []
    with progress_bar(progress, reductions[0].title, n_blocks, loader.source.n_rows) as advance:
        trees = [_Tree(loader, reduction, {}, budget, scheduler, advance) for reduction in reductions]
        groups = [tree.groups(blocks, n_blocks) for tree, blocks in zip(trees, bundles, strict=True)]
        trees[0].check_fit([group for own in groups for group in own])
        step = max(1, trees[0].most_groups(len(groups[0][0])) // len(groups[0]))
        for start in range(0, len(trees), step):
            graph: dict[Any, Any] = {}
            leaves: dict[Any, int] = {}
            # One node has the tasks of all the bundles, so a worker gets their common anchors once.
            job = _share(graph, [tree.tasks for tree in trees[start : start + step]])
            tasks = []
            for i in range(start, min(start + step, len(trees))):
                shared = Task(None, operator.getitem, job, i - start)
                root = trees[i].add_to(graph, leaves, groups[i], shared)
                tasks.append(Task(None, ReadTasks.finish, shared, finish, TaskRef(root)))
            parts, own_reports = shelf.keep(
                reductions[0].title, scheduler, _with_sources(graph, loader), tasks, leaves, advance
            )
            kept += parts
            reports += own_reports
    return kept, reports


def _share(graph: dict[Any, Any], value: Any) -> TaskRef:
    key = task_name("job")
    graph[key] = DataNode(key, value)
    return TaskRef(key)


def _with_sources(graph: dict[Any, Any], loader: BlockLoader) -> dict[Any, Any]:
    upstream = {key: task for source in loader.sources for key, task in source.graph.items()}
    return cull(upstream | graph, list(graph))[0] if upstream else graph


class _Tree(Generic[S]):
    """Merges the summaries of groups of blocks, `fan_in` at a time."""

    def __init__(
        self,
        loader: BlockLoader,
        reduction: Reduction[S],
        offsets: Mapping[int, np.ndarray],
        budget: Budget,
        scheduler: Scheduler,
        advance: Advance,
    ) -> None:
        fan_in = budget.fan_in(reduction.summary_bytes, reduction.max_fan_in)
        self.tasks = ReadTasks(reduction, loader.for_tasks(), _REMOTE_OVERLAP if loader.source.remote else 1, fan_in)
        self.loader = loader
        self.offsets = offsets
        self.scheduler = scheduler
        self.advance = advance

    def groups(self, blocks: Sequence[int], n_in_read: int) -> list[Sequence[int]]:
        """The blocks of each task."""
        # A task holds all of its Dask blocks at once.
        size = max(blocks_per_task(n_in_read, 1 if self.loader.source.graph else _USUAL_BLOCKS), self.tasks.overlap)
        return [blocks[start : start + size] for start in range(0, len(blocks), size)]

    def check_fit(self, groups: Sequence[Sequence[int]]) -> None:
        block_bytes = math.ceil(self.loader.block_bytes) * min(self.tasks.overlap, len(groups[0]))
        merge_bytes = (min(self.tasks.fan_in, len(groups)) + 1) * self.tasks.reduction.summary_bytes
        if max(block_bytes, merge_bytes) > _SURELY_FITS:
            check_fit(self.scheduler.workers(), self.loader.source.plan.largest, block_bytes, len(groups), merge_bytes)

    def most_groups(self, blocks_in_group: int) -> int:
        """How many groups one graph may have."""
        sources = self.loader.sources
        # Separate graphs would each compute the ancestors that Dask blocks share.
        if any(source.graph for source in sources):
            return sys.maxsize
        shipped_bytes = self.loader.source.plan.largest * sum(each.row_bytes for each in sources if each.shipped)
        if shipped_bytes and self.scheduler.ships_data:
            return min(_MOST_TASKS, max(1, int(_MOST_SHIPPED_BYTES / shipped_bytes / blocks_in_group)))
        return _MOST_TASKS

    def reduce(self, groups: Sequence[Sequence[int]]) -> Partial[S]:
        """Run the tree; one that is too large for a single graph runs as subtrees, one after another."""
        if len(groups) <= self.most_groups(len(groups[0])):
            graph: dict[Any, Any] = {}
            leaves: dict[Any, int] = {}
            root = self.add_to(graph, leaves, groups, _share(graph, self.tasks))
            result: Partial[S] = self.scheduler.compute(_with_sources(graph, self.loader), root, leaves, self.advance)
            return result
        span = 1
        while span * self.tasks.fan_in < len(groups):
            span *= self.tasks.fan_in
        subtrees = (self.reduce(groups[start : start + span]) for start in range(0, len(groups), span))
        return self.tasks.merge(*subtrees)

    def _arguments(self, group: Sequence[int]) -> list[Any]:
        """What `ReadTasks.summarize` takes for a group of blocks."""
        offsets = {block: self.offsets[block] for block in group} if self.offsets else {}
        if self.loader.source.piece is None and self.loader.weights is None:
            return [group, offsets]
        return [group, offsets, *(piece for block in group for piece in self.loader.pieces(block))]

    def add_to(
        self, graph: dict[Any, Any], leaves: dict[Any, int], groups: Sequence[Sequence[int]], shared: Any
    ) -> Any:
        """Add the tree's tasks to a graph, and return the root's key. `shared` gives a task the `ReadTasks`."""
        title = self.tasks.reduction.title
        reading, merging = task_name(title), task_name(f"merge {title}")
        level: list[Any] = [(reading, i) for i in range(len(groups))]
        for key, group in zip(level, groups, strict=True):
            graph[key] = Task(key, ReadTasks.summarize, shared, *self._arguments(group))
            leaves[key] = len(group)
        while len(level) > 1:
            below = level
            level = []
            for start in range(0, len(below), self.tasks.fan_in):
                key = (merging, len(graph))
                graph[key] = Task(key, ReadTasks.merge, shared, *map(TaskRef, below[start : start + self.tasks.fan_in]))
                level.append(key)
        return level[0]
