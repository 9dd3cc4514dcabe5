"""Centres over a weighted sample, and the moves that improve them."""

import copy

import numpy as np

from daskseed.kernels import walks
from daskseed.kernels.costs import cluster_sums, costs_to, paired_costs
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.norms import ABSOLUTES, SQUARES
from daskseed.kernels.totals import cluster_totals, in_label_order
from daskseed.local.centers import cluster_centers, means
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
# Searching the points in two parts takes this much more for each, and as much again as for so many points.
_PARTING_WORK = 300
_PARTING_ROWS = 10_000


class Clustering:
    """Centres, and each point's nearest one. After a small change, only what it can affect is searched again."""

    def __init__(self, sample: WeightedSample, centers: np.ndarray) -> None:
        self.sample = sample
        self.centers = centers.copy()
        self._means = centers.copy()  # of each cluster; or its median, for a metric that takes those
        self._mean_is_stale = np.ones(len(centers), bool)
        self._assign(*sample.search(centers))

    def _assign(self, labels: np.ndarray, costs: np.ndarray, second_costs: np.ndarray | None = None) -> None:
        """These arrays never change afterwards, so copies of the clustering share them."""
        self.labels = labels
        self.costs = costs
        self._second_costs = second_costs
        totals = cluster_totals(labels, costs, self.sample.weights, len(self), 0)
        self.cluster_costs, self.cluster_weights, self.sizes, _ = totals
        self.cost = float(self.cluster_costs.sum())

    def __len__(self) -> int:
        return len(self.centers)

    def second_costs(self) -> np.ndarray:
        """Each point's cost at its next nearest centre, roughly."""
        if self._second_costs is None:
            self._second_costs = self.sample.search(self.centers).second_costs
        return self._second_costs

    def copy(self) -> "Clustering":
        twin = copy.copy(self)
        twin.centers, twin._means, twin._mean_is_stale = map(np.copy, (self.centers, self._means, self._mean_is_stale))
        return twin

    def add_greedily(self, most: int, random: Randomness) -> None:
        """Add a batch of points by greedy k-means++ (Arthur and Vassilvitskii 2007, section 6)."""
        sample = self.sample
        # Candidates are held dense, so their number is bounded; but never below what the centres themselves take.
        room = max(_MOST_CANDIDATE_VALUES // self.centers.shape[1], len(self) + most) // _TRIALS
        n_candidates = _TRIALS * max(1, min(most, _MOST_PICKS, len(self) // 2, room))
        n_tests = min(_LEAST_TEST_POINTS + _TEST_POINTS_PER_CENTER * len(self), _MOST_TEST_POINTS)
        uniforms = random.child(len(self)).uniforms(n_candidates + 1)
        running = np.cumsum(self.costs * sample.weights)
        drawn = running.searchsorted(uniforms[1:] * running[-1])
        candidates = sample.dense(drawn)
        # The test points are drawn at even steps through the running cost.
        times_drawn = np.diff((running / running[-1] * n_tests + uniforms[0]).astype(np.int64), prepend=0)
        times_drawn[drawn] += 1
        test_points = np.flatnonzero(times_drawn)
        # A point was drawn in proportion to weight × cost, so dividing by its cost leaves its weight.
        test_weights = np.zeros(len(test_points) + -len(test_points) % walks.GAIN_LANES)
        test_weights[: len(test_points)] = times_drawn[test_points] / self.costs[test_points]
        test_points = np.resize(test_points, len(test_weights))
        table = np.ascontiguousarray(Centers(candidates, sample.space.norm).all_costs(sample.points, test_points))
        sample.count_work(_GREEDY_WORK * search_work(sample.points, len(test_points), n_candidates))
        picks = walks.pick_greedily(table, self.costs[test_points], test_weights, _TRIALS)
        self._add(candidates[picks] if len(picks) else candidates[:1])

    def split(self, count: int, random: Randomness) -> None:
        """Add a centre inside each of the costliest clusters, a little way towards one of its costly points."""
        weighted_costs = self.costs * self.sample.weights
        cluster_costs = self.cluster_costs
        # A random factor between ½ and 1½ lets one swap try other clusters than the last.
        jittered = cluster_costs * (0.5 + random.child("clusters").uniforms(len(self)))
        clusters = np.argsort(-jittered, kind="stable")[:count]
        clusters = clusters[cluster_costs[clusters] > 0]
        # Draw a point of each by its cost: a place within the cluster's stretch of the running total.
        by_cluster = in_label_order(self.labels)
        places = np.cumsum(cluster_costs)[clusters] - cluster_costs[clusters] * random.uniforms(len(clusters))
        drawn = np.minimum(np.searchsorted(np.cumsum(weighted_costs[by_cluster]), places), len(by_cluster) - 1)
        toward = self.sample.dense(by_cluster[drawn])
        old = self.centers[clusters]
        self._add(self.sample.space.centers_at(old + _SPLIT_OFFSET * (toward - old), otherwise=toward))

    def drop(self, count: int) -> None:
        """Remove the centres whose points lose least by going to their next nearest."""
        goal = len(self) - count
        losses = np.zeros(len(self))
        to_measure = np.ones(len(self), bool)
        while len(self) > goal:
            picks = np.flatnonzero(to_measure.take(self.labels))
            seconds = self.second_costs() if to_measure.all() else self.sample.search(self.centers, picks).second_costs
            extra = self.sample.weights[picks] * (seconds - self.costs[picks])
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
        orphans = np.flatnonzero(~kept.take(self.labels))
        self.centers = self.centers[kept]
        self._means = self._means[kept]
        self._mean_is_stale = self._mean_is_stale[kept]
        labels = _renumbered(self.labels, kept)
        costs = self.costs.copy()
        labels[orphans], costs[orphans], _ = self.sample.search(self.centers, orphans)
        self._mean_is_stale[labels[orphans]] = True
        self._assign(labels, costs)

    def step(self, tolerance: float, momentum: float = 0.0) -> bool:
        """One Lloyd step, for the centres that would save more than `tolerance` of an average cluster's cost.

        A centre goes beyond its mean by `momentum` times that mean's last move. Returns whether any centre moved.
        """
        sample = self.sample
        last_means = self._means.copy() if momentum else None
        self._update_means()
        goals = self._means
        if last_means is not None:
            goals = sample.space.centers_at(goals + momentum * (goals - last_means), otherwise=goals)
        weights = self.cluster_weights
        cluster_costs = self.cluster_costs
        is_empty = weights == 0
        if is_empty.any():
            costliest = np.argsort(-self.costs * sample.weights, kind="stable")[: is_empty.sum()]
            goals[is_empty] = self._means[is_empty] = sample.dense(costliest)
        if sample.space.norm == SQUARES:
            savings = weights * paired_costs(goals, self.centers, SQUARES)
        else:  # near its least, any cost is quadratic in the shift
            lengths = paired_costs(goals, self.centers, ABSOLUTES)
            savings = (weights * lengths) ** 2 / np.where(cluster_costs > 0, cluster_costs, np.inf)
        # A centre that costs nothing stays: the mean of its one point could round away from it.
        is_worth_moving = (savings > tolerance * self.cost / len(self)) & (cluster_costs > 0)
        moved = (is_worth_moving | is_empty).nonzero()[0]
        if not len(moved):
            return False
        self.centers[moved] = goals[moved]
        self._reassign(moved)
        return True

    def _update_means(self) -> None:
        """Work out the means of the clusters whose points have changed."""
        sample = self.sample
        kind = sample.space.center_kind
        is_stale = self._mean_is_stale
        if kind == "mean" and (is_stale.all() or self.sizes[is_stale].sum() * 2 > len(sample)):
            picks = sample.every
            found = means(
                cluster_sums(sample.points, sample.weights, picks, self.labels, len(self)), self.cluster_weights
            )
            self._means = sample.space.centers_at(found, otherwise=self.centers)
        else:
            picks = np.flatnonzero(is_stale.take(self.labels))
            labels = _renumbered(self.labels[picks], is_stale)
            found = cluster_centers(kind, sample.points, sample.weights, picks, labels, int(is_stale.sum()))
            self._means[is_stale] = sample.space.centers_at(found, otherwise=self.centers[is_stale])
        self._mean_is_stale[:] = False
        n_values = len(picks) * sample.points.size / len(sample)
        sample.count_work(_STEP_WORK * len(sample) + n_values * (_MEAN_WORK if kind == "mean" else _SORT_WORK))

    def _add(self, points: np.ndarray) -> None:
        new = np.arange(len(self), len(self) + len(points))
        self.centers = np.concatenate([self.centers, points])
        self._means = np.concatenate([self._means, points])
        self._mean_is_stale = np.append(self._mean_is_stale, np.ones(len(points), bool))
        self._reassign(new)

    def _reassign(self, moved: np.ndarray) -> None:
        """Find each point's nearest centre again."""
        sample = self.sample
        before = self.labels
        has_moved = np.zeros(len(self), bool)
        has_moved[moved] = True
        n_of_moved = int(self.sizes @ has_moved[: len(self.sizes)])
        in_parts = search_work(sample.points, n_of_moved, len(self)) + _PARTING_WORK * (len(sample) + _PARTING_ROWS)
        in_parts += search_work(sample.points, len(sample) - n_of_moved, len(moved))
        if search_work(sample.points, len(sample), len(self)) < in_parts:
            self._assign(*sample.search(self.centers))
        else:
            self._reassign_in_parts(moved, has_moved.take(before))
        switched = (self.labels != before).nonzero()[0]
        self._mean_is_stale[before[switched]] = True
        self._mean_is_stale[self.labels[switched]] = True

    def _reassign_in_parts(self, moved: np.ndarray, own_has_moved: np.ndarray) -> None:
        """A point whose own centre stayed can only be won by one that moved."""
        labels = self.labels.copy()
        costs = self.costs.copy()
        of_moved = np.flatnonzero(own_has_moved)
        of_unmoved = np.flatnonzero(~own_has_moved)
        if len(of_moved):
            labels[of_moved], costs[of_moved], _ = self.sample.search(self.centers, of_moved)
        rivals = self.sample.search(self.centers[moved], of_unmoved)
        won = np.flatnonzero(rivals.costs < costs.take(of_unmoved))
        labels[of_unmoved[won]] = moved[rivals.labels[won]]
        costs[of_unmoved[won]] = rivals.costs[won]
        self._assign(labels, costs)


def _renumbered(labels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Labels as places among the chosen clusters alone."""
    return np.asarray((np.cumsum(chosen, dtype=np.int32) - 1).take(labels))
