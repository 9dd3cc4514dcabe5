"""Costs between dense rows and centres."""

import numpy as np

from daskseed.kernels.jit import inner, kernel
from daskseed.kernels.panels import VECTOR_BYTES, fill_panel, new_panel, tiles
from daskseed.kernels.target import LABEL, LEAST, SECOND


@kernel
def costs_to(rows: np.ndarray, center: np.ndarray, norm: int) -> np.ndarray:
    """The cost of every row at ``center[0]``."""
    costs = np.empty(len(rows))
    for i in range(len(rows)):
        costs[i] = tiles.cost(rows, i, center, 0, norm)
    return costs


@kernel
def transposed(columns: np.ndarray, out: np.ndarray) -> None:
    """Transpose an array that is at least a vector long each way, several times as fast as NumPy."""
    (width, count) = columns.shape
    lanes = VECTOR_BYTES // columns.itemsize
    every = np.arange(width)
    for start in range(0, count, lanes):
        for j in range(0, width, lanes):
            tiles.transpose_square(columns, every, out, min(j, width - lanes), min(start, count - lanes))


@inner
def _settle(rows: np.ndarray, i: int, centers: np.ndarray, norm: int) -> tuple[int, float]:
    """The nearest centre in float64, the first of equals, and the cost at the next nearest."""
    label = 0
    best = np.inf
    second = np.inf
    for c in range(len(centers)):
        value = tiles.cost(rows, i, centers, c, norm)
        if value < best:
            second = best
            best = value
            label = c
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
    count = len(picks)
    width = rows.shape[1]
    labels = np.empty(count, np.int32)
    costs = np.empty(count)
    second_costs = np.empty(count)
    panel = new_panel(rows, width)
    state = new_panel(rows, 3)
    lane_rows = np.empty(panel.shape[1], np.int64)
    limits = np.finfo(rows.dtype)
    # A tile's sum of `width` terms may be off by this factor, or by this much where the terms underflow.
    slack = 1.0 + (width + 4.0) * limits.eps
    floor = width * np.float64(limits.tiny)
    for start in range(0, count, len(lane_rows)):
        fill_panel(rows, picks, start, lane_rows, panel)
        for lane in range(len(lane_rows)):
            state[LEAST, lane] = np.inf
            state[SECOND, lane] = np.inf
            state[LABEL, lane] = 0
        tiles.keep_two_nearest(panel, centers, norm, state)
        for lane in range(min(len(lane_rows), count - start)):
            i = lane_rows[lane]
            label = int(state[LABEL, lane])
            second = float(state[SECOND, lane])
            if not state[LEAST, lane] * slack + floor < second or (second == np.inf and len(centers) > 1):
                label, second = _settle(rows, i, centers, norm)
            labels[start + lane] = label
            second_costs[start + lane] = second
            costs[start + lane] = tiles.cost(rows, i, centers, label, norm)
            if len(sums):
                weight = weights[i]
                for j in range(width):
                    sums[label, j] += weight * rows[i, j]
    return labels, costs, second_costs


@kernel
def all_costs(rows: np.ndarray, picks: np.ndarray, centers: np.ndarray, norm: int) -> np.ndarray:
    """The costs as a centres × picks table, in the rows' own precision."""
    panel = new_panel(rows, rows.shape[1])
    lane_rows = np.empty(panel.shape[1], np.int64)
    table = np.empty((len(centers), -(-len(picks) // len(lane_rows)) * len(lane_rows)), rows.dtype)
    for start in range(0, len(picks), len(lane_rows)):
        fill_panel(rows, picks, start, lane_rows, panel)
        tiles.write_costs(panel, centers, norm, table, start)
    return table[:, : len(picks)]


@kernel
def sum_by_label(
    rows: np.ndarray, picks: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add each picked row, times its weight, to the sum that its entry in `labels` names."""
    for p in range(len(picks)):
        i = picks[p]
        label = labels[p]
        weight = weights[picks[p]]
        for j in range(rows.shape[1]):
            sums[label, j] += weight * rows[i, j]
