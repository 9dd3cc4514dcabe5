"""A first search for the nearest Euclidean centre, by dot products: in register tiles, or for wide rows by BLAS.

A product takes one instruction for each term where a difference takes two. But
|x - c|² = |x|² - 2x·c + |c|² cancels, so rows and centres are shifted first, and a row whose winner
is within the rounding error is left for the search by differences.
"""

from typing import Any, NamedTuple

import numpy as np

from daskseed.kernels import buffers
from daskseed.kernels.blas_threads import serial_blas
from daskseed.kernels.dense import results_for, sum_by_label
from daskseed.kernels.jit import borrowed, kernel
from daskseed.kernels.panels import Panel, fill_panel, tiles
from daskseed.kernels.rows import for_kernel
from daskseed.kernels.target import LABEL, LEAST, SECOND, SQUARED_LENGTH

# Below these, shifting the rows costs more than products save.
_LEAST_WIDTH = 8
_LEAST_CENTERS = 24
_LEAST_WORK = 10**6
# From this width and number of centres on, a panel outgrows the cache and BLAS is worth its set-up.
_BLAS_WIDTH = 512
_BLAS_CENTERS = 256
_TILE_ROWS = 512
_TILE_CENTERS = 1024
_CENTERS_FOR_ORIGIN = 16
# From this width on, a panel or a full tile would be as large as a block of the data.
_HUGE_WIDTH = 2**14
_HUGE_TILE_BYTES = 2**23


def worthwhile(count: int, width: int, k: int) -> bool:
    """Whether to search by products. Work that is split among threads is always above this size."""
    return width >= _LEAST_WIDTH and k >= _LEAST_CENTERS and count * width * k >= _LEAST_WORK


@kernel
def _search_panels(
    rows: np.ndarray,
    picks: np.ndarray,
    centers: np.ndarray,
    factors: "Factors",
    weights: np.ndarray,
    sums: np.ndarray,
    limits: tuple[float, float, float],
    room: Panel,
    results: tuple[np.ndarray, np.ndarray, np.ndarray],
    sure: np.ndarray,
) -> None:
    rows, picks, room = borrowed((rows, picks, room))
    eps, tiny, largest = limits
    panel, state, lane_rows = room
    labels, costs, second_costs = results
    for start in range(0, len(picks), len(lane_rows)):
        count = fill_panel(rows, picks, start, lane_rows, panel)
        tiles.shift_panel(panel, factors.origin, state)
        tiles.keep_two_least_products(panel, factors.lines, state)
        for lane in range(count):
            p: Any = np.uint64(start + lane)
            if start + lane + len(lane_rows) < len(picks):
                tiles.prefetch(rows, picks[p + np.uint64(len(lane_rows))])
            i = lane_rows[lane]
            label = np.int64(state[LABEL, lane])
            least = tiles.cost(rows, i, centers, label, None)
            gap = np.float64(state[SECOND, lane]) - state[LEAST, lane]
            labels[p] = label
            costs[p] = least
            second_costs[p] = least + gap
            size = state[SQUARED_LENGTH, lane] + least
            # The winner is sure if it leads by more than the products' rounding error, and nothing overflowed.
            sure[p] = (rows.shape[1] + 8) * (eps * size + tiny) < gap < np.inf and size < largest / 8
            if sure[p] and len(sums):
                tiles.add_row(sums, label, weights[np.uint64(i)], rows, i)


@kernel
def _shift(rows: np.ndarray, picks: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    for p in range(len(picks)):
        i = picks[p]
        for j in range(rows.shape[1]):
            out[p, j] = rows[i, j] - origin[0, j]


@kernel
def _keep_two_least(
    products: np.ndarray, squares: np.ndarray, first: int, best: np.ndarray, second: np.ndarray, labels: np.ndarray
) -> None:
    for c in range(len(products)):
        square = squares[first + c]
        label = np.int32(first + c)
        for p in range(products.shape[1]):
            score = products[c, p] + square
            least = best[p]
            second[p] = min(second[p], max(score, least))
            labels[p] = label if score < least else labels[p]
            best[p] = score if score < least else least


@kernel
def _finish(
    rows: np.ndarray,
    picks: np.ndarray,
    centers: np.ndarray,
    origin: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    from_origin: np.ndarray,
) -> None:
    for p in range(len(picks)):
        costs[p] = tiles.cost(rows, picks[p], centers, labels[p], None)
        from_origin[p] = tiles.cost(rows, picks[p], origin, 0, None)


def _search_by_blas(
    rows: np.ndarray, picks: np.ndarray, centers: np.ndarray, origin: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, ...]:
    count = len(picks)
    width = rows.shape[1]
    limits = np.finfo(rows.dtype)
    labels = np.zeros(count, np.int32)
    costs = np.empty(count)
    from_origin = np.empty(count)
    best, second = np.full((2, count), np.inf, rows.dtype)
    tile_rows = _TILE_ROWS if width < _HUGE_WIDTH else max(1, _HUGE_TILE_BYTES // (width * rows.itemsize))
    tile = np.empty((min(tile_rows, count), width), rows.dtype)
    squares = factors[:, width].copy()
    with serial_blas():
        for start in range(0, count, tile_rows):
            part = slice(start, start + tile_rows)
            _shift(rows, picks[part], origin, tile)
            for first in range(0, len(centers), _TILE_CENTERS):
                products = factors[first : first + _TILE_CENTERS, :width] @ tile[: len(picks[part])].T
                _keep_two_least(products, squares, first, best[part], second[part], labels[part])
            _finish(rows, picks[part], centers, origin, labels[part], costs[part], from_origin[part])
    # BLAS sums in blocks, and its rounding errors in a sum of d terms grow as √d.
    size = from_origin + costs
    gap = second - best.astype(np.float64)
    error = 4 * width**0.5 * limits.eps * size + width * float(limits.tiny)
    return labels, costs, costs + gap, (gap > error) & np.isfinite(gap) & (size < float(limits.max) / 8)


class Factors(NamedTuple):
    """Centres for the search by products. The product of (x - origin, 1) with each line ranks them."""

    origin: np.ndarray
    lines: np.ndarray  # (-2c, |c|²), for each centre c less the origin


def origin_of(centers: np.ndarray, count: int = _CENTERS_FOR_ORIGIN) -> np.ndarray:
    """A median of about `count` centres, since one far centre would drag a mean away from all the data."""
    some = np.sort(centers[:: max(1, len(centers) // count)], axis=0)
    return some[len(some) // 2][None]


def factors_of(centers: np.ndarray) -> Factors:
    origin = origin_of(centers)
    lines = np.empty((len(centers), centers.shape[1] + 1), centers.dtype)
    with np.errstate(all="ignore"):
        shifted = np.subtract(centers, origin, out=lines[:, :-1])
        lines[:, -1] = np.einsum("ij,ij->i", shifted, shifted)
        shifted *= -2
    return Factors(origin, lines)


def screen(
    rows: np.ndarray, picks: np.ndarray, centers: np.ndarray, factors: Factors, weights: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Labels, costs and second costs of the picked rows, and which are sure. Only those are added to `sums`.

    A rival centre lies within √cost of the row, so |x|² + cost gives the size of the terms that round.
    """
    width = centers.shape[1]
    if width < _HUGE_WIDTH and (width < _BLAS_WIDTH or len(centers) < _BLAS_CENTERS):
        results = results_for(len(picks))
        sure = buffers.empty(len(picks), bool)
        room = Panel.like(rows)
        room.values[width] = 1
        info = np.finfo(rows.dtype)
        limits = (float(info.eps), float(info.tiny), float(info.max))
        _search_panels(rows, for_kernel(picks), centers, factors, weights, sums, limits, room, results, sure)
        return *results, sure
    with np.errstate(all="ignore"):
        labels, costs, second_costs, sure = _search_by_blas(rows, picks, centers, factors.origin, factors.lines)
    if len(sums):
        sum_by_label(rows, for_kernel(picks[sure]), labels[sure], weights, sums)
    return labels, costs, second_costs, sure
