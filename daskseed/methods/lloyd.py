"""Lloyd's algorithm (Lloyd 1982), at one read a step.

A read measures the cost of the current centres and yields the next ones. So the centres that a run
returns have always been measured, and their cost is exact.
"""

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


@dataclass(frozen=True, eq=False)
class Run:
    """All that a run needs to go on."""

    centers: np.ndarray  # to be measured next
    reads: int = 0
    last_cost: float = np.inf
    best: Solution | None = None
    n_iter: int = 0
    ending: str | None = None  # "converged" or "max_iter"


def lloyd(
    job: Job, run: Run, options: LloydOptions, read: Callable[[Reduction[StepSummary]], StepSummary]
) -> Iterator[tuple[Run, Solution]]:
    """Yield the state after each read, and the centres that the read measured."""
    k = len(run.centers)
    quota, member_bytes = member_quota(job, k, options.center, options.cluster_sample_size)
    while run.ending is None:
        # The priorities are the same in every step, so a cluster that stays keeps its sample.
        members = Strata(quota, k, job.random.child("members")) if quota else None
        centers = probed(job.space.embed(run.centers), job.space.norm, options.n_probe)
        step = read(LloydStep(centers, members, member_bytes, job.source.in_memory, f"step {run.reads + 1}"))
        step = replace(step, totals=ClusterTotals.merged([step.totals], np.arange(k)))
        now = Solution(run.centers, float(step.totals.costs.sum()), step.totals.sizes, run.reads, step.labels or None)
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
        del step, centers  # or they would be held during the next read
        yield run, replace(now, labels=None)
