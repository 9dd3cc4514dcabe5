"""The twin of `tiles` in plain numba: what each tile computes, and what runs where LLVM cannot build the tiles.

A *panel* is some rows transposed, so each of its columns, or *lanes*, is one row. A search's *state*
has a column for each lane too: the least value so far, the next least, and the centre that gave the least.
"""

import numpy as np

from daskseed.kernels.jit import inner
from daskseed.kernels.norms import ABSOLUTES, SQUARES
from daskseed.kernels.target import LABEL, LEAST, SECOND, SQUARED_LENGTH, TARGET

_VECTOR_BYTES = TARGET.vector_bytes


@inner
def _known(norm: int | None) -> int:
    return SQUARES if norm is None else norm


@inner
def _measure(panel: np.ndarray, centers: np.ndarray, c: int, norm: int, totals: np.ndarray) -> None:
    """The cost of every lane at one centre, in the panel's precision."""
    totals[:] = 0
    for j in range(centers.shape[1]):
        value = centers[c, j]
        if norm == SQUARES:
            for lane in range(len(totals)):
                totals[lane] += (panel[j, lane] - value) * (panel[j, lane] - value)
        elif norm == ABSOLUTES:
            for lane in range(len(totals)):
                totals[lane] += abs(panel[j, lane] - value)
        else:
            for lane in range(len(totals)):
                size = abs(panel[j, lane] - value)
                totals[lane] = size if size > totals[lane] else totals[lane]


@inner
def _multiply(panel: np.ndarray, centers: np.ndarray, c: int, totals: np.ndarray) -> None:
    """The product of every lane with one centre."""
    totals[:] = 0
    for j in range(centers.shape[1]):
        value = centers[c, j]
        for lane in range(len(totals)):
            totals[lane] += panel[j, lane] * value


@inner
def _keep_two_least(values: np.ndarray, c: int, state: np.ndarray) -> None:
    if c == 0:
        state[LEAST] = state[SECOND] = np.inf
        state[LABEL] = 0
    for lane in range(len(values)):
        least = state[LEAST, lane]
        larger = values[lane] if values[lane] > least else least
        state[SECOND, lane] = larger if larger < state[SECOND, lane] else state[SECOND, lane]
        if values[lane] < least:
            state[LEAST, lane] = values[lane]
            state[LABEL, lane] = c


@inner
def keep_two_nearest(panel: np.ndarray, centers: np.ndarray, norm: int, state: np.ndarray) -> None:
    totals = np.empty(panel.shape[1], panel.dtype)
    for c in range(len(centers)):
        _measure(panel, centers, c, _known(norm), totals)
        _keep_two_least(totals, c, state)


@inner
def keep_two_least_products(panel: np.ndarray, centers: np.ndarray, state: np.ndarray) -> None:
    totals = np.empty(panel.shape[1], panel.dtype)
    for c in range(len(centers)):
        _multiply(panel, centers, c, totals)
        _keep_two_least(totals, c, state)


@inner
def shift_panel(panel: np.ndarray, origin: np.ndarray, state: np.ndarray) -> None:
    state[SQUARED_LENGTH] = 0
    for j in range(origin.shape[1]):
        for lane in range(panel.shape[1]):
            panel[j, lane] -= origin[0, j]
            state[SQUARED_LENGTH, lane] += panel[j, lane] * panel[j, lane]


@inner
def write_costs(panel: np.ndarray, centers: np.ndarray, norm: int, out: np.ndarray, column: int) -> None:
    for c in range(len(centers)):
        _measure(panel, centers, c, _known(norm), out[c, column : column + panel.shape[1]])


@inner
def cheapest_to_join(table: np.ndarray, i: int, masses: np.ndarray, count: int, weight: float) -> int:
    own = table.dtype.type(weight)
    least = np.inf
    place = 0
    for c in range(count):
        score = table[i, c] * (masses[c] / (masses[c] + own))
        if score < least:
            least = score
            place = c
    return place


@inner
def add_difference(
    out: np.ndarray, o: int, keep: float, factor: float, rows: np.ndarray, i: int, centers: np.ndarray, c: int
) -> None:
    number = out.dtype.type
    for j in range(rows.shape[1]):
        out[o, j] = number(keep) * out[o, j] + number(factor) * (rows[i, j] - centers[c, j])


@inner
def add_row(sums: np.ndarray, label: int, weight: float, rows: np.ndarray, i: int) -> None:
    for j in range(rows.shape[1]):
        sums[label, j] += weight * rows[i, j]


@inner
def prefetch(rows: np.ndarray, i: int) -> None:
    """It changes no result."""


@inner
def transpose_square(rows: np.ndarray, picks: np.ndarray, panel: np.ndarray, lane: int, column: int) -> None:
    side = _VECTOR_BYTES // rows.itemsize
    for i in range(lane, min(lane + side, len(picks))):
        for j in range(column, min(column + side, rows.shape[1])):
            panel[j, i] = rows[picks[i], j]


@inner
def _combine(total: float, size: float, norm: int) -> float:
    return total + size if norm in (SQUARES, ABSOLUTES) else np.maximum(total, size)


@inner
def _size(rows: np.ndarray, i: int, centers: np.ndarray, c: int, j: int, norm: int) -> float:
    difference = np.float64(rows[i, j]) - np.float64(centers[c, j])
    return difference * difference if norm == SQUARES else abs(difference)


@inner
def _every_eighth(rows: np.ndarray, i: int, centers: np.ndarray, c: int, first: int, norm: int) -> float:
    total = 0.0
    for j in range(first, rows.shape[1] // 8 * 8, 8):
        total = _combine(total, _size(rows, i, centers, c, j, norm), norm)
    return total


@inner
def cost(rows: np.ndarray, i: int, centers: np.ndarray, c: int, given: int | None) -> float:
    """In the tile's own order, so that the two agree to the last bit: eight sums, in pairs, and then the rest."""
    norm = _known(given)
    total = 0.0
    for first in (0, 1):
        half = 0.0
        for second in (first, first + 2):
            near = _every_eighth(rows, i, centers, c, second, norm)
            far = _every_eighth(rows, i, centers, c, second + 4, norm)
            half = _combine(half, _combine(near, far, norm), norm)
        total = _combine(total, half, norm)
    for j in range(rows.shape[1] // 8 * 8, rows.shape[1]):
        total = _combine(total, _size(rows, i, centers, c, j, norm), norm)
    return total
