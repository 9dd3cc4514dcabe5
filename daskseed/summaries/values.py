"""A result for each row. Only for data that is itself in memory is it brought to the driver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from daskseed.search.centers import Centers
from daskseed.search.distances import write_distances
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


def distances_in(centers: Centers, block: Block, threaded: bool = False, out: np.ndarray | None = None) -> np.ndarray:
    """Each row's distance to every centre."""
    block.check()
    out = np.empty((block.rows.shape[0], len(centers)), block.rows.dtype) if out is None else out
    write_distances(block.points, centers, block.space.distance, out, threaded)
    return out


@dataclass
class DistancesInto(ListReduction[None]):
    """Writes the distances straight into the driver's array, so that they are held once."""

    centers: Centers
    out: np.ndarray
    stays_on_driver = True

    def summarize(self, block: Block) -> list[None]:
        place = self.out[block.region]
        if block.kept is None and place.flags.c_contiguous:
            distances_in(self.centers, block, True, place.reshape(-1, len(self.centers)))
        else:
            place[:] = block.fill_out(distances_in(self.centers, block, True), np.nan)
        return []


def assemble(regions: ValuesByRegion, shape: tuple[int, ...]) -> np.ndarray:
    first = regions[0][1]
    if len(regions) == 1 and first.flags.owndata:
        return first
    whole = np.empty(shape + first.shape[len(shape) :], first.dtype)
    for region, values in regions:
        whole[region] = values
    return whole
