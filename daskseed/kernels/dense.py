"""Costs between dense rows and centres."""

import numpy as np

from daskseed.kernels.jit import inner, kernel
from daskseed.kernels.tiles import (
    PANEL_BYTES,
    VECTOR_BYTES,
    cost,
    keep_two_nearest,
    transpose_square,
    write_costs,
)


@kernel
def costs_to(rows: np.ndarray, center: np.ndarray, norm: int) -> np.ndarray:
    """The cost of every row at ``center[0]``."""
    costs = np.empty(len(rows))
    for i in range(len(rows)):
        costs[i] = cost(rows, i, center, 0, norm)
    return costs


@inner
def new_panel(rows: np.ndarray, height: int) -> np.ndarray:
    """An array that starts on a cache line and is one panel wide."""
    lanes = PANEL_BYTES // rows.itemsize
    buffer = np.empty((height + 1) * lanes, rows.dtype)
    skip = (VECTOR_BYTES - np.int64(buffer.ctypes.data) % VECTOR_BYTES) // rows.itemsize
    return buffer[skip : skip + height * lanes].reshape(height, lanes)


@inner
def fill_panel(rows: np.ndarray, picks: np.ndarray, start: int, held: np.ndarray, panel: np.ndarray) -> None:
    """Transpose the picks from `start` on into the panel; the last one pads it."""
    width, lanes = rows.shape[1], VECTOR_BYTES // rows.itemsize
    for lane in range(len(held)):
        held[lane] = picks[min(start + lane, len(picks) - 1)]
    if width < lanes:
        for lane in range(len(held)):
            for j in range(width):
                panel[j, lane] = rows[held[lane], j]
    else:
        for lane in range(0, len(held), lanes):
            for j in range(0, width, lanes):
                transpose_square(rows, held, panel, lane, min(j, width - lanes))


@kernel
def transposed(columns: np.ndarray, out: np.ndarray) -> None:
    """Transpose an array that is at least a vector long each way, several times as fast as NumPy."""
    (width, count), lanes = columns.shape, VECTOR_BYTES // columns.itemsize
    every = np.arange(width)
    for start in range(0, count, lanes):
        for j in range(0, width, lanes):
            transpose_square(columns, every, out, min(j, width - lanes), min(start, count - lanes))


@inner
def _settle(rows: np.ndarray, i: int, centers: np.ndarray, norm: int) -> tuple[int, float]:
    """The nearest centre in float64, the first of equals, and the cost at the next nearest."""
    label, best, second = 0, np.inf, np.inf
    for c in range(len(centers)):
        value = cost(rows, i, centers, c, norm)
        if value < best:
            label, best, second = c, value, best
        elif value < second:
            second = value
    return label, second


@kernel
def nearest(
    rows: np.ndarray, picks: np.ndarray, centers: np.ndarray, norm: int, weights: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each picked row's nearest centre, its cost there, and roughly its cost at the next nearest.

    Tiles search in the rows' own precision. Where that leaves the winner in doubt (a near-tie,
    an overflow or an underflow), float64 decides. Unless `sums` is empty, each row is added to its
    centre's sum while it is still in the cache.
    """
    count, width = len(picks), rows.shape[1]
    labels, costs, seconds = np.empty(count, np.int32), np.empty(count), np.empty(count)
    panel, state = new_panel(rows, width), new_panel(rows, 3)
    held = np.empty(panel.shape[1], np.int64)
    limits = np.finfo(rows.dtype)
    slack, floor = 1.0 + (width + 4.0) * limits.eps, width * np.float64(limits.tiny)
    for start in range(0, count, len(held)):
        fill_panel(rows, picks, start, held, panel)
        for lane in range(len(held)):
            state[0, lane], state[1, lane], state[2, lane] = np.inf, np.inf, 0
        keep_two_nearest(panel, centers, norm, state)
        for lane in range(min(len(held), count - start)):
            i, label, second = held[lane], int(state[2, lane]), float(state[1, lane])
            if not state[0, lane] * slack + floor < second or (second == np.inf and len(centers) > 1):
                label, second = _settle(rows, i, centers, norm)
            labels[start + lane], seconds[start + lane] = label, second
            costs[start + lane] = cost(rows, i, centers, label, norm)
            if len(sums):
                weight = weights[i]
                for j in range(width):
                    sums[label, j] += weight * rows[i, j]
    return labels, costs, seconds


@kernel
def all_costs(rows: np.ndarray, picks: np.ndarray, centers: np.ndarray, norm: int) -> np.ndarray:
    """The costs as a centres × picks table, in the rows' own precision."""
    panel = new_panel(rows, rows.shape[1])
    held = np.empty(panel.shape[1], np.int64)
    table = np.empty((len(centers), -(-len(picks) // len(held)) * len(held)), rows.dtype)
    for start in range(0, len(picks), len(held)):
        fill_panel(rows, picks, start, held, panel)
        write_costs(panel, centers, norm, table, start)
    return table[:, : len(picks)]


@kernel
def add_rows(rows: np.ndarray, picks: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add each picked row, times its weight, to the sum that its entry in `labels` names."""
    for p in range(len(picks)):
        i, label, weight = picks[p], labels[p], weights[picks[p]]
        for j in range(rows.shape[1]):
            sums[label, j] += weight * rows[i, j]
