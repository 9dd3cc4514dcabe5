"""An auction (Bertsekas 1988) for the prices at which no cluster is chosen by more rows than it can hold.

A row bids for its cheapest centre, up to the price at which its second choice would be as good, and ε more. A cluster
that overflows turns away its lowest bidders, and takes the last of their bids as its price. A row's weight is a whole
number of units, which may go to different clusters in *lots*. Each cluster keeps its lots in a pairing heap.
"""

from typing import NamedTuple

import numpy as np

from daskseed.kernels.jit import borrowed, inner, kernel


class Lists(NamedTuple):
    """Each row's cheapest few centres, when it last searched them all."""

    centers: np.ndarray
    costs: np.ndarray
    bounds: np.ndarray  # on the cost and price of any other centre


class Auction(NamedTuple):
    """Its state."""

    unsold: np.ndarray  # each row's units without a place
    waiting: np.ndarray  # a stack of such rows at its start, and one of those that need a new list at its end
    lots: np.ndarray  # the row, cluster and units of each
    bids: np.ndarray
    links: np.ndarray
    free: np.ndarray  # a stack of the lots that are not in use, and last its height
    heaps: np.ndarray
    spare: np.ndarray  # each cluster's room that is left
    prices: np.ndarray


ROW, CLUSTER, UNITS = range(3)


@inner
def _merge(a: int, b: int, bids: np.ndarray, links: np.ndarray) -> int:
    """One heap of two. A lot's links are its first child and its next sibling; -1 is none."""
    if a < 0 or b < 0:
        return max(a, b)
    root, child = (b, a) if bids[b] < bids[a] else (a, b)
    links[child, 1] = links[root, 0]
    links[root, 0] = child
    return root


@inner
def _without_root(root: int, bids: np.ndarray, links: np.ndarray) -> int:
    """Merge the root's children in pairs, and then the pairs from the last to the first."""
    child = links[root, 0]
    pairs = heap = -1
    while child >= 0:
        other = links[child, 1]
        rest = links[other, 1] if other >= 0 else -1
        pair = _merge(child, other, bids, links)
        links[pair, 1] = pairs
        pairs, child = pair, rest
    while pairs >= 0:
        rest = links[pairs, 1]
        heap = _merge(heap, pairs, bids, links)
        pairs = rest
    return heap


@inner
def _drop_lowest(state: Auction, c: int) -> None:
    lowest = state.heaps[c]
    state.heaps[c] = _without_root(lowest, state.bids, state.links)
    state.lots[lowest, UNITS] = 0
    state.free[state.free[-1]] = lowest
    state.free[-1] += 1


@kernel
def take_bids(state: Auction, count: int, lists: Lists, epsilon: float, most_bids: int) -> tuple[int, int]:
    """Let `count` waiting rows bid, and those that they displace. Counts the bids, and the rows needing a new list."""
    state, lists = borrowed((state, lists))
    unsold, waiting, lots, bids, links, free, heaps, spare, prices = state
    n_stale = 0
    for made in range(most_bids):
        if not count:
            return made, n_stale
        if not free[-1]:
            break
        count -= 1
        i = waiting[count]
        c = -1
        best = second = lists.bounds[i] + epsilon
        for place in range(lists.costs.shape[1]):
            value = lists.costs[i, place] + prices[lists.centers[i, place]]
            second = min(second, max(value, best))
            c = lists.centers[i, place] if value < best else c
            best = min(best, value)
        if c < 0:
            n_stale += 1
            waiting[len(waiting) - n_stale] = i
            continue

        units = unsold[i]
        spare[c] -= units
        unsold[i] = 0
        if heaps[c] >= 0 and lots[heaps[c], ROW] == i:  # a row does not bid against itself
            units += lots[heaps[c], UNITS]
            _drop_lowest(state, c)
        free[-1] -= 1
        lot = free[free[-1]]
        lots[lot, ROW], lots[lot, CLUSTER], lots[lot, UNITS] = i, c, units
        bids[lot] = prices[c] + (second - best) + epsilon
        links[lot, 0] = -1
        heaps[c] = _merge(heaps[c], lot, bids, links)

        while spare[c] < 0:
            lowest = heaps[c]
            loser = lots[lowest, ROW]
            units = min(lots[lowest, UNITS], -spare[c])
            prices[c] = bids[lowest]
            spare[c] += units
            if not unsold[loser]:
                waiting[count] = loser
                count += 1
            unsold[loser] += units
            lots[lowest, UNITS] -= units
            if not lots[lowest, UNITS]:
                _drop_lowest(state, c)
    return most_bids, n_stale
