"""Fitting the chains' candidate rows in the memory budget."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import MismatchError
from daskseed.kernels.costs import costs_to
from daskseed.local.chains import Proposals
from daskseed.local.chosen_rows import ChosenRows
from daskseed.summaries.draws import draws_bytes


def rows_fit(job: Job, draws: int) -> bool:
    return draws_bytes(draws, job.n_rows, job.source.row_bytes) <= job.budget.summary


def chains_at_once(job: Job, k: int, m: int) -> int:
    """How many chains' candidates the driver can hold. Refuses what cannot fit at all."""
    job.budget.require(
        draws_bytes(k * m, job.n_rows, 0), f"the proposals of k={k} chains of length m={m}", "use a smaller m"
    )
    job.budget.require(
        draws_bytes(m, job.n_rows, job.source.row_bytes), f"one chain of length m={m}", "use a smaller m"
    )
    return k if rows_fit(job, k * m) else max(1, job.rows_in_budget // m)


def gathered(job: Job, proposals: Proposals, step: int, chosen: ChosenRows, stale: str) -> Iterator[Proposals]:
    """The proposals with their rows, which are gathered `step` chains at a time if they are not here yet."""
    if proposals.table.rows is not None:
        yield proposals
        return
    for start in range(0, max(len(proposals.slots), 1), step):
        yield _gather(job, proposals, proposals.slots[start : start + step], chosen, stale)


def _gather(job: Job, proposals: Proposals, slots: np.ndarray, chosen: ChosenRows, stale: str) -> Proposals:
    """Each row, and the first centre's, must still be at its recorded cost; if not, the error says `stale`."""
    known = proposals.table
    flat = slots.ravel()
    row_indices, places = np.unique(np.append(known.row_indices[flat], chosen.row_indices[0]), return_inverse=True)
    costs = np.zeros(len(row_indices))
    odds = np.ones(len(row_indices))
    costs[places[:-1]] = known.costs[flat]
    odds[places[:-1]] = proposals.odds[flat]
    table = job.gather(row_indices)
    found = costs_to(chosen.space.embed(table.rows), chosen.points[0], chosen.norm)
    if len(found) < len(costs) or (np.abs(found - costs) > 1e-7 * costs).any():
        raise MismatchError(stale)
    return Proposals(replace(table, costs=costs), places[:-1].reshape(slots.shape), odds)
