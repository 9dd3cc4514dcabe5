"""Dask arrays with a result for each row."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from daskseed.engine.blocks import BlockMaker
from daskseed.engine.scan import Scan
from daskseed.summaries.block import Block


@dataclass(frozen=True, repr=False)
class _Mapper:
    make: BlockMaker
    function: Callable[[Block], np.ndarray]

    def run(self, *arguments: Any) -> np.ndarray:
        return self.function(self.make(*arguments))


def map_blocks(
    scan: Scan, function: Callable[[Block], np.ndarray], dtype: Any, chunks: tuple[tuple[float, ...], ...]
) -> da.Array:
    """An array with one block for each block of the data."""
    source, weights, plan, token = scan.source, scan.weights, scan.source.plan, uuid.uuid4().hex
    name, mapper = f"daskseed-{token}", TaskRef(f"job-{token}")
    graph = {
        **source.graph,
        **(weights.graph if weights else {}),
        mapper.key: DataNode(mapper.key, _Mapper(scan.make, function)),
    }
    for block in range(plan.n_blocks):
        place = plan.place(block)
        key = (name, *place, *(0,) * (len(chunks) - len(place)))
        graph[key] = Task(
            key, _Mapper.run, mapper, plan.region(block), None, source.piece(block), weights and weights.piece(block)
        )
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def map_rows(
    scan: Scan, function: Callable[[Block], np.ndarray], dtype: Any, fill: float, width: int | None = None
) -> da.Array:
    """A value, or `width` values, for each row, in the shape of the row axes; `fill` at skipped rows."""
    chunks = scan.source.plan.chunks + (() if width is None else ((width,),))
    return map_blocks(scan, lambda block: block.fill_out(function(block), fill), dtype, chunks)
