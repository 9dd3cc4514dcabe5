"""The seeding functions."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from daskseed.api.arguments import RandomState, check_count, check_method_options
from daskseed.api.dataset import Dataset
from daskseed.api.docstrings import with_shared_docs
from daskseed.api.features import Features
from daskseed.api.jobs import check_k, finish, run_job
from daskseed.engine.job import Job, Report
from daskseed.methods.table import CHAIN_LENGTH, METHODS, Seeds

CentersOrPair: TypeAlias = Any
"""The centres, or with ``return_indices=True`` a tuple of the centres and their row numbers."""

_SHARED = ("sample_weight", "metric", "random_state", "progress", "memory_budget")


def run_method(name: str, arguments: Mapping[str, Any]) -> tuple[Seeds, Features, Report]:
    """Check a seeding function's arguments, and run its method."""
    method = METHODS[name]
    k = check_count("k", arguments["k"])
    options = check_method_options({option: arguments[option] for option in method.options if option in arguments})
    shared: dict[str, Any] = {"random_state": None} | {
        option: arguments[option] for option in _SHARED if option in arguments
    }
    shared["random_state"] = partial(seed_for_cache, options.get("cache"), shared["random_state"])

    def work(job: Job, data: Dataset) -> tuple[Seeds, Features, Report]:
        check_k(job, data, k)
        return method.run(job, k, **options), data.features(job), finish(name, job)

    return run_job(work, arguments["X"], **shared)


def _seeds(name: str, X: Any, k: int, shared: tuple[Any, ...], return_indices: bool = False, **options: Any) -> Any:
    """`shared` has the arguments that every method takes, in the order of `_SHARED`."""
    seeds, *_ = run_method(name, {"X": X, "k": k} | dict(zip(_SHARED, shared, strict=True)) | options)
    return (seeds.centers, seeds.row_indices) if return_indices else seeds.centers


@with_shared_docs
def seed(
    X: Any,
    k: int,
    *,
    sample_size: int | None = None,
    effort: float = 1.0,
    balance: float = 0.0,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
) -> np.ndarray:
    """Centres about as good as those of a converged k-means, in one read.

    The read collects a weighted sample, on which k-means is solved. If the sample shows
    that it may have missed small groups, a second read follows, and the ``daskseed`` logger says so.

    Parameters
    ----------
    {X}
    {k}
    sample_size : int, optional
        The rows in the sample; more take longer and give better centres. The default is
        ``max(300 * k, 20_000)``; data with no more rows is used whole. A sample that is larger than
        ``memory_budget`` allows goes to scratch space. For sparse rows, "manhattan" and "chebyshev",
        the budget caps the default instead.
    effort : float, default 1.0
        0 gives the fastest sensible answer, and more than 1 goes on improving it.
    balance : float, default 0.0
        From 0, for the least cost, to 1, for clusters of even size when each row goes to its nearest centre.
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
    shared = (sample_weight, metric, random_state, progress, memory_budget)
    return _seeds("seed", X, k, shared, sample_size=sample_size, effort=effort, balance=balance)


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
    shared = (sample_weight, metric, random_state, progress, memory_budget)
    return _seeds("kmeans_parallel", X, k, shared, oversampling=oversampling, rounds=rounds)


@with_shared_docs
def kmpp(
    X: Any,
    k: int,
    *,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
    return_indices: bool = False,
) -> CentersOrPair:
    """Exact k-means++, usually in one to three reads.

    Parameters
    ----------
    {X}
    {k}
    {shared}
    {picked}

    Examples
    --------
    >>> import daskseed
    >>> sorted(daskseed.kmpp([[0, 0], [0, 0], [9, 9]], 2).tolist())
    [[0.0, 0.0], [9.0, 9.0]]
    """
    shared = (sample_weight, metric, random_state, progress, memory_budget)
    return _seeds("kmpp", X, k, shared, return_indices)


@with_shared_docs
def kmc2(
    X: Any,
    k: int,
    m: int = CHAIN_LENGTH,
    *,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
    return_indices: bool = False,
) -> CentersOrPair:
    """K-MC²: Markov chains over rows drawn by weight. It reads only the chunks that hold those rows.

    Parameters
    ----------
    {X}
    {k}
    {m}
    {shared}
    {picked}

    Examples
    --------
    >>> import daskseed
    >>> sorted(daskseed.kmc2([[0, 0], [0, 0], [9, 9]], 2).tolist())
    [[0.0, 0.0], [9.0, 9.0]]
    """
    shared = (sample_weight, metric, random_state, progress, memory_budget)
    return _seeds("kmc2", X, k, shared, return_indices, m=m)


@with_shared_docs
def afkmc2(
    X: Any,
    k: int,
    m: int = CHAIN_LENGTH,
    *,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
    return_indices: bool = False,
) -> CentersOrPair:
    """AFK-MC²: close to k-means++, in one read. The result does not depend on the chunking.

    Parameters
    ----------
    {X}
    {k}
    {m}
    {shared}
    {picked}

    Examples
    --------
    >>> import daskseed
    >>> centers, rows = daskseed.afkmc2([[0, 0], [9, 9]], 2, return_indices=True)
    >>> sorted(rows.tolist())
    [0, 1]
    """
    shared = (sample_weight, metric, random_state, progress, memory_budget)
    return _seeds("afkmc2", X, k, shared, return_indices, m=m)


@with_shared_docs
def afkmc2_c(
    X: Any,
    k: int,
    m: int = CHAIN_LENGTH,
    *,
    cache: str | os.PathLike[str] | None = None,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
    return_indices: bool = False,
) -> CentersOrPair:
    """AFK-MC² with cached distances. It gives the same centres as `afkmc2`.

    Parameters
    ----------
    {X}
    {k}
    {m}
    cache : path, optional
        A Zarr store for every row's distance to the first centre. The first call writes it. Later
        calls, with any ``k`` and ``m``, read only the chunks that hold their candidates, and take
        the cache's seed if ``random_state`` is None.
    {shared}
    {picked}

    Examples
    --------
    >>> import daskseed
    >>> daskseed.afkmc2_c([[0, 0], [1, 1], [9, 9]], 2).shape
    (2, 2)
    """
    shared = (sample_weight, metric, random_state, progress, memory_budget)
    return _seeds("afkmc2_c", X, k, shared, return_indices, m=m, cache=cache)


def seed_for_cache(cache: str | os.PathLike[str] | None, random_state: RandomState, data: Dataset) -> RandomState:
    """The random state given, or else that of the cache, if there is one."""
    if cache is None or random_state is not None:
        return random_state
    from daskseed.methods.cache import read_record

    seed: int | None = (read_record(data.source.origin.beside(cache)) or {}).get("random_state")
    return seed
