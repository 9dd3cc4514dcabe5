"""A sweep of Hartigan's moves over one shard, in which each row is offered only the neighbours of its centre."""

from typing import NamedTuple

import numpy as np

from daskseed.kernels.hartigan import Clusters, gains, join, joining_cost, try_move
from daskseed.kernels.jit import borrowed, inner, kernel
from daskseed.kernels.panels import BATCH_ROWS, Workspace, measure_batch, tiles

FREE, PINNED, UNASSIGNED = range(3)
"""What a row may do in a sweep: move; stay; or move once it has joined its label's cluster, since its own is gone."""

# Clusters with fewer rows in a shard than this share their candidates, since laying those out costs as much.
_LEAST_BATCH_ROWS = 12
_MOST_SHARING = 4


class ShardRows(NamedTuple):
    """A shard's rows. The arrays besides `values` have an item for each position in the shard."""

    values: np.ndarray
    picks: np.ndarray
    weights: np.ndarray
    labels: np.ndarray
    rivals: np.ndarray  # each row's best cluster besides its own, which a sweep notes
    costs: np.ndarray  # at its own centre, likewise
    unit: float  # the largest weight; those that are held in the rows' own type are divided by it


class Totals(NamedTuple):
    """Sums for the clusters that a shard touches, each in a *slot*, about the centres that a sweep began with."""

    clusters: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    costs: np.ndarray
    losses: np.ndarray  # what the cost would rise by if the rows had to join their rivals
    offsets: np.ndarray  # the sum of the rows' differences from the centre, times their weights in `ShardRows.unit`s
    pins: np.ndarray  # the row that is least likely to leave
    pin_ranks: np.ndarray  # its cost, as a share of that at its rival if it has one

    @staticmethod
    def empty(room: int, width: int, dtype: np.dtype) -> "Totals":
        """Only the slots that come into use take any memory for their offsets."""
        clusters, sizes, pins = np.zeros((3, room), np.int64)
        weights, costs, losses, pin_ranks = np.zeros((4, room))
        return Totals(clusters, weights, sizes, costs, losses, np.empty((room, width), dtype), pins, pin_ranks)


class Candidates(NamedTuple):
    neighbours: np.ndarray  # each centre's nearest others, nearest first
    ranks: np.ndarray  # the columns of `neighbours` to offer, in this order
    chosen: np.ndarray  # room for those of one batch
    places: np.ndarray  # for each centre, its place among the chosen, or -1
    tolls: np.ndarray  # for even clusters, a factor on the cost at each centre
    toll_power: float  # a toll follows a cluster's mass to this power as rows move; 0 if there are no tolls


def no_slots(k: int) -> np.ndarray:
    """Each cluster's slot, or -1; and last, the number of slots in use."""
    return np.append(np.full(k, -1, np.int32), np.int32(0))


@inner
def _slot(c: int, slots: np.ndarray, totals: Totals) -> int:
    """A cluster gets a slot when it is first touched."""
    if slots[c] < 0:
        slots[c] = slots[-1]
        slots[-1] += 1
        totals.clusters[slots[c]] = c
        offsets = totals.offsets[slots[c]]
        for j in range(len(offsets)):
            offsets[j] = 0
    return slots[c]


@inner
def _private_slot(c: int, slots: np.ndarray, totals: Totals, shared: Clusters, private: Clusters) -> int:
    """A cluster's slot, with its centre copied there if this is the first move that involves it."""
    slot = _slot(c, slots, totals)
    if private.masses[slot] == 0:
        private.masses[slot] = shared.masses[c]
        for j in range(shared.centers.shape[1]):
            private.centers[slot, j] = shared.centers[c, j]
    return slot


@inner
def _record(
    totals: Totals, slot: int, centers: np.ndarray, rows: ShardRows, position: int, cost: float, rank: float
) -> None:
    weight = rows.weights[position]
    rows.costs[position] = cost
    totals.weights[slot] += weight
    totals.sizes[slot] += 1
    totals.costs[slot] += weight * cost
    if rank < totals.pin_ranks[slot] or totals.sizes[slot] == 1:
        totals.pins[slot] = position
        totals.pin_ranks[slot] = rank
    tiles.add_difference(
        totals.offsets, slot, 1, weight / rows.unit, rows.values, rows.picks[position], centers, rows.labels[position]
    )


@inner
def _next_batch(labels: np.ndarray, order: np.ndarray, start: int, own: np.ndarray) -> tuple[int, int]:
    """Where the batch from `start` on stops, and how many clusters its rows are in, which are written to `own`."""
    stop = start
    count = 0
    while stop < len(order) and count < _MOST_SHARING and stop - start < _LEAST_BATCH_ROWS:
        end = stop + 1
        while end < len(order) and end - start < BATCH_ROWS and labels[order[end]] == labels[order[stop]]:
            end += 1
        if count and end - stop >= _LEAST_BATCH_ROWS:
            break
        own[count] = labels[order[stop]]
        count += 1
        stop = end
    return stop, count


@inner
def _add_neighbours(candidates: Candidates, n_own: int) -> int:
    """Follow a batch's own clusters with their neighbours, taking turns, and return how many are chosen."""
    chosen = candidates.chosen
    count = n_own
    for i in range(n_own):
        candidates.places[chosen[i]] = i
    for rank in candidates.ranks:
        for i in range(n_own):
            c = candidates.neighbours[chosen[i], rank]
            if candidates.places[c] < 0 and count < len(chosen):
                chosen[count] = c
                candidates.places[c] = count
                count += 1
        if count == len(chosen):
            break
    return count


@kernel
def sweep(
    rows: ShardRows,
    order: np.ndarray,
    row_status: np.ndarray,
    candidates: Candidates,
    shared: Clusters,
    private: Clusters,
    slots: np.ndarray,
    totals: Totals,
    on_sphere: bool,
    scratch: Workspace,
) -> None:
    """Update the rows' labels, and add them up. `order` sorts them by label.

    Rows are measured against the `shared` centres, and their moves are checked against `private` copies.
    """
    rows, candidates, shared, private, slots, totals, scratch = borrowed(
        (rows, candidates, shared, private, slots, totals, scratch)
    )
    heaviest = np.finfo(rows.values.dtype).max / 2
    tiny = np.float64(np.finfo(rows.values.dtype).tiny)
    tolls = candidates.tolls
    chosen_tolls = np.ones(len(candidates.chosen), rows.values.dtype)
    batch = np.empty(BATCH_ROWS, np.int64)
    start = 0
    while start < len(order):
        stop, n_own = _next_batch(rows.labels, order, start, candidates.chosen)
        chosen = candidates.chosen[: _add_neighbours(candidates, n_own)]
        for i in range(stop - start):
            batch[i] = rows.picks[order[start + i]]
        measure_batch(rows.values, batch[: stop - start], shared.centers, chosen, scratch)
        for place in range(len(chosen)):
            scratch.masses[place] = min(shared.masses[chosen[place]] / rows.unit, heaviest)
            chosen_tolls[place] = tolls[chosen[place]]
        for i in range(stop - start):
            position = order[start + i]
            own = rows.labels[position]
            weight = rows.weights[position]
            own_cost = scratch.table[i, candidates.places[own]]
            scratch.table[i, candidates.places[own]] = np.inf
            for place in range(len(chosen) if candidates.toll_power else 0):
                scratch.table[i, place] *= chosen_tolls[place]
            place = tiles.cheapest_to_join(scratch.table, i, scratch.masses, len(chosen), weight / rows.unit)
            rival = chosen[place]
            rival_cost = scratch.table[i, place] / chosen_tolls[place]
            if row_status[position] == UNASSIGNED:
                join(
                    private,
                    _private_slot(own, slots, totals, shared, private),
                    rows.values,
                    batch[i],
                    weight,
                    on_sphere,
                )
            toll = tolls[rival] / tolls[own]
            is_proposed = gains(own_cost, shared.masses[own], rival_cost, shared.masses[rival], weight, on_sphere, toll)
            if is_proposed and row_status[position] != PINNED:
                own_slot = _private_slot(own, slots, totals, shared, private)
                rival_slot = _private_slot(rival, slots, totals, shared, private)
                if candidates.toll_power:
                    growth = private.masses[rival_slot] / shared.masses[rival]
                    toll *= (growth * shared.masses[own] / private.masses[own_slot]) ** candidates.toll_power
                if try_move(private, own_slot, rival_slot, rows.values, batch[i], weight, on_sphere, toll):
                    own, rival = rival, own
                    own_cost, rival_cost = rival_cost, own_cost
            rows.labels[position] = own
            rows.rivals[position] = rival
            slot = _slot(own, slots, totals)
            _record(totals, slot, shared.centers, rows, position, own_cost, own_cost / (rival_cost + tiny))
            # A light rival would follow one row, but it cannot follow all the rows of a heavier cluster.
            rival_mass = max(shared.masses[rival], shared.masses[own])
            totals.losses[slot] += max(joining_cost(rival_cost, rival_mass, weight, on_sphere) - weight * own_cost, 0)
        for c in chosen:
            candidates.places[c] = -1
        start = stop


@kernel
def add_up(rows: ShardRows, positions: np.ndarray, centers: np.ndarray, slots: np.ndarray, totals: Totals) -> None:
    """Add up the rows at some positions, without moving any."""
    rows, centers, slots, totals = borrowed((rows, centers, slots, totals))
    for position in positions:
        c = rows.labels[position]
        cost = tiles.cost(rows.values, rows.picks[position], centers, c, None)
        _record(totals, _slot(c, slots, totals), centers, rows, position, cost, cost)
