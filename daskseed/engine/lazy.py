"""Dask arrays with a result for each row."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
    function: Callable[[Block], Any]

    def run(self, *arguments: Any) -> Any:
        return self.function(self.make(*arguments))


def map_blocks(
    scan: Scan, function: Callable[[Block], Any], dtype: Any, chunks: tuple[tuple[float, ...], ...]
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


def _filled(function: Callable[[Block], np.ndarray], fill: float, block: Block) -> np.ndarray:
    return block.fill_out(function(block), fill)


def _in_part(function: Callable[[Block], np.ndarray], block: Block, start: int, stop: int) -> np.ndarray:
    return function(block.part(start, stop))


def _itself(block: Block) -> Block:
    return block


def map_rows(
    scan: Scan,
    function: Callable[[Block], np.ndarray],
    dtype: Any,
    fill: float,
    width: int | None = None,
    most_rows: int | None = None,
) -> da.Array:
    """A value, or `width` values, for each row, in the shape of the row axes; `fill` at skipped rows.

    Where the result is much wider than the data, `most_rows` cuts each block's share of it into parts.
    """
    plan, across = scan.source.plan, () if width is None else ((width,),)

    filled = partial(_filled, function, fill)
    if most_rows is None or most_rows >= plan.largest or len(plan.shape) > 1:
        return map_blocks(scan, filled, dtype, plan.chunks + across)
    blocks = map_blocks(scan, _itself, object, plan.chunks)
    name, graph, lengths = f"daskseed-{uuid.uuid4().hex}", dict(blocks.dask), list[int]()
    graph[f"job-{name}"] = DataNode(f"job-{name}", filled)
    for i, rows in enumerate(plan.chunks[0]):
        for start in range(0, rows, most_rows):
            key, stop = (name, len(lengths), 0), min(start + most_rows, rows)
            graph[key] = Task(key, _in_part, TaskRef(f"job-{name}"), TaskRef((blocks.name, i)), start, stop)
            lengths.append(stop - start)
    return da.Array(graph, name, (tuple(lengths), *across), meta=np.empty((0, 0), dtype))
