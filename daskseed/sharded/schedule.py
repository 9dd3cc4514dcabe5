"""How many steps the solver takes, and how much each attempts. It follows from sizes and costs, never the clock."""

import bisect

import numpy as np

from daskseed.kernels.keyed import Randomness
from daskseed.sharded.splits import cost_to_try
from daskseed.sharded.steps import Search
from daskseed.sharded.swaps import State, Swaps

# At an effort of 1. In few dimensions a step is cheap and gains for longer: at `_LOW_WIDTH` there are twice as many.
_STEPS = 6
_LOW_WIDTH = 24
# More steps follow, up to this many in all, while each gains this share of the cost divided by the effort.
_MOST_STEPS = 100
_WORTHWHILE_GAIN = 0.002
_LEAST_EFFORT = 0.05
_SETTLED_GAIN = 1e-6
# They end in any case when this many in a row have not lowered the cost.
_PATIENCE = 4
# Swaps for even sizes promise far more than they keep, since the next step's moves undo much of it.
_BALANCE_DISCOUNT = 60

# A row's true rivals lie further down its centre's list the more dimensions there are.
# The kernels measure 32 or 64 of them at a time.
_LEAST_CANDIDATES = 32
_WIDTHS_THAT_DOUBLE = (20, 200)

# Rows that cost this many times the average are searched for among all the centres.
# That may take this many times the work of measuring every row against its candidates.
_STRAY_FACTOR = 1.5
_STRAY_WORK = 12
_MOST_STRAYS = 0.1  # of the rows

_OVERSHOOT = 0.8

# For even clusters, a row's cost at a centre counts times this power of the cluster's weight. In many columns, a centre
# that has followed its rows keeps them under the plain rule too.
_TOLL_POWER = 0.05
# A task expects other shards to move rows as it does, and so counts each of its own moves this many times.
_TOLL_CAUTION = 4

# In few dimensions, the neighbours of a dropped centre move in and make up much of its loss.
_LEAST_GAIN_TO_LOSS = 0.3
# With fewer rows than this in a cluster, later steps have nothing to make up a loss with.
_LEAST_ROWS_TO_RECOVER = 12
# Before the first step no loss has been measured. A split counts for what it gains beyond this share of the mean cost.
_GUESSED_LOSS = 0.5


class Schedule:
    def __init__(self, k: int, width: int, n_points: int, effort: float, balance: float, most_bytes: int) -> None:
        self.step = 0
        self._k = k
        self._width = width
        self._has_room = 16 * k * width <= most_bytes  # for the two more copies of the centres that overshooting takes
        self._values = n_points * width
        self._rows_per_center = n_points / k
        self._effort = effort
        self._balance = min(balance, 1)  # beyond that, only the penalty grows
        self._planned = round(effort * _STEPS * (1 + 2 * _LOW_WIDTH / (width + _LOW_WIDTH)))
        self._most = max(_MOST_STEPS, round(effort * _MOST_STEPS))
        self._costs: list[float] = []
        wanted = _LEAST_CANDIDATES << bisect.bisect(_WIDTHS_THAT_DOUBLE, width)
        self.n_candidates = min(wanted, k)
        listed = wanted if wanted == _LEAST_CANDIDATES else 2 * wanted
        self.n_listed = min(listed, k, max(most_bytes // (8 * k), _LEAST_CANDIDATES))

    @property
    def work(self) -> float:
        """Roughly the multiply-adds of the steps so far."""
        return float(self.step * self._values * self.n_candidates)

    def goes_on(self, state: State, swaps: Swaps) -> bool:
        """Whether to take another step, which would begin with these swaps."""
        costs = self._costs
        costs.append(state.objective)
        is_stuck = self.step > _PATIENCE and min(costs[-_PATIENCE:]) > min(costs[:-_PATIENCE]) * (1 - _SETTLED_GAIN)
        if self.step:
            # Moves of rows are expected to gain what the last step did.
            expected = (abs(costs[-2] - costs[-1]) + swaps.gain) / (1 + _BALANCE_DISCOUNT * self._balance)
        else:
            expected = np.maximum(state.gains - _GUESSED_LOSS * state.costs.mean(), 0).sum()
        least_gain = _SETTLED_GAIN if self.step < self._planned else _WORTHWHILE_GAIN / max(self._effort, _LEAST_EFFORT)
        goes_on = expected > least_gain * state.cost or self.step == 0 < self._planned
        goes_on = bool(goes_on and state.cost and not is_stuck and self.step < self._most)
        self.step += goes_on
        return goes_on

    @property
    def min_gain_to_loss(self) -> float:
        """A swap is made if its gain exceeds this share of its loss. It rises to 1 as the steps run out."""
        if self._rows_per_center < _LEAST_ROWS_TO_RECOVER:
            return 1.0
        first = max(_LEAST_GAIN_TO_LOSS, self._width / (self._width + _LOW_WIDTH))
        return first + (1 - first) * min((self.step + 1) / max(self._planned - 1, 1), 1) ** 2

    @property
    def overshoot(self) -> float:
        """The share of its last move by which a centre is carried on."""
        return _OVERSHOOT * (1 - self._balance) if self.step < self._planned - 1 and self._has_room else 0.0

    def tolls(self, state: State) -> np.ndarray:
        return np.asarray((state.weights / state.weights.mean()) ** (_TOLL_POWER * self._balance))

    def search(self, state: State, random: Randomness) -> Search:
        """A centre's nearest neighbours are offered in every step, and the others in turn."""
        always = self.n_candidates // 4
        others = np.roll(np.arange(always, self.n_listed), (self.step - 1) * (always - self.n_candidates))
        ranks = np.concatenate([np.arange(always), others])
        share = min(_STRAY_WORK * self.n_candidates / self._k, _MOST_STRAYS) * (self.n_listed < self._k)
        stray_cost = _STRAY_FACTOR * state.cost / state.weights.sum()
        sure_cost = cost_to_try(state.costs + state.weights * state.urges)
        return Search(
            ranks,
            self.n_candidates,
            stray_cost,
            share,
            sure_cost,
            state.penalty,
            _TOLL_CAUTION * _TOLL_POWER * self._balance,
            random,
        )
