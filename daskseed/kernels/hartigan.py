"""Hartigan's moves: a row changes cluster if that lowers the cost once both centres have followed it.

Lloyd's rule compares distances to centres that stand still. With many columns and few rows for each
centre it is stuck at once, because a row pulls its own centre towards itself. Hartigan's rule is not
(Hartigan 1975; Telgarsky and Vattani 2010).

A cluster's *mass* says how hard its centre is to move: its weight, or on the sphere the length of its
weighted sum. A batch of rows is measured against some candidate centres at once, and each row proposes
its best rival. Proposals are then checked one by one against the centres as they stand, since
applying them all at once would oscillate.
"""

from typing import NamedTuple

import numpy as np

from daskseed.kernels.jit import borrowed, inner, kernel
from daskseed.kernels.panels import BATCH_ROWS, MOST_CANDIDATES, Workspace, measure_batch, tiles
from daskseed.kernels.rows import for_kernel

# A move must gain more than rounding could.
_MARGIN = 1 - 1e-6


class Clusters(NamedTuple):
    centers: np.ndarray
    masses: np.ndarray


@inner
def joining_cost(cost: float, mass: float, weight: float, on_sphere: bool) -> float:
    """What a cluster's cost rises by if a row joins it. With a negative weight, less what it falls by if one leaves."""
    after = mass + weight
    if not on_sphere:
        return cost * weight * (mass / after)
    # The new sum has this length, and the cost rises by `after` less that; which is written so as not to cancel.
    length = np.sqrt(max(after * after - 2 * mass * weight * cost, 0.0))
    return 2 * mass * weight * cost / (after + length) if after > 0 else after - length


@inner
def gains(
    own_cost: float, own_mass: float, cost: float, mass: float, weight: float, on_sphere: bool, toll: float
) -> bool:
    """Whether a row lowers the cost by leaving its own cluster for another, where it pays `toll` times its cost."""
    if not on_sphere and own_mass * _MARGIN <= weight:
        return False
    rise = toll * joining_cost(cost, mass, weight, on_sphere)
    return rise < -_MARGIN * joining_cost(own_cost, own_mass, -weight, on_sphere)


@inner
def join(clusters: Clusters, c: int, rows: np.ndarray, i: int, weight: float, on_sphere: bool) -> None:
    """Move a centre as a row joins its cluster, or with a negative weight leaves it."""
    mass = clusters.masses[c]
    after = mass + weight
    if on_sphere:
        cost = tiles.cost(rows, i, clusters.centers, c, None)
        after = np.sqrt(max(after * after - 2 * mass * weight * cost, 0.0))
    if after > 0:  # two opposite rows have no direction, and leave the centre where it was
        tiles.add_difference(clusters.centers, c, (mass + weight) / after, weight / after, rows, i, clusters.centers, c)
        clusters.masses[c] = after


@inner
def try_move(
    clusters: Clusters, own: int, rival: int, rows: np.ndarray, i: int, weight: float, on_sphere: bool, toll: float
) -> bool:
    """Move a row if that lowers the cost, by the centres as they now stand."""
    own_cost = tiles.cost(rows, i, clusters.centers, own, None)
    cost = tiles.cost(rows, i, clusters.centers, rival, None)
    if not gains(own_cost, clusters.masses[own], cost, clusters.masses[rival], weight, on_sphere, toll):
        return False
    join(clusters, own, rows, i, -weight, on_sphere)
    join(clusters, rival, rows, i, weight, on_sphere)
    return True


def cluster_few(
    rows: np.ndarray, picks: np.ndarray, weights: np.ndarray, k: int, sweeps: int, on_sphere: bool
) -> tuple[np.ndarray, Clusters]:
    """Cluster the picked rows around the first k of them, for a k up to `MOST_CANDIDATES`: labels and clusters.

    In the first sweep the other rows join one by one, as in MacQueen (1967). Then come Hartigan's moves.
    """
    assert k <= MOST_CANDIDATES
    labels = np.empty(len(picks), np.int32)
    labels[:k] = np.arange(k)
    clusters = Clusters(rows[picks[:k]], weights[:k].copy())
    scratch = Workspace.like(rows)
    _sweep_all(for_kernel(rows), for_kernel(picks), for_kernel(weights), labels, clusters, sweeps, on_sphere, scratch)
    return labels, clusters


@kernel
def _sweep_all(
    rows: np.ndarray,
    picks: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    clusters: Clusters,
    sweeps: int,
    on_sphere: bool,
    scratch: Workspace,
) -> None:
    rows, clusters, scratch = borrowed((rows, clusters, scratch))
    k = len(clusters.masses)
    sizes = np.ones(k, np.int64)
    candidates = np.arange(k)
    unit = weights.max()  # masses are compared in the rows' own type, and so in units of this
    for sweep in range(sweeps if k > 1 else 1):
        moves = 0
        for start in range(0 if sweep else k, len(picks), BATCH_ROWS):
            batch = picks[start : start + BATCH_ROWS]
            measure_batch(rows, batch, clusters.centers, candidates, scratch)
            for c in range(k):
                scratch.masses[c] = clusters.masses[c] / unit
            for i in range(len(batch)):
                weight = weights[start + i]
                own = labels[start + i] if sweep else 0
                own_cost = scratch.table[i, own]
                if sweep:
                    scratch.table[i, own] = np.inf
                rival = tiles.cheapest_to_join(scratch.table, i, scratch.masses, k, weight / unit)
                if sweep:
                    masses = clusters.masses
                    cost = scratch.table[i, rival]
                    if sizes[own] == 1 or not gains(own_cost, masses[own], cost, masses[rival], weight, on_sphere, 1.0):
                        continue
                    if not try_move(clusters, own, rival, rows, batch[i], weight, on_sphere, 1.0):
                        continue
                    sizes[own] -= 1
                else:
                    join(clusters, rival, rows, batch[i], weight, on_sphere)
                labels[start + i] = rival
                sizes[rival] += 1
                scratch.masses[rival] = clusters.masses[rival] / unit
                moves += 1
        if not moves:
            break
