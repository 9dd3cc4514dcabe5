"""Rows that a read keeps, and the read that keeps all it is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskseed.kernels.rows import stack, stack_picked
from daskseed.summaries.block import Block, Reduction

TABLE_BYTES_PER_ROW = 24
"""What a table holds for a row, besides its values."""


@dataclass(frozen=True, eq=False)
class RowTable:
    """Distinct rows of the data. A row's place in the table is its *slot*."""

    row_indices: np.ndarray
    weights: np.ndarray
    costs: np.ndarray  # at the centres that the read measured against
    rows: Any  # `Rows`, or None if the values were left to be gathered later
    strata: tuple[np.ndarray, ...] = ()  # each row's stratum, for each selector that has strata

    def __len__(self) -> int:
        return len(self.row_indices)

    @staticmethod
    def of(
        block: Block, picks: np.ndarray, costs: np.ndarray, with_rows: bool = True, strata: Sequence[np.ndarray] = ()
    ) -> "RowTable":
        rows = stack_picked([block.rows], [picks]) if with_rows else None
        return RowTable(
            block.row_indices[picks], block.weights[picks], costs[picks], rows, tuple(note[picks] for note in strata)
        )

    @staticmethod
    def join(tables: Sequence["RowTable"], picks: Sequence[np.ndarray] | None = None) -> "RowTable":
        """All the slots of each table, or the picked ones, one table after another."""

        def joined(parts: Sequence[Any]) -> Any:
            return None if parts[0] is None else stack(parts) if picks is None else stack_picked(parts, picks)

        columns = ((table.row_indices, table.weights, table.costs, table.rows, *table.strata) for table in tables)
        row_indices, weights, costs, rows, *strata = map(joined, zip(*columns, strict=True))
        return RowTable(row_indices, weights, costs, rows, tuple(strata))

    def take(self, slots: np.ndarray) -> "RowTable":
        return RowTable.join([self], [slots])

    def in_row_order(self) -> "RowTable":
        ordered = (self.row_indices[1:] > self.row_indices[:-1]).all()
        return self if ordered else self.take(np.argsort(self.row_indices))


@dataclass
class Collect(Reduction[RowTable]):
    """Keeps every row."""

    summary_bytes: int = 0
    title: str = "gathering rows"
    with_rows: bool = True

    def summarize(self, block: Block) -> RowTable:
        block.check()
        rows = block.rows if self.with_rows else None
        return RowTable(block.row_indices, block.weights, np.zeros(len(block.row_indices)), rows)

    def merge(self, summaries: Sequence[RowTable]) -> RowTable:
        return RowTable.join(summaries)
