"""An exact search that rules out nearly all centres by products of bytes, which are four times as fast as floats'.

A point x is rounded to x̂, a multiple of 8-bit codes, which lies e(x) from it. So |x - c| ≥ |x̂ - ĉ| - e(x) - e(c).
Once a centre has been measured at a distance r, a nearer one must have |x̂ - ĉ| ≤ R + e(c), where R = r + e(x).
For any θ > 0, (R + e)² ≤ (1 + θ)R² + (1 + 1/θ)e², which parts the centre's term from the row's. So a centre is
measured only if its *score*, |ĉ|² - 2x̂·ĉ - (1 + 1/θ)e(c)², is within the row's *limit*, (1 + θ)R² - |x̂|².

A price is added to the score, and the same limit holds, as it would for one more column.
"""

from typing import NamedTuple

import numpy as np

from daskseed.kernels.byte_tiles import PANEL_CENTERS, TILE_ROWS, first_bit, places_below, score_tile, take_least
from daskseed.kernels.jit import borrowed, inner, kernel, unordered
from daskseed.kernels.panels import aligned, tiles
from daskseed.kernels.several import insert

THETA = 0.01
"""The bound is tightest where a centre's error is this share of its distance from the row."""

_BATCH_ROWS = 48
# Most of the centres that are in doubt at first are ruled out once a better one is found.
_DOUBTS_PER_MEASURED = 8
# The scores of a batch at this many panels stay in the core's own cache.
_SLOTS = 32 if PANEL_CENTERS == 64 else 64
# Values are in units of about the centres' largest. Within these bounds, no square leaves float32's range.
_SMALLEST = 1e-15
_LARGEST = 1e15


class Rounded(NamedTuple):
    """Points as codes of one byte."""

    codes: np.ndarray  # four columns to an int32
    scales: np.ndarray
    squares: np.ndarray  # of the rounded points' lengths; NaN for a point that cannot be rounded
    errors: np.ndarray

    @staticmethod
    def empty(count: int, width: int) -> "Rounded":
        codes = aligned((count, -(-width // 4)), np.dtype(np.int32))
        return Rounded(codes, np.empty(count, np.float32), np.empty(count), np.empty(count))


class Panels(NamedTuple):
    """Rounded centres, as `score_tile` takes them."""

    codes: np.ndarray
    terms: np.ndarray
    numbers: np.ndarray  # of the centre in each lane
    starts: np.ndarray  # the first panel of each group of centres
    unit: float  # what costs are multiplied by, in the scores
    slack: float  # the share of the squared lengths by which a score may be too high


class Room(NamedTuple):
    """For a batch of rows: their scores at some panels, and the centres that those leave in doubt."""

    batch: np.ndarray
    scores: np.ndarray
    minima: np.ndarray
    n_doubts: np.ndarray
    doubts: np.ndarray
    doubt_scores: np.ndarray

    @staticmethod
    def empty(most_measured: int) -> "Room":
        most_doubts = _DOUBTS_PER_MEASURED * most_measured
        shapes = ((_SLOTS * _BATCH_ROWS, PANEL_CENTERS), (_BATCH_ROWS, _SLOTS), (_BATCH_ROWS, most_doubts))
        scores, minima, doubt_scores = (aligned(shape, np.dtype(np.float32)) for shape in shapes)
        batch, n_doubts = np.empty((2, _BATCH_ROWS), np.int64)
        return Room(batch, scores, minima, n_doubts, np.empty(doubt_scores.shape, np.int32), doubt_scores)


@unordered
def _round(values: np.ndarray, scale: np.float32, offset: int, codes: np.ndarray) -> tuple[np.float32, np.float32]:
    """Write a point's codes. Returns the squared lengths of the codes and of the error."""
    square = error = np.float32(0)
    inverse = np.float32(1) / scale
    for j in range(len(values)):
        code = np.rint(values[j] * inverse)
        codes[j] = np.int32(code) + offset
        square += code * code
        error += (values[j] - code * scale) * (values[j] - code * scale)
    return square, error


@kernel
def round_points(
    points: np.ndarray,
    picks: np.ndarray,
    origin: np.ndarray,
    levels: int,
    values: np.ndarray,
    bits: np.ndarray,
    codes: np.ndarray,
    out: Rounded,
) -> None:
    """Round ``(point - origin[0]) * origin[1]`` to codes from 1 to 2·levels + 1.

    `values` is room for one point, and `bits` is the same memory as integers. So is `codes` that of ``out.codes``.
    """
    points, origin, values, bits, codes, out = borrowed((points, origin, values, bits, codes, out))
    for p in range(len(picks)):
        if p + 2 < len(picks):
            tiles.prefetch(points, picks[p + 2])
        i = picks[p]
        for j in range(points.shape[1]):
            values[j] = (points[i, j] - origin[0, j]) * origin[1, j]
        # Sizes order as their bits do, and NaN comes last.
        top = np.int32(0)
        for j in range(len(bits)):
            top = max(top, np.int32(bits[j] & 0x7FFFFFFF))
        largest = np.int32(top).view(np.float32)
        scale = np.float32((largest + _SMALLEST) / levels)
        square, error = _round(values, scale, levels + 1, codes[p])
        out.scales[p] = scale
        out.squares[p] = np.float64(square) * scale * scale if largest < _LARGEST else np.nan
        # The rest is for the rounding of the shift, and of the error itself.
        out.errors[p] = 1.002 * np.sqrt(error) + 1e-6 * np.sqrt(out.squares[p]) + _SMALLEST


@unordered
def _square(values: np.ndarray) -> np.float32:
    total = np.float32(0)
    for j in range(len(values)):
        total += values[j] * values[j]
    return total


@kernel
def shift_points(
    points: np.ndarray, picks: np.ndarray, origin: np.ndarray, out: np.ndarray, squares: np.ndarray
) -> None:
    """Write ``(point - origin[0]) * origin[1]``, and its squared length."""
    points, origin, out = borrowed((points, origin, out))
    for p in range(len(picks)):
        i = picks[p]
        for j in range(points.shape[1]):
            out[p, j] = (points[i, j] - origin[0, j]) * origin[1, j]
        squares[p] = _square(out[p])


@inner
def _limit(cost: float, p: int, rounded: Rounded, panels: Panels) -> float:
    reach = np.sqrt(cost * panels.unit) + rounded.errors[p]
    return (1 + THETA + 1e-6) * reach * reach - (1 - panels.slack) * rounded.squares[p]


@inner
def _note_doubts(room: Room, b: int, numbers: np.ndarray, first: int, limit: float) -> None:
    """Note a row's centres whose scores are within the limit. A count above the room shows that some are lost."""
    count = room.n_doubts[b]
    slots = places_below(room.minima, b, _SLOTS, limit)
    while slots and count <= room.doubts.shape[1]:
        slot = first_bit(slots)
        slots &= slots - 1
        line = slot * _BATCH_ROWS + b
        lanes = places_below(room.scores, line, PANEL_CENTERS, limit)
        while lanes:
            place = min(count, room.doubts.shape[1] - 1)
            room.doubts[b, place] = numbers[first + slot, first_bit(lanes)]
            room.doubt_scores[b, place] = room.scores[line, first_bit(lanes)]
            lanes &= lanes - 1
            count += 1
    room.n_doubts[b] = count


@kernel
def search(
    rows: np.ndarray,
    picks: np.ndarray,
    rounded: Rounded,
    centers: np.ndarray,
    prices: np.ndarray,
    panels: Panels,
    visitors: np.ndarray,
    visits: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    room: Room,
) -> int:
    """Put the nearest centres of each pick in its line of `labels` and `costs`, and return how many were measured.

    A line of `visits` is a group of centres, and the span of the `visitors`, which are places in `picks`, to search it.
    A pick that would have to measure more centres than the room was made for is given up: its square becomes NaN.
    """
    rows, rounded, centers, prices, panels, labels, costs, room = borrowed(
        (rows, rounded, centers, prices, panels, labels, costs, room)
    )
    batch, scores, minima, n_doubts, doubts, doubt_scores = room
    last = costs.shape[1] - 1
    measured = 0
    for visit in range(len(visits)):
        stop = panels.starts[visits[visit, 0] + 1]
        for start in range(visits[visit, 1], visits[visit, 2], _BATCH_ROWS):
            count = min(_BATCH_ROWS, visits[visit, 2] - start)
            for b in range(_BATCH_ROWS):
                batch[b] = visitors[start + min(b, count - 1)]
                n_doubts[b] = 0
            for first in range(panels.starts[visits[visit, 0]], stop, _SLOTS):
                for b in range(count):
                    for slot in range(_SLOTS):
                        minima[b, slot] = np.inf
                for slot in range(min(_SLOTS, stop - first)):
                    for b in range(0, count, TILE_ROWS):
                        into = (scores, minima, slot)
                        score_tile(
                            rounded.codes, rounded.scales, batch, b, panels.codes, panels.terms, first + slot, into
                        )
                # The best scores are measured at once, so that the limit falls. The others wait for its last value.
                for b in range(count):
                    p = batch[b]
                    limit = _limit(costs[p, last], p, rounded, panels)
                    for _ in range(last + 1):
                        slot, score, _ = take_least(minima, b, _SLOTS)
                        if not score < limit:
                            break
                        lane, _, minima[b, slot] = take_least(scores, slot * _BATCH_ROWS + b, PANEL_CENTERS)
                        c = panels.numbers[first + slot, lane]
                        insert(labels, costs, p, c, tiles.cost(rows, picks[p], centers, c, None) + prices[c])
                        measured += 1
                    else:
                        _note_doubts(room, b, panels.numbers, first, _limit(costs[p, last], p, rounded, panels))
            for b in range(count):
                p = batch[b]
                limit = _limit(costs[p, last], p, rounded, panels) if n_doubts[b] else 0.0
                kept = 0
                for place in range(min(n_doubts[b], doubts.shape[1])):
                    doubts[b, kept] = doubts[b, place]
                    kept += doubt_scores[b, place] < limit
                if n_doubts[b] > doubts.shape[1] or kept * _DOUBTS_PER_MEASURED > doubts.shape[1]:
                    rounded.squares[p] = np.nan
                    measured += doubts.shape[1] // _DOUBTS_PER_MEASURED
                    continue
                for place in range(kept):
                    tiles.prefetch(centers, doubts[b, min(place + 2, kept - 1)])
                    c = doubts[b, place]
                    insert(labels, costs, p, c, tiles.cost(rows, picks[p], centers, c, None) + prices[c])
                measured += kept
    return measured
