"""`seed`: one read collects a weighted sample, and the driver solves k-means on it."""

import logging

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.kernels.centers import Centers
from daskseed.kernels.rows import like, stack
from daskseed.local.clustering import Clustering, Points
from daskseed.local.solver import PROGRESS_STEPS, solve
from daskseed.methods.by_weight import choose_first
from daskseed.methods.choosing import choosing, too_few_rows
from daskseed.methods.kmpp import kmpp
from daskseed.methods.table import Seeds
from daskseed.summaries.rings import ROW_BYTES, Anchors, RingSample

logger = logging.getLogger("daskseed")

_ROWS_PER_CENTER, _LEAST_ROWS = 300, 20_000
_LEAST_ROWS_PER_CENTER = 4
# The sample is blind if this many of its rows each stand for unseen rows that could cost as much as
# this many whole clusters.
_BLIND_ROWS, _BLIND_CLUSTERS = 20, 1.0


def sample_rows(job: Job, k: int, wanted: int | None) -> int:
    """The size of the sample. The default is capped by the budget; a size that was asked for must fit."""
    least, row_bytes = min(_LEAST_ROWS_PER_CENTER * k, job.n_rows), job.source.row_bytes + ROW_BYTES
    if wanted is None:
        job.budget.require(least * row_bytes, f"the smallest sample for k={k}, {least:,} rows,", "use a smaller k")
        return min(max(_ROWS_PER_CENTER * k, _LEAST_ROWS), int(job.budget.summary // row_bytes))
    if wanted < least:
        raise ArgumentError(f"sample_size={wanted} is too small for k={k}; use sample_size >= {least}.")
    job.budget.require(min(wanted, job.n_rows) * row_bytes, f"sample_size={wanted}", "use a smaller sample_size")
    return wanted


def cluster(job: Job, sample: Points, k: int) -> Clustering:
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
    sample, exposures = _draw(job.branch("first read"), size, k, first.points[0], None)
    if len(sample) < k:
        logger.info("The sample has only %d distinct rows for k=%d; reading again to look for more.", len(sample), k)
        centers = job.space.centers(kmpp(job, k).centers)
        anchors = Anchors(centers, np.ones(k))
    else:
        clustering = cluster(job, sample, k)
        if (exposures > _BLIND_CLUSTERS * clustering.cost / k).sum() < _BLIND_ROWS:
            return clustering
        logger.info("The sample may have missed small groups that lie close to large ones; making a second read.")
        centers = Centers(clustering.centers, job.space.norm)
        anchors = Anchors(
            centers, np.bincount(clustering.labels, sample.weights, k) * job.n_rows / sample.weights.sum()
        )
        del clustering
    del sample
    return cluster(job, _draw(job.branch("second read"), size, k, first.points[0], anchors)[0], k)


def _whole(job: Job) -> Points:
    table = job.collect()
    return Points.merged(job.space.embed(table.rows), table.weights, job.space)


def _draw(job: Job, size: int, k: int, first: np.ndarray, anchors: Anchors | None) -> tuple[Points, np.ndarray]:
    source = job.source
    read = RingSample(size, k, first, job.random, job.n_rows / source.plan.n_blocks, source.row_bytes, anchors)
    rows, weights, exposures = read.weigh(job.read(read))
    points = job.space.embed(rows)
    sample = Points.merged(points, weights, job.space)
    if anchors is not None and len(sample) < k:
        # The anchors are k distinct points. At next to no weight, they fill the sample up and move no centre.
        points = stack([sample.points, like(sample.points, anchors.centers.points)])
        sample = Points.merged(points, np.append(sample.weights, np.full(k, sample.weights.min() * 1e-9)), job.space)
    return sample, exposures
