"""A whole fit: several runs of Lloyd's algorithm, with a callback and a checkpoint."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from daskseed.methods.checkpoint import Checkpoint, State
from daskseed.methods.lloyd import Rules, Run, lloyd, member_quota
from daskseed.methods.problem import Problem

Callback: TypeAlias = Callable[[int, np.ndarray, float], object]


def fit(
    problem: Problem,
    k: int,
    start: Callable[[Problem], np.ndarray],
    n_init: int,
    rules: Rules,
    callback: Callback | None = None,
    checkpoint: Checkpoint | None = None,
) -> Run:
    """The run with the least cost. Its `ending` is None if the callback stopped it."""
    member_quota(problem, k, rules)  # refuse before the first read
    state = checkpoint.load() if checkpoint else State()
    save = checkpoint.save if checkpoint else lambda state: None
    while True:
        # The first run starts from the centres that the seeding function gives for the same seed.
        own = problem.branch("run", state.number) if state.number else problem
        if state.run is None:
            state.run = Run(start(own))
            save(state)
        for run, measured in lloyd(own, state.run, rules):
            steps, state.run = range(state.run.n_iter + 1, run.n_iter + 1), run
            save(state)
            if callback and any(callback(step, measured.centers.copy(), measured.cost) for step in steps):
                return _better(state.winner, run)
        winner = _better(state.winner, state.run)
        if state.number + 1 == n_init:
            return winner
        state = State(state.number + 1, None, winner)


def _better(earlier: Run | None, later: Run) -> Run:
    return earlier if earlier and earlier.best and later.best and earlier.best.cost <= later.best.cost else later
