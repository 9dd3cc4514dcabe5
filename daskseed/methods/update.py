"""The second half of a Lloyd step: each cluster's new centre, from what the read found."""

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import DataError
from daskseed.kernels.keyed import first_of_each
from daskseed.kernels.rows import Rows, as_dense, is_sparse
from daskseed.local.centers import cluster_centers, means
from daskseed.local.sketches import point_sketch
from daskseed.methods.choosing import too_few_rows
from daskseed.summaries.sampling import SampledRows
from daskseed.summaries.step import StepSummary
from daskseed.summaries.strata import Strata
from daskseed.summaries.table import TABLE_BYTES_PER_ROW

_LEAST_MEMBERS = 32
_ROWS_TO_TEST_DISCRETE = 10_000
# Means are worked out this many values at a time, so that no copy of all the float64 sums is made.
_VALUES_AT_ONCE = 2**20


def member_quota(job: Job, k: int, center: str, cluster_sample_size: int) -> tuple[int, int]:
    """The rows that a step keeps for medians or modes, over all clusters, and their size in bytes."""
    if center == "mean":
        return 0, 0
    row_bytes = job.source.row_bytes + 2 * TABLE_BYTES_PER_ROW
    least = min(k * min(_LEAST_MEMBERS, cluster_sample_size), job.n_rows)
    job.budget.require(least * row_bytes, f'center="{center}" with k={k}', "use a smaller k")
    quota = min(k * cluster_sample_size, job.rows_in_budget)
    return quota, int(min(quota, job.n_rows) * row_bytes)


def next_centers(
    job: Job, centers: np.ndarray, step: StepSummary, members: Strata | None, kind: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """The centres after a step, in the data's units, and any sketch. The step has totals for every cluster."""
    totals = step.totals
    k, width = centers.shape
    sketch = None
    if kind == "mean" or members is None or step.members is None:
        middles = np.empty_like(centers)
        for part in np.array_split(np.arange(k), min(k, 1 + k * width // _VALUES_AT_ONCE)):
            own = means(as_dense(totals.sums[part]), totals.weights[part])
            middles[part] = job.space.restore(job.space.project(own))
    else:
        sketch = point_sketch(np.zeros_like(centers), np.zeros(k))
        middles = centers_of_members(job, step.members, members, kind, sketch).astype(centers.dtype)
    # A centre that costs nothing stays: the mean of equal rows could round away from them.
    stays = np.isnan(middles[:, 0]) | (totals.costs == 0)
    middles[stays] = centers[stays]

    empty = np.flatnonzero(totals.weights == 0)
    if len(empty):
        if not (step.costliest.costs > job.space.rounding_cost(centers.dtype)).any():
            raise too_few_rows(job, k, k - len(empty))
        spare = step.costliest.rows
        spare = as_dense(spare[first_of_each(spare)[: len(empty)]])
        middles[empty[: len(spare)]] = job.space.as_centers(spare)
    return middles, sketch


def centers_of_members(job: Job, sample: SampledRows, members: Strata, kind: str, sketch: np.ndarray) -> np.ndarray:
    """The median or mode of each cluster's sampled rows and of those in the `sketch`, which takes them in."""
    table = sample.table
    (labels,) = table.strata
    kept, chances = members.chances(sample.selections[0], table.weights, labels)
    picks = np.flatnonzero(kept)
    if kind == "mode" and not sketch[1].any():  # earlier rows have shown it, and a few new ones could not
        _require_discrete(job, table.rows)

    def middles(rows: Rows) -> np.ndarray:
        return cluster_centers(kind, rows, table.weights / chances, picks, labels[picks], sketch.shape[1], sketch)

    return job.space.medians(table.rows, middles) if kind == "median" else job.space.as_centers(middles(table.rows))


def _require_discrete(job: Job, rows: Rows) -> None:
    """A column is not discrete if it has fractions and most of its values occur once."""
    rows = rows[:: max(1, rows.shape[0] // _ROWS_TO_TEST_DISCRETE)]
    if is_sparse(rows):
        by_column = rows.tocsc()
        columns = np.split(by_column.data, by_column.indptr[1:-1])
    else:
        columns = list(rows.T)
    for j, values in enumerate(columns):
        if (values % 1).any() and 2 * (np.unique(values, return_counts=True)[1] == 1).sum() > rows.shape[0]:
            names = job.source.schema.columns
            raise DataError(
                f'center="mode" needs discrete data, but column {j if names is None else repr(names[j])} is '
                'continuous; round it, or use center="median".'
            )
