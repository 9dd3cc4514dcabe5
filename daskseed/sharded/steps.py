"""What a task does to its shard in each step, and how the shards' reports add up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskseed.kernels.costs import sum_by_label
from daskseed.kernels.hartigan import Clusters
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.panels import Workspace
from daskseed.kernels.rows import for_kernel
from daskseed.kernels.sweeps import FREE, PINNED, UNASSIGNED, Candidates, ShardRows, Totals, no_slots, sweep
from daskseed.kernels.totals import in_label_order
from daskseed.search.centers import Centers
from daskseed.sharded.sharding import Place
from daskseed.sharded.shelf import Part, in_place
from daskseed.sharded.splits import Splits, find_splits

_STRAY_GAIN = 0.9
_CENTERS_PER_STRAY = 32
_STRAYS_FOR_LAYOUT = 2048
_CROWDING = 0.5


@dataclass(frozen=True, eq=False)
class StepReport:
    """What some shards hold of each cluster that they touch."""

    clusters: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    costs: np.ndarray
    losses: np.ndarray
    shifts: np.ndarray  # from the centre to the rows' mean; small, so the points' own type holds it well
    pins: np.ndarray  # the number in the whole sample of the point that is least likely to leave
    pin_ranks: np.ndarray
    splits: Splits


def close_step(
    rows: ShardRows, totals: Totals, slots: np.ndarray, shard: Place, chances: np.ndarray, random: Randomness
) -> tuple[Part, StepReport]:
    """What a shard keeps of its rows until the next step, and its report."""
    splits, is_half = find_splits(rows, totals, slots, shard, chances, random)
    used = np.flatnonzero(totals.sizes)
    shifts = totals.offsets[used]
    shifts *= np.minimum(rows.unit / totals.weights[used, None], np.finfo(shifts.dtype).max).astype(shifts.dtype)
    sums = (totals.weights[used], totals.sizes[used], totals.costs[used], totals.losses[used])
    pins = (totals.pins[used] + shard.start, totals.pin_ranks[used])
    kept = {"labels": rows.labels, "rivals": rows.rivals, "costs": rows.costs, "is_half": is_half}
    return kept, StepReport(totals.clusters[used], *sums, shifts, *pins, splits)


def merge_reports(reports: Sequence[StepReport]) -> StepReport:
    def column(name: str) -> np.ndarray:
        return np.concatenate([getattr(report, name) for report in reports])

    clusters, places = np.unique(column("clusters"), return_inverse=True)
    weights, sizes, costs, losses = (
        np.bincount(places, column(name)) for name in ("weights", "sizes", "costs", "losses")
    )
    shifts = np.zeros((len(clusters), reports[0].shifts.shape[1]), reports[0].shifts.dtype)
    pins = np.zeros(len(clusters), np.int64)
    pin_ranks = np.full(len(clusters), np.inf)
    ends = np.cumsum([len(report.clusters) for report in reports])
    for report, own in zip(reports, np.split(places, ends[:-1]), strict=True):
        sum_by_label(report.shifts, np.arange(len(own)), own.astype(np.int32), report.weights / weights[own], shifts)
        is_firmer = report.pin_ranks <= pin_ranks[own]
        pins[own[is_firmer]] = report.pins[is_firmer]
        pin_ranks[own[is_firmer]] = report.pin_ranks[is_firmer]
    splits = Splits(*map(np.concatenate, zip(*(report.splits for report in reports), strict=True)))
    return StepReport(clusters, weights, sizes.astype(np.int64), costs, losses, shifts, pins, pin_ranks, splits)


def kernel_rows(points: Part, labels: np.ndarray) -> ShardRows:
    values, picks = in_place(points["points"])
    weights = points["weights"]
    noted = (labels, np.zeros_like(labels), np.empty(len(labels), values.dtype))
    return ShardRows(for_kernel(values), for_kernel(picks), for_kernel(weights), *noted, float(weights.max()))


@dataclass(frozen=True, eq=False)
class Search:
    """Where the rows of a step look for better clusters."""

    ranks: np.ndarray  # the places in their centre's list of neighbours, in the order in which to offer them
    n_candidates: int
    stray_cost: float  # a row that costs more may be a *stray*, whose nearest centre is in no such list
    stray_share: float  # of the rows, at most, are searched for as strays
    sure_cost: float  # a cluster's part with this cost is sure to be tried for a split
    penalty: float  # on uneven clusters; see `swaps`
    toll_power: float  # see `Candidates`
    random: Randomness


def refine(points: Part, state: Part, plan: Part, shard: Place, search: Search) -> tuple[Part, StepReport]:
    """A later step: carry out the driver's swaps, sweep the rows, and look for splits."""
    labels, row_status = _after_swaps(state, plan, shard)
    rows = kernel_rows(points, labels)
    _reassign_costly_rows(rows, row_status, state["costs"], plan, search, shard)
    shared = Clusters(for_kernel(plan["centers"]), for_kernel(plan["masses"]))
    k, width = shared.centers.shape
    room = min(k, 2 * len(labels))
    private = Clusters(np.empty((room, width), rows.values.dtype), np.zeros(room))
    totals = Totals.empty(room, width, rows.values.dtype)
    slots = no_slots(k)
    chosen = np.empty(search.n_candidates, np.int64)
    lists = (for_kernel(plan["neighbours"]), for_kernel(search.ranks))
    candidates = Candidates(*lists, chosen, np.full(k, -1, np.int16), for_kernel(plan["tolls"]), search.toll_power)
    scratch = Workspace.like(rows.values)
    order = in_label_order(labels)
    sweep(rows, order, row_status, candidates, shared, private, slots, totals, shard.on_sphere, scratch)
    if search.penalty:
        # Other clusters are dropped at the same time, so a rival of many rows would grow more than by these.
        crowds = plan["weights"] + _CROWDING * np.bincount(rows.rivals, rows.weights, k)
        totals.losses[:] += 2 * search.penalty * np.bincount(slots[labels], rows.weights * crowds[rows.rivals], room)
    claims = totals.costs + totals.weights * plan["urges"][totals.clusters]
    return close_step(
        rows, totals, slots, shard, claims / search.sure_cost, search.random.child("splits", shard.number)
    )


def _after_swaps(state: Part, plan: Part, shard: Place) -> tuple[np.ndarray, np.ndarray]:
    """The rows' labels once dropped clusters have lost theirs and split ones their halves, and what each row may do."""
    before = state["labels"]
    is_unassigned = plan["fallback_clusters"][before] >= 0
    is_moved = state["is_half"] & (plan["split_shards"][before] == shard.number)
    # A dropped cluster's rows go to their rivals, by which its loss was measured; unless those are dropped too.
    homes = np.where(plan["fallback_clusters"][state["rivals"]] < 0, state["rivals"], plan["fallback_clusters"][before])
    labels = np.where(is_unassigned, homes, np.where(is_moved, plan["split_into"][before], before))
    row_status = np.where(is_unassigned, UNASSIGNED, FREE).astype(np.int8)
    pins = plan["pins"] - shard.start
    row_status[pins[(pins >= 0) & (pins < len(labels))]] = PINNED
    return labels.astype(np.int32), row_status


def _reassign_costly_rows(
    rows: ShardRows, row_status: np.ndarray, costs: np.ndarray, plan: Part, search: Search, shard: Place
) -> None:
    """Search all the centres for some costly rows. The start may have parted them from the rest of their kind."""
    random = search.random.child(shard.number)
    count = math.ceil(search.stray_share * len(costs))
    # Laying out many centres takes as long as searching them for thousands of rows, so few shards search more rows.
    least = min(len(plan["centers"]) // _CENTERS_PER_STRAY, _STRAYS_FOR_LAYOUT)
    if not count or random.child("turn").uniforms(1)[0] * least > count:
        return
    strays = np.flatnonzero((costs > search.stray_cost) & (row_status == FREE))
    priorities = random.uniforms(len(strays)) / (costs[strays] * rows.weights[strays])
    strays = strays[np.argsort(priorities)[: max(count, least)]]
    labels, least_costs, _ = Centers(plan["centers"], SQUARES).nearest(rows.values, rows.picks[strays])
    is_better = (least_costs < _STRAY_GAIN * costs[strays]) & (labels != rows.labels[strays])
    rows.labels[strays[is_better]] = labels[is_better]
    row_status[strays[is_better]] = UNASSIGNED
