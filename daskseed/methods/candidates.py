"""Fitting the chains' candidate rows in the memory budget."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from daskseed.engine.scan import Scan
from daskseed.errors import MismatchError
from daskseed.kernels.distances import costs_to
from daskseed.local.chains import Proposals
from daskseed.local.chosen import Chosen
from daskseed.summaries.draws import draws_bytes


def rows_fit(scan: Scan, draws: int) -> bool:
    return draws_bytes(draws, scan.n_rows, scan.source.row_bytes) <= scan.budget.summary


def chains_at_once(scan: Scan, k: int, m: int) -> int:
    """How many chains' candidates the driver can hold. Refuses what cannot fit at all."""
    scan.budget.require(
        draws_bytes(k * m, scan.n_rows, 0), f"the proposals of k={k} chains of length m={m}", "use a smaller m"
    )
    scan.budget.require(
        draws_bytes(m, scan.n_rows, scan.source.row_bytes), f"one chain of length m={m}", "use a smaller m"
    )
    return k if rows_fit(scan, k * m) else max(1, scan.rows_in_budget // m)


def gathered(scan: Scan, proposals: Proposals, step: int, chosen: Chosen, stale: str) -> Iterator[Proposals]:
    """The proposals with their rows, which are gathered `step` chains at a time if they are not here yet."""
    if proposals.table.rows is not None:
        yield proposals
        return
    for start in range(0, max(len(proposals.slots), 1), step):
        yield _gather(scan, proposals, proposals.slots[start : start + step], chosen, stale)


def _gather(scan: Scan, proposals: Proposals, slots: np.ndarray, chosen: Chosen, stale: str) -> Proposals:
    """Each row, and the first centre's, must still be at its recorded cost; if not, the error says `stale`."""
    known, flat = proposals.table, slots.ravel()
    numbers, places = np.unique(np.append(known.numbers[flat], chosen.numbers[0]), return_inverse=True)
    costs, odds = np.zeros(len(numbers)), np.ones(len(numbers))
    costs[places[:-1]], odds[places[:-1]] = known.costs[flat], proposals.odds[flat]
    table = scan.gather(numbers)
    found = costs_to(chosen.space.embed(table.rows), chosen.points[0], chosen.norm)
    if len(found) < len(costs) or (np.abs(found - costs) > 1e-7 * costs).any():
        raise MismatchError(stale)
    return Proposals(replace(table, costs=costs), places[:-1].reshape(slots.shape), odds)
