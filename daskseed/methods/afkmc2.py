"""AFK-MC² (Bachem, Lucic, Hassani and Krause, NIPS 2016).

1. Draw the first centre c₁ by weight.
2. In one read, draw from the proposal q(x) = ½·w·d(x, c₁)²/Σw·d² + ½·w/Σw.
3. For each further centre, run a Metropolis chain of m proposals towards the k-means++ law.
"""

from typing import Protocol

import numpy as np

from daskseed.local.chains import Proposals, run_chains
from daskseed.local.chosen import Chosen
from daskseed.methods.by_weight import choose_first
from daskseed.methods.candidates import chains_at_once, gathered, rows_fit
from daskseed.methods.kmpp import ExactDraws
from daskseed.methods.problem import Problem
from daskseed.summaries.draws import Clocks, Draws, draws_bytes, in_tick_order
from daskseed.summaries.sampling import Sample


class Distances(Protocol):
    """Where the first centre, and every row's distance to it, come from."""

    stale: str
    """What to say if a gathered row is not at its distance."""

    def choose_first(self, chosen: Chosen) -> None: ...

    def draw(self, draws: Draws) -> Sample: ...


class FreshDistances:
    """Distances that are computed in the read, and not kept."""

    stale = "the data changed while it was being read; run again once it is complete."

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def choose_first(self, chosen: Chosen) -> None:
        choose_first(self._problem, chosen)

    def draw(self, draws: Draws) -> Sample:
        return self._problem.scan.read(draws)


def afkmc2(problem: Problem, k: int, m: int, remember: bool = False, distances: Distances | None = None) -> Chosen:
    distances = distances or FreshDistances(problem)
    step = chains_at_once(problem.scan, k, m)
    with problem.choosing(k) as chosen:
        distances.choose_first(chosen)
        proposals = _propose(problem, distances, chosen.points, (k - 1, m))
        exact = ExactDraws(problem, chosen)
        for some in gathered(problem.scan, proposals, step, chosen, distances.stale):
            run_chains(chosen, some, problem.random.child("chains"), exact.draw, remember)
    return chosen


def _propose(problem: Problem, distances: Distances, first: np.ndarray, shape: tuple[int, int]) -> Proposals:
    """q is a mixture, so a fair coin says which of two streams of draws gives each proposal."""
    scan, random = problem.scan, problem.random
    heads = random.child("coins").uniforms(shape[0] * shape[1]) < 0.5
    by_cost = Clocks(int(heads.sum()), random.child("cost clocks"), by_cost=True)
    by_weight = Clocks(len(heads) - by_cost.count, random.child("weight clocks"), by_cost=False)
    by_weight.least_mass = 0.0 if scan.may_skip else problem.weights.total
    with_rows = rows_fit(scan, len(heads)) and (scan.source.take is None or scan.source.plan.n_blocks == 1)
    size = draws_bytes(len(heads), scan.n_rows, scan.source.row_bytes * with_rows)
    sample = distances.draw(Draws([by_cost, by_weight], first, size, with_rows))

    total_cost, total_weight = (selection.totals[0] for selection in sample.selections)
    if len(heads) and not total_cost:
        raise problem.too_few_rows(shape[0] + 1, 1)
    slots = np.empty(len(heads), np.int64)
    slots[heads], slots[~heads] = map(in_tick_order, sample.selections)
    odds = 1 / (1 + sample.table.costs / (total_cost / total_weight or 1))
    return Proposals(sample.table, slots.reshape(shape), odds)
