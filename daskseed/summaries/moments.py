"""The mean and spread of each column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskseed.kernels.rows import is_sparse
from daskseed.summaries.block import Block, Reduction


class Moments(NamedTuple):
    rows: int
    mean: np.ndarray
    squares: np.ndarray  # the sum of squared deviations from the mean


class ColumnMoments(Reduction[Moments]):
    title = "standardising"

    def summarize(self, block: Block) -> Moments:
        block.check()
        rows = block.rows
        (count, width) = block.rows.shape
        if not count:
            return Moments(0, np.zeros(width), np.zeros(width))
        if is_sparse(rows):
            mean = np.bincount(rows.indices, rows.data, width) / count
            zeros = count - np.bincount(rows.indices, minlength=width)
            return Moments(
                count, mean, np.bincount(rows.indices, (rows.data - mean[rows.indices]) ** 2, width) + zeros * mean**2
            )
        # Measuring from the first row leaves a constant column with no spread at all.
        shifted = rows - rows[0].astype(np.float64)
        mean = shifted.mean(axis=0)
        shifted -= mean
        return Moments(count, mean + rows[0], np.einsum("ij,ij->j", shifted, shifted))

    def merge(self, summaries: Sequence[Moments]) -> Moments:
        """The pairwise update of Chan, Golub and LeVeque (1979)."""
        count, mean, squares = summaries[0]
        for other in summaries[1:]:
            share = other.rows / max(count + other.rows, 1)
            gap = other.mean - mean
            squares = squares + other.squares + count * share * gap**2
            mean = mean + share * gap
            count += other.rows
        return Moments(count, mean, squares)
