"""Turning the shared arguments into a job for the methods."""

import logging
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from daskseed.api.arguments import RandomState, check_budget, check_centers, check_metric, check_seed
from daskseed.api.dataset import Dataset
from daskseed.api.reading import open_dataset
from daskseed.engine.job import Job, Purpose, Report
from daskseed.engine.scheduler import with_known_length
from daskseed.engine.weights import Weights
from daskseed.errors import ArgumentError
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.metrics import Scaling
from daskseed.sources.source import Source
from daskseed.sources.weights import open_weights

logger = logging.getLogger("daskseed")


def make_job(
    X: Any,
    sample_weight: Any = None,
    metric: str = "euclidean",
    random_state: RandomState = 0,
    progress: bool = False,
    memory_budget: int | str | None = None,
    *,
    scaling: Scaling | None = None,
    purpose: Purpose = Purpose.FIT,
) -> Job:
    """Check the shared arguments, and open the data and its weights."""
    space = replace(check_metric(metric), scaling=scaling)
    random = Randomness(check_seed(random_state))
    budget = check_budget(memory_budget)
    if isinstance(X, Dataset):
        X.source.origin.check_unchanged(new_files_count=True)
    data = open_dataset(X, {})
    source, weights = (data.source, Weights()) if purpose is Purpose.LABEL else _weigh(data.source, sample_weight)
    return data.scaled(Job(source, space, weights, random, budget, progress, purpose))


def _weigh(source: Source, sample_weight: Any) -> tuple[Source, Weights]:
    """The source, and the weights that it names or the user gave."""
    if sample_weight is not None and source.weights is not None:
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
