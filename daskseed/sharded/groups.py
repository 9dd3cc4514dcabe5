"""Sharing centres among groups of points, and solving each group alone."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskseed.kernels.hartigan import cluster_few
from daskseed.kernels.keyed import Randomness
from daskseed.search.tree import ROWS_PER_GROUP, find_groups

# A group with more centres than this is cut into groups of about half as many.
_MOST_LEAF_CENTERS = 128


def cost_cap(costs: np.ndarray, k: float) -> float:
    """The most that one row's weighted cost counts for when centres are shared out: one centre's share.

    A far outlier holds much of the cost, but needs only one centre.
    """
    descending = np.sort(costs)[::-1]
    rest = np.cumsum(descending[::-1])[::-1]
    capped = np.arange(min(len(costs), math.ceil(k)))
    shares = rest[capped] / (k - capped)
    fits = descending[capped] <= shares
    return float(shares[fits.argmax()] if fits.any() else descending[capped[-1]])


def _by_weight(balance: float) -> float:
    """How far, from 0 to 1, the first centres follow the weight and not the cost."""
    return balance / (balance + 0.1)


def share_centers(
    k: int, costs: np.ndarray, weights: np.ndarray, sizes: np.ndarray, width: int, balance: float
) -> np.ndarray:
    """How many of k centres each group gets: at least one if it has rows, and at most one for each row.

    With m centres in d dimensions a cost falls as m^(-2/d) (Zador 1982), so the total is least where
    m follows cost^(d / (d + 2)). For even clusters it follows the weight instead.
    """
    shares = np.maximum((costs / (costs.max() or 1)) ** (width / (width + 2)), 1e-30)
    shares = shares ** (1 - _by_weight(balance)) * np.maximum(weights / weights.max(), 1e-30) ** _by_weight(balance)
    least = np.minimum(sizes, 1)
    # Bisect the logarithm of the factor that makes the shares add up to k.
    low = -40.0
    high = 120.0
    for _ in range(60):
        middle = (low + high) / 2
        if np.clip(shares * math.exp(middle), least, sizes).sum() < k:
            low = middle
        else:
            high = middle
    wanted = np.clip(shares * math.exp(high), least, sizes)
    counts = wanted.astype(np.int64)
    largest_remainders = np.argsort(np.where(counts < sizes, counts - wanted, 1), kind="stable")
    counts[largest_remainders[: k - counts.sum()]] += 1
    return np.asarray(counts)


class Leaf(NamedTuple):
    """A group that was solved as one."""

    positions: np.ndarray
    labels: np.ndarray
    centers: np.ndarray


@dataclass(frozen=True, eq=False)
class GroupSolver:
    """Solves the groups of one shard."""

    rows: np.ndarray
    picks: np.ndarray
    weights: np.ndarray
    sweeps: int
    on_sphere: bool
    balance: float

    def solve(self, positions: np.ndarray, costs: np.ndarray, k: int, random: Randomness) -> list[Leaf]:
        """Cluster the distinct rows at some positions, whose `costs` are those at their group's centre."""
        uniforms = random.uniforms(len(positions))
        shuffled = np.argsort(uniforms)
        if k > _MOST_LEAF_CENTERS:
            return self._solve_in_groups(positions[shuffled], k, random)
        # The first centres are drawn half by weight and half by cost, as in a lightweight coreset
        # (Bachem, Lucic and Krause 2018), so that an outlier is sure to be one.
        weights = self.weights[positions]
        weighted_costs = weights * costs
        cap = cost_cap(weighted_costs, k)
        masses = weights / weights.sum() + (1 - _by_weight(self.balance)) * weighted_costs / (k * cap or 1)
        is_first = np.zeros(len(positions), bool)
        is_first[np.argpartition(random.child("first").uniforms(len(positions)) / masses, k - 1)[:k]] = True
        order = positions[np.concatenate([np.flatnonzero(is_first), shuffled[~is_first[shuffled]]])]
        labels, clusters = cluster_few(
            self.rows, self.picks[order], self.weights[order], k, self.sweeps, self.on_sphere
        )
        return [Leaf(order, labels, clusters.centers)]

    def _solve_in_groups(self, positions: np.ndarray, k: int, random: Randomness) -> list[Leaf]:
        count = math.ceil(2 * k / _MOST_LEAF_CENTERS)
        picks = self.picks[positions]
        router = find_groups(self.rows, picks[: ROWS_PER_GROUP * count], count, self.on_sphere)
        groups, costs = router.route(self.rows, picks)
        if (groups == groups[0]).all():  # the rows differ by too little to square
            groups = (np.arange(len(positions)) % count).astype(np.int32)
        weighted_costs = costs * self.weights[positions]
        capped = np.bincount(groups, np.minimum(weighted_costs, cost_cap(weighted_costs, k)))
        sizes = np.bincount(groups)
        by_group = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
        leaves = []
        weights = np.bincount(groups, self.weights[positions])
        for group, share in enumerate(
            share_centers(k, capped, weights, sizes, self.rows.shape[1], self.balance).tolist()
        ):
            if share:
                own = by_group[group]
                leaves += self.solve(positions[own], costs[own], share, random.child(group))
        return leaves
