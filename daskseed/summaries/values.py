"""A result for each row, brought to the driver. Only data that is itself in memory gets this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from daskseed.summaries.block import Block, Read

Tiles: TypeAlias = list[tuple[tuple[slice, ...], np.ndarray]]
"""Regions of the row axes, and the values there."""


@dataclass
class RowValues(Read[Tiles]):
    """``function(block)``, with `fill` at skipped rows."""

    function: Callable[[Block], np.ndarray]
    fill: float

    def summarize(self, block: Block) -> Tiles:
        return [(block.region, block.fill_out(self.function(block), self.fill))]

    def merge(self, summaries: Sequence[Tiles]) -> Tiles:
        return [tile for tiles in summaries for tile in tiles]


def assemble(tiles: Tiles, shape: tuple[int, ...]) -> np.ndarray:
    first = tiles[0][1]
    whole = np.empty(shape + first.shape[len(shape) :], first.dtype)
    for region, values in tiles:
        whole[region] = values
    return whole
