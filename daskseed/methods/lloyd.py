"""Lloyd's algorithm (Lloyd 1982), at one read a step.

A read measures the cost of the current centres and yields the next ones. So the centres that a run
returns have always been measured, and their cost is exact.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.kernels.costs import paired_costs
from daskseed.kernels.norms import SQUARES
from daskseed.methods.settling import border_quota, settle
from daskseed.methods.solution import Solution
from daskseed.methods.update import member_quota, next_centers
from daskseed.search.probing import probed
from daskseed.sharded.swaps import BALANCE_WORTH
from daskseed.summaries.block import Reduction
from daskseed.summaries.borders import Borders
from daskseed.summaries.step import ClusterTotals, LloydStep, StepSummary
from daskseed.summaries.strata import Strata

logger = logging.getLogger("daskseed")

# An update that is a heuristic can cycle; it gets this many steps to beat its best.
_PATIENCE = 5
# Clusters have settled when further steps would move no more than this share of the weight.
_SETTLED_SHARE = 0.002
# In many dimensions they may never do so. After this many reads a flat cost is enough.
_MOST_SETTLING_READS = 5
# From so many centres on, a default fit ends once moving them to their means would save less than this share.
MANY_CENTERS = 2048
_LEAST_GAIN = 1e-3


@dataclass(frozen=True)
class LloydOptions:
    center: str
    max_iter: int
    tol: float
    cluster_sample_size: int
    n_probe: int | None = None
    settles: bool = False  # go on until the clusters have settled, and not only their cost
    balance: float = 0.0  # of the first centres, which the steps must not undo
    max_size: float | None = None  # see `capped`; infinity stands for "equal"

    def objective(self, solution: Solution) -> float:
        """The cost, and for even clusters the penalty that the solver gave them."""
        imbalance = len(solution.weights) * np.square(solution.weights / solution.weights.sum()).sum()
        return float(solution.cost * np.exp(min(BALANCE_WORTH * self.balance * (imbalance - 1), 100)))


@dataclass(frozen=True, eq=False)
class Run:
    """All that a run needs to go on."""

    centers: np.ndarray  # to be measured next
    reads: int = 0
    last_cost: float = np.inf
    best: Solution | None = None
    n_iter: int = 0
    ending: str | None = None  # "converged" or "max_iter"
    prices: np.ndarray | None = None  # with a cap; likewise to be measured next
    pricing_reads: int = 0  # with a cap: those since the centres came to rest, which `reads` leaves out
    emphasis: np.ndarray | None = None  # with a cap: how closely the next read samples each cluster


def lloyd_step(
    job: Job,
    centers: np.ndarray,
    number: int,
    members: Borders | Strata | None,
    member_bytes: int,
    options: LloydOptions,
    read: Callable[[Reduction[StepSummary]], StepSummary],
    last_cost: float = np.inf,
) -> tuple[StepSummary, Solution]:
    """Measure the centres after `number` steps, in one read. The summary has totals for every cluster."""
    search = probed(job.space.embed(centers), job.space.norm, options.n_probe)
    title = f"step {number + 1}" + f" (cost {last_cost:.5g})" * bool(last_cost < np.inf)
    return measured(job, centers, number, read(LloydStep(search, members, member_bytes, job.source.in_memory, title)))


def carries_rows(job: Job) -> bool:
    """Whether a step's sample holds its rows' values. Each merge copies those, so they are better gathered after."""
    return job.source.plan.n_blocks == 1 or job.source.resident is None or not job.gathers_freely


def measured(job: Job, centers: np.ndarray, number: int, step: StepSummary) -> tuple[StepSummary, Solution]:
    if step.members and step.members.table.rows is None:
        table = step.members.table
        gathered = job.gather(np.sort(table.row_indices), is_spot_check=True)
        is_sorted = np.array_equal(gathered.row_indices, table.row_indices)
        rows = gathered.rows if is_sorted else gathered.rows[gathered.row_indices.searchsorted(table.row_indices)]
        step = replace(step, members=replace(step.members, table=replace(table, rows=rows)))
    totals = ClusterTotals.merged([step.totals], np.arange(len(centers)))
    cost = float(totals.costs.sum())
    logger.debug("After %d steps the cost is %.6g.", number, cost)
    solution = Solution(centers, cost, totals.sizes, totals.weights, totals.costs, number, step.labels or None)
    return replace(step, totals=totals), solution


def lloyd(
    job: Job, run: Run, options: LloydOptions, read: Callable[[Reduction[StepSummary]], StepSummary]
) -> Iterator[tuple[Run, Solution]]:
    """Yield the state after each read, and the centres that the read measured."""
    k = len(run.centers)
    quota, member_bytes = member_quota(job, k, options.center, options.cluster_sample_size)
    settles = options.settles and not quota and options.n_probe is None and not options.balance
    if settles:
        quota, member_bytes = border_quota(job, k)
    while run.ending is None:
        # The priorities are the same in every step, so a cluster that stays keeps its sample.
        random = job.random.child("members")
        borders = Borders(quota, random, carries_rows(job)) if quota and settles else None
        members = Strata(quota, k, random) if quota and not settles else None
        step, now = lloyd_step(
            job, run.centers, run.reads, borders or members, member_bytes, options, read, run.last_cost
        )
        following, sketch = next_centers(job, run.centers, step, members, options.center)
        now = replace(now, sketch=sketch)
        best = min(now, run.best or now, key=lambda solution: (not solution.weights.all(), options.objective(solution)))

        is_still = np.array_equal(following, run.centers)
        is_within_tol = abs(run.last_cost - now.cost) <= options.tol * now.cost
        if borders and not is_still and now.weights.all():
            following, moved_share = settle(job, following, step, borders)
            is_within_tol &= moved_share <= _SETTLED_SHARE or run.reads + 1 >= _MOST_SETTLING_READS
        if options.settles and k >= MANY_CENTERS and options.center == "mean" and job.space.norm == SQUARES:
            # A read takes long, so none is made only to see that the cost is flat.
            shifts = paired_costs(job.space.embed(following), job.space.embed(run.centers), SQUARES)
            is_within_tol |= shifts @ now.weights <= _LEAST_GAIN * now.cost
        has_stalled = now.step - best.step >= (1 if options.balance else _PATIENCE)
        ending = None
        if is_still or ((is_within_tol or has_stalled) and step.totals.weights.all()):
            ending = "converged"
        elif now.step == options.max_iter:
            ending = "max_iter"
        # As in scikit-learn, the step that finds nothing to change counts.
        run = Run(
            following, reads=run.reads + 1, last_cost=now.cost, best=best, n_iter=now.step + is_still, ending=ending
        )
        del step  # or it would be held during the next read
        yield run, replace(now, labels=None)
