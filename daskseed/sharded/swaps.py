"""The driver's part of a step: moving centres from where they are little use to where a split gains most.

Moves of single rows cannot do that. As in the split and merge of ISODATA (Ball and Hall 1965), the
tasks have measured what dropping each cluster would lose, and what splitting some would gain.

For even clusters, the swaps also see a penalty of λ·Σ weight². So large clusters are split, and small ones dropped.
"""

from dataclasses import dataclass

import numpy as np

from daskseed.kernels.costs import paired_costs
from daskseed.kernels.metrics import Space
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import row_lengths
from daskseed.kernels.splits import leaving_gains
from daskseed.sharded.splits import Splits
from daskseed.sharded.steps import StepReport

# A dropped cluster's rows go to these nearest neighbours, so those must stay.
SPARED_NEIGHBOURS = 3
# At a `balance` of 1, lowering the imbalance k·Σ weight² / (Σ weight)² by 0.01 is worth so many per cent of the cost.
BALANCE_WORTH = 3
_MOST_DISCOUNT = 0.9  # of a usual row's cost; see `State.urges`


@dataclass(frozen=True, eq=False)
class State:
    """The clusters between two steps."""

    centers: np.ndarray
    masses: np.ndarray
    groups: np.ndarray  # centres that lie near one another share one
    pins: np.ndarray  # for each cluster, a point that may not leave it; so none is ever empty
    sizes: np.ndarray
    weights: np.ndarray
    costs: np.ndarray
    losses: np.ndarray
    splits: Splits  # the best of each cluster that was tried, by falling gain
    gains: np.ndarray
    penalty: float  # λ

    @property
    def urges(self) -> np.ndarray:
        """What each unit of a cluster's weight adds to its cost, when clusters are drawn for splits.

        Halving a round cluster gains only about 1/d of its cost, so the rest of a usual row's cost is taken off.
        What is left shows the clusters that hold several groups.
        """
        width = self.centers.shape[1]
        row_costs = self.costs / self.weights
        usual = np.minimum(np.quantile(row_costs, 0.25), row_costs) * min(width / (width + 1), _MOST_DISCOUNT)
        return np.asarray(4 * self.penalty * np.maximum(self.weights - self.weights.mean(), 0) - usual)

    @property
    def objective(self) -> float:
        """The cost, with the penalty beyond that of equal clusters."""
        return self.cost + self.penalty * len(self.weights) * float(self.weights.var())

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    @staticmethod
    def after(centers: np.ndarray, groups: np.ndarray, report: StepReport, space: Space, balance: float) -> "State":
        """Every centre moves to the mean of its rows, whichever shards they are in."""
        means = np.add(centers, report.shifts, out=report.shifts)
        moved, masses = space.centers_and_masses(means, report.weights, centers)
        costs = np.maximum(report.costs - masses * paired_costs(moved, centers, SQUARES), 0)
        splits = report.splits
        wholes = splits.clusters
        gaps = paired_costs(splits.centers, moved[wholes], SQUARES)
        gains = np.minimum(leaving_gains(gaps, masses[wholes], splits.masses, space.on_sphere), costs[wholes])
        weights = report.weights
        penalty = BALANCE_WORTH * balance * costs.sum() / weights.sum() / weights.mean()
        halves = np.minimum(splits.masses / masses[wholes], 1)
        gains += 2 * penalty * weights[wholes] ** 2 * halves * (1 - halves)
        by_gain = np.argsort(-gains, kind="stable")
        # A half that takes the pinned row could leave its cluster empty.
        by_gain = by_gain[(splits.pins != report.pins[wholes])[by_gain]]
        best = by_gain[np.sort(np.unique(wholes[by_gain], return_index=True)[1])]
        # The tasks have counted the penalty for joining the rivals. A cluster's rows go to about three of them.
        totals = (report.sizes, weights, costs, report.losses - 2 / 3 * penalty * weights**2)
        return State(moved, masses, groups, report.pins, *totals, splits.take(best), gains[best], penalty)


@dataclass(frozen=True, eq=False)
class Swaps:
    dropped: np.ndarray
    fallback_clusters: np.ndarray  # for each dropped cluster, a neighbour that stays
    splits: Splits  # the half of each becomes the dropped cluster anew
    gain: float  # of those that gain more than they lose


def choose_swaps(state: State, neighbours: np.ndarray | None, min_gain_to_loss: float) -> Swaps:
    """Pair the best splits with the least useful clusters, while the gain exceeds `min_gain_to_loss` times the loss.

    A `min_gain_to_loss` below 1 counts on later steps to make up some of the loss.
    """
    is_taken = np.zeros(len(state.centers), bool)
    is_dropped = np.zeros(len(state.centers), bool)
    wholes = state.splits.clusters.tolist()
    swaps = []
    number = 0
    for dropped in np.argsort(state.losses, kind="stable").tolist():
        while number < len(wholes) and is_dropped[wholes[number]]:
            number += 1
        if neighbours is None or number == len(wholes):
            break
        if state.gains[number] <= min_gain_to_loss * state.losses[dropped]:
            break
        near = [c for c in neighbours[dropped, : SPARED_NEIGHBOURS + 1].tolist() if c != dropped]
        if near and dropped != wholes[number] and not is_taken[dropped] and not is_dropped[near].any():
            is_taken[[wholes[number], *near]] = True
            is_dropped[dropped] = True
            swaps.append((dropped, near[0], number))
            number += 1
    dropped, fallback_clusters, numbers = np.array(swaps, np.int64).reshape(-1, 3).T
    gain = np.maximum(state.gains[numbers] - state.losses[dropped], 0).sum()
    return Swaps(dropped, fallback_clusters, state.splits.take(numbers), float(gain))


def apply_swaps(state: State, swaps: Swaps, space: Space) -> None:
    """Change the clusters to what they are once the halves have left."""
    splits = swaps.splits
    whole = splits.clusters
    sums = state.masses[whole, None] * state.centers[whole] - splits.masses[:, None] * splits.centers
    masses = row_lengths(sums) / row_lengths(splits.centers) if space.on_sphere else state.masses[whole] - splits.masses
    shares = np.minimum(splits.masses / state.masses[whole], 0.99)
    # Rounding can leave nothing of the rest; the next step works out its true mean in any case.
    is_sound = masses > 1e-6 * state.masses[whole]
    state.centers[whole[is_sound]] = sums[is_sound] / masses[is_sound, None]
    state.masses[whole[is_sound]] = masses[is_sound]
    state.weights[swaps.dropped] = state.weights[whole] * shares
    state.weights[whole] *= 1 - shares
    state.centers[swaps.dropped] = splits.centers
    state.masses[swaps.dropped] = splits.masses
    state.pins[swaps.dropped] = splits.pins
    state.groups[swaps.dropped] = state.groups[whole]
