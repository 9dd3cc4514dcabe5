"""`proposal` and `inertia`: what one read can say about every row."""

import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from daskseed.api.arguments import RandomState
from daskseed.api.docstrings import with_shared_docs
from daskseed.api.jobs import center_points, finish, run_job
from daskseed.api.seeding import seed_for_cache
from daskseed.engine.job import Job, Purpose
from daskseed.search.centers import Centers
from daskseed.summaries.cost import Costs

if TYPE_CHECKING:
    import dask.array


@dataclass(frozen=True, eq=False)
class Proposal:
    """AFK-MC²'s proposal distribution.

    Attributes
    ----------
    center : numpy.ndarray of shape (d,)
        The first centre, c₁.
    index : int
        Its row number.
    distances : dask.array.Array of shape (n,)
        Each row's cost at c₁, before weighting: by default its squared distance. NaN if skipped.
    q : dask.array.Array of shape (n,)
        Each row's probability of being proposed. It sums to 1.
    """

    center: np.ndarray
    index: int
    distances: "dask.array.Array"
    q: "dask.array.Array"


@with_shared_docs
def proposal(
    X: Any,
    *,
    cache: str | os.PathLike[str] | None = None,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
) -> Proposal:
    """The distribution that `afkmc2` proposes from, for the same ``random_state``, in one read.

    Parameters
    ----------
    {X}
    cache : path, optional
        As in `afkmc2_c`. With it, the lazy arrays come from the cache; without it, computing them
        reads the data again.
    {shared}

    Returns
    -------
    Proposal

    Examples
    --------
    >>> import daskseed
    >>> sorted(daskseed.proposal([[0.0], [2.0]]).q.compute().tolist())
    [0.25, 0.75]
    """
    from daskseed.methods.proposal import lazy_proposal

    def work(job: Job, _: object) -> Proposal:
        chosen, distances, q = lazy_proposal(job, cache)
        finish("proposal", job)
        return Proposal(chosen.rows[0], int(chosen.row_indices[0]), distances, q)

    return run_job(
        work, X, sample_weight, metric, partial(seed_for_cache, cache, random_state), progress, memory_budget
    )


@with_shared_docs
def inertia(
    X: Any, centers: Any, *, sample_weight: Any = None, metric: str = "euclidean", progress: bool = False
) -> float:
    """The exact k-means cost of some centres, in one read.

    Parameters
    ----------
    {X}
    centers : array-like of shape (k, d)
    sample_weight : array-like of shape (n,), optional
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}, default "euclidean"
    progress : bool, default False

    Returns
    -------
    float
        The weighted sum of each row's cost at its nearest centre.

    Examples
    --------
    >>> import daskseed
    >>> daskseed.inertia([[0, 0], [3, 4]], [[0, 0]])
    25.0
    """

    def work(job: Job, _: object) -> float:
        return float(job.read(Costs([Centers(center_points(job, centers), job.space.norm)]))[0])

    return run_job(work, X, sample_weight, metric, progress=progress, purpose=Purpose.MEASURE)
