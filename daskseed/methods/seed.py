"""`seed`: one read collects a weighted sample, and the driver solves k-means on it."""

import logging

import numpy as np

from daskseed.engine.scan import Scan
from daskseed.errors import ArgumentError
from daskseed.kernels.rows import like, stack
from daskseed.local.clustering import Clustering, Points
from daskseed.local.solver import PROGRESS_STEPS, solve
from daskseed.methods.by_weight import choose_first
from daskseed.methods.kmpp import kmpp
from daskseed.methods.problem import Problem
from daskseed.summaries.rings import ROW_BYTES, Anchors, RingSample

logger = logging.getLogger("daskseed")

_ROWS_PER_CENTER, _LEAST_ROWS = 300, 20_000
_LEAST_ROWS_PER_CENTER = 4
# The sample is blind if this many of its rows each stand for unseen rows that could cost as much as
# this many whole clusters.
_BLIND_ROWS, _BLIND_CLUSTERS = 20, 1.0


def sample_rows(scan: Scan, k: int, wanted: int | None) -> int:
    """The size of the sample. The default is capped by the budget; a size that was asked for must fit."""
    least, row_bytes = min(_LEAST_ROWS_PER_CENTER * k, scan.n_rows), scan.source.row_bytes + ROW_BYTES
    if wanted is None:
        scan.budget.require(least * row_bytes, f"the smallest sample for k={k}, {least:,} rows,", "use a smaller k")
        return min(max(_ROWS_PER_CENTER * k, _LEAST_ROWS), int(scan.budget.summary // row_bytes))
    if wanted < least:
        raise ArgumentError(f"sample_size={wanted} is too small for k={k}; use sample_size >= {least}.")
    scan.budget.require(min(wanted, scan.n_rows) * row_bytes, f"sample_size={wanted}", "use a smaller sample_size")
    return wanted


def cluster(problem: Problem, sample: Points, k: int) -> Clustering:
    if len(sample) < k:
        raise problem.too_few_rows(k, len(sample))
    with problem.scan.bar("clustering the sample", PROGRESS_STEPS) as advance:
        clustering = solve(sample, k, problem.random.child("solve"), advance)
    if len(clustering) < k:  # the rest differ by less than float64 can square
        raise problem.too_few_rows(k, len(clustering))
    return clustering


def seed(problem: Problem, k: int, sample_size: int | None = None) -> Clustering:
    scan, size = problem.scan, sample_rows(problem.scan, k, sample_size)
    if scan.n_rows <= size:
        return cluster(problem, _whole(scan), k)

    with problem.choosing(1) as first:
        choose_first(problem, first)
    sample, exposures = _draw(problem.branch("first read"), size, k, first.points[0], None)
    if len(sample) < k:
        logger.info("The sample has only %d distinct rows for k=%d; reading again to look for more.", len(sample), k)
        centers = kmpp(problem, k).points
        anchors = Anchors(centers, np.ones(k))
    else:
        clustering = cluster(problem, sample, k)
        if (exposures > _BLIND_CLUSTERS * clustering.cost / k).sum() < _BLIND_ROWS:
            return clustering
        logger.info("The sample may have missed small groups that lie close to large ones; making a second read.")
        centers = clustering.centers
        anchors = Anchors(
            centers, np.bincount(clustering.labels, sample.weights, k) * scan.n_rows / sample.weights.sum()
        )
        del clustering
    del sample
    return cluster(problem, _draw(problem.branch("second read"), size, k, first.points[0], anchors)[0], k)


def _whole(scan: Scan) -> Points:
    table = scan.collect()
    return Points.merged(scan.space.embed(table.rows), table.weights, scan.space.metric)


def _draw(problem: Problem, size: int, k: int, first: np.ndarray, anchors: Anchors | None) -> tuple[Points, np.ndarray]:
    scan, source = problem.scan, problem.scan.source
    read = RingSample(size, k, first, problem.random, scan.n_rows / source.plan.n_blocks, source.row_bytes, anchors)
    rows, weights, exposures = read.weigh(scan.read(read))
    points = scan.space.embed(rows)
    sample = Points.merged(points, weights, scan.space.metric)
    if anchors is not None and len(sample) < k:
        # The anchors are k distinct points. At next to no weight, they fill the sample up and move no centre.
        points = stack([sample.points, like(sample.points, anchors.points)])
        sample = Points.merged(
            points, np.append(sample.weights, np.full(k, sample.weights.min() * 1e-9)), scan.space.metric
        )
    return sample, exposures
