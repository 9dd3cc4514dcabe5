"""`seed`: one read collects a weighted sample, and the driver solves k-means on it."""

import logging

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.kernels.centers import Centers
from daskseed.kernels.rows import like, stack
from daskseed.local.clustering import Clustering
from daskseed.local.solver import PROGRESS_STEPS, solve
from daskseed.local.weighted_sample import WeightedSample
from daskseed.methods.by_weight import choose_first
from daskseed.methods.choosing import choosing, too_few_rows
from daskseed.methods.kmpp import kmpp
from daskseed.methods.table import Seeds
from daskseed.summaries.rings import SAMPLE_BYTES_PER_ROW, Anchors, RingSample

logger = logging.getLogger("daskseed")

_ROWS_PER_CENTER = 300
_LEAST_ROWS = 20_000
_LEAST_ROWS_PER_CENTER = 4
# A sampled row stands for others that were not kept. If their cost at the anchors exceeds that of an average cluster, a
# group that deserves a centre could hide among them. This many such rows call for a second read, with finer anchors.
_MOST_DOUBTFUL_ROWS = 20
_NEGLIGIBLE_WEIGHT = 1e-9  # as a share of the least


def sample_rows(job: Job, k: int, wanted: int | None) -> int:
    """The size of the sample. The default is capped by the budget; a size that was asked for must fit."""
    least = min(_LEAST_ROWS_PER_CENTER * k, job.n_rows)
    row_bytes = job.source.row_bytes + SAMPLE_BYTES_PER_ROW
    if wanted is None:
        job.budget.require(least * row_bytes, f"the smallest sample for k={k}, {least:,} rows,", "use a smaller k")
        return min(max(_ROWS_PER_CENTER * k, _LEAST_ROWS), int(job.budget.summary // row_bytes))
    if wanted < least:
        raise ArgumentError(f"sample_size={wanted} is too small for k={k}; use sample_size >= {least}.")
    job.budget.require(min(wanted, job.n_rows) * row_bytes, f"sample_size={wanted}", "use a smaller sample_size")
    return wanted


def cluster(job: Job, sample: WeightedSample, k: int) -> Clustering:
    if len(sample) < k:
        raise too_few_rows(job, k, len(sample))
    with job.bar("clustering the sample", PROGRESS_STEPS) as advance:
        clustering = solve(sample, k, job.random.child("solve"), advance)
    if len(clustering) < k:  # the rest differ by less than float64 can square
        raise too_few_rows(job, k, len(clustering))
    return clustering


def seed(job: Job, k: int, sample_size: int | None = None) -> Seeds:
    return Seeds(job.space.restore(cluster_a_sample(job, k, sample_size).centers))


def cluster_a_sample(job: Job, k: int, sample_size: int | None) -> Clustering:
    size = sample_rows(job, k, sample_size)
    if job.n_rows <= size:
        return cluster(job, _whole(job), k)

    with choosing(job, 1) as first:
        choose_first(job, first)
    sample, unseen_costs = _draw(job.branch("first read"), size, k, first.points[0], None)
    if len(sample) < k:
        logger.info("The sample has only %d distinct rows for k=%d; reading again to look for more.", len(sample), k)
        centers = job.space.centers(kmpp(job, k).centers)
        anchors = Anchors(centers, np.ones(k))
    else:
        clustering = cluster(job, sample, k)
        if (unseen_costs > clustering.cost / k).sum() < _MOST_DOUBTFUL_ROWS:
            return clustering
        logger.info("The sample may have missed small groups that lie close to large ones; making a second read.")
        centers = Centers(clustering.centers, job.space.norm)
        anchors = Anchors(
            centers, np.bincount(clustering.labels, sample.weights, k) * job.n_rows / sample.weights.sum()
        )
        del clustering  # the budget holds one sample at a time
    del sample
    return cluster(job, _draw(job.branch("second read"), size, k, first.points[0], anchors)[0], k)


def _whole(job: Job) -> WeightedSample:
    table = job.collect()
    return WeightedSample.merged(job.space.embed(table.rows), table.weights, job.space)


def _draw(job: Job, size: int, k: int, first: np.ndarray, anchors: Anchors | None) -> tuple[WeightedSample, np.ndarray]:
    source = job.source
    read = RingSample(size, k, first, job.random, job.n_rows / source.plan.n_blocks, source.row_bytes, anchors)
    rows, weights, unseen_costs = read.weigh(job.read(read))
    points = job.space.embed(rows)
    sample = WeightedSample.merged(points, weights, job.space)
    if anchors is not None and len(sample) < k:
        # The anchors are k distinct points. At next to no weight, they fill the sample up and move no centre.
        points = stack([sample.points, like(sample.points, anchors.centers.points)])
        sample = WeightedSample.merged(
            points, np.append(sample.weights, np.full(k, sample.weights.min() * _NEGLIGIBLE_WEIGHT)), job.space
        )
    return sample, unseen_costs
