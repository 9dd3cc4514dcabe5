"""Sample weights: lining them up with the data's blocks, and drawing rows by weight without reading the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from daskseed.engine.blocks import BlockLoader, check_weights
from daskseed.engine.counts import no_weight
from daskseed.engine.memory import Budget
from daskseed.engine.tree import reduce_blocks
from daskseed.errors import ArgumentError
from daskseed.kernels.keyed import row_digests
from daskseed.kernels.metrics import Space
from daskseed.sources.arrays.held import held_source
from daskseed.sources.arrays.layout import value_layout
from daskseed.sources.plan import Plan
from daskseed.sources.source import Source
from daskseed.summaries.block import Block, ListReduction, Reduction

S = TypeVar("S")


def _stored(block: Block) -> np.ndarray:
    return np.asarray(block.rows[:, 0], np.float64)


def _drawable(block: Block, may_be_missing: bool) -> np.ndarray:
    """Without the data, no one can tell whether a missing weight is at a skipped row; the data's read checks that."""
    weights = _stored(block)
    if may_be_missing:
        weights = np.where(np.isnan(weights), 0, weights)
    check_weights(weights, block.row_indices)
    return weights


class _Total(NamedTuple):
    weight: float
    heaviest: float
    digest: int  # a block's share of a digest that no chunking changes


@dataclass
class _Totals(ListReduction[_Total]):
    weights_of: Any

    def summarize(self, block: Block) -> list[_Total]:
        weights = self.weights_of(block)
        digest = row_digests(weights[None], int(block.row_indices[0]))[0]
        return [_Total(float(np.cumsum(weights)[-1]), float(weights.max()), int(digest))]


@dataclass
class _Find(ListReduction[np.ndarray]):
    """The rows at which the running total of weight passes each target. Targets are by a block's first row."""

    weights_of: Any
    targets: dict[int, np.ndarray]

    def summarize(self, block: Block) -> list[np.ndarray]:
        running = np.cumsum(self.weights_of(block))
        targets = np.minimum(self.targets[block.row_indices[0]], running[-1])
        return [block.row_indices[np.searchsorted(running, targets)]]


class Weights:
    """The rows' weights: a source of one column in row order, or None where every row weighs 1."""

    def __init__(self, source: Source | None = None, may_be_missing: bool = False) -> None:
        self.source = source if source is None or len(source.plan.shape) == 1 else _in_row_order(source)
        self._weights_of = partial(_drawable, may_be_missing=may_be_missing)
        self._on_plans: dict[Plan, Source] = {}

    def on_plan(self, plan: Plan) -> Source | None:
        """The weights in the data's blocks."""
        if self.source is None or self.source.plan is plan:
            return self.source
        if plan not in self._on_plans:
            self._on_plans[plan] = _reblocked(self.source, plan)
        return self._on_plans[plan]

    def _reduce(self, reduction: Reduction[S], blocks: Sequence[int]) -> S:
        assert self.source is not None
        return reduce_blocks(BlockLoader(self.source, Space()), reduction, blocks, {}, Budget(), False).summary

    @cached_property
    def _totals(self) -> list[_Total]:
        assert self.source is not None
        totals = self._reduce(_Totals(self._weights_of), range(self.source.plan.n_blocks))
        weight = sum(total.weight for total in totals)
        if not weight:
            raise no_weight()
        if weight == np.inf:
            raise ArgumentError("the sum of sample_weight overflows float64; divide the weights by a constant.")
        return totals

    def total(self, n_rows: int) -> float:
        return float(n_rows) if self.source is None else sum(total.weight for total in self._totals)

    @property
    def heaviest(self) -> float:
        return 1.0 if self.source is None else max(total.heaviest for total in self._totals)

    @property
    def digest(self) -> int | None:
        return None if self.source is None else sum(total.digest for total in self._totals) % 2**64

    def draw(self, uniforms: np.ndarray, n_rows: int) -> np.ndarray:
        """A row index for each uniform number, in proportion to weight."""
        if self.source is None:
            return np.minimum((uniforms * n_rows).astype(np.int64), n_rows - 1)
        running = np.cumsum([0.0, *(total.weight for total in self._totals)])
        order = np.argsort(uniforms)
        targets = uniforms[order] * running[-1]
        blocks = np.searchsorted(running, targets) - 1
        touched, starts = np.unique(blocks, return_index=True)
        within_blocks = np.split(targets - running[blocks], starts[1:])
        first_rows = self.source.plan.edges[0][touched].tolist()
        find = _Find(self._weights_of, dict(zip(first_rows, within_blocks, strict=True)))
        row_indices = np.empty(len(uniforms), np.int64)
        row_indices[order] = np.concatenate(self._reduce(find, touched.tolist()))
        return row_indices


def _in_row_order(weights: Source) -> Source:
    """Weights in tiles, such as a raster's band, as runs of rows."""
    from daskseed.engine.lazy import map_rows
    from daskseed.sources.arrays.dask_array import dask_source

    lazy = map_rows(BlockLoader(weights, Space()), _stored, np.float64, 0).reshape(-1)
    return dask_source([lazy], [value_layout(1, lazy.dtype)])


def _reblocked(weights: Source, plan: Plan) -> Source:
    if weights.take is not None:
        everything: Any = slice(None)
        values = weights.take(everything).reshape(plan.shape)
        return held_source([values], [value_layout(values.ndim, values.dtype)], plan=plan)
    from daskseed.engine.lazy import map_rows
    from daskseed.sources.arrays.dask_array import dask_source

    lazy = map_rows(BlockLoader(weights, Space()), _stored, np.float64, 0).reshape(plan.shape)
    return replace(dask_source([lazy], [value_layout(lazy.ndim, lazy.dtype)], plan), kind="weights")
