"""Turning the shared arguments into a problem for the methods."""

import logging
import math
from typing import Any

import numpy as np

from daskseed.api.arguments import RandomState, check_budget, check_centers, check_metric, check_seed
from daskseed.api.dataset import read
from daskseed.engine.scan import Scan
from daskseed.engine.scheduler import await_workers
from daskseed.engine.weights import Weights
from daskseed.errors import ArgumentError
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.metrics import Scaling, Space
from daskseed.methods.problem import Problem
from daskseed.sources.opening import open_values
from daskseed.sources.source import Options

logger = logging.getLogger("daskseed")


def pose(
    X: Any,
    sample_weight: Any = None,
    metric: str = "euclidean",
    random_state: RandomState = 0,
    progress: bool = False,
    memory_budget: int | str | None = None,
    scaling: Scaling | None = None,
) -> Problem:
    """Check the shared arguments, and open the data and its weights."""
    space, seed, budget = Space(check_metric(metric), scaling), check_seed(random_state), check_budget(memory_budget)
    dataset = read(X)
    plan = dataset.source.plan
    if sample_weight is not None:
        options = Options(await_workers=await_workers)
        sample_weight = open_values(sample_weight, plan.shape, dataset.source.dims, "sample_weight", options)
    weights = Weights(sample_weight, plan.n_rows)
    scan = dataset.scan(space, progress)
    scan.weights, scan.budget = weights.on_plan(plan), budget
    scan.reads += dataset.source.opening_reads
    return Problem(scan, weights, Randomness(seed))


def center_points(scan: Scan, centers: Any, name: str = "centers") -> np.ndarray:
    """Check centres that the user gave, and put them where the scan measures rows."""
    points: np.ndarray = scan.space.embed(check_centers(name, centers, scan.source))
    if scan.space.metric.spherical and np.isnan(points).any():
        raise ArgumentError(f'{name} has a row of zeros, which has no direction for metric="cosine"; replace it.')
    return points


def whole_reads(scan: Scan) -> int:
    return math.ceil(scan.reads - 1e-9)


def report(method: str, problem: Problem, seeded: bool = True) -> None:
    """Log what a call has cost. The record carries the figures, for the command line's summary."""
    scan, seed = problem.scan, problem.random.seed if seeded else None
    figures = {"rows": scan.n_rows, "skipped": scan.skipped, "reads": scan.reads, "seed": seed}
    known = ", ".join(f"{name} {round(value, 2)}" for name, value in figures.items() if value is not None)
    logger.info("%s: %s", method, known, extra={"figures": figures})
