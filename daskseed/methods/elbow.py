"""The cost for each k, from one shared sample."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.local.clustering import Clustering
from daskseed.local.silhouette import silhouettes
from daskseed.local.solver import solve
from daskseed.methods.drawing import Drawn, SampleSpec
from daskseed.methods.samples import DriverSample, ShardedSample, Solved, draw_for_driver, prefers_shards
from daskseed.methods.seed import sample_rows, solve_a_sample
from daskseed.sharded.starts import LEAST_CENTERS

logger = logging.getLogger("daskseed")

# Each k builds on the one before, so it needs a part of the effort of a fresh start.
_EFFORT = 0.25
# Data without groups bends by less than this, in the logarithm of the cost, plus this share of the curve's fall.
_LEAST_BEND = 0.02
_LEAST_SHARE = 0.04


def elbow(job: Job, ks: Sequence[int], sample_size: int | None) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """For each of the ascending ks: the centres as points, their cost on the sample, and their silhouette."""
    size = sample_rows(job, ks[-1], sample_size, on_driver=True)
    sample, largest = solve_a_sample(job, ks[-1], size, 1, _draw)
    results = []
    with job.bar("clustering for each k", len(ks)) as advance:
        for k in ks:
            results.append(sample.next(replace(job, progress=False).branch("elbow", k), k))
            advance(1)
    results[-1] = min(results[-1], largest, key=lambda solved: solved.cost)
    centers = [solved.centers for solved in results]
    n_usable = job.n_rows - (job.report().skipped or 0)
    scores = silhouettes(sample.held.points, n_usable, centers, job.random.child("silhouette"))
    return centers, np.array([solved.cost for solved in results]), scores


@dataclass
class _Shared:
    """A sample on the driver, for which each k gets the solver that suits it."""

    held: DriverSample
    last: Clustering | None = None

    def __len__(self) -> int:
        return len(self.held)

    def solve(self, job: Job, k: int, effort: float) -> Solved:
        points = self.held.points
        if k < LEAST_CENTERS or not prefers_shards(job, k, len(self), effort):
            return self.held.solve(job, k, effort)
        part = {"points": points.points, "weights": points.weights}
        return ShardedSample.in_memory(job, k, part).solve(job, k, effort)

    def next(self, job: Job, k: int) -> Solved:
        """Solve for a larger k than the last."""
        if k >= LEAST_CENTERS and prefers_shards(job, k, len(self), 1):
            return self.solve(job, k, 1)
        # A long way from the last k is a fresh start in all but name.
        effort = _EFFORT if self.last and k <= 1.25 * len(self.last) + 1 else 1.0
        self.last = solve(self.held.points, k, job.random, start=self.last, effort=effort)
        return Solved.of(self.last)

    def drop(self) -> None:
        self.held.drop()


def _draw(job: Job, spec: SampleSpec) -> tuple[_Shared, Drawn]:
    held, drawn = draw_for_driver(job, spec)
    return _Shared(held), drawn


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
