"""The seeding functions whose centres are fitted, and so are not rows of the data."""

from typing import Any

import numpy as np

from daskseed.api.arguments import RandomState, check_count, check_number
from daskseed.api.docstrings import with_shared_docs
from daskseed.api.problems import pose, report
from daskseed.methods import parallel
from daskseed.methods import seed as seed_method


@with_shared_docs
def seed(
    X: Any,
    k: int,
    *,
    sample_size: int | None = None,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
) -> np.ndarray:
    """Centres about as good as those of a converged k-means, in one read.

    The read collects a weighted sample, on which the driver solves k-means. If the sample shows
    that it may have missed small groups, a second read follows, and the ``daskseed`` logger says so.

    Parameters
    ----------
    {X}
    {k}
    sample_size : int, optional
        The rows in the sample; more take longer and give better centres. The default is
        ``max(300 * k, 20_000)``, or as many as fit in ``memory_budget``. Data that fits is used whole.
    {shared}

    Returns
    -------
    numpy.ndarray of shape (k, d)

    Examples
    --------
    >>> import daskseed
    >>> sorted(daskseed.seed([[0], [1], [10], [11]], 2).tolist())
    [[0.5], [10.5]]
    """
    k, size = check_count("k", k), None if sample_size is None else check_count("sample_size", sample_size)
    problem = pose(X, sample_weight, metric, random_state, progress, memory_budget)
    problem.check_k(k)
    centers = problem.scan.space.restore(seed_method.seed(problem, k, size).centers)
    report("seed", problem)
    return centers


@with_shared_docs
def kmeans_parallel(
    X: Any,
    k: int,
    *,
    oversampling: float = 2.0,
    rounds: int = 5,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
) -> np.ndarray:
    """k-means‖ as Bahmani et al. give it: a read for each round, and one to weigh the candidates.

    Parameters
    ----------
    {X}
    {k}
    oversampling : float, default 2.0
        A round picks about ``oversampling * k`` candidates.
    rounds : int, default 5
        More follow only while there are fewer than k candidates.
    {shared}

    Returns
    -------
    numpy.ndarray of shape (k, d)

    Examples
    --------
    >>> import daskseed
    >>> sorted(daskseed.kmeans_parallel([[0], [1], [10], [11]], 2).tolist())
    [[0.5], [10.5]]
    """
    k, rounds = check_count("k", k), check_count("rounds", rounds)
    oversampling = check_number("oversampling", oversampling, least=0.1)
    problem = pose(X, sample_weight, metric, random_state, progress, memory_budget)
    problem.check_k(k)
    centers = problem.scan.space.restore(parallel.kmeans_parallel(problem, k, oversampling, rounds))
    report("kmeans_parallel", problem)
    return centers
