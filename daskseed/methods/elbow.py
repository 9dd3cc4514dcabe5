"""The cost for each k, from one shared sample."""

import logging
from collections.abc import Sequence

import numpy as np

from daskseed.engine.job import Job
from daskseed.engine.progress import ignore
from daskseed.local.clustering import Clustering
from daskseed.local.solver import solve
from daskseed.methods.seed import cluster_a_sample

logger = logging.getLogger("daskseed")

# Each k builds on the one before, so it needs a part of the effort of a fresh start.
_EFFORT = 0.25


def elbow(job: Job, ks: Sequence[int], sample_size: int | None) -> tuple[list[np.ndarray], np.ndarray]:
    """For each of the ascending ks: the centres as points, and their cost on the sample."""
    largest = cluster_a_sample(job, ks[-1], sample_size)
    centers = []
    costs = []
    clustering: Clustering | None = None
    with job.bar("clustering for each k", len(ks)) as advance:
        for k in ks:
            # A long way from the last k is a fresh start in all but name.
            effort = _EFFORT if clustering and k <= 1.25 * len(clustering) + 1 else 1.0
            clustering = solve(largest.sample, k, job.random.child("elbow", k), ignore, clustering, effort)
            if k == ks[-1] and largest.cost < clustering.cost:
                clustering = largest
            centers.append(clustering.centers)
            costs.append(clustering.cost)
            advance(1)
    return centers, np.array(costs)


def sharpest_bend(ks: np.ndarray, costs: np.ndarray) -> int:
    """The k furthest below the line between the curve's ends, on logarithmic axes.

    Data without groups gives a power law, which is straight on those axes. If no k is below the
    line, the answer is the largest.
    """
    if not costs.all():
        return int(ks[np.argmin(costs)])
    x = np.log(ks)
    y = np.log(costs)
    depths = np.interp(x, x[[0, -1]], y[[0, -1]]) - y
    if depths.max() > 1e-9:
        return int(ks[np.argmax(depths)])
    logger.warning(
        "The curve has no bend between k=%d and k=%d, so best_k is just the largest; widen the range.", *ks[[0, -1]]
    )
    return int(ks[-1])
