"""AFK-MC² (Bachem, Lucic, Hassani and Krause, NIPS 2016).

1. Draw the first centre c₁ by weight.
2. In one read, draw from the proposal q(x) = ½·w·d(x, c₁)²/Σw·d² + ½·w/Σw.
3. For each further centre, run a Metropolis chain of m proposals towards the k-means++ law.
"""

import os

import numpy as np

from daskseed.engine.job import Job
from daskseed.local.chains import Proposals, run_chains
from daskseed.local.chosen_rows import ChosenRows
from daskseed.methods.by_weight import choose_first
from daskseed.methods.candidates import chains_at_once, gathered, rows_fit
from daskseed.methods.choosing import choosing, too_few_rows
from daskseed.methods.kmpp import ExactDraws
from daskseed.methods.table import CHAIN_LENGTH, Seeds
from daskseed.search.centers import Centers
from daskseed.summaries.draws import Clocks, Draws, draws_bytes, in_tick_order
from daskseed.summaries.sampling import SampledRows


class Distances:
    """Where the first centre, and every row's distance to it, come from: here the read, which keeps none."""

    stale = "the data changed while it was being read; run again once it is complete."
    """What to say if a gathered row is not at its distance."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def choose_first(self, chosen: ChosenRows) -> None:
        choose_first(self._job, chosen)

    def draw(self, draws: Draws) -> SampledRows:
        return self._job.read(draws)


def distances_for(job: Job, cache: str | os.PathLike[str] | None) -> Distances:
    if cache is None:
        return Distances(job)
    from daskseed.methods.cache import CachedDistances

    return CachedDistances(job, cache)


def afkmc2(job: Job, k: int, m: int = CHAIN_LENGTH, cache: str | os.PathLike[str] | None = None) -> Seeds:
    distances = distances_for(job, cache)
    step = chains_at_once(job, k, m)
    with choosing(job, k) as chosen:
        distances.choose_first(chosen)
        proposals = _propose(job, distances, chosen.centers, (k - 1, m))
        exact = ExactDraws(job, chosen)
        for some in gathered(job, proposals, step, chosen, distances.stale):
            run_chains(chosen, some, job.random.child("chains"), exact.draw)
    return Seeds(chosen.rows, chosen.row_indices)


def _propose(job: Job, distances: Distances, first: Centers, shape: tuple[int, int]) -> Proposals:
    """q is a mixture, so a fair coin says which of two streams of draws gives each proposal."""
    random = job.random
    heads = random.child("coins").uniforms(shape[0] * shape[1]) < 0.5
    by_cost = Clocks(int(heads.sum()), random.child("cost clocks"), by_cost=True)
    known_weight = 0.0 if job.source.may_skip else job.weights.total(job.n_rows)
    by_weight = Clocks(
        len(heads) - by_cost.count, random.child("weight clocks"), by_cost=False, least_mass=known_weight
    )
    with_rows = rows_fit(job, len(heads)) and (job.source.take is None or job.source.plan.n_blocks == 1)
    size = draws_bytes(len(heads), job.n_rows, job.source.row_bytes * with_rows)
    sample = distances.draw(Draws([by_cost, by_weight], first, size, with_rows))

    total_cost, total_weight = (selection.totals[0] for selection in sample.selections)
    if len(heads) and not total_cost:
        raise too_few_rows(job, shape[0] + 1, 1)
    slots = np.empty(len(heads), np.int64)
    slots[heads], slots[~heads] = map(in_tick_order, sample.selections)
    odds = 1 / (1 + sample.table.costs / (total_cost / total_weight or 1))
    return Proposals(sample.table, slots.reshape(shape), odds)
