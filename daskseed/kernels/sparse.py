"""Costs between CSR rows and dense centres, in time that follows the non-zeros.

A row's cost at a centre is the cost of the zero row, corrected at each of the row's non-zeros.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from daskseed.kernels import dense
from daskseed.kernels.jit import borrowed, inner, kernel
from daskseed.kernels.norms import ABSOLUTES, LARGEST, SQUARES
from daskseed.kernels.panels import tiles
from daskseed.kernels.rows import as_rows, for_kernel

Csr: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]

# A corrected cost below this share of the zero row's has lost too many digits to be trusted.
_CANCELLED = 1e-7
# The centres of wide rows outgrow the cache, so their columns are fetched this many non-zeros ahead.
_AHEAD = 8


class Columns(NamedTuple):
    """Centres laid out for sparse rows."""

    values: np.ndarray  # d × k
    zero_costs: np.ndarray
    by_size: np.ndarray  # each centre's columns from the largest value down, for LARGEST alone


def lay_out(centers: np.ndarray, norm: int) -> Columns:
    by_size = np.empty((0, 0), np.int64)
    if norm == LARGEST:
        zero_costs = np.zeros(len(centers))
        by_size = np.argsort(-np.abs(centers), axis=1)
    else:
        zero_costs = dense.costs_to(centers, for_kernel(np.zeros((1, centers.shape[1]))), norm)
    return Columns(for_kernel(as_rows(centers.T, centers.dtype)), zero_costs, by_size)


@inner
def _add_up(total: float, difference: float, norm: int) -> float:
    if norm == SQUARES:
        return total + difference * difference
    if norm == ABSOLUTES:
        return total + abs(difference)
    return abs(difference) if abs(difference) > total or difference != difference else total


@inner
def pair_cost(rows: Csr, i: int, other: int, norm: int) -> float:
    """The cost between two rows of one matrix."""
    data, indices, indptr = rows
    a = indptr[i]
    b = indptr[other]
    a_stop = indptr[i + 1]
    b_stop = indptr[other + 1]
    total = 0.0
    while a < a_stop or b < b_stop:
        in_a = a < a_stop and (b == b_stop or indices[a] <= indices[b])
        in_b = b < b_stop and (a == a_stop or indices[b] <= indices[a])
        total = _add_up(total, (np.float64(data[a]) if in_a else 0.0) - (np.float64(data[b]) if in_b else 0.0), norm)
        a = a + in_a
        b = b + in_b
    return total


@inner
def costs_from(rows: Csr, i: int, others: np.ndarray, norm: int, out: np.ndarray) -> None:
    """The costs between row i and some other rows. Spreading it out first is ten times as fast as pairing."""
    data, indices, indptr = rows
    spread = np.zeros(indices[indptr[i + 1] - 1] + 2 if indptr[i + 1] > indptr[i] else 1)
    zero_cost = 0.0
    for p in range(indptr[i], indptr[i + 1]):
        spread[indices[p]] = data[p]
        zero_cost = _add_up(zero_cost, np.float64(data[p]), norm)
    for slot, other in enumerate(others):
        total = zero_cost
        for p in range(np.uint64(indptr[other]), np.uint64(indptr[other + 1])):
            x = np.float64(data[p])
            y = spread[np.uint32(min(indices[p], len(spread) - 1))]
            total += x * (x - 2.0 * y) if norm == SQUARES else abs(x - y) - abs(y)
        trusted = norm != LARGEST and total >= _CANCELLED * zero_cost
        out[slot] = total if trusted else pair_cost(rows, i, other, norm)


@inner
def _add_squares(rows: Csr, start: int, stop: int, values: np.ndarray, out: np.ndarray) -> None:
    """Correct the costs for a multiple of four non-zeros; taking them together keeps several loads in flight."""
    data, indices, _ = rows
    for p in range(start, stop, 4):
        for later in range(p + _AHEAD, min(p + _AHEAD + 4, len(indices))):
            tiles.prefetch(values, indices[later])
        w = np.float64(data[p])
        x = np.float64(data[p + 1])
        y = np.float64(data[p + 2])
        z = np.float64(data[p + 3])
        a = values[indices[p]]
        b = values[indices[p + 1]]
        c = values[indices[p + 2]]
        d = values[indices[p + 3]]
        squares = w * w + x * x + y * y + z * z
        for i in range(len(out)):
            out[i] += squares - 2.0 * ((w * a[i] + x * b[i]) + (y * c[i] + z * d[i]))


@inner
def _squares_at_one(rows: Csr, start: int, stop: int, values: np.ndarray) -> float:
    """The same for a single centre, as every sampling read has."""
    data, indices, _ = rows
    total = 0.0
    for p in range(np.uint64(start), np.uint64(stop)):
        x = np.float64(data[p])
        total += x * (x - 2.0 * values[np.uint32(indices[p]), 0])
    return total


@inner
def _row_costs(rows: Csr, i: int, centers: Columns, norm: int, spread: np.ndarray, out: np.ndarray) -> None:
    """Write row i's cost at every centre. `spread` is d zeros, and is left so."""
    data, indices, indptr = rows
    values, zero_costs, by_size = centers
    width, k = values.shape
    for c in range(k):
        out[c] = zero_costs[c]
    start = indptr[i]
    stop = indptr[i + 1]
    if norm == SQUARES and k == 1:
        out[0] += _squares_at_one(rows, start, stop, values)
        start = stop
    elif norm == SQUARES:
        start = stop - (stop - start) % 4
        _add_squares(rows, indptr[i], start, values, out)
    for p in range(start, stop):
        x = np.float64(data[p])
        j = indices[p]
        if norm == SQUARES:
            for c in range(k):
                out[c] += x * (x - 2.0 * values[j, c])
        elif norm == ABSOLUTES:
            for c in range(k):
                out[c] += abs(x - values[j, c]) - abs(np.float64(values[j, c]))
        else:
            for c in range(k):
                out[c] = _add_up(out[c], x - values[j, c], norm)
    needs_zeros = norm == LARGEST
    for c in range(k):
        needs_zeros |= out[c] < _CANCELLED * zero_costs[c]
    if not needs_zeros:
        return
    for p in range(indptr[i], indptr[i + 1]):
        spread[indices[p]] = data[p]
    for c in range(k):
        if norm == LARGEST:
            for rank in range(width):
                if spread[by_size[c, rank]] == 0:
                    out[c] = _add_up(out[c], np.float64(values[by_size[c, rank], c]), norm)
                    break
        elif out[c] < _CANCELLED * zero_costs[c]:
            out[c] = 0.0
            for j in range(width):
                out[c] = _add_up(out[c], spread[j] - values[j, c], norm)
    for p in range(indptr[i], indptr[i + 1]):
        spread[indices[p]] = 0.0


@kernel
def nearest(rows: Csr, picks: np.ndarray, centers: Columns, norm: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each picked row's nearest centre, its cost there, and its cost at the next nearest."""
    rows, centers = borrowed((rows, centers))
    labels = np.empty(len(picks), np.int32)
    costs = np.empty(len(picks))
    second_costs = np.empty(len(picks))
    spread = np.zeros(len(centers.values))
    out = np.empty(len(centers.zero_costs))
    for p in range(len(picks)):
        _row_costs(rows, picks[p], centers, norm, spread, out)
        label = 0
        second = np.inf
        for c in range(1, len(out)):
            second = min(second, max(out[c], out[label]))
            if out[c] < out[label]:
                label = c
        labels[p] = label
        costs[p] = out[label]
        second_costs[p] = second
    return labels, costs, second_costs


@kernel
def all_costs(rows: Csr, picks: np.ndarray, centers: Columns, norm: int) -> np.ndarray:
    """The costs as a centres × picks table."""
    table = np.empty((len(picks), len(centers.zero_costs)))
    spread = np.zeros(len(centers.values))
    for p in range(len(picks)):
        _row_costs(rows, picks[p], centers, norm, spread, table[p])
    return table.T


@kernel
def sum_by_label(rows: Csr, picks: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add each picked row, times its weight, to the sum that its entry in `labels` names."""
    data, indices, indptr = rows
    for p in range(len(picks)):
        weight = weights[picks[p]]
        for q in range(np.uint64(indptr[picks[p]]), np.uint64(indptr[picks[p] + 1])):
            sums[np.uint32(labels[p]), np.uint32(indices[q])] += weight * data[q]
