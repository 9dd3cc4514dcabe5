"""The solver's first centres, and the first label of every point."""

from collections.abc import Sequence

import numpy as np

from daskseed.kernels.keyed import Randomness
from daskseed.kernels.metrics import Space
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import for_kernel
from daskseed.kernels.sweeps import Totals, add_up, no_slots
from daskseed.local import solver
from daskseed.local.weighted_sample import WeightedSample
from daskseed.search.centers import Centers
from daskseed.sharded.groups import GroupSolver, cost_cap, share_centers
from daskseed.sharded.sharding import Place, Shards
from daskseed.sharded.shelf import Kept, Part, as_array, joined
from daskseed.sharded.splits import cost_to_try
from daskseed.sharded.steps import StepReport, close_step, kernel_rows, merge_reports
from daskseed.sharded.swaps import State

LEAST_CENTERS = 512
"""With fewer, the driver's solver is affordable, and its centres are a better start than the groups'."""
_LEAST_CENTERS_PER_GROUP = 4
_SWEEPS = 3
_GROUP_CENTERS = 64


def start(
    shards: Shards, k: int, space: Space, effort: float, balance: float, most_bytes: int, random: Randomness
) -> tuple[Sequence[Kept], State]:
    """The shards' labels, and the clusters."""
    if k >= max(LEAST_CENTERS, _LEAST_CENTERS_PER_GROUP * sum(map(len, shards.sizes))):
        return _in_groups(shards, k, space, balance, random)
    # The shards share the thinned sample in thirds: by their rows, by their groups and by their costs.
    claims = np.column_stack([np.diff(shards.starts), list(map(len, shards.sizes)), list(map(np.sum, shards.costs))])
    shares = (claims / np.maximum(claims.sum(axis=0), 1e-300)).mean(axis=1)
    counts = np.ceil(max(most_bytes / shards.row_bytes, 2 * k) * shares)
    draws = [(part, shards.sizes[i], int(counts[i]), random.child("thin", i)) for i, part in enumerate(shards.parts)]
    thinned = joined(shards.shelf.run("thinning the sample", _thin, draws)[1])
    sample = WeightedSample(thinned["points"], thinned["weights"], space)
    centers = solver.solve(sample, k, random, effort=effort).centers
    shared = shards.shelf.share({"centers": centers})
    calls = [(shards.parts[i], shared, place, random.child("shard", i)) for i, place in enumerate(shards.places(space))]
    labels, report = shards.shelf.run("labelling the sample", _label, calls, merge_reports)
    return labels, State.after(centers, np.arange(k) // _GROUP_CENTERS, report, space, balance)


def _in_groups(
    shards: Shards, k: int, space: Space, balance: float, random: Randomness
) -> tuple[Sequence[Kept], State]:
    costs, weights, sizes = (np.concatenate(own) for own in (shards.costs, shards.weights, shards.sizes))
    shares = share_centers(k, costs, weights, sizes, shards.width, balance)
    by_shard = np.split(shares, np.cumsum([len(sizes) for sizes in shards.sizes])[:-1])
    firsts = np.cumsum([0, *(own.sum() for own in by_shard)]).tolist()
    calls = [
        (shards.parts[i], place, shards.sizes[i], by_shard[i], firsts[i], balance, random.child("shard", i))
        for i, place in enumerate(shards.places(space))
    ]
    labels, reports = shards.shelf.run("solving each group", _solve_groups, calls)
    centers, leaf_sizes, own_reports = zip(*reports, strict=True)
    sizes = np.concatenate(leaf_sizes)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return labels, State.after(np.concatenate(centers), groups, merge_reports(own_reports), space, balance)


def _solve_groups(
    points: Part,
    place: Place,
    sizes: np.ndarray,
    shares: np.ndarray,
    first_cluster: int,
    balance: float,
    random: Randomness,
) -> tuple[Part, tuple[np.ndarray, list[int], StepReport]]:
    """Each group of a shard finds its share of the centres. Reports them, the size of each leaf, and the totals."""
    rows = kernel_rows(points, np.empty(len(points["weights"]), np.int32))
    groups = GroupSolver(rows.values, rows.picks, rows.weights, _SWEEPS, place.on_sphere, balance)
    k = int(shares.sum())
    centers = np.empty((k, rows.values.shape[1]), rows.values.dtype)
    totals = Totals.empty(k, centers.shape[1], centers.dtype)
    slots = no_slots(k)
    leaf_sizes = []
    made = 0
    for group, positions in enumerate(np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])):
        for leaf in groups.solve(positions, points["costs"][positions], int(shares[group]), random.child(group)):
            rows.labels[leaf.positions] = leaf.labels + made
            centers[made : made + len(leaf.centers)] = leaf.centers
            add_up(rows, leaf.positions, for_kernel(centers), slots, totals)
            leaf_sizes.append(len(leaf.centers))
            made += len(leaf.centers)
    totals.clusters[:] += first_cluster
    kept, report = close_step(rows, totals, slots, place, totals.costs / cost_to_try(totals.costs), random)
    rows.labels[:] += first_cluster
    return kept, (centers, leaf_sizes, report)


def _thin(points: Part, sizes: np.ndarray, count: int, random: Randomness) -> tuple[None, Part]:
    """A priority sample of a shard, in equal parts by group, by weight and by cost, so that it keeps the outliers."""
    weights = points["weights"]
    costs = weights * points["costs"]
    costs = np.minimum(costs, cost_cap(costs, count / 4))  # a row at the cap is kept for certain
    masses = np.repeat(1 / sizes / len(sizes), sizes) + weights / weights.sum() + costs / (costs.sum() or 1)
    priorities = random.uniforms(len(weights)) / masses
    order = np.argsort(priorities)
    picks = np.sort(order[:count])
    first_rejected = priorities[order[count]] if count < len(order) else np.inf
    chances = np.minimum(1, masses[picks] * first_rejected)
    return None, {"points": as_array(points["points"][picks]), "weights": weights[picks] / chances}


def _label(points: Part, shared: Part, place: Place, random: Randomness) -> tuple[Part, StepReport]:
    centers = for_kernel(shared["centers"])
    rows = kernel_rows(points, np.empty(len(points["weights"]), np.int32))
    rows.labels[:] = Centers(centers, SQUARES).nearest(rows.values, rows.picks).labels
    totals = Totals.empty(len(centers), centers.shape[1], centers.dtype)
    slots = no_slots(len(centers))
    add_up(rows, np.arange(len(rows.labels)), centers, slots, totals)
    return close_step(rows, totals, slots, place, totals.costs / cost_to_try(totals.costs[: slots[-1]]), random)
