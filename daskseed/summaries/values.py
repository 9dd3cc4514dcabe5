"""A result for each row. Only for data that is itself in memory is it brought to the driver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from daskseed.search.centers import Centers
from daskseed.search.distances import all_distances
from daskseed.summaries.block import Block, ListReduction

ValuesByRegion: TypeAlias = list[tuple[tuple[slice, ...], np.ndarray]]
"""Regions of the row axes, and the values there."""


@dataclass
class RowValues(ListReduction[tuple[tuple[slice, ...], np.ndarray]]):
    """``function(block)``, with `fill` at skipped rows."""

    function: Callable[[Block], np.ndarray]
    fill: Any

    def summarize(self, block: Block) -> ValuesByRegion:
        return [(block.region, block.fill_out(self.function(block), self.fill))]


def distances_in(centers: Centers, threaded: bool, block: Block) -> np.ndarray:
    """Each row's distance to every centre."""
    block.check()
    return all_distances(block.points, centers, block.space.distance, block.rows.dtype, threaded)


def assemble(regions: ValuesByRegion, shape: tuple[int, ...]) -> np.ndarray:
    first = regions[0][1]
    if len(regions) == 1 and first.flags.owndata:
        return first
    whole = np.empty(shape + first.shape[len(shape) :], first.dtype)
    for region, values in regions:
        whole[region] = values
    return whole
