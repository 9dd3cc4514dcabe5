"""k-means on a sample in shards: a start, then steps of Hartigan's moves and swaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskseed.kernels.keyed import Randomness
from daskseed.kernels.metrics import Space
from daskseed.sharded.finishing import without_empty_clusters
from daskseed.sharded.neighbours import CenterGroups, find_neighbours
from daskseed.sharded.schedule import Schedule
from daskseed.sharded.sharding import Shards
from daskseed.sharded.shelf import Kept, Part
from daskseed.sharded.starts import start
from daskseed.sharded.steps import merge_reports, refine
from daskseed.sharded.swaps import SPARED_NEIGHBOURS, State, Swaps, apply_swaps, choose_swaps

# The lists of neighbours are renewed after so many steps, or once this share of the centres or cost is swapped.
_STEPS_PER_LIST = 3
_MOST_STALE = 0.05
_LEAST_CREEPING_ROWS = 12


def solve(
    shards: Shards, k: int, space: Space, effort: float, balance: float, most_bytes: int, random: Randomness
) -> State:
    """Cluster a sample of at least k points. Besides the centres, the driver holds arrays of up to `most_bytes`."""
    labels, state = start(shards, k, space, effort, balance, most_bytes, random.child("start"))
    schedule = Schedule(k, shards.width, len(shards), effort, balance, most_bytes)
    steps = _Steps(shards, space, balance, schedule, random, labels)
    while True:
        swaps = choose_swaps(state, steps.neighbours, schedule.min_gain_to_loss)
        if not schedule.goes_on(state, swaps):
            break
        state = steps.take(state, swaps)
    shards.shelf.drop(steps.labels)
    del steps
    return without_empty_clusters(shards, state, space, schedule.work)


@dataclass
class _Steps:
    """What passes from one step to the next, besides the clusters."""

    shards: Shards
    space: Space
    balance: float
    schedule: Schedule
    random: Randomness
    labels: Sequence[Kept]
    neighbours: np.ndarray | None = None
    staleness: float = 1.0
    last_means: np.ndarray | None = None

    def take(self, state: State, swaps: Swaps) -> State:
        schedule = self.schedule
        title = f"step {schedule.step} (cost {state.cost:.5g})"
        apply_swaps(state, swaps, self.space)
        neighbours = self._lists(state, swaps)
        centers = self._overshot(state, swaps)
        plan = self.shards.shelf.share(_plan(state, centers, swaps, neighbours, schedule.tolls(state)))
        search = schedule.search(state, self.random.child("step", schedule.step))
        places = self.shards.places(self.space)
        calls = [
            (part, own, plan, place, search)
            for part, own, place in zip(self.shards.parts, self.labels, places, strict=True)
        ]
        labels, report = self.shards.shelf.run(title, refine, calls, merge_reports)
        self.shards.shelf.drop([*self.labels, plan])
        self.labels = labels
        return State.after(centers, state.groups, report, self.space, self.balance)

    def _overshot(self, state: State, swaps: Swaps) -> np.ndarray:
        """The centres to measure rows against. Where clusters overlap they creep one way, so they go further."""
        if not self.schedule.overshoot:
            return state.centers
        last, self.last_means = self.last_means, state.centers
        if last is None:
            return state.centers
        moves = np.subtract(state.centers, last, out=last)  # the centres may take much of the budget
        moves[swaps.dropped] = moves[swaps.splits.clusters] = 0
        moves[state.sizes < _LEAST_CREEPING_ROWS] = 0
        moves *= self.schedule.overshoot
        return self.space.project(np.add(moves, state.centers, out=moves))

    def _lists(self, state: State, swaps: Swaps) -> np.ndarray:
        swapped = max(len(swaps.dropped) / len(state.centers), swaps.gain / state.objective)
        self.staleness += 1 / _STEPS_PER_LIST + swapped / _MOST_STALE
        if self.neighbours is None or self.staleness >= 1:
            self.neighbours = None  # or both would be held
            groups = CenterGroups.of(state.centers, state.groups)
            self.neighbours, state.groups[:] = find_neighbours(state.centers, groups, self.schedule.n_listed)
            self.staleness = 0
        else:
            # The dropped centres are elsewhere now, and no row may fall back on them.
            nearest = self.neighbours[:, : SPARED_NEIGHBOURS + 1]
            owners, ranks = np.nonzero(np.isin(nearest, swaps.dropped))
            nearest[owners, ranks] = owners
            # Both children inherit the parent's neighbours, and list each other first.
            wholes = swaps.splits.clusters
            self.neighbours[swaps.dropped] = self.neighbours[wholes]
            self.neighbours[swaps.dropped, 0] = wholes
            self.neighbours[wholes, 0] = swaps.dropped
        return self.neighbours


def _plan(state: State, centers: np.ndarray, swaps: Swaps, neighbours: np.ndarray, tolls: np.ndarray) -> Part:
    """What every task of a step is told about the clusters."""
    k = len(state.centers)
    fallback_clusters, split_shards, split_into = np.full((3, k), -1, np.int32)
    fallback_clusters[swaps.dropped] = swaps.fallback_clusters
    split_shards[swaps.splits.clusters] = swaps.splits.shards
    split_into[swaps.splits.clusters] = swaps.dropped
    return {
        "centers": centers,
        "masses": state.masses,
        "weights": state.weights,
        "tolls": tolls,
        "urges": state.urges,
        "neighbours": neighbours,
        "pins": state.pins,
        "fallback_clusters": fallback_clusters,
        "split_shards": split_shards,
        "split_into": split_into,
    }
