"""Sample weights: lining them up with the data, and drawing rows by weight without reading the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from daskseed.engine.blocks import check_weights
from daskseed.engine.scan import Scan, no_weight
from daskseed.errors import ArgumentError
from daskseed.kernels.keyed import row_digests
from daskseed.sources.arrays import held_source, value_layout
from daskseed.sources.plan import Plan
from daskseed.sources.source import Source
from daskseed.summaries.block import Block, Read


def _values(block: Block) -> np.ndarray:
    weights: np.ndarray = block.rows[:, 0].astype(np.float64)
    check_weights(weights, block.numbers)
    return weights


class _Totals(Read[list[tuple[float, int]]]):
    """Each block's total weight, and its share of a digest that no chunking changes."""

    title = "reading the weights"

    def summarize(self, block: Block) -> list[tuple[float, int]]:
        weights = _values(block)
        return [(float(np.cumsum(weights)[-1]), int(row_digests(weights[None], int(block.numbers[0]))[0]))]

    def merge(self, summaries: Sequence[list[tuple[float, int]]]) -> list[tuple[float, int]]:
        return [total for summary in summaries for total in summary]


@dataclass
class _Find(Read[np.ndarray]):
    """The rows at which the running total of weight passes each target. Targets are by a block's first row."""

    targets: dict[int, np.ndarray]

    def summarize(self, block: Block) -> np.ndarray:
        running = np.cumsum(_values(block))
        return block.numbers[np.searchsorted(running, np.minimum(self.targets[block.numbers[0]], running[-1]))]

    def merge(self, summaries: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(summaries)


class Weights:
    """The weights of n rows: a one-column source, or None where every row weighs 1."""

    def __init__(self, source: Source | None, n_rows: int) -> None:
        self._scan, self._n_rows = None if source is None else Scan(source), n_rows

    def on_plan(self, plan: Plan) -> Source | None:
        """The weights in the data's blocks."""
        if self._scan is None:
            return None
        source = self._scan.source
        layouts = [value_layout(len(plan.shape), source.stored_type)]
        if source.take is not None:
            everything: Any = slice(None)
            return held_source("weights", [source.take(everything).reshape(plan.shape)], layouts, plan=plan)
        from daskseed.engine.lazy import map_rows
        from daskseed.sources.dask_array import dask_source

        return dask_source([map_rows(self._scan, _values, np.float64, 0).reshape(plan.shape)], layouts, plan)

    @cached_property
    def _totals(self) -> list[tuple[float, int]]:
        assert self._scan is not None
        totals = self._scan.read(_Totals())
        total = sum(total for total, _ in totals)
        if not total:
            raise no_weight()
        if total == np.inf:
            raise ArgumentError("the sum of sample_weight overflows float64; divide the weights by a constant.")
        return totals

    @property
    def total(self) -> float:
        return float(self._n_rows) if self._scan is None else sum(total for total, _ in self._totals)

    @property
    def digest(self) -> int | None:
        return None if self._scan is None else sum(digest for _, digest in self._totals) % 2**64

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """A row number for each uniform number, in proportion to weight."""
        if self._scan is None:
            return np.minimum((uniforms * self._n_rows).astype(np.int64), self._n_rows - 1)
        running = np.cumsum([0.0, *(total for total, _ in self._totals)])
        order = np.argsort(uniforms)
        targets = uniforms[order] * running[-1]
        blocks = np.searchsorted(running, targets) - 1
        touched, starts = np.unique(blocks, return_index=True)
        shares = np.split(targets - running[blocks], starts[1:])
        first_rows = self._scan.source.plan.edges[0][touched].tolist()
        numbers = np.empty(len(uniforms), np.int64)
        numbers[order] = self._scan.visit(_Find(dict(zip(first_rows, shares, strict=True))), touched.tolist())
        return numbers
