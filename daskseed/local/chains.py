"""The Markov chains of K-MC² and AFK-MC², over rows that are already on the driver."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from daskseed.kernels import walks
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.rows import Rows, for_kernel
from daskseed.local.chosen_rows import ChosenRows
from daskseed.search.threads import nearest_in_threads
from daskseed.summaries.table import RowTable

# Chains run in batches. The centres from before a batch are searched by the fast kernel, on all
# cores; only those from within it are measured one pair at a time.
_BATCH = 20


@dataclass(frozen=True, eq=False)
class Proposals:
    """The proposals of some consecutive chains."""

    table: RowTable  # its costs are those at the first centre
    slots: np.ndarray  # chains × m
    odds: np.ndarray  # w/q for each slot, up to a constant


def run_chains(
    chosen: ChosenRows, proposals: Proposals, random: Randomness, draw_exactly: Callable[[int], None]
) -> None:
    """Add one centre for each chain.

    A row that is proposed again is measured only against the centres added since.
    A chain that finds only rows at distance 0 is replaced by ``draw_exactly(1)``.
    """
    table = proposals.table
    (chains, m) = proposals.slots.shape
    points = chosen.space.embed(table.rows)
    costs = table.costs.copy()
    seen = np.ones(len(table), np.int64)
    done = 0
    while done < chains:
        slots = proposals.slots[done : done + _BATCH]
        _catch_up(chosen, points, slots, costs, seen)
        uniforms = random.uniforms(slots.size, start=chosen.count * m).reshape(slots.shape)
        ends = walks.run_chains(
            for_kernel(points), slots, costs, seen, chosen.count, proposals.odds, uniforms, chosen.norm
        )
        chosen.add(table, points, ends)
        done += len(ends)
        if len(ends) < len(slots):
            draw_exactly(1)
            done += 1


def _catch_up(chosen: ChosenRows, points: Rows, slots: np.ndarray, costs: np.ndarray, seen: np.ndarray) -> None:
    """Measure the slots against the centres that they have not seen, in groups that lag alike."""
    if chosen.count == 1:
        return
    slots = np.sort(slots, axis=None)
    slots = slots[(np.diff(slots, prepend=-1) > 0) & (seen[slots] < chosen.count)]
    # Each group spans a factor of four in the centres missed, so no row is measured against many that it has seen.
    lag = chosen.count - seen[slots]
    floor = 0
    while floor < chosen.count:
        ceiling = max(4 * floor, chosen.count // 4, 8 * _BATCH)
        group = slots[(lag > floor) & (lag <= ceiling)]
        if len(group):
            found = nearest_in_threads(points, chosen.points[seen[group].min() :], chosen.norm, group)
            costs[group] = np.minimum(costs[group], found.costs)
            seen[group] = chosen.count
        floor = ceiling
