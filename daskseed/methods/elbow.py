"""The cost for each k, from one shared sample."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.local.silhouette import silhouettes
from daskseed.methods.samples import Goal, draw_for_driver, prefers_shards, solve
from daskseed.methods.seed import sample_rows, solve_a_sample

logger = logging.getLogger("daskseed")

# Each k builds on the one before, so it needs a part of the effort of a fresh start.
_EFFORT = 0.25
# Data without groups bends by less than this, in the logarithm of the cost, plus this share of the curve's fall.
_LEAST_BEND = 0.02
_LEAST_SHARE = 0.04


def elbow(job: Job, ks: Sequence[int], sample_size: int | None) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """For each of the ascending ks: the centres, their cost on the sample, and their silhouette."""
    size = sample_rows(job, ks[-1], sample_size, on_driver=True)
    sample, largest = solve_a_sample(job, ks[-1], size, Goal(), draw_for_driver)
    results = []
    last = None
    with job.bar("clustering for each k", len(ks)) as advance:
        for k in ks:
            # A long way from the last k is a fresh start in all but name, and so is any on shards.
            is_near = last is not None and k <= 1.25 * len(last) + 1 and not prefers_shards(job, k, len(sample), Goal())
            own = replace(job, progress=False).branch("elbow", k)
            results.append(solve(own, sample, k, Goal(_EFFORT if is_near else 1.0), last))
            last = results[-1].centers
            advance(1)
    results[-1] = min(results[-1], largest, key=lambda solved: solved.cost)
    centers = [solved.centers for solved in results]
    n_usable = job.n_rows - (job.report().skipped or 0)
    scores = silhouettes(sample, n_usable, list(map(job.space.embed, centers)), job.random.child("silhouette"))
    return centers, np.array([solved.cost for solved in results]), scores


def sharpest_bend(ks: np.ndarray, costs: np.ndarray) -> int | None:
    """The k furthest below the line between the curve's ends, on logarithmic axes, if any is clearly below it.

    Data without groups gives a power law, which is straight on those axes.
    """
    if not costs.all():
        return int(ks[np.argmin(costs)])
    x = np.log(ks)
    y = np.log(costs)
    depths = np.interp(x, x[[0, -1]], y[[0, -1]]) - y
    if depths.max() > _LEAST_BEND + _LEAST_SHARE * (y[0] - y[-1]):
        return int(ks[np.argmax(depths)])
    logger.warning(
        "The curve has no bend between k=%d and k=%d: widen the range, or the data has no groups.", *ks[[0, -1]]
    )
    return None
