"""Lloyd's algorithm (Lloyd 1982), at one read a step.

A read measures the cost of the current centres and yields the next ones. So the centres that a run
returns have always been measured, and their cost is exact.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.local.grouping import probed
from daskseed.methods.update import member_quota, next_centers
from daskseed.summaries.block import Reduction
from daskseed.summaries.step import ClusterTotals, LloydStep, StepSummary
from daskseed.summaries.strata import Strata
from daskseed.summaries.values import ValuesByRegion

logger = logging.getLogger("daskseed")

# An update that is a heuristic can cycle; it gets this many steps to beat its best.
_PATIENCE = 5


@dataclass(frozen=True)
class LloydOptions:
    center: str
    max_iter: int
    tol: float
    cluster_sample_size: int
    n_probe: int | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    """Centres in the data's units, with their exact cost and their clusters' sizes."""

    centers: np.ndarray
    cost: float
    sizes: np.ndarray
    step: int  # how many steps led to these centres
    labels: ValuesByRegion | None = None
    weights: np.ndarray | None = None  # of the clusters; an earlier version's checkpoint has none


@dataclass(frozen=True, eq=False)
class Run:
    """All that a run needs to go on."""

    centers: np.ndarray  # to be measured next
    reads: int = 0
    last_cost: float = np.inf
    best: Solution | None = None
    n_iter: int = 0
    ending: str | None = None  # "converged" or "max_iter"


def lloyd_step(
    job: Job,
    centers: np.ndarray,
    number: int,
    members: Strata | None,
    member_bytes: int,
    n_probe: int | None,
    read: Callable[[Reduction[StepSummary]], StepSummary],
) -> tuple[StepSummary, Solution]:
    """Measure the centres after `number` steps, in one read. The summary has totals for every cluster."""
    search = probed(job.space.embed(centers), job.space.norm, n_probe)
    step = read(LloydStep(search, members, member_bytes, job.source.in_memory, f"step {number + 1}"))
    totals = ClusterTotals.merged([step.totals], np.arange(len(centers)))
    cost = float(totals.costs.sum())
    logger.debug("After %d steps the cost is %.6g.", number, cost)
    return replace(step, totals=totals), Solution(
        centers, cost, totals.sizes, number, step.labels or None, totals.weights
    )


def lloyd(
    job: Job, run: Run, options: LloydOptions, read: Callable[[Reduction[StepSummary]], StepSummary]
) -> Iterator[tuple[Run, Solution]]:
    """Yield the state after each read, and the centres that the read measured."""
    k = len(run.centers)
    quota, member_bytes = member_quota(job, k, options.center, options.cluster_sample_size)
    while run.ending is None:
        # The priorities are the same in every step, so a cluster that stays keeps its sample.
        members = Strata(quota, k, job.random.child("members")) if quota else None
        step, now = lloyd_step(job, run.centers, run.reads, members, member_bytes, options.n_probe, read)
        best = now if run.best is None or now.cost <= run.best.cost else run.best
        following = next_centers(job, run.centers, step, members, options.center)

        is_still = np.array_equal(following, run.centers)
        is_within_tol = abs(run.last_cost - now.cost) <= options.tol * now.cost
        has_stalled = now.step - best.step >= _PATIENCE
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
