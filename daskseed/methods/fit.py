"""A whole fit: several runs of Lloyd's algorithm, with a callback and a checkpoint."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.methods.capped import capped
from daskseed.methods.checkpoint import Checkpoint
from daskseed.methods.lloyd import LloydOptions, Run, lloyd
from daskseed.methods.update import member_quota

Callback: TypeAlias = Callable[[int, np.ndarray, float], object]


def fit(
    job: Job,
    k: int,
    start: Callable[[Job], np.ndarray],
    n_init: int,
    options: LloydOptions,
    callback: Callback | None = None,
    checkpoint: Checkpoint | None = None,
) -> Run:
    """The run with the least cost. Its `ending` may be None, if the callback stopped the fit."""
    member_quota(job, k, options.center, options.cluster_sample_size)  # refuse before the first read
    runs = checkpoint.load() if checkpoint else {}
    read = checkpoint.read if checkpoint else job.read
    save = checkpoint.save if checkpoint else lambda runs: None
    for number in range(min(runs, default=0), n_init):
        if number not in runs and number < max(runs, default=0):
            continue  # an earlier call finished it, and it lost
        # The first run starts from the centres that the seeding function gives for the same seed.
        own = job.branch("run", number) if number else job
        if number not in runs:
            runs[number] = Run(start(own))
            save(runs)
        for run, measured in (lloyd if options.max_size is None else capped)(own, runs[number], options, read):
            steps = range(runs[number].n_iter + 1, min(run.n_iter, options.max_iter) + 1)
            runs[number] = run
            save(runs)
            if callback and any(callback(step, measured.centers.copy(), measured.cost) for step in steps):
                if options.max_size is None:
                    return _finished(runs, options)
                raise ArgumentError("the callback stopped the fit before max_size was met; use max_iter instead.")
        # A run that stopped at `max_iter` may yet win, if a later call goes on from the checkpoint.
        winner = _best(runs, options)
        runs = {
            i: run
            for i, run in runs.items()
            if i >= number or i == winner or (checkpoint and run.ending != "converged")
        }
    if checkpoint:
        checkpoint.confirm()
    return _finished(runs, options)


def _best(runs: dict[int, Run], options: LloydOptions) -> int:
    """The number of the run with the least cost; the first of equals."""
    return min((options.objective(run.best), number) for number, run in runs.items() if run.best)[1]


def _finished(runs: dict[int, Run], options: LloydOptions) -> Run:
    run = runs[_best(runs, options)]
    return replace(run, n_iter=min(run.n_iter, options.max_iter))
