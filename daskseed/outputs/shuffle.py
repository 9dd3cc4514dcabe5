"""Bringing rows of Arrow tables together by a part number, through Dask's shuffle.

A row of the shuffled frame is a whole piece of a table, as Arrow's bytes, so no id passes through pandas. If the
output is on a disk, the piece waits in a scratch file beside it instead, and the row holds its address.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import dask
import numpy as np

from daskseed.engine.scheduler import current_scheduler
from daskseed.extras import require
from daskseed.files.draft import Place
from daskseed.kernels import buffers
from daskseed.outputs.parquet_parts import pa
from daskseed.sources.tables.spool import serialized

pd = require("pandas", "tables")

PART_BYTES = 48 * 2**20
_NO_PIECES = pd.DataFrame({"part": np.empty(0, np.int64), "piece": np.empty(0, object)})

Pieces = Iterator[tuple[int, Any]]
"""Tables, each with the number of the part that it is for."""


def stash(place: Place, table: Any) -> None:
    with place.replacing() as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write(table)


def fetch(place: Place) -> Any:
    with place.writing(), place.open("rb") as file:
        return pa.ipc.open_stream(file.read()).read_all()


def run_stages(
    scratch: Place, items: Sequence[Any], cut: Callable[[Any], Pieces], *stages: tuple[int, Callable[..., Any]]
) -> list[Any]:
    """Cut each item into pieces, and pass them through some stages. Returns the results of the last stage's parts.

    A stage is a number of parts, and a function of a part's number and its tables. All but the last give new pieces.
    """
    frames = require("dask.dataframe", "tables")
    # Dask would take the bytes for text.
    with dask.config.set({"dataframe.convert-string": False}):
        frame = frames.from_map(_cut, items, cut=cut, scratch=scratch, meta=_NO_PIECES, enforce_metadata=False)
        for number, (count, function) in enumerate(stages, 1):
            is_last = number == len(stages)
            shuffled = frame.set_index("part", divisions=list(range(count + 1)))
            meta = pd.Series(dtype=object) if is_last else _NO_PIECES
            frame = shuffled.map_partitions(_run, function, scratch, is_last, meta=meta, enforce_metadata=False)
        return list(current_scheduler().compute_collections(frame))


def _cut(item: Any, cut: Callable[[Any], Pieces], scratch: Place) -> Any:
    buffers.release()  # the read is over, and the shuffle needs the room
    return _frame(cut(item), scratch)


def _run(frame: Any, function: Callable[..., Any], scratch: Place, is_last: bool, partition_info: Any = None) -> Any:
    result = function(partition_info["number"], [_table(piece, scratch) for piece in frame["piece"]])
    return pd.Series([result], dtype=object) if is_last else _frame(result, scratch)


def _frame(pieces: Pieces, scratch: Place) -> Any:
    name = uuid.uuid4().hex
    rows = []
    with scratch.writing(), ExitStack() as stack:
        file = None
        for part, table in pieces:
            content = serialized(table)
            if scratch.location.remote:
                rows.append((part, content.to_pybytes()))
                continue
            file = file or stack.enter_context((scratch / name).open("wb"))
            rows.append((part, f"{name} {file.tell()} {content.size}".encode()))
            file.write(content)
    return pd.DataFrame(rows, columns=["part", "piece"]).astype(_NO_PIECES.dtypes)


def _table(piece: Any, scratch: Place) -> Any:
    if not scratch.location.remote:
        name, start, size = piece.decode().split()
        with pa.OSFile((scratch / name).path) as file:
            piece = file.read_at(int(size), int(start))
    return pa.ipc.open_stream(piece).read_all()
