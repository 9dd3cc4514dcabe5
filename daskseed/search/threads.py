"""The nearest-centre search on all of the driver's cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from daskseed.kernels.rows import Rows, is_sparse
from daskseed.search.centers import Centers, Nearest

T = TypeVar("T")
U = TypeVar("U")

# A thread must have about 0.2 ms of work to be worth waking.
_LEAST_WORK = 1e7


@cache
def cores() -> int:
    """The cores that this process may use, within its affinity and its container's limit."""
    import joblib

    return int(joblib.cpu_count())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A pool for each process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(cores(), thread_name_prefix="daskseed")


def in_threads(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Call a function on each item, on all the cores."""
    return list(map(function, items) if len(items) < 2 else _pool(os.getpid()).map(function, items))


def search_work(points: Rows, count: int, k: int) -> float:
    """Roughly the time to search k centres for `count` of the points, in multiply-adds of the dense kernel.

    The constants were fitted to timings. Beyond the products, they stand for laying out the centres, transposing
    the rows, and taking each row's exact cost.
    """
    if is_sparse(points):
        return float((count * (8 * points.nnz / points.shape[0] + 16) + 64 * points.shape[1]) * k)
    return float(count * (points.shape[1] + 4) * (k + 24) + 256 * count)


def nearest_in_threads(points: Rows, centers: np.ndarray, norm: int, picks: np.ndarray | None = None) -> Nearest:
    return search_in_threads(points, Centers(centers, norm), picks)


def search_in_threads(points: Rows, search: Centers, picks: np.ndarray | None = None) -> Nearest:
    return Nearest(*in_shares(search.nearest, points, len(search), picks))


def in_shares(
    search: Callable[[Rows, np.ndarray], Sequence[np.ndarray]], points: Rows, k: int, picks: np.ndarray | None = None
) -> Sequence[np.ndarray]:
    """Share a search of k centres among threads. Each row's result is its own, so their number does not show in it."""
    picks = np.arange(points.shape[0]) if picks is None else picks
    shares = int(search_work(points, len(picks), k) / _LEAST_WORK)
    if shares < 2 or cores() < 2:
        return search(points, picks)
    own, *others = np.array_split(picks, min(shares, cores()))
    futures = [_pool(os.getpid()).submit(search, points, share) for share in others]
    parts = [search(points, own), *(future.result() for future in futures)]
    return list(map(np.concatenate, zip(*parts, strict=True)))
