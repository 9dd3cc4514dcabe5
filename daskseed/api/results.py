"""A result for each row, in the user's own form: eager for data in memory, and lazy for the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskseed.engine.scan import Scan
from daskseed.files.kinds import LABEL_NAME
from daskseed.kernels.distances import all_costs
from daskseed.sources.plan import block_rows
from daskseed.summaries.block import Block
from daskseed.summaries.values import RowValues, Tiles, assemble


@dataclass(frozen=True, eq=False)
class Centers:
    """What tasks compute from fitted centres."""

    points: np.ndarray

    def labels(self, block: Block) -> np.ndarray:
        return block.nearest(self.points).labels

    def distances(self, block: Block) -> np.ndarray:
        block.check()
        metric, count = block.space.metric, len(block.numbers)
        costs = all_costs(block.points, self.points.astype(np.float64), metric.norm, np.arange(count))
        return np.ascontiguousarray(metric.distance(costs).T, block.rows.dtype)


def labels_of(scan: Scan, centers: Centers, known: Tiles | None = None) -> Any:
    """Labels in the shape of the row axes, with a cube's coordinates."""
    source = scan.source
    if source.in_memory:
        labels: Any = assemble(known or scan.read(RowValues(centers.labels, -1)), source.plan.shape)
    else:
        from daskseed.engine.lazy import map_rows

        labels = map_rows(scan, centers.labels, np.int32, -1)
    if source.coordinates is None:
        return labels
    import xarray

    return xarray.DataArray(labels, coords=source.coordinates, dims=source.dims, name=LABEL_NAME)


def distances_of(scan: Scan, centers: Centers) -> Any:
    source, k = scan.source, len(centers.points)
    if source.in_memory:
        return assemble(scan.read(RowValues(centers.distances, np.nan)), source.plan.shape)
    from daskseed.engine.lazy import map_rows

    return map_rows(scan, centers.distances, source.dtype, np.nan, k, most_rows=block_rows(8 * k))
