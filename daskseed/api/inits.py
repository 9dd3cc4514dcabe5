"""What the estimator's `init` may be."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from daskseed.api.arguments import RandomState, check_centers, check_choice, check_method_options
from daskseed.api.dataset import Dataset
from daskseed.api.jobs import center_points
from daskseed.api.seeding import seed_for_cache
from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.kernels.keyed import Randomness, row_digests
from daskseed.methods.table import METHODS

_NAMES = {alias: name for name, method in METHODS.items() for alias in (name, method.other_name) if alias}
# A seeding function takes these from the fit, as it would from the arguments of a call.
_FROM_THE_FIT = ("metric", "sample_weight", "random_state", "progress", "memory_budget")


class Start(NamedTuple):
    function: Callable[[Job], np.ndarray]  # gives centres in the data's units
    name: str  # by which a checkpoint recognises it


def own_method(init: Any) -> tuple[str, dict[str, Any]] | None:
    """If `init` is one of our methods, by name or as a function, its name and the options that are bound to it."""
    if isinstance(init, str):
        return init, {}
    if isinstance(init, functools.partial) and not init.args and (inner := own_method(init.func)):
        return inner[0], inner[1] | init.keywords
    is_ours = callable(init) and (getattr(init, "__module__", None) or "").startswith("daskseed.")
    return (init.__name__, {}) if is_ours and getattr(init, "__name__", None) in METHODS else None


def own_seed(init: Any, data: Dataset) -> RandomState:
    """The random state that is bound to one of our methods, or else that of its cache."""
    _, bound = own_method(init) or (None, {})
    return seed_for_cache(bound.get("cache"), bound.get("random_state"), data)


def resolve_init(init: Any, X: Any, job: Job, k: int, seed_options: Mapping[str, Any], max_size: float | None) -> Start:
    """`seed_options` are the estimator's parameters that only ``init="seed"`` takes, where they are given."""
    name, bound = own_method(init) or (None, {})
    if seed_options and name != "seed":
        option, value = next(iter(seed_options.items()))
        raise ArgumentError(f'{option}={value} applies to init="seed" alone; leave it out.')
    if name is not None:
        return _method_start(name, bound, seed_options, job, k, max_size)

    def checked(centers: Any) -> np.ndarray:
        rows = check_centers("init", centers, job.source)
        center_points(job, rows, "init")
        if len(rows) != k:
            raise ArgumentError(f"init has {len(rows)} centres, but n_clusters={k}; make them agree.")
        return job.space.as_centers(rows.astype(job.source.dtype))

    def call(job: Job) -> np.ndarray:
        return checked(init(X, k, random_state=np.random.RandomState(job.random.key % 2**32)))

    if callable(init):
        return Start(call, f"the function {getattr(init, '__qualname__', type(init).__name__)}")
    centers = checked(init)
    digest = Randomness(0).child(row_digests(centers).tolist()).key % 2**64
    return Start(lambda job: centers, f"centres with digest {digest:x}")


def _method_start(
    name: str, bound: dict[str, Any], seed_options: Mapping[str, Any], job: Job, k: int, max_size: float | None
) -> Start:
    method = METHODS[_NAMES[check_choice("init", name, _NAMES)]]
    if bound.get("metric", job.space.metric) != job.space.metric:
        raise ArgumentError(
            f"init has metric={bound['metric']!r}, but the fit has {job.space.metric!r}; make them agree."
        )
    if "sample_weight" in bound and job.weights.source is None:
        raise ArgumentError("init takes its sample_weight from the fit; give it there, and not in functools.partial.")
    if unknown := set(bound) - {*method.options, *_FROM_THE_FIT}:
        raise ArgumentError(f"init gives {name} the option {min(unknown)}, which it does not take; leave it out.")
    own = {option: value for option, value in bound.items() if option in method.options}
    options = check_method_options(own | dict(seed_options))
    options |= {"max_size": max_size} if name == "seed" else {}
    shown = "".join(f", {option}={value}" for option, value in sorted(own.items()))
    return Start(lambda job: method.run(job, k, **options).centers, name + shown)
