"""Lloyd steps on the driver between two reads, so that a fit ends with its clusters settled.

Near a minimum the cost is flat, while the centres may creep on for a hundred steps. A read gives the exact totals
of the clusters, and a sample of the rows near their borders. Only rows that change cluster change the totals, so
the sample's error shrinks with the distance that is left to go.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskseed.engine.job import Job
from daskseed.kernels.costs import sum_by_label
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import Rows, as_dense
from daskseed.local.centers import means
from daskseed.search.threads import nearest_in_threads, search_work
from daskseed.summaries.borders import Borders
from daskseed.summaries.step import StepSummary
from daskseed.summaries.table import TABLE_BYTES_PER_ROW

_MOST_ROWS = 50_000
_MOST_BYTES = 2**25
# With fewer sampled rows for each centre the steps would follow noise.
LEAST_ROWS_PER_CENTER = 500
_MOST_STEPS = 300
_MOST_WORK = 1e10


class Settled(NamedTuple):
    centers: np.ndarray  # in the data's units
    moved_share: float  # of the weight, which is expected to change cluster on the way there


def border_quota(job: Job, k: int) -> tuple[int, int]:
    """The rows that a step keeps near the borders, and their size in bytes; none if they would be too few."""
    row_bytes = job.source.row_bytes + 2 * TABLE_BYTES_PER_ROW
    quota = min(_MOST_ROWS, int(min(_MOST_BYTES, job.budget.summary / 2) / row_bytes))
    if k == 1 or job.space.norm != SQUARES or quota < LEAST_ROWS_PER_CENTER * k:
        return 0, 0
    return quota, int(min(quota, job.n_rows) * row_bytes)


def _nearest(points: Rows, centers: np.ndarray) -> np.ndarray:
    return nearest_in_threads(points, centers, SQUARES).labels


def settle(
    job: Job,
    following: np.ndarray,
    step: StepSummary,
    members: Borders,
    label: Callable[[Rows, np.ndarray], np.ndarray | None] = _nearest,
) -> Settled:
    """Where further steps are expected to lead from `following`, the centres after this one.

    ``label(points, centers)`` gives the labels of each step, or None to stop.
    """
    space = job.space
    assert step.members is not None
    table = step.members.table
    weights = members.weights(step.members)
    first_labels = table.strata[0]
    points = space.embed(table.rows)

    k = len(following)
    sums = np.array(as_dense(step.totals.sums))
    totals = step.totals.weights.copy()
    labels = first_labels
    centers = following
    for _ in range(min(_MOST_STEPS, 1 + int(_MOST_WORK / search_work(points, len(table), k)))):
        found = label(points, space.embed(centers))
        if found is None:
            break
        moved = np.flatnonzero(found != labels)
        for own, signed in ((labels[moved], -weights), (found[moved], weights)):
            sum_by_label(points, moved, own, signed, sums)
            totals += np.bincount(own, signed[moved], k)
        labels = found
        # A cluster that loses most of its weight has gone further than the sample can follow.
        if label is _nearest and (not len(moved) or (totals < step.totals.weights / 4).any()):
            break
        middles = space.restore(space.project(means(sums, totals))).astype(centers.dtype)
        centers = np.where(np.isnan(middles), centers, middles)
    return Settled(centers, float(weights[labels != first_labels].sum() / totals.sum()))
