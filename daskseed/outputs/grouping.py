"""Rows sorted by cluster and then distance, in Parquet files of about equal size.

The one read leaves each block sorted in scratch, and draws the keys that bound the files. Dask's shuffle then
brings the pieces of each file together.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskseed.engine.job import Job
from daskseed.files.draft import Place
from daskseed.kernels.keyed import Randomness
from daskseed.outputs.parquet_parts import pa, part_name, write_part
from daskseed.outputs.row_tables import RowTables
from daskseed.outputs.shuffle import PART_BYTES, Pieces, fetch, run_stages, stash
from daskseed.sources.plan import region_indices
from daskseed.summaries.assignments import CLUSTER, DISTANCE
from daskseed.summaries.block import Block, ListReduction

_KEYS_PER_PART = 48
# The row's number settles ties, so that a file can end anywhere: within a cluster, or among equal rows.
_KEY = np.dtype([(CLUSTER, np.int32), (DISTANCE, np.float64), ("row", np.int64)])
_KEY_COLUMNS = 3


def _keys(table: Any) -> np.ndarray:
    """A table in transit has its keys as its last columns."""
    return np.rec.fromarrays([column.to_numpy() for column in table.columns[-_KEY_COLUMNS:]], _KEY)


def _sorted(table: Any) -> Any:
    keys = _keys(table)
    return table.take(np.lexsort((keys["row"], keys[DISTANCE], keys[CLUSTER])))


@dataclass
class _SortBlocks(ListReduction[tuple[int, np.ndarray]]):
    """Gives each block's first row, and a draw of its keys in which each stands for the same number of bytes."""

    scratch: Place
    tables: RowTables
    bytes_per_key: float
    title = "labelling"

    def summarize(self, block: Block) -> list[tuple[int, np.ndarray]]:
        table, records = self.tables(block)
        rows = region_indices(block.region, self.tables.names.shape)
        nearest, distances = (records[name].reshape(len(rows), -1)[:, 0] for name in (CLUSTER, DISTANCE))
        for values in (nearest, np.nan_to_num(distances), rows):
            table = table.append_column("key", pa.array(values))
        table = _sorted(table)
        first = int(rows[0])
        stash(self.scratch / str(first), table)
        is_drawn = Randomness(0).uniforms(len(rows), first) < table.nbytes / len(rows) / self.bytes_per_key
        return [(first, _keys(table)[is_drawn])]


def _cut(scratch: Place, bounds: np.ndarray, first: int) -> Pieces:
    """A block's piece for each file."""
    table = fetch(scratch / str(first))
    edges = np.array([0, *np.searchsorted(_keys(table), bounds), len(table)])
    return ((part, table[edges[part] : edges[part + 1]]) for part in np.flatnonzero(np.diff(edges)).tolist())


def _write(folder: Place, is_partitioned: bool, part: int, pieces: list[Any]) -> bool:
    """Whether the part has any rows."""
    if not pieces:
        return False
    keyed = _sorted(pa.concat_tables(pieces))
    table = keyed.select(range(keyed.num_columns - _KEY_COLUMNS))
    if not is_partitioned:
        write_part(folder / part_name(part), table)
        return True
    name = table.schema.metadata[b"label"].decode()
    clusters, starts, sizes = np.unique(table[name].to_numpy(), return_index=True, return_counts=True)
    for cluster, start, size in zip(clusters, starts, sizes, strict=True):
        with folder.writing():
            own = (folder / f"{name}={cluster}").make_folder()
        write_part(own / part_name(part), table.slice(start, size).drop_columns(name))
    return True


def write_grouped(job: Job, tables: RowTables, folder: Place, scratch: Place) -> list[Place]:
    """Write the files, and list them in order."""
    firsts, drawn = zip(*job.read(_SortBlocks(scratch, tables, PART_BYTES / _KEYS_PER_PART)), strict=True)
    keys = np.sort(np.concatenate(drawn))
    count = max(1, math.ceil(len(keys) / _KEYS_PER_PART))
    bounds = keys[np.arange(1, count) * len(keys) // count]
    with job.bar("grouping", 1):
        stage = (count, partial(_write, folder, tables.request.partitioned))
        is_written = run_stages(scratch, firsts, partial(_cut, scratch, bounds), stage)
    return [folder / part_name(part) for part in range(count) if is_written[part]]
