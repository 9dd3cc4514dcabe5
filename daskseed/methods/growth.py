"""Lloyd steps on new rows, in which each old centre stands for its cluster's earlier rows."""

import itertools
from dataclasses import replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.kernels.rows import like, stack
from daskseed.local.centers import cluster_centers, means
from daskseed.methods.lloyd import LloydOptions, Solution, lloyd_step
from daskseed.methods.update import member_quota
from daskseed.summaries.step import StepSummary
from daskseed.summaries.strata import Strata


def grow(job: Job, old: np.ndarray, old_weights: np.ndarray, options: LloydOptions) -> Solution:
    """The new centres, with the cost, sizes and weights of the new rows alone. A centre that gets no row stays."""
    quota, member_bytes = member_quota(job, len(old), options.center, options.cluster_sample_size)
    centers = old
    last_cost = np.inf
    for number in itertools.count():
        members = Strata(quota, len(old), job.random.child("members")) if quota else None
        step, now = lloyd_step(job, centers, number, members, member_bytes, options.n_probe, job.read)
        following = _middles(job, old, old_weights, step, members, options.center)
        is_within_tol = abs(last_cost - now.cost) <= options.tol * now.cost
        if is_within_tol or number == options.max_iter or np.array_equal(following, centers):
            break
        centers = following
        last_cost = now.cost
    return replace(now, centers=centers)


def _middles(
    job: Job, old: np.ndarray, old_weights: np.ndarray, step: StepSummary, members: Strata | None, kind: str
) -> np.ndarray:
    space = job.space
    k = len(old)
    if members is None or step.members is None:
        sums = step.totals.sums + old_weights[:, None] * space.embed(old)
        middles = space.restore(space.project(means(np.asarray(sums), step.totals.weights + old_weights)))
    else:
        table = step.members.table
        kept, chances = members.chances(step.members.selections[0], table.weights, table.strata[0])
        weights = np.append(table.weights / chances, old_weights)
        picks = np.flatnonzero(np.append(kept, old_weights > 0))
        labels = np.append(table.strata[0], np.arange(k))[picks]
        rows = stack([table.rows, like(table.rows, old)])
        if kind == "median":
            middles = space.medians(rows, lambda rows: cluster_centers(kind, rows, weights, picks, labels, k))
        else:
            middles = space.as_centers(cluster_centers(kind, rows, weights, picks, labels, k))
    stays = np.isnan(middles[:, 0]) | (step.totals.weights == 0)
    return np.where(stays[:, None], old, middles).astype(old.dtype)
