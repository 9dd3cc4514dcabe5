"""Panels of transposed rows, and the tiles that measure them: LLVM's, or by a setting their plain twin."""

import importlib

import numpy as np

from daskseed.kernels.jit import inner
from daskseed.kernels.target import TARGET

VECTOR_BYTES = TARGET.vector_bytes
PANEL_BYTES = TARGET.panel_bytes

tiles = importlib.import_module(f"{__package__}.{'plain_tiles' if TARGET.plain else 'tiles'}")


@inner
def new_panel(rows: np.ndarray, height: int) -> np.ndarray:
    """An array that starts on a vector's boundary and is one panel wide."""
    lanes = PANEL_BYTES // rows.itemsize
    buffer = np.empty((height + 1) * lanes, rows.dtype)
    skip = (VECTOR_BYTES - np.int64(buffer.ctypes.data) % VECTOR_BYTES) // rows.itemsize
    return buffer[skip : skip + height * lanes].reshape(height, lanes)


@inner
def fill_panel(rows: np.ndarray, picks: np.ndarray, start: int, lane_rows: np.ndarray, panel: np.ndarray) -> None:
    """Transpose the picks from `start` on into the panel, and note each lane's row. The last pick pads the panel."""
    width = rows.shape[1]
    side = VECTOR_BYTES // rows.itemsize
    for lane in range(len(lane_rows)):
        lane_rows[lane] = picks[min(start + lane, len(picks) - 1)]
    if width < side:
        for lane in range(len(lane_rows)):
            for j in range(width):
                panel[j, lane] = rows[lane_rows[lane], j]
    else:
        for lane in range(0, len(lane_rows), side):
            for j in range(0, width, side):
                tiles.transpose_square(rows, lane_rows, panel, lane, min(j, width - side))
