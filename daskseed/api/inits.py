"""What the estimator's `init` may be."""

from collections.abc import Callable
from typing import Any

import numpy as np

from daskseed.api.arguments import check_centers, check_choice, check_count
from daskseed.api.problems import center_points
from daskseed.engine.scan import Scan
from daskseed.errors import ArgumentError
from daskseed.kernels.keyed import Randomness, row_digests
from daskseed.methods.problem import Problem
from daskseed.methods.starts import STARTS


def by_name(init: Any) -> Any:
    """Our own functions go by name, so that they get the fit's metric and weights."""
    ours = callable(init) and getattr(init, "__module__", "").startswith("daskseed.") and init.__name__ in STARTS
    return init.__name__ if ours else init


def resolve_init(
    init: Any, X: Any, scan: Scan, k: int, n_init: int, sample_size: Any
) -> tuple[Callable[[Problem], np.ndarray], str]:
    """A function that gives starting centres, and a name by which a checkpoint can recognise it."""
    init = by_name(init)
    options = {} if sample_size is None else {"sample_size": check_count("sample_size", sample_size)}
    if options and not (isinstance(init, str) and init == "seed"):
        raise ArgumentError(f'sample_size={sample_size} applies to init="seed" alone; leave it out.')
    if isinstance(init, str):
        method = STARTS[check_choice("init", init, STARTS)]
        return lambda problem: method(problem, k, **options), init

    def checked(centers: Any) -> np.ndarray:
        center_points(scan, centers, "init")
        rows = check_centers("init", centers, scan.source).astype(scan.source.dtype)
        if len(rows) != k:
            raise ArgumentError(f"init has {len(rows)} centres, but n_clusters={k}; make them agree.")
        return scan.space.restore(scan.space.embed(rows)) if scan.space.metric.spherical else rows

    if callable(init):

        def call(problem: Problem) -> np.ndarray:
            return checked(init(X, k, random_state=np.random.RandomState(problem.random.key % 2**32)))

        return call, f"the function {getattr(init, '__qualname__', type(init).__name__)}"
    if n_init > 1:
        raise ArgumentError(f"n_init={n_init} would repeat one run, because init gives the centres; use n_init=1.")
    centers = checked(init)
    return (
        lambda problem: centers,
        f"centres with digest {Randomness(0).child(row_digests(centers).tolist()).key % 2**64:x}",
    )
