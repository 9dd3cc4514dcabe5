"""k-means with a cap on each cluster's weight. A row goes to the centre where its cost plus a price is least.

A read gives the clusters' exact weights, and a sample of the rows that favours those nearest to changing sides. The
driver corrects the prices on that sample. While the centres move, that is rough. Once they rest, each correction is
smaller than the last, until it concerns only rows that are all in the sample, and is exact. The fit ends with a read
that meets the cap.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError, DataError
from daskseed.kernels.auction import Lists
from daskseed.kernels.costs import paired_costs
from daskseed.kernels.keyed import row_digests
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import Rows, as_dense
from daskseed.local.prices import EXACT, FINE, ROUGH, Market, PointsMarket, Sale
from daskseed.methods.lloyd import MANY_CENTERS, LloydOptions, Run, carries_rows, measured
from daskseed.methods.settling import LEAST_ROWS_PER_CENTER, settle
from daskseed.methods.solution import Solution
from daskseed.methods.update import next_centers
from daskseed.search.priced import PricedCenters
from daskseed.summaries.block import Reduction
from daskseed.summaries.borders import NARROWEST_MARGIN, Borders, EachBorder
from daskseed.summaries.cost import Copies
from daskseed.summaries.step import LIST_BYTES, CappedStep, ListingStep, StepSummary
from daskseed.summaries.table import TABLE_BYTES_PER_ROW, RowTable

# The rows that a read keeps: while the driver takes many steps on them, and else.
_SETTLING_ROWS = 50_000
_PRICING_ROWS = 150_000
_ROWS_PER_CENTER = 64
_BYTES_PER_ROW = 3 * TABLE_BYTES_PER_ROW  # besides its values
# A worker holds several samples that wait for their merge, so one takes only these shares of the budget.
_USUAL_SHARE = 1 / 16
_LARGEST_SHARE = 1 / 8
_READS_PER_DOUBLING = 5
# Far more rows fit if only a list of each one's cheapest centres is kept. The first reads at rest do that, for up to
# this share of the rows. Lists cannot reach a distant centre or part equal rows, so later reads keep the values again.
_LISTING_READS = 5
_LISTED_SHARE = 1 / 16
# The rows whose two choices differ least decide the last digits of the prices, so all of those must be kept.
_EXACT_MARGIN = 1e-7
# Clusters near the cap are sampled so many times as closely. Once those over it hold under this share of the
# rows, they are sampled more closely still, and at last whole.
_EMPHASIS = 4.0
_FEW_OVER = 0.1
# By default, the centres rest once moving them would save less than this share of the cost.
_LEAST_GAIN = 2e-3
_MOST_MOVES = 12
_MOST_LONG_MOVES = 2  # where there are many centres, and so a read takes long
_LEAST_SETTLING_GAIN = 2e-5
_MOST_SETTLING_BIDS = 8 * 10**6
_MOST_PRICING_READS = 30
# Prices cannot part equal rows. Where some lie on a border, a centre moves towards them, just past about so many rows.
_ROWS_PASSED = 16
_MOST_TRIES = 6
# Weights that are not whole numbers are counted in so many units to a usual row.
_UNITS_PER_ROW = 16


class _Border(NamedTuple):
    """The distinct points that a read has kept."""

    points: np.ndarray
    weights: np.ndarray  # that they stand for, in units
    is_alone: np.ndarray  # a point stands for no others
    room: np.ndarray  # for them, in each cluster


def _fits(weight: float, cap: float) -> bool:
    """Thirty weights of 0.1 fit under a cap of 3, though their sum rounds up."""
    return weight * (1 - 1e-12) <= cap


def _equal_cap(job: Job, k: int, weight: float) -> float:
    """Rows cannot be cut, so a cluster may exceed the mean by most of one. Without weights, that is ceil(n / k)."""
    cap = (weight + (k - 1) * job.weights.heaviest) / k
    return cap if job.weights.source else math.floor(cap)


def check_cap(max_size: float, k: int, weight: float) -> None:
    if not _fits(weight, k * max_size):
        raise ArgumentError(
            f"max_size={max_size:.12g} leaves {k:,} clusters no room for all the rows; "
            f"use max_size >= {math.ceil(weight / k) if weight > k else weight / k:.13g}."
        )


def capped(
    job: Job, run: Run, options: LloydOptions, read: Callable[[Reduction[StepSummary]], StepSummary]
) -> Iterator[tuple[Run, Solution]]:
    """Like `lloyd`. A run has no `best` until it has met the cap, which ends it."""
    assert options.max_size is not None
    k = len(run.centers)
    settles = k > 1 and _quota(job, k, _SETTLING_ROWS, job.source.row_bytes) >= LEAST_ROWS_PER_CENTER * k
    least_largest = np.inf
    while run.ending is None:
        prices = np.zeros(k) if run.prices is None else run.prices
        search = PricedCenters(job.space.embed(run.centers), SQUARES, prices)
        reduction, members = _reduction(job, search, settles, run.pricing_reads, run.emphasis)
        step, now = measured(job, run.centers, run.reads, read(reduction))
        now = replace(now, prices=prices)
        weight = float(now.weights.sum())
        cap = _equal_cap(job, k, weight) if options.max_size == math.inf else options.max_size
        check_cap(cap, k, weight)
        # The next read looks closest at the clusters that are likely to be too large then.
        if margin := _margin(now, cap):
            emphasis = np.where(now.weights > cap - margin / 2, _EMPHASIS, 1)
            is_over = now.weights > cap
            emphasis[is_over] *= max(1, _FEW_OVER * weight / max(now.weights[is_over].sum(), cap)) ** 2
            run = replace(run, emphasis=emphasis)

        means, _ = next_centers(job, run.centers, step, None, "mean")
        gain = paired_costs(job.space.embed(means), search.points, SQUARES) @ now.weights
        # The first read is of no prices, so its cost is too low to compare with.
        gain = min(gain, run.last_cost - now.cost) if run.reads > 2 else gain
        is_flat = gain <= (_LEAST_GAIN if options.settles else options.tol) * now.cost and now.weights.all()
        least_largest = min(least_largest, now.weights.max())
        if (run.pricing_reads or k == 1 == run.reads) and _fits(now.weights.max(), cap):
            ending = "max_iter" if run.reads >= options.max_iter else "converged"
            yield replace(run, best=now, ending=ending), replace(now, labels=None)
            return
        if run.pricing_reads >= _MOST_PRICING_READS:
            raise DataError(
                f"no prices were found that meet max_size={cap:.12g}, since equal or heavy rows cannot be parted; "
                f"use max_size >= {least_largest:.13g}, which was met."
            )

        centers = run.centers
        is_last_move = (run.reads and is_flat) or run.reads + 1 >= options.max_iter
        is_last_move |= options.settles and run.reads + 1 >= (_MOST_LONG_MOVES if k >= MANY_CENTERS else _MOST_MOVES)
        if not run.pricing_reads:
            centers = means
            if settles and now.weights.all():
                centers, prices = _settle(job, step, members, now, cap)
                is_last_move |= run.reads > 0 or 2 * job.n_rows <= members.quota
            run = replace(run, reads=run.reads + 1, n_iter=run.reads + 1, last_cost=now.cost)
        if isinstance(reduction, ListingStep):
            sale = _sale_by_lists(step, members, now, cap)
            prices = sale.prices if sale.is_sold_out else prices
            run = replace(run, pricing_reads=run.pricing_reads + 1 if sale.is_sold_out else _LISTING_READS + 1)
        elif k > 1:
            border = _border(job, step, members, now, cap)
            is_exact = bool(run.pricing_reads or is_last_move)
            centers, prices = _priced(job, border, centers, prices, is_exact, may_fall=not run.pricing_reads)
            run = replace(run, pricing_reads=run.pricing_reads + is_exact)
        run = replace(run, centers=centers, prices=prices)
        del step  # or it would be held during the next read
        yield run, replace(now, labels=None)


def _rows_within(size: float, value_bytes: float) -> int:
    return int(size / (value_bytes + _BYTES_PER_ROW))


def _quota(job: Job, k: int, most: int, value_bytes: float) -> int:
    return max(min(most, _rows_within(_USUAL_SHARE * job.budget.total, value_bytes)), _ROWS_PER_CENTER * k)


def _reduction(
    job: Job, search: PricedCenters, settles: bool, pricing_reads: int, emphasis: np.ndarray | None
) -> tuple[CappedStep, Borders]:
    k = len(search)
    is_resting = pricing_reads > 0
    kind, value_bytes = CappedStep, job.source.row_bytes
    quota = _quota(job, k, _SETTLING_ROWS if settles and not is_resting else _PRICING_ROWS, value_bytes)
    listed = _quota(job, k, int(_LISTED_SHARE * job.n_rows), LIST_BYTES)
    if 0 < pricing_reads <= _LISTING_READS and listed > quota:
        kind, value_bytes, quota = ListingStep, LIST_BYTES, listed
    else:  # where the cap is slow to be met, the sample is too thin at some border
        most = _rows_within(_LARGEST_SHARE * job.budget.total, value_bytes)
        quota = max(quota, min(quota << pricing_reads // _READS_PER_DOUBLING, most))
    quota = min(quota, _rows_within(0.8 * job.budget.summary, value_bytes))
    size = int(min(quota, job.n_rows) * (value_bytes + _BYTES_PER_ROW))
    # If all the rows fit, each half of the sample may have them all.
    quota *= 2 if job.n_rows <= quota else 1
    margin = _EXACT_MARGIN if is_resting and emphasis is None else NARROWEST_MARGIN
    with_rows = kind is CappedStep and carries_rows(job)
    members = EachBorder(quota, job.random.child("members"), with_rows, margin, emphasis, k, pricing_reads)
    title = "meeting the cap" if is_resting else "a step under the cap"
    return kind(search, members, size, job.source.in_memory, title), members


def _unit(weights: np.ndarray) -> float:
    """The largest weight of which all are multiples, so that no room is sold that only a part of a row could fill."""
    if not len(weights) or (weights == weights[0]).all():
        return float(weights.max(initial=0) or 1)
    if (weights % 1).any() or weights.max() > 2**53:
        return float(np.median(weights)) / _UNITS_PER_ROW
    return float(np.gcd.reduce(weights.astype(np.int64)))


def _in_units(step: StepSummary, members: Borders, spare: np.ndarray) -> tuple[RowTable, np.ndarray, np.ndarray, float]:
    """The kept rows, the units of weight that each stands for, the clusters' room for them, and the unit."""
    assert step.members is not None
    table = step.members.table
    weights = members.weights(step.members)
    unit = _unit(table.weights[table.weights > 0])
    weights = np.where(weights > 0, np.maximum(np.rint(weights / unit), 1), 0)
    return table, weights, np.floor(spare / unit + 1e-9) + np.bincount(table.strata[0], weights, len(spare)), unit


def _margin(now: Solution, cap: float) -> float:
    """A sample errs, so a part of any room to spare is left free: the weight of a whole number of usual rows."""
    usual = now.weights.sum() / now.sizes.sum()
    return float(min((cap - now.weights.mean()) / 3, np.sqrt(cap * usual)) // usual * usual)


def _is_whole(step: StepSummary) -> bool:
    assert step.members is not None
    return bool(len(step.members.table) == step.members.selections[0].totals.sum())


def _spare(step: StepSummary, now: Solution, cap: float) -> np.ndarray:
    """The weight that each cluster may gain. One that fits need not shrink for the margin."""
    margin = 0 if _is_whole(step) else _margin(now, cap)
    return np.where(now.weights <= cap, np.maximum(now.weights, cap - margin), cap - margin) - now.weights


def _sale_by_lists(step: StepSummary, members: Borders, now: Solution, cap: float) -> Sale:
    assert now.prices is not None
    table, weights, room, _ = _in_units(step, members, _spare(step, now, cap))
    centers, values = np.hsplit(table.rows[weights > 0], 2)
    centers = centers.astype(np.int32)
    lists = Lists(centers, values - now.prices[centers], np.full(len(centers), np.inf))
    return Market(lists, weights[weights > 0], now.prices).sell(room, EXACT, may_fall=False)


def _border(job: Job, step: StepSummary, members: Borders, now: Solution, cap: float) -> _Border:
    table, weights, room, unit = _in_units(step, members, _spare(step, now, cap))
    points = as_dense(job.space.embed(table.rows))
    _, firsts, twins = np.unique(row_digests(points), return_index=True, return_inverse=True)
    merged = np.bincount(twins, weights)
    # A row can outweigh the cap only in a cluster that does, and by its own weight or with its copies.
    may_be_heavy = (np.bincount(twins) > 1) | (table.weights[firsts] > cap)
    suspects = merged * (may_be_heavy & (now.weights[table.strata[0][firsts]] > cap))
    if suspects.max() * unit > cap / 2:
        heaviest = firsts[suspects.argmax()]
        (copies,) = (
            [table.weights[twins == suspects.argmax()].sum()] if _is_whole(step) else job.read(Copies(points[heaviest]))
        )
        if not _fits(copies, cap):
            raise DataError(
                f"row {table.row_indices[heaviest]} and its copies weigh {copies:.12g}, and equal rows get one label; "
                f"use max_size >= {copies:.13g}."
            )
    firsts = firsts[merged > 0]
    is_alone = np.abs(weights * unit - table.weights) <= unit / 2
    return _Border(points[firsts], merged[merged > 0], is_alone[firsts], room)


def _priced(
    job: Job, border: _Border, centers: np.ndarray, prices: np.ndarray, is_exact: bool, may_fall: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The prices for these centres; and the centres, of which a few may have to move a little."""
    space = job.space
    # Heavy rows overflow their clusters. Where there is room to spare, all clusters are sold as if a little smaller.
    most_margin = 0.9 * (border.room.sum() - border.weights.sum()) / len(centers)
    margin = 0.0
    for tries_left in reversed(range(_MOST_TRIES)):
        market = PointsMarket(border.points, border.weights, space.embed(centers), prices)
        prices, labels, split, _ = market.sell(border.room - margin, EXACT if is_exact else FINE, may_fall)
        if not is_exact or not tries_left or not len(split) or not border.is_alone[split].all():
            break
        excess = (np.bincount(market.labels(), border.weights, len(centers)) - border.room).max()
        if excess > 0 and margin + excess <= most_margin:
            margin += excess
            continue
        if excess <= 0:
            break
        own = space.embed(centers[labels[split]])
        lead = _ROWS_PASSED * market.usual_gap * len(centers) / job.n_rows
        shares = lead / np.maximum(2 * paired_costs(own, border.points[split], SQUARES), 10 * lead)
        centers = centers.copy()
        centers[labels[split]] = space.restore(space.project(own + shares[:, None] * (border.points[split] - own)))
    return centers, prices


def _settle(job: Job, step: StepSummary, members: Borders, now: Solution, cap: float) -> tuple[np.ndarray, np.ndarray]:
    """The centres and prices after many steps on the kept rows."""
    assert now.prices is not None
    _, weights, room, _ = _in_units(step, members, cap - now.weights)
    weights = np.maximum(weights, 1)
    least_shift = _LEAST_SETTLING_GAIN * now.cost / now.weights.sum()
    prices = now.prices
    last = None
    bids_made = 0

    def label(points: Rows, centers: np.ndarray) -> np.ndarray | None:
        nonlocal prices, last, bids_made
        is_still = last is not None and paired_costs(centers, last, SQUARES).mean() <= least_shift
        if is_still or bids_made > _MOST_SETTLING_BIDS:
            return None
        last = centers
        market = PointsMarket(as_dense(points), weights, centers, prices)
        prices, labels, _, _ = market.sell(room, ROUGH, may_fall=True)
        bids_made += market.bids_made
        return labels

    return settle(job, now.centers, step, members, label).centers, prices
