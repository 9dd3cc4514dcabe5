"""`seed`: one read collects a weighted sample, on which k-means is solved."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from daskseed.engine.job import Job
from daskseed.engine.shelves import MemoryShelf, ShelfLostError
from daskseed.errors import ArgumentError
from daskseed.kernels.rows import Rows
from daskseed.methods.by_weight import choose_first
from daskseed.methods.choosing import choosing
from daskseed.methods.drawing import MOST_DOUBTFUL_ROWS, Drawn, SampleSpec, draw_held, sample_row_bytes
from daskseed.methods.kmpp import kmpp
from daskseed.methods.samples import Goal, Sample, can_shard, require_means, sampler, solve
from daskseed.methods.solution import Solution
from daskseed.methods.table import Seeds
from daskseed.search.centers import Centers
from daskseed.search.probing import probed
from daskseed.sharded.sharding import Shards
from daskseed.summaries.rings import Anchors

S = TypeVar("S", bound=Sample)

logger = logging.getLogger("daskseed")

_ROWS_PER_CENTER = 300
_LEAST_ROWS = 20_000
_LEAST_ROWS_PER_CENTER = 4
_LEAST_EVENNESS = 0.25
# Anchors only grade the rows, so beyond this many a rough search of them will do.
_MOST_EXACT_ANCHORS = 2048
_ANCHOR_PROBES = 3


def seed(
    job: Job,
    k: int,
    sample_size: int | None = None,
    effort: float = 1.0,
    balance: float = 0.0,
    max_size: float | None = None,
) -> Seeds:
    goal = Goal(effort, balance, max_size)
    if balance:
        require_means(job, "balance")
    size = sample_rows(job, k, sample_size, on_driver=not can_shard(job))

    def attempt(durable: bool) -> Seeds:
        with sampler(job, k, size, goal, durable) as draw:
            return Seeds(solve_a_sample(job, k, size, goal, draw)[1].centers)

    try:
        return attempt(durable=False)
    except ShelfLostError as error:
        logger.warning("Starting again, with the sample in the workers' memory, since %s", error)
    return attempt(durable=True)


def sample_rows(job: Job, k: int, wanted: int | None, on_driver: bool) -> int:
    """The size of the sample. If it must stay `on_driver`, the budget caps the default, and any other must fit."""
    least = min(_LEAST_ROWS_PER_CENTER * k, job.n_rows)
    if wanted is not None and wanted < least:
        raise ArgumentError(f"sample_size={wanted} is too small for k={k}; use sample_size >= {least}.")
    size = wanted or max(_ROWS_PER_CENTER * k, _LEAST_ROWS)
    if not on_driver:
        return size
    row_bytes = sample_row_bytes(job)
    if wanted is None:
        job.budget.require(least * row_bytes, f"the smallest sample for k={k}, {least:,} rows,", "use a smaller k")
        return min(size, int(job.budget.summary // row_bytes))
    job.budget.require(min(wanted, job.n_rows) * row_bytes, f"sample_size={wanted}", "use a smaller sample_size")
    return size


def draw_rows(job: Job, k: int, wanted: int | None) -> tuple[Rows, np.ndarray, int]:
    """A sample to keep: its rows in the data's units, their weights, and the size that it was to have."""
    size = sample_rows(job, k, wanted, on_driver=True)
    spec = SampleSpec(size, k, _first_point(job) if job.n_rows > size else None, as_rows=True)
    part, _ = draw_held(job.branch("first read"), spec, MemoryShelf(job.progress))
    # A whole table may be a view of the user's own array.
    return part["points"].copy(), part["weights"].copy(), size


def _first_point(job: Job) -> np.ndarray:
    with choosing(job, 1) as first:
        choose_first(job, first)
    return np.asarray(first.points[0])


def solve_a_sample(
    job: Job, k: int, size: int, goal: Goal, draw: Callable[[Job, SampleSpec], tuple[S, Drawn]]
) -> tuple[S, Solution]:
    """Draw a sample and solve it; and once more, if the first shows that it may have missed something."""
    if job.n_rows <= size:
        sample, _ = draw(job, SampleSpec(size, k))
        return sample, solve(job, sample, k, goal)

    spec = SampleSpec(size, k, _first_point(job))
    sample, drawn = draw(job.branch("first read"), spec)
    if len(sample) < k:
        logger.info("The sample has only %d distinct rows for k=%d; reading again to look for more.", len(sample), k)
        anchors = Anchors(Centers(job.space.embed(kmpp(job, k).centers), job.space.norm), np.ones(k), are_rows=True)
    else:
        solved = solve(job, sample, k, goal)
        if drawn.evenness < _LEAST_EVENNESS:
            logger.info("Most of the weight is in a small part of the data; making a second read.")
        elif (drawn.unseen_costs > solved.cost / k).sum() >= MOST_DOUBTFUL_ROWS:
            logger.info("The sample may have missed small groups that lie close to large ones; making a second read.")
        else:
            return sample, solved
        n_probe = _ANCHOR_PROBES if k > _MOST_EXACT_ANCHORS else None
        centers = probed(job.space.embed(solved.centers), job.space.norm, n_probe)
        anchors = Anchors(centers, solved.weights * job.n_rows / solved.weights.sum())
    # There is room for one sample at a time.
    if isinstance(sample, Shards):
        sample.shelf.drop(sample.parts)
    del sample
    sample, _ = draw(job.branch("second read"), replace(spec, anchors=anchors, bundle_weights=drawn.weights))
    return sample, solve(job, sample, k, goal)
