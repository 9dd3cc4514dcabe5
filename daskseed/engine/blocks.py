"""What runs in a task: loading blocks and summarising them."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, is_dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from dask.sizeof import sizeof

from daskseed.errors import ArgumentError, DaskseedError, DataError
from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import as_rows, finite_rows, row_lengths
from daskseed.sources.plan import Plan, Region, row_numbers
from daskseed.sources.source import Loaded, Loader
from daskseed.summaries.block import Block, Read

S = TypeVar("S")


def check_weights(weights: np.ndarray, numbers: np.ndarray) -> None:
    if len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
        bad = int(np.argmin((weights >= 0) & (weights < np.inf)))
        raise ArgumentError(
            f"sample_weight is {weights[bad]} at row {numbers[bad]}; weights must be finite and not negative."
        )


@dataclass(frozen=True, repr=False)
class BlockMaker:
    """Turns a source's pieces into blocks."""

    load: Loader
    load_weights: Loader | None
    shape: tuple[int, ...]
    width: int
    dtype: np.dtype
    columns: Sequence[str] | None
    space: Space
    skip_missing: bool

    def __call__(self, region: Region, offsets: np.ndarray | None, piece: Any, weight_piece: Any = None) -> Block:
        numbers = row_numbers(region, self.shape)
        try:
            loaded = self.load(piece, offsets)
            weights = None if self.load_weights is None else self.load_weights(weight_piece, offsets).values
        except DaskseedError as error:
            # The message has the cause. The library's own error may not pickle, and may hold a key.
            error.__context__ = None
            raise error from None
        return self.finish(loaded, numbers if offsets is None else numbers[offsets], weights, region)

    def finish(self, loaded: Loaded, numbers: np.ndarray, weights: Any, region: Region = ()) -> Block:
        rows = as_rows(loaded.values, self.dtype)
        if rows.shape != (len(numbers), self.width):
            raise DataError(
                f"the block at row {numbers[0]} has shape {rows.shape}, not the declared {(len(numbers), self.width)}; "
                "open the data again if it has changed, or correct the Dask array's chunks."
            )
        if weights is None:
            weights = np.ones(len(numbers))
        else:
            weights = as_rows(weights, np.dtype(np.float64)).reshape(-1)
            check_weights(weights, numbers)
        conditions: list[Any] = [] if loaded.absent is None else [~loaded.absent]
        if self.skip_missing:
            conditions.append(finite_rows(rows))
            if self.space.metric.spherical:
                conditions.append(row_lengths(self.space.scale(rows)) > 0)
        conditions = [met for met in conditions if met is not None and not met.all()]
        if not conditions:
            return Block(rows, numbers, weights, self.space, self.columns, region, None, loaded.ids)
        kept = np.logical_and.reduce(conditions)
        return Block(rows[kept], numbers[kept], weights[kept], self.space, self.columns, region, kept, loaded.ids)


class Tally(NamedTuple, Generic[S]):
    """A summary, with the number and the weight of the usable rows behind it."""

    summary: S
    rows: int
    weight: float


@sizeof.register(Tally)
def _bytes_held(value: Any) -> int:
    """Dask places merges and guards memory by the sizes of results, and does not look inside a dataclass."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        return sum(map(_bytes_held, value.values() if isinstance(value, dict) else value))
    return int(sizeof(value))


@dataclass(frozen=True, repr=False)
class Job(Generic[S]):
    """One node of the graph, which all tasks in a process share. It survives the loss of every worker."""

    read: Read[S]
    make: BlockMaker
    plan: Plan
    overlap: int  # how many blocks of a task are loaded at once

    def summarize(self, blocks: Sequence[int], offsets: Mapping[int, np.ndarray], *pieces: Any) -> Tally[S]:
        """Summarise some blocks, or the rows at their `offsets`.

        `pieces` alternates between the data's and the weights'. Without any, a block's region is its
        piece, and the graph need not grow with the number of blocks.
        """
        tally: Tally[S] | None = None
        calls = [
            (region := self.plan.region(number), offsets.get(number), *(pieces[2 * i : 2 * i + 2] or [region]))
            for i, number in enumerate(blocks)
        ]
        for block in self._blocks(calls):
            own = Tally(self.read.summarize(block), len(block.numbers), float(block.weights.sum()))
            tally = own if tally is None else self.merge(tally, own)
        assert tally is not None
        return tally

    def _blocks(self, calls: Sequence[tuple[Any, ...]]) -> Iterator[Block]:
        if self.overlap == 1:
            yield from (self.make(*call) for call in calls)
            return
        with ThreadPoolExecutor(self.overlap) as pool:
            loading: deque[Future[Block]] = deque()
            for call in calls:
                loading.append(pool.submit(self.make, *call))
                if len(loading) == self.overlap:
                    yield loading.popleft().result()
            while loading:
                yield loading.popleft().result()

    def merge(self, *tallies: Tally[S]) -> Tally[S]:
        if len(tallies) == 1:
            return tallies[0]
        summaries, rows, weights = zip(*tallies, strict=True)
        return Tally(self.read.merge(summaries), sum(rows), sum(weights))
