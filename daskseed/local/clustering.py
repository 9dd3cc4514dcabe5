"""Centres over a weighted sample, and the moves that improve them."""

import copy

import numpy as np

from daskseed.kernels import walks
from daskseed.kernels.costs import costs_to, paired_costs
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.norms import ABSOLUTES, SQUARES
from daskseed.local.centers import cluster_centers
from daskseed.local.weighted_sample import WeightedSample
from daskseed.search.centers import Centers
from daskseed.search.threads import search_work

# Greedy k-means++ takes the best of this many candidates for each centre, and up to `_MOST_PICKS` centres at once.
_TRIALS = 8
_MOST_PICKS = 32
_MOST_CANDIDATE_VALUES = 2**22
# What a candidate would save is estimated on this many points, which are drawn by their cost.
_LEAST_TEST_POINTS = 2048
_TEST_POINTS_PER_CENTER = 8
_MOST_TEST_POINTS = 16_384
# A split puts the new centre this share of the way from the old one to one of its points.
_SPLIT_OFFSET = 0.1

# Work in the units of `search_work`.
_GREEDY_WORK = 4  # times that of a search of the same size
_STEP_WORK = 1500  # the bookkeeping of a step, for each point
_MEAN_WORK = 32  # for each value
_SORT_WORK = 3000  # for each value, for a median


class Clustering:
    """Centres, and each point's nearest one. After a change, only what it can affect is searched again."""

    def __init__(self, sample: WeightedSample, centers: np.ndarray) -> None:
        self.sample = sample
        self.centers = centers.copy()
        self.labels, self.costs, _ = sample.search(centers)
        self._means = centers.copy()  # of each cluster; or its median, for a metric that takes those
        self._mean_is_stale = np.ones(len(centers), bool)

    def __len__(self) -> int:
        return len(self.centers)

    @property
    def cost(self) -> float:
        return float((self.costs * self.sample.weights).sum())

    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cluster's size, weight and cost."""
        weights = self.sample.weights
        sizes = np.bincount(self.labels, minlength=len(self))
        return (
            sizes,
            np.bincount(self.labels, weights, len(self)),
            np.bincount(self.labels, weights * self.costs, len(self)),
        )

    def copy(self) -> "Clustering":
        return copy.deepcopy(self, {id(self.sample): self.sample})

    def add_greedily(self, most: int, random: Randomness) -> None:
        """Add a batch of points by greedy k-means++ (Arthur and Vassilvitskii 2007, section 6)."""
        sample = self.sample
        # Candidates are held dense, so their number is bounded; but never below what the centres themselves take.
        room = max(_MOST_CANDIDATE_VALUES // self.centers.shape[1], len(self) + most) // _TRIALS
        n_candidates = _TRIALS * max(1, min(most, _MOST_PICKS, len(self) // 2, room))
        n_tests = min(_LEAST_TEST_POINTS + _TEST_POINTS_PER_CENTER * len(self), _MOST_TEST_POINTS)
        draws = random.child(len(self)).choice(self.costs * sample.weights, n_candidates + n_tests)
        candidates = sample.dense(draws[:n_candidates])
        test_points, times_drawn = np.unique(draws, return_counts=True)
        table = np.ascontiguousarray(Centers(candidates, sample.space.norm).all_costs(sample.points, test_points))
        sample.count_work(_GREEDY_WORK * search_work(sample.points, len(test_points), n_candidates))
        # A point was drawn in proportion to weight × cost, so dividing by its cost leaves its weight.
        test_costs = self.costs[test_points]
        picks = walks.pick_greedily(table, test_costs, times_drawn / test_costs, _TRIALS)
        self._add(candidates[picks] if len(picks) else candidates[:1])

    def split(self, count: int, random: Randomness) -> None:
        """Add a centre inside each of the costliest clusters, a little way towards one of its costly points."""
        weighted_costs = self.costs * self.sample.weights
        cluster_costs = np.bincount(self.labels, weighted_costs, len(self))
        # A random factor between ½ and 1½ lets one swap try other clusters than the last.
        jittered = cluster_costs * (0.5 + random.child("clusters").uniforms(len(self)))
        clusters = np.argsort(-jittered, kind="stable")[:count]
        clusters = clusters[cluster_costs[clusters] > 0]
        # Draw a point of each by its cost: a place within the cluster's stretch of the running total.
        by_cluster = np.argsort(self.labels, kind="stable")
        places = np.cumsum(cluster_costs)[clusters] - cluster_costs[clusters] * random.uniforms(len(clusters))
        drawn = np.minimum(np.searchsorted(np.cumsum(weighted_costs[by_cluster]), places), len(by_cluster) - 1)
        toward = self.sample.dense(by_cluster[drawn])
        old = self.centers[clusters]
        self._add(self._projected(old + _SPLIT_OFFSET * (toward - old), otherwise=toward))

    def drop(self, count: int) -> None:
        """Remove the centres whose points lose least by going to their next nearest."""
        goal = len(self) - count
        losses = np.zeros(len(self))
        to_measure = np.ones(len(self), bool)
        while len(self) > goal:
            picks = np.flatnonzero(to_measure[self.labels])
            found = self.sample.search(self.centers, picks)
            extra = self.sample.weights[picks] * (found.second_costs - found.costs)
            losses[to_measure] = np.bincount(self.labels[picks], extra, len(self))[to_measure]
            cheapest = np.argsort(losses, kind="stable")[: len(self) - goal]
            kept = self._without_neighbours(cheapest[to_measure[cheapest]])
            self._keep(kept)
            losses = losses[kept]
            # Removals only raise the other losses, so only the lowest need measuring again.
            to_measure = np.zeros(len(self), bool)
            to_measure[np.argsort(losses, kind="stable")[: 2 * (len(self) - goal)]] = True

    def _without_neighbours(self, cheapest: np.ndarray) -> np.ndarray:
        """Which centres stay. A dropped centre's nearest one does, since each is cheap only with the other there."""
        kept = np.ones(len(self), bool)
        spared = np.zeros(len(self), bool)
        for center in cheapest:
            if not spared[center]:
                kept[center] = False
                gaps = costs_to(self.centers, self.centers[center], self.sample.space.norm)
                spared[np.argmin(np.where(kept, gaps, np.inf))] = True
        return kept

    def _keep(self, kept: np.ndarray) -> None:
        orphans = np.flatnonzero(~kept[self.labels])
        self.centers = self.centers[kept]
        self._means = self._means[kept]
        self._mean_is_stale = self._mean_is_stale[kept]
        self.labels = _renumbered(self.labels, kept)
        self.labels[orphans], self.costs[orphans], _ = self.sample.search(self.centers, orphans)
        self._mean_is_stale[self.labels[orphans]] = True

    def step(self, tolerance: float) -> bool:
        """One Lloyd step, for the centres that would save more than `tolerance` of an average cluster's cost.

        Returns whether any centre moved.
        """
        sample = self.sample
        self._update_means()
        _, weights, cluster_costs = self.totals()
        empty = np.flatnonzero(weights == 0)
        if len(empty):
            costliest = np.argsort(-self.costs * sample.weights, kind="stable")[: len(empty)]
            self._means[empty] = sample.dense(costliest)
        if sample.space.norm == SQUARES:
            savings = weights * paired_costs(self._means, self.centers, SQUARES)
        else:  # near its least, any cost is quadratic in the shift
            lengths = paired_costs(self._means, self.centers, ABSOLUTES)
            savings = (weights * lengths) ** 2 / np.where(cluster_costs > 0, cluster_costs, np.inf)
        # A centre that costs nothing stays: the mean of its one point could round away from it.
        is_worth_moving = (savings > tolerance * cluster_costs.mean()) & (cluster_costs > 0)
        moved = np.flatnonzero(is_worth_moving | (weights == 0))
        if not len(moved):
            return False
        self.centers[moved] = self._means[moved]
        self._reassign(moved)
        return True

    def _update_means(self) -> None:
        """Work out the means of the clusters whose points have changed."""
        sample = self.sample
        kind = sample.space.center_kind
        stale = np.flatnonzero(self._mean_is_stale)
        picks = np.flatnonzero(self._mean_is_stale[self.labels])
        labels = _renumbered(self.labels[picks], self._mean_is_stale)
        means = cluster_centers(kind, sample.points, sample.weights, picks, labels, len(stale))
        self._means[stale] = self._projected(means, otherwise=self.centers[stale])
        self._mean_is_stale[:] = False
        n_values = len(picks) * sample.points.size / len(sample)
        sample.count_work(_STEP_WORK * len(sample) + n_values * (_MEAN_WORK if kind == "mean" else _SORT_WORK))

    def _projected(self, points: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """The points as centres of the space. One that is NaN, or has no direction, gives way to `otherwise`."""
        points = self.sample.space.project(points)
        return np.where(np.isnan(points[:, :1]), otherwise, points).astype(self.centers.dtype)

    def _add(self, points: np.ndarray) -> None:
        new = np.arange(len(self), len(self) + len(points))
        self.centers = np.concatenate([self.centers, points])
        self._means = np.concatenate([self._means, points])
        self._mean_is_stale = np.append(self._mean_is_stale, np.ones(len(points), bool))
        self._reassign(new)

    def _reassign(self, moved: np.ndarray) -> None:
        """Find each point's nearest centre again. One whose own centre stayed can only be won by one that moved."""
        before = self.labels.copy()
        has_moved = np.zeros(len(self), bool)
        has_moved[moved] = True
        of_moved = np.flatnonzero(has_moved[before])
        of_unmoved = np.flatnonzero(~has_moved[before])
        self.labels[of_moved], self.costs[of_moved], _ = self.sample.search(self.centers, of_moved)
        rivals = self.sample.search(self.centers[moved], of_unmoved)
        won = np.flatnonzero(rivals.costs < self.costs[of_unmoved])
        self.labels[of_unmoved[won]] = moved[rivals.labels[won]]
        self.costs[of_unmoved[won]] = rivals.costs[won]
        switched = np.flatnonzero(self.labels != before)
        self._mean_is_stale[before[switched]] = True
        self._mean_is_stale[self.labels[switched]] = True


def _renumbered(labels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Labels as places among the chosen clusters alone."""
    return np.asarray((np.cumsum(chosen, dtype=np.int32) - 1)[labels])
