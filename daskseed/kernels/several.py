"""The several nearest centres of each row."""

import numpy as np

from daskseed.kernels.jit import borrowed, inner, kernel
from daskseed.kernels.panels import BATCH_ROWS, MOST_CANDIDATES, Workspace, measure_batch, tiles
from daskseed.kernels.rows import for_kernel

_LABEL_BITS = 0xFFFFFFFF
_NO_CANDIDATE = np.iinfo(np.int64).max & ~_LABEL_BITS


@inner
def insert(labels: np.ndarray, costs: np.ndarray, p: int, label: int, cost: float) -> None:
    """Keep a centre in line `p` if it is among the nearest so far. The first of equals wins."""
    last = costs.shape[1] - 1
    slot = last + 1
    while slot and (cost < costs[p, slot - 1] or (cost == costs[p, slot - 1] and label < labels[p, slot - 1])):
        slot -= 1
        if slot < last:
            costs[p, slot + 1] = costs[p, slot]
            labels[p, slot + 1] = labels[p, slot]
    if slot <= last:
        costs[p, slot] = cost
        labels[p, slot] = label


@kernel
def settle_table(
    table: np.ndarray,
    rows: np.ndarray,
    picks: np.ndarray,
    centers: np.ndarray,
    prices: np.ndarray,
    norm: int,
    rounding: tuple[float, float, float],
    labels: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Find each pick's nearest centres from a centres × picks table of rough costs, by measuring those in doubt."""
    table, rows, centers, prices, labels, costs = borrowed((table, rows, centers, prices, labels, costs))
    shrink, floor, largest = rounding
    last = costs.shape[1] - 1
    for c in range(len(table)):
        for p in range(len(picks)):
            if min(table[c, p], largest) * shrink - floor + prices[c] <= costs[p, last]:
                insert(labels, costs, p, c, tiles.cost(rows, picks[p], centers, c, norm) + prices[c])


class Shortlists:
    """The candidates that have been offered to each of some rows; each has room for so many.

    They are 64-bit keys, with the leading bits of the cost above the centre's number. NumPy partitions
    and sorts such keys with vector instructions, many times as fast as a heap would.
    """

    def __init__(self, rows: np.ndarray, picks: np.ndarray, room: int) -> None:
        self._rows = for_kernel(rows)
        self._picks = picks
        self._scratch = Workspace.like(rows)
        self._keys = np.full((len(picks), room), _NO_CANDIDATE)
        self._counts = np.zeros(len(picks), np.int64)

    def offer(self, which: np.ndarray, centers: np.ndarray, candidates: np.ndarray) -> None:
        """Measure the candidate centres against some of the picks."""
        _offer(self._rows, self._picks[which], which, centers, candidates, self._keys, self._counts, self._scratch)

    def nearest(self, count: int) -> np.ndarray:
        """Each pick's `count` nearest candidates, nearest first. Where it has too few, centre 0 fills the list."""
        self._keys.partition(count - 1, axis=1)
        return np.asarray(np.sort(self._keys[:, :count], axis=1) & _LABEL_BITS, np.int32)


@kernel
def _offer(
    rows: np.ndarray,
    picks: np.ndarray,
    owners: np.ndarray,
    centers: np.ndarray,
    candidates: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    scratch: Workspace,
) -> None:
    rows, centers, keys, scratch = borrowed((rows, centers, keys, scratch))
    for start in range(0, len(picks), BATCH_ROWS):
        batch = picks[start : start + BATCH_ROWS]
        for first in range(0, len(candidates), MOST_CANDIDATES):
            some = candidates[first : first + MOST_CANDIDATES]
            measure_batch(rows, batch, centers, some, scratch)
            for i in range(len(batch)):
                owner = owners[start + i]
                own = keys[owner, counts[owner] : counts[owner] + len(some)]
                costs = scratch.table[i]
                # Floats that are not negative order as their bits do.
                for place in range(len(own)):
                    own[place] = np.float64(costs[place]).view(np.int64) & _NO_CANDIDATE | some[place]
                counts[owner] += len(own)


@kernel
def least_of_columns(table: np.ndarray, count: int) -> np.ndarray:
    """For each column of a table, the rows of its `count` least values, least first. The first of equals wins."""
    n_rows, n_columns = table.shape
    places = np.zeros((n_columns, count), np.int32)
    values = np.full((n_columns, count), np.inf, table.dtype)
    bounds = np.full(n_columns, np.inf, table.dtype)
    for row in range(n_rows):
        for column in range(n_columns):
            value = table[row, column]
            if value < bounds[column] or row < count:
                slot = min(row, count - 1)
                while slot and value < values[column, slot - 1]:
                    values[column, slot] = values[column, slot - 1]
                    places[column, slot] = places[column, slot - 1]
                    slot -= 1
                values[column, slot] = value
                places[column, slot] = row
                bounds[column] = values[column, count - 1]
    return places
