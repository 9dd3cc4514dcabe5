"""Panels of transposed rows, and the tiles that measure them: LLVM's, or by a setting their plain twin."""

import ctypes
import importlib
import math
from typing import NamedTuple

import numpy as np

from daskseed.kernels import buffers
from daskseed.kernels.jit import inner
from daskseed.kernels.target import TARGET

VECTOR_BYTES = TARGET.vector_bytes
PANEL_BYTES = TARGET.panel_bytes

_STATE_LINES = 4

tiles = importlib.import_module(f"{__package__}.{'plain_tiles' if TARGET.plain else 'tiles'}")


class Panel(NamedTuple):
    values: np.ndarray  # a line for each column of the rows, and one more
    state: np.ndarray  # of a search; see `target`
    lane_rows: np.ndarray

    @staticmethod
    def like(rows: np.ndarray) -> "Panel":
        lanes = PANEL_BYTES // rows.itemsize
        lines = aligned((rows.shape[1] + 1 + _STATE_LINES, lanes), rows.dtype)
        return Panel(lines[_STATE_LINES:], lines[:_STATE_LINES], np.empty(lanes, np.int64))


@inner
def fill_panel(rows: np.ndarray, picks: np.ndarray, start: int, lane_rows: np.ndarray, panel: np.ndarray) -> int:
    """Transpose the picks from `start` on into the panel, note each lane's row, and count them. The last one pads."""
    side = VECTOR_BYTES // rows.itemsize
    count = min(len(lane_rows), len(picks) - start)
    for lane in range(len(lane_rows)):
        lane_rows[lane] = picks[np.uint64(start + min(lane, count - 1))]
    for lane in range(0, len(lane_rows), side):
        for j in range(0, rows.shape[1], side):
            tiles.transpose_square(rows, lane_rows, panel, lane, j)
    return count


BATCH_ROWS = 96
MOST_CANDIDATES = 256


class Workspace(NamedTuple):
    """Room to measure a batch of rows against some candidate centres. Here it is the centres that fill the panel."""

    panel: np.ndarray
    lane_centers: np.ndarray
    batch: np.ndarray
    table: np.ndarray  # rows × candidates
    masses: np.ndarray  # of the candidates

    @staticmethod
    def like(rows: np.ndarray) -> "Workspace":
        lanes = PANEL_BYTES // rows.itemsize
        panel = aligned((rows.shape[1], lanes), rows.dtype)
        batch = aligned((BATCH_ROWS, rows.shape[1]), rows.dtype)
        table = aligned((BATCH_ROWS, MOST_CANDIDATES), rows.dtype)
        return Workspace(panel, np.empty(lanes, np.int64), batch, table, np.ones(MOST_CANDIDATES, rows.dtype))


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that starts on a vector's boundary."""
    size = math.prod(shape) * dtype.itemsize
    buffer = buffers.empty(size + VECTOR_BYTES, np.uint8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % VECTOR_BYTES
    return buffer[skip : skip + size].view(dtype).reshape(shape)


@inner
def measure_batch(
    rows: np.ndarray,
    picks: np.ndarray,
    centers: np.ndarray,
    candidates: np.ndarray,
    scratch: Workspace,
) -> None:
    """Write the cost of each picked row at each candidate to the workspace's table."""
    for i in range(len(picks)):
        row = rows[picks[i]]
        copy = scratch.batch[i]
        for j in range(len(row)):
            copy[j] = row[j]
    for first in range(0, len(candidates), len(scratch.lane_centers)):
        fill_panel(centers, candidates, first, scratch.lane_centers, scratch.panel)
        tiles.write_costs(scratch.panel, scratch.batch[: len(picks)], None, scratch.table, first)
