"""What a model says of each row: its nearest centres, and its distances to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskseed.search.centers import Centers
from daskseed.summaries.block import Block

CLUSTER = "cluster"
DISTANCE = "distance"
SEVERAL_BYTES = 12
"""What the search holds for each of a row's several nearest centres."""


@dataclass(frozen=True)
class Assign:
    """Gives a record for each usable row of a block. With `n_nearest`, each field has so many values."""

    centers: Centers
    distance_type: np.dtype | None = None  # None leaves the distances out
    n_nearest: int | None = None

    @property
    def dtype(self) -> np.dtype:
        shape = () if self.n_nearest is None else (self.n_nearest,)
        distances = [] if self.distance_type is None else [(DISTANCE, self.distance_type, shape)]
        return np.dtype([(CLUSTER, np.int32, shape), *distances])

    @property
    def fields(self) -> tuple[str, ...]:
        return self.dtype.names or ()

    @property
    def fill(self) -> Any:
        """The record of a skipped row."""
        return np.array((-1, np.nan)[: len(self.fields)], self.dtype)

    def __call__(self, block: Block) -> np.ndarray:
        if self.n_nearest is None:
            labels, costs, _ = block.nearest(self.centers)
        else:
            block.check()
            labels, costs = self.centers.several(block.points, self.n_nearest)
        records = np.empty(len(labels), self.dtype)
        records[CLUSTER] = labels
        if self.distance_type is not None:
            records[DISTANCE] = block.space.distance(costs)
        return records

    def filled(self, block: Block) -> np.ndarray:
        """A record for every row of the block's region."""
        return block.fill_out(self(block), self.fill)


def flat_columns(records: np.ndarray) -> dict[str, np.ndarray]:
    """Records as the columns of a table: cluster, distance, cluster_2, distance_2 and so on."""
    records = records.reshape(-1)
    fields = {
        name: records[name].reshape(len(records), *records.dtype[name].shape or [1])
        for name in records.dtype.names or ()
    }
    return {
        name + f"_{rank + 1}" * (rank > 0): np.ascontiguousarray(values[:, rank])
        for rank in range(fields[CLUSTER].shape[1])
        for name, values in fields.items()
    }
