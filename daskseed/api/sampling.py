"""`sample`."""

from typing import Any

from daskseed.api.arguments import RandomState, check_count
from daskseed.api.dataset import Dataset
from daskseed.api.docstrings import with_shared_docs
from daskseed.api.jobs import check_k, finish, run_job
from daskseed.api.merging import sample_of
from daskseed.api.sampled import Sample
from daskseed.engine.job import Job, Report


@with_shared_docs
def sample(
    X: Any,
    k: int,
    *,
    sample_size: int | None = None,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
) -> Sample:
    """Keep the one read of `seed`, so that `seed`, `elbow` and the plots need no other.

    Parameters
    ----------
    X : path, URL, array, Dataset, Sample, or a list of samples and data
        A list is merged: its data is read as the samples' was, and the result is a sample of all of it.
    k : int
        The most centres that the sample is for.
    sample_size : int, optional
        As in `seed`. The sample must fit in ``memory_budget``.
    {shared}

    Returns
    -------
    Sample

    Examples
    --------
    >>> import daskseed
    >>> monday = daskseed.sample([[0], [1]], 2)
    >>> sorted(daskseed.seed([monday, [[10], [11]]], 2).tolist())
    [[0.5], [10.5]]
    """
    shared = {"sample_weight": sample_weight, "metric": metric, "progress": progress, "memory_budget": memory_budget}
    return run_sample(X, k, sample_size, random_state, **shared)[0]


def run_sample(
    X: Any, k: int, sample_size: int | None = None, random_state: RandomState = None, **shared: Any
) -> tuple[Sample, Report]:
    k = check_count("k", k)
    size = None if sample_size is None else check_count("sample_size", sample_size)

    def work(job: Job, data: Dataset) -> tuple[Sample, Report]:
        check_k(job, data, k, needs_rows=False)
        return sample_of(job, data, k, size), finish("sample", job)

    return run_job(work, X, random_state=random_state, sample_size=size, **shared)
