"""The nearest-centre search for wide Euclidean rows, by tiled matrix products.

A product takes one instruction for each term where a direct difference takes two, and with wide
rows little else counts. |x - c|² = |x|² - 2x·c + |c|² cancels, so rows and centres are shifted
first, and a row whose winner is within the rounding error is left for the direct search.
"""

import numpy as np

from daskseed.kernels.blas_threads import serial_blas
from daskseed.kernels.jit import kernel
from daskseed.kernels.tiles import SQUARES, cost

_TILE_ROWS = 512
_TILE_CENTERS = 1024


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
        square, label = squares[first + c], np.int32(first + c)
        for p in range(products.shape[1]):
            score, least = products[c, p] + square, best[p]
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
        costs[p] = cost(rows, picks[p], centers, labels[p], SQUARES)
        from_origin[p] = cost(rows, picks[p], origin, 0, SQUARES)


def screen(rows: np.ndarray, picks: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, ...]:
    """Labels, costs and second costs of the picked rows, and which of them are in doubt."""
    count, width, limits = len(picks), rows.shape[1], np.finfo(rows.dtype)
    # One far centre would drag a mean away from all the data.
    origin = np.median(centers[:: max(1, len(centers) // 16)], axis=0, keepdims=True)
    labels, costs, from_origin = np.zeros(count, np.int32), np.empty(count), np.empty(count)
    best, second = np.full((2, count), np.inf, rows.dtype)
    tile = np.empty((_TILE_ROWS, width), rows.dtype)
    with serial_blas(), np.errstate(all="ignore"):
        shifted = centers - origin
        squares = np.einsum("ij,ij->i", shifted, shifted)
        shifted *= -2
        for start in range(0, count, _TILE_ROWS):
            part = slice(start, start + _TILE_ROWS)
            _shift(rows, picks[part], origin, tile)
            for first in range(0, len(centers), _TILE_CENTERS):
                products = shifted[first : first + _TILE_CENTERS] @ tile[: len(picks[part])].T
                _keep_two_least(products, squares, first, best[part], second[part], labels[part])
            _finish(rows, picks[part], centers, origin, labels[part], costs[part], from_origin[part])
        # A rival centre lies within √cost of the row, so its square is at most 2(|x|² + cost).
        # Rounding errors in a sum of d terms grow as √d.
        error = 4 * width**0.5 * limits.eps * (from_origin + costs) + width * float(limits.tiny)
        gap = second - best.astype(np.float64)
        sure = (gap > error) & np.isfinite(gap) & (from_origin + costs < float(limits.max) / 8)
        return labels, costs, costs + gap, np.flatnonzero(~sure)
