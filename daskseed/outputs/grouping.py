"""Rows sorted by cluster and then distance, in Parquet files of about equal size.

The one read leaves each block sorted in scratch, and draws the keys that bound the files. Dask's shuffle then
brings the pieces of each file together. A row of the shuffled frame is a whole piece, as Arrow's bytes, so
no id passes through pandas.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np

from daskseed.engine.job import Job
from daskseed.engine.scheduler import current_scheduler
from daskseed.extras import require
from daskseed.files.draft import Place
from daskseed.kernels import buffers
from daskseed.kernels.keyed import Randomness
from daskseed.outputs.parquet_parts import pa, part_name, write_part
from daskseed.outputs.row_tables import RowTables
from daskseed.sources.plan import region_indices
from daskseed.sources.tables.spool import serialized
from daskseed.summaries.assignments import CLUSTER, DISTANCE
from daskseed.summaries.block import Block, ListReduction

pd = require("pandas", "tables")

PART_BYTES = 48 * 2**20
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
        rows = region_indices(block.region, self.tables.shape)
        nearest, distances = (records[name].reshape(len(rows), -1)[:, 0] for name in (CLUSTER, DISTANCE))
        for values in (nearest, np.nan_to_num(distances), rows):
            table = table.append_column("key", pa.array(values))
        table = _sorted(table)
        first = int(rows[0])
        with self.scratch.writing(), (self.scratch / str(first)).open("wb") as file:
            file.write(serialized(table))
        is_drawn = Randomness(0).uniforms(len(rows), first) < table.nbytes / len(rows) / self.bytes_per_key
        return [(first, _keys(table)[is_drawn])]


def _cut(scratch: Place, bounds: np.ndarray, first: int) -> Any:
    """A block's piece for each file."""
    buffers.release()  # the read is over, and the shuffle needs the room
    with scratch.writing(), (scratch / str(first)).open("rb") as file:
        table = pa.ipc.open_stream(file.read()).read_all()
    edges = np.array([0, *np.searchsorted(_keys(table), bounds), len(table)])
    parts = np.flatnonzero(np.diff(edges))
    return _frame(parts, [serialized(table[edges[part] : edges[part + 1]]).to_pybytes() for part in parts])


def _frame(parts: Any, pieces: list[bytes]) -> Any:
    return pd.DataFrame({"part": np.array(parts, np.int64), "piece": pd.Series(pieces, dtype=object)})


def _write(frame: Any, folder: Place, is_partitioned: bool) -> Any:
    for part, pieces in frame.groupby(level=0)["piece"]:
        keyed = _sorted(pa.concat_tables(pa.ipc.open_stream(piece).read_all() for piece in pieces))
        table = keyed.select(range(keyed.num_columns - _KEY_COLUMNS))
        if not is_partitioned:
            write_part(folder / part_name(part), table)
            continue
        name = table.schema.metadata[b"label"].decode()
        clusters, starts, sizes = np.unique(table[name].to_numpy(), return_index=True, return_counts=True)
        for cluster, start, size in zip(clusters, starts, sizes, strict=True):
            with folder.writing():
                own = (folder / f"{name}={cluster}").make_folder()
            write_part(own / part_name(part), table.slice(start, size).drop_columns(name))
    return pd.Series(frame.index.unique(), dtype=np.int64)


def write_grouped(job: Job, tables: RowTables, folder: Place, scratch: Place) -> list[Place]:
    """Write the files, and list them in order."""
    frames = require("dask.dataframe", "tables")
    firsts, drawn = zip(*job.read(_SortBlocks(scratch, tables, PART_BYTES / _KEYS_PER_PART)), strict=True)
    keys = np.sort(np.concatenate(drawn))
    count = max(1, math.ceil(len(keys) / _KEYS_PER_PART))
    bounds = keys[np.arange(1, count) * len(keys) // count]
    # Dask would take the bytes for text.
    with dask.config.set({"dataframe.convert-string": False}), job.bar("grouping", 1):
        pieces = frames.from_map(partial(_cut, scratch, bounds), firsts, meta=_frame([], []), enforce_metadata=False)
        shuffled = pieces.set_index("part", divisions=list(range(count + 1)))
        written = shuffled.map_partitions(_write, folder, tables.request.partitioned, meta=pd.Series(dtype=np.int64))
        parts = current_scheduler().compute_collections(written)
    return [folder / part_name(part) for part in sorted(parts)]
