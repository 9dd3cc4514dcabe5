"""Costs between dense rows and centres."""

from typing import Any

import numpy as np

from daskseed.kernels import buffers
from daskseed.kernels.jit import borrowed, inner, kernel
from daskseed.kernels.norms import for_tiles
from daskseed.kernels.panels import Panel, fill_panel, tiles
from daskseed.kernels.rows import for_kernel
from daskseed.kernels.target import LABEL, LEAST, SECOND


def costs_to(rows: np.ndarray, center: np.ndarray, norm: int) -> np.ndarray:
    """The cost of every row at ``center[0]``."""
    costs = buffers.empty(len(rows))
    _costs_to(rows, center, for_tiles(norm), costs)
    return costs


@kernel
def _costs_to(rows: np.ndarray, center: np.ndarray, norm: int, costs: np.ndarray) -> None:
    for i in range(len(rows)):
        costs[i] = tiles.cost(rows, i, center, 0, norm)


@kernel
def paired_costs(a: np.ndarray, b: np.ndarray, norm: int, costs: np.ndarray) -> None:
    for i in range(len(a)):
        costs[i] = tiles.cost(a, i, b, i, norm)


def results_for(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for labels, costs and second costs."""
    return buffers.empty(count, np.int32), buffers.empty(count), buffers.empty(count)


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


def rounding(rows: np.ndarray) -> tuple[float, float]:
    """A tile's sum of d terms may be off by this factor, or by this much where the terms underflow."""
    limits = np.finfo(rows.dtype)
    return 1 + (rows.shape[1] + 4) * float(limits.eps), rows.shape[1] * float(limits.tiny)


def nearest(
    rows: np.ndarray, picks: np.ndarray, centers: np.ndarray, norm: int, weights: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each picked row's nearest centre, its cost there, and roughly its cost at the next nearest.

    Tiles search in the rows' own precision. Where that leaves the winner in doubt (a near-tie,
    an overflow or an underflow), float64 decides. Unless `sums` is empty, each row is added to its
    centre's sum while it is still in the cache.
    """
    results = results_for(len(picks))
    slack, floor = rounding(rows)
    _nearest(
        rows, for_kernel(picks), centers, for_tiles(norm), weights, sums, slack, floor, *Panel.like(rows), *results
    )
    return results


@kernel
def _nearest(
    rows: np.ndarray,
    picks: np.ndarray,
    centers: np.ndarray,
    norm: int,
    weights: np.ndarray,
    sums: np.ndarray,
    slack: float,
    floor: float,
    panel: np.ndarray,
    state: np.ndarray,
    lane_rows: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    second_costs: np.ndarray,
) -> None:
    rows, picks, centers, panel, lane_rows = borrowed((rows, picks, centers, panel, lane_rows))
    for start in range(0, len(picks), len(lane_rows)):
        count = fill_panel(rows, picks, start, lane_rows, panel)
        tiles.keep_two_nearest(panel, centers, norm, state)
        for lane in range(count):
            p: Any = np.uint64(start + lane)
            if start + lane + len(lane_rows) < len(picks):
                tiles.prefetch(rows, picks[p + np.uint64(len(lane_rows))])
            i = lane_rows[lane]
            label = np.int64(state[LABEL, lane])
            second = np.float64(state[SECOND, lane])
            if not state[LEAST, lane] * slack + floor < second < np.inf and len(centers) > 1:
                label, second = _settle(rows, i, centers, norm)  # type: ignore[assignment]
            labels[p] = label
            second_costs[p] = second
            costs[p] = tiles.cost(rows, i, centers, label, norm)
            if len(sums):
                tiles.add_row(sums, label, weights[np.uint64(i)], rows, i)


def all_costs(rows: np.ndarray, picks: np.ndarray, centers: np.ndarray, norm: int) -> np.ndarray:
    """The costs as a centres × picks table, in the rows' own precision."""
    panel, _, lane_rows = Panel.like(rows)
    table = buffers.empty((len(centers), -(-len(picks) // len(lane_rows)) * len(lane_rows)), rows.dtype)
    _all_costs(rows, for_kernel(picks), centers, for_tiles(norm), panel, lane_rows, table)
    return table[:, : len(picks)]


@kernel
def _all_costs(
    rows: np.ndarray,
    picks: np.ndarray,
    centers: np.ndarray,
    norm: int,
    panel: np.ndarray,
    lane_rows: np.ndarray,
    table: np.ndarray,
) -> None:
    for start in range(0, len(picks), len(lane_rows)):
        fill_panel(rows, picks, start, lane_rows, panel)
        tiles.write_costs(panel, centers, norm, table, start)


@kernel
def sum_by_label(
    rows: np.ndarray, picks: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add each picked row, times its weight, to the sum that its entry in `labels` names."""
    for p in range(len(picks)):
        tiles.add_row(sums, labels[p], weights[picks[p]], rows, picks[p])
