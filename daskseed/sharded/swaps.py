"""The driver's part of a step: moving centres from where they are little use to where a split gains most.

Moves of single rows cannot do that. As in the split and merge of ISODATA (Ball and Hall 1965), the
tasks have measured what dropping each cluster would lose, and what splitting some would gain.
"""

from dataclasses import dataclass, replace

import numpy as np

from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import row_lengths
from daskseed.sharded.steps import Splits, StepReport

# A dropped cluster's rows go to these nearest neighbours, so those must stay.
SPARED_NEIGHBOURS = 3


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
    splits: Splits

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    @staticmethod
    def after(centers: np.ndarray, groups: np.ndarray, report: StepReport, space: Space) -> "State":
        """Every centre moves to the mean of its rows, whichever shards they are in."""
        means = np.add(centers, report.shifts, out=report.shifts)
        moved = space.project(means)
        masses = report.weights
        if space.on_sphere:
            lengths = row_lengths(means) / row_lengths(centers)
            moved = np.where(lengths[:, None] > 0, moved, centers)
            masses = masses * np.maximum(lengths, 1e-9)
        shifts = moved - centers
        costs = np.maximum(report.costs - masses * np.einsum("ij,ij->i", shifts, shifts, dtype=np.float64), 0)
        return State(
            moved, masses, groups, report.closest, report.sizes, report.weights, costs, report.losses, report.splits
        )


@dataclass(frozen=True, eq=False)
class Swaps:
    dropped: np.ndarray
    fallback_clusters: np.ndarray  # for each dropped cluster, a neighbour that stays
    splits: Splits  # the half of each becomes the dropped cluster anew

    @staticmethod
    def none(state: State) -> "Swaps":
        return Swaps(np.empty(0, np.int64), np.empty(0, np.int64), Splits.none(state.centers))


def choose_swaps(state: State, neighbours: np.ndarray, min_gain_to_loss: float) -> Swaps:
    """Pair the best splits with the least useful clusters, while the gain exceeds `min_gain_to_loss` times the loss.

    A `min_gain_to_loss` below 1 counts on later steps to make up some of the loss.
    """
    splits = state.splits.take(np.argsort(-state.splits.gains, kind="stable"))
    splits = splits.take(np.sort(np.unique(splits.clusters, return_index=True)[1]))
    is_taken = np.zeros(len(state.centers), bool)
    is_dropped = np.zeros(len(state.centers), bool)
    cheapest = iter(np.argsort(state.losses, kind="stable"))
    swaps = []
    for number, (cluster, gain) in enumerate(zip(splits.clusters.tolist(), splits.gains.tolist(), strict=True)):
        if is_dropped[cluster]:
            continue
        is_taken[cluster] = True
        for dropped in cheapest:
            near = [c for c in neighbours[dropped, : SPARED_NEIGHBOURS + 1].tolist() if c != dropped]
            if gain <= min_gain_to_loss * state.losses[dropped] or (
                not is_taken[dropped] and near and not is_dropped[near].any()
            ):
                break
        else:
            break
        if gain <= min_gain_to_loss * state.losses[dropped]:
            break
        is_taken[[dropped, *near]] = True
        is_dropped[dropped] = True
        swaps.append((dropped, near[0], number))
    dropped, fallback_clusters, numbers = np.array(swaps, np.int64).reshape(-1, 3).T
    return Swaps(dropped, fallback_clusters, splits.take(numbers))


def apply_swaps(state: State, swaps: Swaps, space: Space) -> State:
    """The clusters as they are once the halves have left their clusters. The arrays of `state` are reused."""
    splits = swaps.splits
    whole = splits.clusters
    sums = state.masses[whole, None] * state.centers[whole] - splits.masses[:, None] * splits.centers
    masses = row_lengths(sums) / row_lengths(splits.centers) if space.on_sphere else state.masses[whole] - splits.masses
    # Rounding can leave nothing of the rest; the next step works out its true mean in any case.
    is_sound = masses > 1e-6 * state.masses[whole]
    state.centers[whole[is_sound]] = sums[is_sound] / masses[is_sound, None]
    state.masses[whole[is_sound]] = masses[is_sound]
    state.pins[whole] = splits.pins[:, 1]
    state.centers[swaps.dropped] = splits.centers
    state.masses[swaps.dropped] = splits.masses
    state.pins[swaps.dropped] = splits.pins[:, 0]
    state.groups[swaps.dropped] = state.groups[whole]
    state.costs[whole] = state.costs[swaps.dropped] = np.maximum(state.costs[whole] - splits.gains, 0) / 2
    return replace(state, splits=Splits.none(state.centers))
