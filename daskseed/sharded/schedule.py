"""How many steps the solver takes, and how much each attempts. It follows from sizes and costs, never the clock."""

import bisect
import math

import numpy as np

from daskseed.kernels.keyed import Randomness
from daskseed.sharded.steps import Search, Splits
from daskseed.sharded.swaps import State, Swaps

# At an effort of 1. In few dimensions a step is cheap and gains for longer: at `_LOW_WIDTH` there are twice as many.
_STEPS = 6
_LOW_WIDTH = 24
# More steps follow, up to this many in all, while each gains this share of the cost divided by the effort.
_MOST_STEPS = 40
_WORTHWHILE_GAIN = 0.002
_LEAST_EFFORT = 0.05
_SETTLED_GAIN = 1e-6

# A row's true rivals lie further down its centre's list the more dimensions there are.
# The kernels measure 32 or 64 of them at a time.
_LEAST_CANDIDATES = 32
_WIDTHS_THAT_DOUBLE = (20, 200)

# In many dimensions, rows that cost this many times the average are searched for. That may take as long as
# measuring all rows against so many centres.
_LEAST_STRAY_WIDTH = 16
_STRAY_FACTOR = 1.5
_STRAY_PROBES = 8
_STRAY_WORK = 96

_OVERSHOOT = 0.8

# The share of the clusters that are tried for a split: at first and at most, and at least.
_MOST_SPLITS = 0.15
_LEAST_SPLITS = 0.01
_SPLITS_PER_SWAP = 3
_RETURNING_TRUST = 1.2
# In few dimensions, the neighbours of a dropped centre move in and make up much of its loss.
_LEAST_HOPE = 0.3
# With fewer rows than this in a cluster, later steps have nothing to make up a loss with.
_ROWS_FOR_HOPE = 12

# The start has gone badly if so much of the cost is in clusters, beyond so many times their share.
_LOPSIDED = 0.3
_FAIR_FACTOR = 8


class Schedule:
    def __init__(self, k: int, width: int, n_points: int, effort: float, most_bytes: int) -> None:
        self.step = 0
        self._k = k
        self._trust = np.ones(k)  # the share of what a cluster's split promises that it is expected to gain
        self._width = width
        self._has_room = 16 * k * width <= most_bytes  # for the two more copies of the centres that overshooting takes
        self._values = n_points * width
        self._rows_per_center = n_points / k
        self._effort = effort
        self._planned = round(effort * _STEPS * (1 + 2 * _LOW_WIDTH / (width + _LOW_WIDTH)))
        self._most = max(_MOST_STEPS, round(effort * _MOST_STEPS))
        self._last_cost = np.inf
        wanted = _LEAST_CANDIDATES << bisect.bisect(_WIDTHS_THAT_DOUBLE, width)
        self.n_candidates = min(wanted, k)
        listed = wanted if wanted == _LEAST_CANDIDATES else 2 * wanted
        self.n_listed = min(listed, k, max(most_bytes // (8 * k), _LEAST_CANDIDATES))

    @property
    def work(self) -> float:
        """Roughly the multiply-adds of the steps so far."""
        return float(self.step * self._values * self.n_candidates)

    def goes_on(self, state: State) -> bool:
        """Whether to take another step."""
        if not state.cost:
            return False
        gain = self._last_cost / state.cost - 1
        self._last_cost = state.cost
        if self.step < self._planned:
            goes_on = gain > _SETTLED_GAIN or gain < 0 or self.step < 3
        elif self.step < 2:
            # The first step only finds splits, so its gain says nothing.
            excess = np.maximum(state.costs - _FAIR_FACTOR * state.costs.mean(), 0).sum()
            goes_on = excess > _LOPSIDED * state.cost
        else:
            goes_on = self.step < self._most and gain > _WORTHWHILE_GAIN / max(self._effort, _LEAST_EFFORT)
        self.step += goes_on
        return bool(goes_on)

    @property
    def min_gain_to_loss(self) -> float:
        """A swap is made if its gain exceeds this share of its loss. It rises to 1 as the steps run out."""
        if self._rows_per_center < _ROWS_FOR_HOPE:
            return 1.0
        first = max(_LEAST_HOPE, self._width / (self._width + _LOW_WIDTH))
        return first + (1 - first) * min(self.step / max(self._planned - 1, 1), 1) ** 2

    @property
    def overshoot(self) -> float:
        """The share of its last move by which a centre is carried on."""
        return _OVERSHOOT if self.step < self._planned - 1 and self._has_room else 0.0

    def search(self, state: State, n_groups: int, random: Randomness) -> Search:
        """A centre's nearest neighbours are offered in every step, and the others in turn."""
        always = self.n_candidates // 4
        others = np.roll(np.arange(always, self.n_listed), (self.step - 1) * (always - self.n_candidates))
        ranks = np.concatenate([np.arange(always), others])
        has_strays = self._width >= _LEAST_STRAY_WIDTH and self.n_listed < self._k
        work_for_each = n_groups + _STRAY_PROBES * self._k / n_groups
        share = _STRAY_WORK / work_for_each * has_strays
        return Search(
            ranks, self.n_candidates, _STRAY_FACTOR * state.cost / state.weights.sum(), share, _STRAY_PROBES, random
        )

    def to_split(self, state: State, swaps: Swaps, tried: Splits) -> np.ndarray:
        """The clusters whose splits promise most; fewer if those that were last `tried` were of little use."""
        # Halving a round cluster gains about 1/d of its cost; one of several groups gains what exceeds the usual.
        usual = np.quantile(state.costs / state.weights, 0.25) * state.weights
        hoped = state.costs / (self._width + 1) + np.maximum(state.costs - usual, 0)
        self._trust = np.minimum(self._trust * _RETURNING_TRUST, 1)
        self._trust[tried.clusters] = tried.gains / np.maximum(hoped[tried.clusters], tried.gains).clip(1e-300)
        self._trust[swaps.dropped] = self._trust[swaps.splits.clusters] = 1
        share = np.clip(_SPLITS_PER_SWAP * len(swaps.dropped) / self._k, _LEAST_SPLITS, _MOST_SPLITS)
        count = min(math.ceil((share if self.step > 1 else _MOST_SPLITS) * self._k), self._k - 1)
        return np.argpartition(-hoped * self._trust, count)[:count]
