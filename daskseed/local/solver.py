"""Weighted k-means on a sample: greedy k-means++, Lloyd steps, then swaps.

Lloyd's algorithm cannot carry a centre from where it is little use to where it is needed. A swap
can: it adds centres where the cost is high, drops the least useful ones, and is kept if it helps.
The effort is limited by counting work, never by the clock, so that results repeat.
"""

from collections.abc import Callable

import numpy as np

from daskseed.kernels.keyed import Randomness
from daskseed.local.clustering import Clustering, Points
from daskseed.local.threads import search_work

PROGRESS_STEPS = 100

# The allowance, in the units of `search_work`: about a quarter of a second, plus this many full Lloyd steps.
_BASE_WORK, _STEPS = 2e10, 17
_ROUGH, _FINE = 2e-3, 1e-4
_LEAST_GAIN = 2e-4
_PATIENCE = 3


def solve(
    sample: Points,
    k: int,
    random: Randomness,
    advance: Callable[[int], object],
    start: Clustering | None = None,
    effort: float = 1.0,
) -> Clustering:
    """Cluster a sample of at least k points. `start` may hold fewer centres to build on."""
    # In few dimensions, Lloyd's algorithm goes on gaining for longer.
    steps = _STEPS * (1 + 16 / (sample.points.shape[1] + 2))
    allowance = effort * (_BASE_WORK + steps * search_work(sample.points, len(sample), k))
    began, shown = sample.work, 0

    def spent() -> float:
        nonlocal shown
        share = (sample.work - began) / allowance
        due = min(int(share * PROGRESS_STEPS), PROGRESS_STEPS)
        advance(due - shown)
        shown = due
        return share

    def settle(clustering: Clustering, tolerance: float, steps: int, until: float) -> None:
        for _ in range(steps):
            if not clustering.step(tolerance) or spent() > until:
                return

    def grow(clustering: Clustering, count: int, random: Randomness) -> None:
        while len(clustering) < count and clustering.cost > 0:
            clustering.add_greedily(count - len(clustering), random)
            spent()

    best = (
        Clustering(sample, sample.dense(random.child("first").choice(sample.weights, 1)))
        if start is None
        else start.copy()
    )
    grow(best, k, random.child("start"))
    settle(best, _ROUGH, 10, max(0.3, spent() + 0.1))

    size, failures, turn = -(-k // 8), 0, 0
    while 1 < k < len(sample) and best.cost > 0 and failures < _PATIENCE and spent() < 0.75:
        trial, turn = best.copy(), turn + 1
        # Splitting suits many dimensions, where no single point is near the middle of its group.
        if turn % 2:
            trial.split(size, random.child("split", turn))
        else:
            grow(trial, k + size, random.child("grow", turn))
        settle(trial, _ROUGH, 4, 0.85)
        trial.drop(len(trial) - k)
        settle(trial, _ROUGH, 8, 0.9)
        if trial.cost > best.cost * (1 - _LEAST_GAIN):
            size, failures = -(-size // 2), failures + (size == 1)
        else:
            failures = 0
        best = min(best, trial, key=lambda clustering: clustering.cost)

    settle(best, _FINE, 100, 1.0)
    # The last step moves every centre, however little it saves; and no cluster may be left empty.
    best.step(0.0)
    while len(best) == k and best.cost > 0 and not np.bincount(best.labels, minlength=k).all():
        best.step(np.inf)
    return best
