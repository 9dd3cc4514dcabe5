"""The seeding functions that pick rows of the data."""

import os
from typing import Any, TypeAlias

from daskseed.api.arguments import RandomState, check_count
from daskseed.api.docstrings import with_shared_docs
from daskseed.api.problems import pose, report
from daskseed.local.chosen import Chosen
from daskseed.methods import afkmc2 as afkmc2_method
from daskseed.methods import kmc2 as kmc2_method
from daskseed.methods import kmpp as kmpp_method
from daskseed.methods.problem import Problem

Seeds: TypeAlias = Any
"""The centres, or with ``return_indices=True`` a tuple of the centres and their row numbers."""


def _finish(method: str, problem: Problem, chosen: Chosen, return_indices: bool) -> Seeds:
    report(method, problem)
    return (chosen.rows, chosen.numbers) if return_indices else chosen.rows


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
) -> Seeds:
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
    k = check_count("k", k)
    problem = pose(X, sample_weight, metric, random_state, progress, memory_budget)
    problem.check_k(k)
    return _finish("kmpp", problem, kmpp_method.kmpp(problem, k), return_indices)


@with_shared_docs
def kmc2(
    X: Any,
    k: int,
    m: int = 200,
    *,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
    return_indices: bool = False,
) -> Seeds:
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
    k, m = check_count("k", k), check_count("m", m)
    problem = pose(X, sample_weight, metric, random_state, progress, memory_budget)
    problem.check_k(k)
    return _finish("kmc2", problem, kmc2_method.kmc2(problem, k, m), return_indices)


@with_shared_docs
def afkmc2(
    X: Any,
    k: int,
    m: int = 200,
    *,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
    return_indices: bool = False,
) -> Seeds:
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
    k, m = check_count("k", k), check_count("m", m)
    problem = pose(X, sample_weight, metric, random_state, progress, memory_budget)
    problem.check_k(k)
    return _finish("afkmc2", problem, afkmc2_method.afkmc2(problem, k, m), return_indices)


@with_shared_docs
def afkmc2_c(
    X: Any,
    k: int,
    m: int = 200,
    *,
    cache: str | os.PathLike[str] | None = None,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
    return_indices: bool = False,
) -> Seeds:
    """AFK-MC² with cached distances. It gives the same centres as `afkmc2`.

    A row that is proposed again is measured only against the centres added since.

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
    k, m = check_count("k", k), check_count("m", m)
    problem = pose(X, sample_weight, metric, seed_for_cache(cache, random_state), progress, memory_budget)
    problem.check_k(k)
    distances = None
    if cache is not None:
        from daskseed.methods.cache import CachedDistances

        distances = CachedDistances(problem, cache)
    chosen = afkmc2_method.afkmc2(problem, k, m, remember=True, distances=distances)
    return _finish("afkmc2_c", problem, chosen, return_indices)


def seed_for_cache(cache: str | os.PathLike[str] | None, random_state: RandomState) -> RandomState:
    """The random state given, or else that of the cache, if there is one."""
    if cache is None or random_state is not None:
        return random_state
    from daskseed.methods.cache import read_record

    seed: int | None = (read_record(cache) or {}).get("random_state")
    return seed
