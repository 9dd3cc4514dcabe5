"""The sequential draws: Metropolis chains, rejection, and k-means++ over a few rows.

Each takes dense rows or the three arrays of a CSR matrix. In the two walks, ``costs[i]`` is a
row's cost at the nearest of the first ``seen[i]`` centres, and the caller has covered the `known`
centres that were chosen before the call.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from daskseed.kernels import sparse
from daskseed.kernels.jit import kernel
from daskseed.kernels.norms import for_tiles
from daskseed.kernels.panels import tiles

GAIN_LANES = 128
"""A gain is summed in so many parts side by side: in vectors, and yet in one order on any processor."""


def _pair_cost(rows: Any, i: int, other: int, norm: int) -> float:
    """The cost between two of the rows; compiled code gets the version that suits them."""
    raise TypeError("only compiled code can call this")


@overload(_pair_cost, inline="always")
def _choose_pair_cost(rows, i, other, norm):  # type: ignore[no-untyped-def]  # numba compares the signatures
    if isinstance(rows, types.Array):
        return lambda rows, i, other, norm: tiles.cost(rows, i, rows, other, norm)
    return lambda rows, i, other, norm: sparse.pair_cost(rows, i, other, norm)


def _costs_from(rows: Any, i: int, others: np.ndarray, norm: int, out: np.ndarray) -> None:
    """Write the costs between row i and some others."""
    raise TypeError("only compiled code can call this")


@overload(_costs_from)
def _choose_costs_from(rows, i, others, norm, out):  # type: ignore[no-untyped-def]
    def dense(rows, i, others, norm, out):  # type: ignore[no-untyped-def]
        for slot in range(len(others)):
            out[slot] = tiles.cost(rows, others[slot], rows, i, norm)

    if isinstance(rows, types.Array):
        return dense
    return lambda rows, i, others, norm, out: sparse.costs_from(rows, i, others, norm, out)


@kernel
def run_chains(
    rows: Any,
    slots: np.ndarray,
    costs: np.ndarray,
    seen: np.ndarray,
    known: int,
    odds: np.ndarray,
    uniforms: np.ndarray,
    norm: int,
) -> np.ndarray:
    """Run one chain for each line of `slots`, and return the slots where they end.

    ``odds[slot]`` is w/q. The walk stops before a chain that found only rows at distance 0.
    """
    ends = np.empty(len(slots), np.int64)
    for chain in range(len(slots)):
        state = 0
        state_ratio = 0.0
        for step in range(slots.shape[1]):
            slot = slots[chain, step]
            least = costs[slot]
            for earlier in range(max(seen[slot] - known, 0), chain):
                least = min(least, _pair_cost(rows, slot, ends[earlier], norm))
            costs[slot] = least
            seen[slot] = known + chain
            ratio = least * odds[slot]
            if ratio > uniforms[chain, step] * state_ratio:
                state = slot
                state_ratio = ratio
        if state_ratio == 0:
            return ends[:chain]
        ends[chain] = state
    return ends


@kernel
def accept_in_order(
    rows: Any, slots: np.ndarray, costs: np.ndarray, thresholds: np.ndarray, wanted: int, norm: int
) -> tuple[np.ndarray, int]:
    """Accept each slot whose cost is still above its threshold, until `wanted` are; also count those walked."""
    accepted = np.empty(wanted, np.int64)
    count = 0
    for p in range(len(slots)):
        earlier = 0
        least = costs[p]
        while earlier < count and least > thresholds[p]:
            least = min(least, _pair_cost(rows, slots[p], accepted[earlier], norm))
            earlier += 1
        if least > thresholds[p]:
            accepted[count] = slots[p]
            count += 1
            if count == wanted:
                return accepted, p + 1
    return accepted[:count], len(slots)


def pick_greedily(table: np.ndarray, costs: np.ndarray, weights: np.ndarray, trials: int) -> np.ndarray:
    """From each run of `trials` candidates, pick the one that saves the most weighted cost.

    `table` is the candidates' costs for some test points, whose number is a multiple of `GAIN_LANES`. The candidates
    were drawn for the costs as they were at first, so picking stops when half of that cost is gone.
    """
    picks = np.empty(len(table) // trials, np.int64)
    half = float((costs * weights).sum()) / 2
    return picks[: _pick_greedily(table, costs.copy(), weights, trials, half, picks, np.zeros(GAIN_LANES))]


@kernel
def _pick_greedily(
    table: np.ndarray,
    costs: np.ndarray,
    weights: np.ndarray,
    trials: int,
    left: float,
    picks: np.ndarray,
    gains: np.ndarray,
) -> int:
    count = 0
    for first in range(0, len(table), trials):
        best = -1
        best_gain = 0.0
        for candidate in range(first, first + trials):
            for start in range(0, len(costs), GAIN_LANES):
                for lane in range(len(gains)):
                    i: Any = np.uint64(start + lane)
                    gains[lane] += weights[i] * (
                        costs[i] - table[candidate, i] if table[candidate, i] < costs[i] else 0.0
                    )
            gain = 0.0
            for lane in range(len(gains)):
                gain += gains[lane]
                gains[lane] = 0
            if gain > best_gain:
                best = candidate
                best_gain = gain
        if best >= 0:
            picks[count] = best
            count = count + 1
            left = left - best_gain
            for i in range(len(costs)):
                costs[i] = table[best, i] if table[best, i] < costs[i] else costs[i]
        if left < 0:
            break
    return count


def spread_out(rows: Any, count: int, uniforms: np.ndarray, reach: float, norm: int) -> tuple[np.ndarray, np.ndarray]:
    """k-means++ over `count` rows: a pick for each uniform, and the total cost after each pick.

    A new pick cannot win a row whose own pick is more than `reach` times the row's cost away.
    """
    picks = np.empty(len(uniforms), np.int64)
    totals = np.empty(len(uniforms))
    per_row = (np.full(count, np.inf), np.zeros(count, np.int64), np.empty(count, np.int64), np.empty(count))
    kernel_norm = norm if isinstance(rows, tuple) else for_tiles(norm)
    made = _spread_out(rows, uniforms, reach, kernel_norm, picks, totals, np.zeros(len(uniforms)), per_row)
    return picks[:made], totals[:made]


@kernel
def _spread_out(
    rows: Any,
    uniforms: np.ndarray,
    reach: float,
    norm: int,
    picks: np.ndarray,
    totals: np.ndarray,
    gaps: np.ndarray,
    per_row: Any,
) -> int:
    costs, owners, within, values = per_row
    count = len(costs)
    pick = int(uniforms[0] * count)
    for made in range(len(uniforms)):
        picks[made] = pick
        reached = 0
        _costs_from(rows, pick, picks[:made], norm, gaps)
        for i in range(count):
            within[reached] = i
            reached += gaps[owners[i]] < reach * costs[i]
        _costs_from(rows, pick, within[:reached], norm, values)
        for slot in range(reached):
            if values[slot] < costs[within[slot]]:
                costs[within[slot]] = values[slot]
                owners[within[slot]] = made
        total = 0.0
        for i in range(count):
            total += costs[i]
        totals[made] = total
        if not total > 0 or made + 1 == len(uniforms):
            return made + 1
        target = uniforms[made + 1] * total
        pick = 0
        while target > costs[pick] and pick < count - 1:
            target -= costs[pick]
            pick += 1
    return len(uniforms)
