"""AFK-MC²'s proposal q(x), written out for every row."""

import os

import dask.array as da
import numpy as np

from daskseed.engine.job import Job
from daskseed.engine.lazy import map_rows
from daskseed.local.chains import Proposals
from daskseed.local.chosen_rows import ChosenRows
from daskseed.methods.afkmc2 import Distances
from daskseed.methods.cache import CachedDistances
from daskseed.methods.candidates import gathered
from daskseed.methods.choosing import choosing
from daskseed.summaries.block import Block
from daskseed.summaries.draws import Clocks, Draws, draws_bytes

_SPOT_CHECKS = 4


def lazy_proposal(job: Job, cache: str | os.PathLike[str] | None) -> tuple[ChosenRows, da.Array, da.Array]:
    """The first centre, each row's cost there, and q."""
    cached = None if cache is None else CachedDistances(job, cache)
    distances = cached or Distances(job)
    with choosing(job, 1) as chosen:
        distances.choose_first(chosen)
    # The clocks total the two masses, and their few draws show whether a cache is stale.
    clocks = [Clocks(_SPOT_CHECKS, job.random.child("spot", by_cost), by_cost) for by_cost in (True, False)]
    sample = distances.draw(
        Draws(clocks, chosen.centers, draws_bytes(2 * _SPOT_CHECKS, job.n_rows, job.source.row_bytes))
    )
    drawn = Proposals(sample.table, np.arange(len(sample.table))[None], np.ones(len(sample.table)))
    next(gathered(job, drawn, 1, chosen, distances.stale))
    total_cost, total_weight = (selection.totals[0] for selection in sample.selections)
    center = chosen.points[0]
    from_cache = cached is not None

    def costs(block: Block) -> np.ndarray:
        return np.array(block.rows[:, 0]) if from_cache else block.costs_to(center)

    def q(block: Block) -> np.ndarray:
        by_weight = block.weights / total_weight
        return np.asarray((by_weight + block.weights * costs(block) / total_cost) / 2 if total_cost else by_weight)

    rows = (cached.reader() if cached else job).loader
    return chosen, map_rows(rows, costs, np.float64, np.nan).reshape(-1), map_rows(rows, q, np.float64, 0.0).reshape(-1)
