"""Turning the shared arguments into a job for the methods."""

import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np

from daskseed.api import merging
from daskseed.api.arguments import RandomState, check_budget, check_centers, check_metric, check_seed
from daskseed.api.dataset import Dataset
from daskseed.api.reading import open_dataset
from daskseed.engine.job import Job, Purpose, Report
from daskseed.engine.scheduler import with_known_length
from daskseed.engine.weights import Weights
from daskseed.errors import ArgumentError, MismatchError
from daskseed.kernels.keyed import Randomness
from daskseed.methods import choosing
from daskseed.sources.source import Source
from daskseed.sources.weights import open_weights

T = TypeVar("T")

logger = logging.getLogger("daskseed")


def open_job(
    X: Any,
    sample_weight: Any = None,
    metric: str = "euclidean",
    random_state: RandomState | Callable[[Dataset], RandomState] = 0,
    progress: bool = False,
    memory_budget: int | str | None = None,
    *,
    purpose: Purpose = Purpose.FIT,
    sample_size: int | None = None,
    is_fresh: bool = False,
) -> tuple[Job, Dataset]:
    """Check the shared arguments, and open the data and its weights. A list with samples becomes one sample.

    A `Dataset` is checked against its files, unless it `is_fresh`.
    """
    space = check_metric(metric)
    budget = check_budget(memory_budget)
    is_merged = merging.lists_samples(X)
    items = merging.open_items(X) if is_merged else [open_dataset(X, {})]
    random = Randomness(check_seed(random_state(items[0]) if callable(random_state) else random_state))

    def job_for(data: Dataset, weights: Any = None) -> Job:
        if data is X and not is_fresh:
            data.source.origin.check_unchanged(new_files_count=True)
        if data.sample is not None and purpose is Purpose.FIT and data.sample.metric != space.metric:
            raise MismatchError(
                f'the sample was drawn for metric="{data.sample.metric}", not "{metric}"; pass that metric.'
            )
        source, own = (data.source, Weights()) if purpose is Purpose.LABEL else _weigh(data, weights)
        return data.prepared(Job(source, space, own, random, budget, progress, purpose, data.sample is None))

    if is_merged and sample_weight is not None:
        raise ArgumentError("sample_weight cannot be matched to a list with samples; read the data with weight=.")
    data = merging.merged(items, job_for, sample_size) if is_merged else items[0]
    return job_for(data, sample_weight), data


def run_job(work: Callable[[Job, Dataset], T], X: Any, *arguments: Any, **keywords: Any) -> T:
    """``work(*open_job(X, ...))``; and again without any features that it finds missing in every row."""
    if merging.lists_samples(X):
        return work(*open_job(X, *arguments, **keywords))
    data = open_dataset(X, {})
    is_fresh = data is not X
    return data.attempt(lambda: work(*open_job(data, *arguments, is_fresh=is_fresh, **keywords)))


def make_job(*arguments: Any, **keywords: Any) -> Job:
    return open_job(*arguments, **keywords)[0]


def check_k(job: Job, data: Dataset, k: int, needs_rows: bool = True) -> None:
    if data.sample is not None and k > data.sample.k:
        raise ArgumentError(
            f"k={k}, but the sample was drawn for up to {data.sample.k} centres; use k <= {data.sample.k}, "
            "or sample the data again."
        )
    if needs_rows:
        choosing.check_k(job, k)


def _weigh(data: Dataset, sample_weight: Any) -> tuple[Source, Weights]:
    """The source, and the weights that it names or the user gave."""
    source = data.source
    if sample_weight is not None and data.sample is not None:
        raise ArgumentError("a sample has weights of its own; give sample_weight when you draw it.")
    if sample_weight is not None and source.weights is not None and "weight" in data.options.given:
        raise ArgumentError("the data was read with weight=, and sample_weight is given too; leave out one of the two.")
    frame = source.schema.frame
    if frame is not None and frame.matches_by_index(sample_weight):
        source = replace(with_known_length(frame.with_weights(sample_weight)), missing=source.missing, opening_reads=2)
        sample_weight = None
    given = source.weights if sample_weight is None else sample_weight
    if given is None:
        return source, Weights()
    return source, Weights(with_known_length(open_weights(given, source)), may_be_missing=source.may_skip)


def center_points(job: Job, centers: Any, name: str = "centers") -> np.ndarray:
    """Check centres that the user gave, and put them where the job measures rows."""
    points: np.ndarray = job.space.embed(check_centers(name, centers, job.source))
    if np.isnan(points).any():
        raise ArgumentError(
            f'{name} has a row of zeros, which has no direction for metric="{job.space.metric}"; replace it.'
        )
    return points


def finish(method: str, job: Job, seeded: bool = True) -> Report:
    """Log what a call has read, and return that."""
    report = job.report(seeded)
    known = ", ".join(
        f"{name} {round(value, 2):g}" if name == "reads" else f"{name} {value}"
        for name, value in asdict(report).items()
        if value is not None
    )
    logger.info("%s: %s", method, known.replace("random_state", "seed"), extra={"figures": asdict(report)})
    return report
