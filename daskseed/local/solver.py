"""Weighted k-means on a sample: greedy k-means++, Lloyd steps, swaps, and then Hartigan's moves.

The Lloyd steps have momentum, as in Nesterov's method: a centre goes beyond its mean in the direction that the mean
last moved. It so creeps less, and passes through shallow minima. Once the labels rest, the momentum is gone.

Lloyd's algorithm cannot carry a centre from where it is little use to where it is needed. A swap
can: it adds centres where the cost is high, drops the least useful ones, and is kept if it helps.
That is the breathing k-means of Fritzke (2020), with every other swap adding by k-means++ instead,
as in the local search of Lattanzi and Sohler (2019).

Work is counted in multiply-adds, never by the clock, so that results repeat.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskseed.kernels.keyed import Randomness
from daskseed.kernels.norms import SQUARES
from daskseed.local.clustering import Clustering
from daskseed.local.row_moves import after_row_moves
from daskseed.local.weighted_sample import WeightedSample
from daskseed.search.threads import search_work

PROGRESS_STEPS = 100

# The solver may do a fixed amount of work, about a quarter of a second's, plus that of some full Lloyd steps.
_BASE_WORK = 2e10
_FULL_STEPS = 17
# In few dimensions Lloyd's algorithm goes on gaining for longer: at about this width it gets twice the steps.
_LOW_WIDTH = 16
# Less would not even pay for the start.
_LEAST_EFFORT = 0.1


class _Phase(NamedTuple):
    """Some Lloyd steps."""

    steps: int
    momentum: float
    tolerance: float  # a centre moves only if that saves more than this share of an average cluster's cost
    until: float  # it ends when this share of the allowed work is spent


# A momentum above 1 keeps the centres astir, and finds lower minima; much more, and they fly apart.
_FIRST = _Phase(12, 1.05, 2e-3, 0.3)
_AFTER_ADDING = _Phase(4, 0.8, 2e-3, 0.85)
_AFTER_DROPPING = _Phase(8, 0.8, 2e-3, 0.9)
_FINE = _Phase(25, 1.05, 1e-4, 0.95)
_LAST = _Phase(100, 0.0, 1e-4, 1.0)

_FLAT = 0.1  # a phase also ends when a step changes the cost by less than this times its tolerance
_FIRST_LEAST = 0.1  # the first steps get this share of the work even if k-means++ has taken theirs
_SWAPS_UNTIL = 0.75
_LEAST_MOVES_GAIN = 1e-3
_LEAST_MOVES_EFFORT = 0.25

# The first swap moves one centre in this many. A swap that gains less than `_LEAST_GAIN` of the cost
# halves the next, and swapping ends after `_PATIENCE` such swaps of a single centre.
_CENTERS_PER_SWAPPED = 8
_LEAST_GAIN = 2e-4
_PATIENCE = 3


class _Allowance:
    """The work that the solver may do, and a progress bar that follows it."""

    def __init__(self, sample: WeightedSample, k: int, effort: float, advance: Callable[[int], object]) -> None:
        steps = _FULL_STEPS * (1 + _LOW_WIDTH / (sample.points.shape[1] + 2))
        self._total = max(effort, _LEAST_EFFORT) * (_BASE_WORK + steps * search_work(sample.points, len(sample), k))
        self.least_gain_beyond = _LEAST_MOVES_GAIN / min(max(effort, _LEAST_MOVES_EFFORT), 1)
        """The share of the cost that a sweep must gain, for another to follow once the work is spent."""
        self._sample = sample
        self._began = sample.work
        self._advance = advance
        self._shown = 0

    def spent(self) -> float:
        """The share that has been used."""
        return (self._sample.work - self._began) / self._total

    def _show_progress(self) -> None:
        due = min(int(self.spent() * PROGRESS_STEPS), PROGRESS_STEPS)
        self._advance(due - self._shown)
        self._shown = due

    def run_lloyd(self, clustering: Clustering, phase: _Phase) -> None:
        """The first step has no move to follow, and the last one brings the centres back to their means."""
        if not clustering.step(phase.tolerance):
            return
        for _ in range(phase.steps - 2):
            self._show_progress()
            before = clustering.cost
            if self.spent() > phase.until or not clustering.step(phase.tolerance, phase.momentum):
                break
            if abs(before - clustering.cost) < _FLAT * phase.tolerance * before:
                break
        clustering.step(phase.tolerance)

    def grow(self, clustering: Clustering, count: int, random: Randomness) -> None:
        """Add centres by greedy k-means++ until there are `count`."""
        while len(clustering) < count and clustering.cost > 0:
            clustering.add_greedily(count - len(clustering), random)
            self._show_progress()


def solve(
    sample: WeightedSample,
    k: int,
    random: Randomness,
    advance: Callable[[int], object] = lambda steps: None,
    start: Clustering | None = None,
    effort: float = 1.0,
) -> Clustering:
    """Cluster a sample of at least k points. `start` may hold fewer centres to build on."""
    allowance = _Allowance(sample, k, effort, advance)
    if start is None:
        best = Clustering(sample, sample.dense(random.child("first").choice(sample.weights, 1)))
    else:
        best = start.copy()
    allowance.grow(best, k, random.child("start"))
    allowance.run_lloyd(best, _FIRST._replace(until=max(_FIRST.until, allowance.spent() + _FIRST_LEAST)))
    best = _swap(best, k, random, allowance)
    allowance.run_lloyd(trial := best.copy(), _FINE)
    best = _move_rows(min(best, trial, key=_cost), allowance)
    allowance.run_lloyd(best, _LAST)
    # The last step moves every centre, however little it saves.
    best.step(0.0)
    # An infinite tolerance moves only the centres of empty clusters.
    while len(best) == k and best.cost > 0 and not best.sizes.all():
        best.step(np.inf)
    return best


def _cost(clustering: Clustering) -> float:
    return clustering.cost


def _move_rows(best: Clustering, allowance: _Allowance) -> Clustering:
    """Sweeps of Hartigan's moves. Where Lloyd's rule is badly stuck they go on, whatever the allowance."""
    while best.sample.space.norm == SQUARES and best.cost > 0 and len(best) > 1:
        moved = after_row_moves(best)
        gain = 1 - moved.cost / best.cost
        best = moved if gain > 0 else best
        if gain < (_LEAST_GAIN if allowance.spent() < 1 else allowance.least_gain_beyond):
            break
    return best


def _swap(best: Clustering, k: int, random: Randomness, allowance: _Allowance) -> Clustering:
    size = -(-k // _CENTERS_PER_SWAPPED)
    failures = 0
    turn = 0
    while 1 < k < len(best.sample) and best.cost > 0 and failures < _PATIENCE and allowance.spent() < _SWAPS_UNTIL:
        turn += 1
        trial = best.copy()
        # Splitting suits many dimensions, where no single point is near the middle of its group.
        if turn % 2:
            trial.split(size, random.child("split", turn))
        else:
            allowance.grow(trial, k + size, random.child("grow", turn))
        allowance.run_lloyd(trial, _AFTER_ADDING)
        trial.drop(len(trial) - k)
        allowance.run_lloyd(trial, _AFTER_DROPPING)
        if trial.cost > best.cost * (1 - _LEAST_GAIN):
            if size == 1:
                failures += 1
            size = -(-size // 2)
        else:
            failures = 0
        best = min(best, trial, key=_cost)
    return best
