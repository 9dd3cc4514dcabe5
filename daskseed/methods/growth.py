"""Lloyd steps on new rows, beside what a model remembers of its clusters' earlier rows."""

import itertools
from dataclasses import replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.kernels.costs import paired_costs
from daskseed.local.centers import means
from daskseed.local.sketches import point_sketch
from daskseed.methods.lloyd import LloydOptions, lloyd_step
from daskseed.methods.solution import Solution
from daskseed.methods.update import centers_of_members, member_quota
from daskseed.summaries.step import StepSummary
from daskseed.summaries.strata import Strata


def grow(job: Job, old: Solution, options: LloydOptions) -> Solution:
    """The new centres, with the cost and labels of the new rows, and the clusters of all. One with no new row stays."""
    k = len(old.centers)
    space = job.space
    quota, member_bytes = member_quota(job, k, options.center, options.cluster_sample_size)
    # A cluster's earlier rows add up to its centre times this. On the sphere, their cosines with it add up to this.
    masses = np.maximum(old.weights - old.costs, 0) if space.on_sphere else old.weights
    centers = old.centers
    last_cost = np.inf
    for number in itertools.count():
        members = Strata(quota, k, job.random.child("members")) if quota else None
        step, now = lloyd_step(job, centers, number, members, member_bytes, options, job.read)
        following, sketch = _next_centers(job, old, masses, step, members, options.center)
        is_within_tol = abs(last_cost - now.cost) <= options.tol * now.cost
        if is_within_tol or number == options.max_iter or np.array_equal(following, centers):
            break
        centers = following
        last_cost = now.cost
    costs = old.costs + masses * paired_costs(space.embed(old.centers), space.embed(centers), space.norm) + now.costs
    return replace(now, sizes=old.sizes + now.sizes, weights=old.weights + now.weights, costs=costs, sketch=sketch)


def _next_centers(
    job: Job, old: Solution, masses: np.ndarray, step: StepSummary, members: Strata | None, kind: str
) -> tuple[np.ndarray, np.ndarray | None]:
    space = job.space
    sketch = None
    if members is None or step.members is None:
        sums = np.asarray(step.totals.sums + masses[:, None] * space.embed(old.centers))
        centers = space.restore(space.project(means(sums, step.totals.weights + masses)))
    else:
        # On the sphere, medians are taken of points.
        places = space.embed(old.centers) if space.on_sphere and kind == "median" else old.centers
        sketch = point_sketch(places, old.weights) if old.sketch is None else old.sketch.copy()
        centers = centers_of_members(job, step.members, members, kind, sketch)
    stays = np.isnan(centers[:, 0]) | (step.totals.weights == 0)
    return np.where(stays[:, None], old.centers, centers).astype(old.centers.dtype), sketch
