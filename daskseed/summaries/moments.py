"""The mean and spread of each column, and which columns hold values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskseed.kernels.rows import SparseRows, as_dense, is_sparse
from daskseed.summaries.block import Block, Reduction


class Moments(NamedTuple):
    rows: int  # that hold any value
    counts: np.ndarray  # of each column's values
    mean: np.ndarray
    squares: np.ndarray  # the sum of squared deviations from the mean

    def take(self, columns: np.ndarray) -> "Moments":
        return Moments(self.rows, self.counts[columns], self.mean[columns], self.squares[columns])


@dataclass
class ColumnMoments(Reduction[Moments]):
    with_gaps: bool = False  # they are passed over; otherwise they are an error
    title = "finding the means"

    def summarize(self, block: Block) -> Moments:
        if not self.with_gaps:
            block.check()
        rows = block.rows
        count, width = rows.shape
        if not count:
            return Moments(0, *np.zeros((3, width)))
        if is_sparse(rows):
            return _of_sparse(rows)
        values = as_dense(rows)
        is_value = np.isfinite(values)
        counts = is_value.sum(axis=0)
        # Measuring from a column's first value leaves a constant column with no spread at all.
        first = np.where(counts, values[is_value.argmax(axis=0), np.arange(width)], 0).astype(np.float64)
        shifted = np.subtract(values, first, out=np.zeros(values.shape), where=is_value)
        mean = shifted.sum(axis=0) / np.maximum(counts, 1)
        np.subtract(shifted, mean, out=shifted, where=is_value)
        return Moments(int(is_value.any(axis=1).sum()), counts, mean + first, np.einsum("ij,ij->j", shifted, shifted))

    def merge(self, summaries: Sequence[Moments]) -> Moments:
        """The pairwise update of Chan, Golub and LeVeque (1979)."""
        _, counts, mean, squares = summaries[0]
        for other in summaries[1:]:
            share = other.counts / np.maximum(counts + other.counts, 1)
            gap = other.mean - mean
            squares = squares + other.squares + counts * share * gap**2
            mean = mean + share * gap
            counts = counts + other.counts
        return Moments(sum(each.rows for each in summaries), counts, mean, squares)


def _of_sparse(rows: SparseRows) -> Moments:
    count, width = rows.shape
    is_value = np.isfinite(rows.data)
    columns = rows.indices[is_value]
    values = rows.data[is_value]
    zeros = count - np.bincount(rows.indices, minlength=width)
    counts = zeros + np.bincount(columns, minlength=width)
    mean = np.bincount(columns, values, width) / np.maximum(counts, 1)
    return Moments(count, counts, mean, np.bincount(columns, (values - mean[columns]) ** 2, width) + zeros * mean**2)
