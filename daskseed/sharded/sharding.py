"""Sorting a sample into shards: runs of neighbouring groups, each small enough for one task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskseed.kernels.keyed import Randomness, first_of_each, row_digests
from daskseed.kernels.metrics import Space
from daskseed.search.tree import ROWS_PER_GROUP, Router, find_groups
from daskseed.sharded.groups import cost_cap
from daskseed.sharded.shelf import Kept, Part, Shelf, as_array, in_place, joined

SHARD_BYTES = 64 * 2**20
# A small sample is cut into this many shards all the same, so that several cores can work on it.
_LEAST_SHARDS = 16
_GROUPS_PER_SHARD = 2
# Every shard takes a piece of every bundle, and a graph lists no more pieces than this.
_MOST_PIECES = 2**16
_FLOAT32_COSTS = (1e-20, 1e30)


@dataclass(frozen=True, eq=False)
class Bundles:
    """A weighted sample in parts of no order, each with "points" and "weights"."""

    parts: Sequence[Kept]
    lengths: Sequence[int]
    width: int
    dtype: np.dtype


@dataclass(frozen=True)
class Place:
    """What all the tasks of a shard are told."""

    number: int
    start: int  # the number in the whole sample of its first point
    on_sphere: bool


@dataclass(frozen=True, eq=False)
class Shards:
    """A sample's distinct points, by group. A part has "points", "weights", and "costs" at the groups' centres."""

    shelf: Shelf
    parts: Sequence[Kept]
    sizes: Sequence[np.ndarray]  # of each shard's groups
    weights: Sequence[np.ndarray]  # the same
    costs: Sequence[np.ndarray]  # the same, weighted and capped
    width: int
    dtype: np.dtype

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def places(self, space: Space) -> list[Place]:
        return [Place(i, start, space.on_sphere) for i, start in enumerate(self.starts[:-1].tolist())]

    @property
    def starts(self) -> np.ndarray:
        """The number of points before each shard, and after the last."""
        return np.cumsum([0, *(sizes.sum() for sizes in self.sizes)])


def make_shards(shelf: Shelf, bundles: Bundles, k: int, on_sphere: bool, most_bytes: int, random: Randomness) -> Shards:
    """Sort the bundles into shards, and drop them. The driver holds at most `most_bytes` of the points."""
    n_rows = sum(bundles.lengths)
    row_bytes = bundles.width * bundles.dtype.itemsize
    shard_rows = max(1, min(min(SHARD_BYTES, most_bytes) // row_bytes, math.ceil(n_rows / _LEAST_SHARDS)))
    n_groups = max(math.isqrt(k), _GROUPS_PER_SHARD * n_rows // shard_rows)
    share = min(ROWS_PER_GROUP * n_groups, max(most_bytes // row_bytes, n_groups)) / n_rows
    draws = [(part, share, random.child("draw", i)) for i, part in enumerate(bundles.parts)]
    drawn = joined(shelf.run("drawing for groups", _draw, draws)[1])
    router, cap = _find_router(drawn, n_groups, k / n_rows, on_sphere, random)
    del drawn

    routed, reports = shelf.run("grouping", _route, [(part, router) for part in bundles.parts])
    shelf.drop(bundles.parts)
    counts, largest_costs = zip(*reports, strict=True)
    dtype = _type_for(max(largest_costs), router.centers.points.dtype)
    edges = _shard_edges(np.sum(counts, axis=0), shard_rows)
    cuts = np.array([np.append(0, own.cumsum())[edges] for own in counts]).T  # where each shard starts in each bundle
    parts: list[Kept] = []
    reports = []
    for some in np.array_split(np.arange(len(edges) - 1), min(-(-cuts.size // _MOST_PIECES), len(edges) - 1)):
        calls = [(_pieces(routed, cuts[i], cuts[i + 1]), cap, dtype != bundles.dtype) for i in some]
        own_parts, own_reports = shelf.run("forming shards", _form_shard, calls)
        parts += own_parts
        reports += own_reports
    shelf.drop(routed)
    sizes, weights, costs = zip(*reports, strict=True)
    return Shards(shelf, parts, sizes, weights, costs, bundles.width, dtype)


def _pieces(parts: Sequence[Kept], starts: np.ndarray, stops: np.ndarray) -> list[Kept]:
    return [part.rows(start, stop) for part, start, stop in zip(parts, starts, stops, strict=True) if stop > start]


def _find_router(
    drawn: Part, n_groups: int, centers_per_point: float, on_sphere: bool, random: Randomness
) -> tuple[Router, float]:
    """The groups of some drawn points, and their `cost_cap`."""
    points = drawn["points"]
    points = points.astype(_type_for(float(max(points.max(), -points.min())), points.dtype, 0.5), copy=False)
    distinct = first_of_each(points)
    shuffled = distinct[np.argsort(random.child("groups").uniforms(len(distinct)))]
    router = find_groups(points, shuffled, n_groups, on_sphere)
    _, costs = router.route(points, np.arange(len(points)))
    return router, cost_cap(costs * drawn["weights"], centers_per_point * len(points))


def _type_for(largest: float, dtype: np.dtype, power: float = 1) -> np.dtype:
    """The kernels work in the points' own type, so they get float64 if the largest cost (to a power) is extreme."""
    least, most = (limit**power for limit in _FLOAT32_COSTS)
    return dtype if not largest or least < largest < most else np.dtype(np.float64)


def _shard_edges(sizes: np.ndarray, shard_rows: int) -> list[int]:
    """The first group of each shard, and the number of groups."""
    edges = [0]
    held = 0
    for group, size in enumerate(sizes.tolist()):
        if held and size and held + size / 2 > shard_rows:
            edges.append(group)
            held = 0
        held += size
    return [*edges, len(sizes)]


def _draw(bundle: Part, share: float, random: Randomness) -> tuple[None, Part]:
    count = len(bundle["weights"])
    picks = np.sort(np.argsort(random.uniforms(count))[: math.ceil(share * count)])
    return None, {"points": as_array(bundle["points"][picks]), "weights": bundle["weights"][picks]}


def _route(bundle: Part, router: Router) -> tuple[Part, tuple[np.ndarray, float]]:
    groups, costs = router.route(*in_place(bundle["points"]))
    routed = _distinct_by_group(bundle | {"groups": groups, "costs": costs})
    return routed, (np.bincount(routed["groups"], minlength=router.n_groups), costs.max(initial=0))


def _form_shard(parts: Sequence[Part], cap: float, widen: bool) -> tuple[Part, tuple[np.ndarray, ...]]:
    shard = _distinct_by_group(joined(parts))
    if widen:
        shard["points"] = as_array(shard["points"]).astype(np.float64)
    _, starts, sizes = np.unique(shard.pop("groups"), return_index=True, return_counts=True)
    capped = np.minimum(shard["costs"] * shard["weights"], cap)
    return shard, (sizes, np.add.reduceat(shard["weights"], starts), np.add.reduceat(capped, starts))


def _distinct_by_group(part: Part) -> Part:
    """The part sorted by group, with equal points made one. Those have equal costs, so few need comparing."""
    by_cost = np.argsort(part["costs"])
    is_tied = np.zeros(len(by_cost) + 1, bool)
    is_tied[1:-1] = np.diff(part["costs"][by_cost]) == 0
    tied = np.sort(by_cost[is_tied[1:] | is_tied[:-1]])
    weights = np.array(part["weights"])
    if len(tied):
        _, firsts, twins = np.unique(
            row_digests(as_array(part["points"][tied])), return_index=True, return_inverse=True
        )
        merged = np.bincount(twins, weights[tied])
        weights[tied] = 0
        weights[tied[firsts]] = merged
    order = np.argsort(part["groups"], kind="stable")
    order = order[weights[order] > 0]
    return {name: values[order] for name, values in (part | {"weights": weights}).items()}
