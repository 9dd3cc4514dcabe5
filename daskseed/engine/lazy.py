"""Dask collections with a result for each row."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from daskseed.engine.blocks import BlockLoader
from daskseed.engine.progress import task_name
from daskseed.sources.plan import Plan, Region
from daskseed.sources.schema import Watch
from daskseed.summaries.block import Block


@dataclass(frozen=True, repr=False)
class _Mapper:
    loader: BlockLoader
    function: Callable[[Block], Any]
    watches: tuple[Watch, ...]

    def checked(self) -> "_Mapper":
        """A lazy array may be computed long after the data was opened."""
        for watch in self.watches:
            watch(False)
        return self

    def run(self, region: Region, *pieces: Any) -> Any:
        return self.function(self.loader.load(region, None, *pieces)[0])


def map_blocks(
    loader: BlockLoader, function: Callable[[Block], Any], dtype: Any, chunks: tuple[tuple[float, ...], ...]
) -> da.Array:
    """An array with one block for each block of the data."""
    source = loader.source
    name = task_name("rows")
    # Workers need not see the files of a source whose values the driver sends.
    watches = () if source.shipped else source.origin.watches
    mapper = TaskRef(task_name("job"))
    checked = TaskRef(task_name("check"))
    graph = {key: task for each in loader.sources for key, task in each.graph.items()}
    graph[mapper.key] = DataNode(mapper.key, _Mapper(loader.for_tasks(), function, watches))
    graph[checked.key] = Task(checked.key, _Mapper.checked, mapper)
    for block in range(source.plan.n_blocks):
        place = source.plan.place(block)
        key = (name, *place, *(0,) * (len(chunks) - len(place)))
        graph[key] = Task(key, _Mapper.run, checked, source.plan.region(block), *loader.pieces(block))
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _filled(function: Callable[[Block], np.ndarray], fill: Any, block: Block) -> np.ndarray:
    return block.fill_out(function(block), fill)


def _in_part(function: Callable[[Block], np.ndarray], block: Block, part: Region) -> np.ndarray:
    return function(block.part(part))


def _itself(block: Block) -> Block:
    return block


def _cut(plan: Plan, most_rows: int) -> Plan:
    """The plan with its blocks cut, along the first axes first, into parts of at most so many rows."""
    sizes = list(plan.regular_chunks)
    edges = []
    for axis, own in enumerate(plan.edges):
        sizes[axis] = max(1, min(sizes[axis], most_rows // math.prod(sizes[:axis] + sizes[axis + 1 :])))
        starts = [np.arange(start, stop, sizes[axis]) for start, stop in itertools.pairwise(own)]
        edges.append(np.append(np.concatenate(starts), own[-1]))
    return Plan(tuple(edges))


def map_rows(
    loader: BlockLoader,
    function: Callable[[Block], np.ndarray],
    dtype: Any,
    fill: Any,
    width: int | None = None,
    most_rows: int | None = None,
) -> da.Array:
    """A value, or `width` values, for each row, in the shape of the row axes; `fill` at skipped rows.

    Where the result is much wider than the data, `most_rows` cuts each block's share of it into parts.
    """
    plan = loader.source.plan
    across = () if width is None else ((width,),)
    filled = partial(_filled, function, fill)
    if most_rows is None or most_rows >= plan.largest:
        return map_blocks(loader, filled, dtype, plan.chunks + across)
    blocks = map_blocks(loader, _itself, object, plan.chunks)
    parts = _cut(plan, most_rows)
    name = task_name("put back")
    shared = TaskRef(task_name("job"))
    graph = dict(blocks.dask) | {shared.key: DataNode(shared.key, filled)}
    for number in range(parts.n_blocks):
        part = parts.region(number)
        place = [int(edges.searchsorted(own.start, "right")) - 1 for edges, own in zip(plan.edges, part, strict=True)]
        key = (name, *parts.place(number), *(0,) * len(across))
        graph[key] = Task(key, _in_part, shared, TaskRef((blocks.name, *place)), part)
    return da.Array(graph, name, parts.chunks + across, meta=np.empty((0,) * (len(plan.shape) + len(across)), dtype))


@dataclass(frozen=True, repr=False)
class _MapPartition:
    loader: BlockLoader
    function: Callable[[Block], Any]
    starts: np.ndarray
    empty: Any

    def __call__(self, frame: Any, partition_info: dict[str, Any] | None = None) -> Any:
        if not len(frame):
            return self.empty
        # The start only numbers the rows in messages.
        start = int(self.starts[min(partition_info["number"], len(self.starts) - 1)]) if partition_info else 0
        block, _ = self.loader.load((slice(start, start + len(frame)),), None, (start, frame))
        return type(self.empty)(self.function(block), frame.index)


def map_partitions(loader: BlockLoader, function: Callable[[Block], Any], columns: Mapping[str, np.ndarray]) -> Any:
    """For a Dask DataFrame: a frame with its index. The function gives such `columns`, for every row of a block."""
    import pandas as pd

    partitioned = loader.source.schema.frame
    empty = pd.DataFrame(columns, partitioned.head.index[:0])
    mapper = _MapPartition(loader.for_tasks(), function, np.cumsum([0, *partitioned.lengths]), empty)
    return partitioned.frame.map_partitions(mapper, meta=empty)
