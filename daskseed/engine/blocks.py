"""Loading a block in a task: its values as floats, its weights, and which of its rows are usable."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskseed.engine.counts import RowCounts
from daskseed.errors import ArgumentError, DaskseedError, DataError
from daskseed.kernels import buffers
from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import Rows, as_dense, as_rows, finite_rows, is_sparse
from daskseed.sources.plan import ROW_OVERHEAD, Region, region_indices
from daskseed.sources.source import Loaded, Source, bytes_per_row
from daskseed.summaries.block import Block


def check_weights(weights: np.ndarray, row_indices: np.ndarray) -> None:
    if len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
        bad = int(np.argmin((weights >= 0) & (weights < np.inf)))
        raise ArgumentError(
            f"sample_weight is {weights[bad]} at row {row_indices[bad]}; weights must be finite and not negative."
        )


@dataclass(frozen=True, repr=False)
class BlockLoader:
    """Turns the pieces of a source, and of its weights, into blocks."""

    source: Source
    space: Space
    weights: Source | None = None  # one column, on the source's plan

    @property
    def sources(self) -> list[Source]:
        return [self.source] if self.weights is None else [self.source, self.weights]

    @property
    def block_bytes(self) -> float:
        """The most memory that loading one block takes."""
        source = self.source
        row_bytes = bytes_per_row(source.stored_type, source.stored_width or source.width, source.nonzeros)
        copies = source.read_copies + source.may_skip  # the usable rows are copied out
        return source.plan.largest * (copies * row_bytes + ROW_OVERHEAD)

    def for_tasks(self) -> "BlockLoader":
        return BlockLoader(self.source.for_tasks(), self.space, self.weights and self.weights.for_tasks())

    def pieces(self, block: int) -> tuple[Any, Any]:
        return self.source.piece_of(block), self.weights and self.weights.piece_of(block)

    def load(
        self, region: Region, offsets: np.ndarray | None, piece: Any, weight_piece: Any = None
    ) -> tuple[Block, RowCounts]:
        """A block, or only its rows at these offsets."""
        try:
            loaded = self.source.load(piece, offsets)
            weights = None if self.weights is None else self.weights.load(weight_piece, offsets).values
        except DaskseedError as error:
            # The message has the cause. The library's own error may not pickle, and may hold a key.
            error.__context__ = None
            raise error from None
        row_indices = region_indices(region, self.source.plan.shape)
        return self.finish(loaded, row_indices if offsets is None else row_indices[offsets], weights, region, piece)

    def finish(
        self, loaded: Loaded, row_indices: np.ndarray, weights: Any, region: Region = (), piece: Any = None
    ) -> tuple[Block, RowCounts]:
        """Make a block of the usable rows among some that are loaded."""
        source = self.source
        rows = as_rows(loaded.values, source.dtype)
        if rows.shape != (len(row_indices), source.width):
            raise DataError(
                f"the block at row {row_indices[0]} has shape {rows.shape}, not the declared "
                f"{(len(row_indices), source.width)}; open the data again if it has changed, or correct the Dask "
                "array's chunks."
            )
        finite = finite_rows(rows) if source.skips_missing else None
        incomplete, gaps = (0, None) if finite is None else _count_gaps(rows[~finite])
        kept = self._usable(rows, finite, loaded.absent)
        is_weighted = weights is not None
        weights = (
            as_dense(as_rows(weights, np.dtype(np.float64))).reshape(-1)
            if is_weighted
            else buffers.ones(len(row_indices))
        )
        if kept is not None:
            rows = rows[kept]
            row_indices = row_indices[kept]
            weights = weights[kept]
        if is_weighted:
            check_weights(weights, row_indices)  # only now, since a skipped row may have any weight
        load_ids = partial(source.load_ids, piece) if source.load_ids and region else None
        counts = RowCounts(len(row_indices), float(weights.sum()), incomplete, gaps, loaded.gap_marks)
        counts.check_marks()
        return Block(rows, row_indices, weights, self.space, source.schema.columns, region, kept, load_ids), counts

    def _usable(self, rows: Rows, finite: np.ndarray | None, absent: np.ndarray | None) -> np.ndarray | None:
        """Which rows to keep; None for all."""
        conditions = [finite, None if absent is None else ~absent]
        if self.source.skips_missing and (unmeasurable := self.space.unmeasurable(rows)) is not None:
            conditions.append(~unmeasurable)
        unmet = [met for met in conditions if met is not None and not met.all()]
        return np.logical_and.reduce(unmet) if unmet else None


def _count_gaps(skipped: Rows) -> tuple[int, np.ndarray]:
    """How many of the skipped rows hold some value, and how many of those lack each feature."""
    if is_sparse(skipped):
        lacking = skipped.indices[~np.isfinite(skipped.data)]
        return skipped.shape[0], np.bincount(lacking, minlength=skipped.shape[1])
    is_gap = ~np.isfinite(skipped)
    is_gap = is_gap[~is_gap.all(axis=1)]
    return len(is_gap), is_gap.sum(axis=0)
