"""Centres over a weighted sample, and the moves that improve them."""

import copy
from dataclasses import dataclass

import numpy as np

from daskseed.kernels import walks
from daskseed.kernels.centers import Centers, Nearest, costs_to
from daskseed.kernels.keyed import Randomness, fingerprints
from daskseed.kernels.metrics import Space
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import Rows, as_dense
from daskseed.local.centers import cluster_centers
from daskseed.local.threads import nearest_in_threads, search_work

_TRIALS = 8
_OVERSHOOT = 0.9  # below 1, a step still lowers the cost
_MOST_PICKS = 32
_MOST_JUDGES = 16_384
_MOST_CANDIDATE_VALUES = 2**22
# In the units of `search_work`: the bookkeeping of a step, for each point; and sorting a value.
_STEP_WORK, _SORT_WORK = 1500, 3000


@dataclass(eq=False)
class Points:
    """Distinct points of positive weight, and a count of the work done on them."""

    points: Rows
    weights: np.ndarray
    space: Space
    work: float = 0.0

    @staticmethod
    def merged(points: Rows, weights: np.ndarray, space: Space) -> "Points":
        """Equal points become one, in an order that neither the rows' order nor their units change."""
        usable = np.flatnonzero(weights > 0)
        digests, positions = fingerprints(points)
        _, firsts, groups = np.unique(digests[usable], return_index=True, return_inverse=True)
        order = np.argsort(positions[usable[firsts]], kind="stable")
        return Points(points[usable[firsts[order]]], np.bincount(groups, weights[usable])[order], space)

    def __len__(self) -> int:
        return len(self.weights)

    def dense(self, picks: np.ndarray) -> np.ndarray:
        return as_dense(self.points[picks])

    def search(self, centers: np.ndarray, picks: np.ndarray | None = None) -> Nearest:
        self.work += search_work(self.points, len(self if picks is None else picks), len(centers))
        return nearest_in_threads(self.points, centers, self.space.norm, picks)


class Clustering:
    """Centres, and each point's nearest one. After a change, only what it can affect is searched again."""

    def __init__(self, sample: Points, centers: np.ndarray) -> None:
        self.sample, self.centers = sample, centers.copy()
        self.labels, self.costs, _ = sample.search(centers)
        self._targets = centers.copy()  # the middle of each cluster
        self._headings = np.zeros_like(centers)  # each centre's last move
        self._changed = np.ones(len(centers), bool)  # the clusters whose target is out of date

    def __len__(self) -> int:
        return len(self.centers)

    @property
    def cost(self) -> float:
        return float((self.costs * self.sample.weights).sum())

    def copy(self) -> "Clustering":
        return copy.deepcopy(self, {id(self.sample): self.sample})

    def add_greedily(self, most: int, random: Randomness) -> None:
        """Add a batch of points by greedy k-means++. A sample of the cost judges the candidates."""
        sample, masses = self.sample, self.costs * self.sample.weights
        room = max(_MOST_CANDIDATE_VALUES // self.centers.shape[1], len(self) + most) // _TRIALS
        candidates = _TRIALS * max(1, min(most, _MOST_PICKS, len(self) // 2, room))
        draws = random.child(len(self)).choice(masses, candidates + min(2048 + 8 * len(self), _MOST_JUDGES))
        judges, votes = np.unique(draws, return_counts=True)
        points = sample.dense(draws[:candidates])
        table = np.ascontiguousarray(Centers(points, sample.space.norm).all_costs(sample.points, judges))
        sample.work += 4 * search_work(sample.points, len(judges), candidates)
        picks = walks.pick_greedily(table, self.costs[judges], votes / self.costs[judges], _TRIALS)
        self._add(points[picks] if len(picks) else points[:1])

    def split(self, count: int, random: Randomness) -> None:
        """Add a centre inside each of the costliest clusters, a little way towards one of its costly points."""
        masses = self.costs * self.sample.weights
        shares = np.bincount(self.labels, masses, len(self))
        clusters = np.argsort(-shares * (0.5 + random.child("clusters").uniforms(len(self))), kind="stable")[:count]
        clusters = clusters[shares[clusters] > 0]
        order = np.argsort(self.labels, kind="stable")
        targets = np.cumsum(shares)[clusters] - shares[clusters] * random.uniforms(len(clusters))
        toward = self.sample.dense(
            order[np.minimum(np.searchsorted(np.cumsum(masses[order]), targets), len(order) - 1)]
        )
        self._add(self._placed(self.centers[clusters] + 0.1 * (toward - self.centers[clusters]), toward))

    def drop(self, count: int) -> None:
        """Remove the centres whose points lose least by going to their next nearest."""
        goal, losses = len(self) - count, np.zeros(len(self))
        suspects = np.ones(len(self), bool)
        while len(self) > goal:
            # Removals only raise the other losses, so only the lowest need measuring again.
            picks = np.flatnonzero(suspects[self.labels])
            found = self.sample.search(self.centers, picks)
            extra = self.sample.weights[picks] * (found.second_costs - found.costs)
            losses[suspects] = np.bincount(self.labels[picks], extra, len(self))[suspects]
            cheapest = np.argsort(losses, kind="stable")[: len(self) - goal]
            kept = self._without_neighbours(cheapest[suspects[cheapest]])
            self._keep(kept)
            losses, suspects = losses[kept], np.zeros(len(self), bool)
            suspects[np.argsort(losses, kind="stable")[: 2 * (len(self) - goal)]] = True

    def _without_neighbours(self, cheapest: np.ndarray) -> np.ndarray:
        """The centres that stay. Of two neighbours one does, since each is cheap only with the other there."""
        kept, spared = np.ones(len(self), bool), np.zeros(len(self), bool)
        for center in cheapest:
            if not spared[center]:
                kept[center] = False
                gaps = costs_to(self.centers, self.centers[center], self.sample.space.norm)
                spared[np.argmin(np.where(kept, gaps, np.inf))] = True
        return kept

    def _keep(self, kept: np.ndarray) -> None:
        orphans = np.flatnonzero(~kept[self.labels])
        self.centers, self._targets, self._changed = self.centers[kept], self._targets[kept], self._changed[kept]
        self._headings = self._headings[kept]
        self.labels = (np.cumsum(kept, dtype=np.int32) - 1)[self.labels]
        self.labels[orphans], self.costs[orphans], _ = self.sample.search(self.centers, orphans)
        self._changed[self.labels[orphans]] = True

    def step(self, tolerance: float) -> bool:
        """One Lloyd step, for the centres that would save more than `tolerance` of an average cluster's cost."""
        sample, space, k = self.sample, self.sample.space, len(self)
        picks = np.flatnonzero(self._changed[self.labels])
        changed = np.flatnonzero(self._changed)
        local = (np.cumsum(self._changed, dtype=np.int32) - 1)[self.labels[picks]]
        middles = cluster_centers(space.center, sample.points, sample.weights, picks, local, len(changed))
        self._targets[changed], self._changed[:] = self._placed(middles, self.centers[changed]), False
        values = len(picks) * sample.points.size / len(sample)
        sample.work += _STEP_WORK * len(sample) + values * (32 if space.center == "mean" else _SORT_WORK)

        weights, shares = (
            np.bincount(self.labels, sample.weights, k),
            np.bincount(self.labels, sample.weights * self.costs, k),
        )
        empty = np.flatnonzero(weights == 0)
        if len(empty):
            self._targets[empty] = sample.dense(np.argsort(-self.costs * sample.weights, kind="stable")[: len(empty)])
        shifts = self._targets - self.centers.astype(np.float64)
        if space.norm == SQUARES:
            savings = weights * (shifts**2).sum(axis=1)
        else:  # near its least, any cost is quadratic in the shift
            savings = (weights * np.abs(shifts).sum(axis=1)) ** 2 / np.where(shares > 0, shares, np.inf)
        # A centre that costs nothing stays: the mean of its one point could round away from it.
        moved = np.flatnonzero(((savings > tolerance * shares.mean()) & (shares > 0)) | (weights == 0))
        if len(moved):
            # Where clusters overlap, a centre creeps one way for many steps; so it goes further while it does.
            onward = moved[((shifts[moved] * self._headings[moved]).sum(axis=1) > 0) & (weights[moved] > 0)]
            self.centers[moved], self._headings[moved] = self._targets[moved], shifts[moved]
            if tolerance and space.norm == SQUARES:
                self.centers[onward] = self._placed(
                    self._targets[onward] + _OVERSHOOT * shifts[onward], self._targets[onward]
                )
            self._reassign(moved)
        return len(moved) > 0

    def _placed(self, points: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        points = self.sample.space.project(points)
        return np.where(np.isnan(points[:, :1]), otherwise, points).astype(self.centers.dtype)

    def _add(self, points: np.ndarray) -> None:
        new = np.arange(len(self), len(self) + len(points))
        self.centers, self._targets = np.concatenate([self.centers, points]), np.concatenate([self._targets, points])
        self._headings = np.concatenate([self._headings, np.zeros_like(points)])
        self._changed = np.append(self._changed, np.ones(len(points), bool))
        self._reassign(new)

    def _reassign(self, moved: np.ndarray) -> None:
        """A point whose own centre stayed can only be won by one that moved."""
        is_moved = np.zeros(len(self), bool)
        is_moved[moved] = True
        before, left = self.labels.copy(), is_moved[self.labels]
        uprooted, settled = np.flatnonzero(left), np.flatnonzero(~left)
        self.labels[uprooted], self.costs[uprooted], _ = self.sample.search(self.centers, uprooted)
        rivals = self.sample.search(self.centers[moved], settled)
        won = np.flatnonzero(rivals.costs < self.costs[settled])
        self.labels[settled[won]], self.costs[settled[won]] = moved[rivals.labels[won]], rivals.costs[won]
        switched = np.flatnonzero(self.labels != before)
        self._changed[before[switched]] = self._changed[self.labels[switched]] = True
