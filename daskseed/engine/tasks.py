"""What the tasks of a read run: summarising some blocks, and merging summaries."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, is_dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from dask.sizeof import sizeof

from daskseed.engine.blocks import BlockLoader
from daskseed.engine.counts import RowCounts
from daskseed.summaries.block import Block, Reduction

S = TypeVar("S")


class Partial(NamedTuple, Generic[S]):
    """The summary of some blocks, and the counts of their rows."""

    summary: S
    counts: RowCounts


@sizeof.register(Partial)
def _bytes_held(value: Any) -> int:
    """Dask places merges and guards memory by the sizes of results, and does not look inside a dataclass."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        return sum(map(_bytes_held, value.values() if isinstance(value, dict) else value))
    return int(sizeof(value))


@dataclass(frozen=True, repr=False)
class ReadTasks(Generic[S]):
    """One node of the graph, which all tasks in a process share. The scheduler can send it to a new worker."""

    reduction: Reduction[S]
    loader: BlockLoader
    overlap: int  # how many blocks of a task are loaded at once
    fan_in: int = 2

    def summarize(self, blocks: Sequence[int], offsets: Mapping[int, np.ndarray], *pieces: Any) -> Partial[S]:
        """Summarise some blocks, or the rows at their `offsets`.

        `pieces` alternates between the data's and the weights'. Without any, a block's region is its
        piece, and the graph need not grow with the number of blocks.
        """
        calls = []
        for i, number in enumerate(blocks):
            region = self.loader.source.plan.region(number)
            calls.append((region, offsets.get(number), *(pieces[2 * i : 2 * i + 2] or [region])))
        held: list[Partial[S]] = []
        for block, counts in self._load(calls):
            held.append(Partial(self.reduction.summarize(block), counts))
            del block  # or it would be held while the next is loaded
            if len(held) == self.fan_in:
                held = [self.merge(*held)]
        return self.merge(*held)

    def _load(self, calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[Block, RowCounts]]:
        if self.overlap == 1:
            yield from (self.loader.load(*call) for call in calls)
            return
        with ThreadPoolExecutor(self.overlap) as pool:
            loading: deque[Future[tuple[Block, RowCounts]]] = deque()
            for call in calls:
                loading.append(pool.submit(self.loader.load, *call))
                if len(loading) == self.overlap:
                    yield loading.popleft().result()
            while loading:
                yield loading.popleft().result()

    def finish(
        self, function: Callable[[Reduction[S], S], tuple[Any, Any]], total: Partial[S]
    ) -> tuple[Any, Partial[Any]]:
        """Make a part and a report of a summary. The counts go with the report."""
        part, report = function(self.reduction, total.summary)
        return part, Partial(report, total.counts)

    def merge(self, *partials: Partial[S]) -> Partial[S]:
        if len(partials) == 1:
            return partials[0]
        summaries, counts = zip(*partials, strict=True)
        return Partial(self.reduction.merge(summaries), RowCounts.total(counts))
