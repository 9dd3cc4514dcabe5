"""A search that measures each row only against the groups of centres nearest to it, as an inverted file does."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from daskseed.kernels.centers import Centers, Nearest, Several, sum_by_label
from daskseed.kernels.rows import Rows


def in_label_order(labels: np.ndarray) -> np.ndarray:
    """A stable `argsort`. NumPy sorts plain integers with vector instructions, many times as fast."""
    return np.asarray(np.sort(labels.astype(np.int64) << 32 | np.arange(len(labels))) & 0xFFFFFFFF)


def members_of(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each label that occurs, and its positions."""
    order = in_label_order(labels)
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    return zip(labels[order[starts]].tolist(), np.split(order, starts[1:]), strict=False)


class ProbedCenters(Centers):
    """Centres in `groups`, of which a search probes the `n_probe` whose means are nearest. Its costs are exact."""

    def __init__(self, points: np.ndarray, norm: int, groups: np.ndarray, n_probe: int) -> None:
        super().__init__(points, norm)
        self._groups = groups
        self._n_probe = n_probe

    def __reduce__(self) -> tuple[Any, ...]:
        return ProbedCenters, (self.points, self.norm, self._groups, self._n_probe)

    def several(self, rows: Rows, count: int, picks: np.ndarray | None = None) -> Several:
        picks = np.arange(rows.shape[0]) if picks is None else picks
        best = Several.none(len(picks), count)
        for members, centers, own in self._probes(rows, picks):
            found = centers.several(rows, min(count, len(members)), picks[own])
            labels = np.hstack([best.labels[own], members[found.labels]])
            costs = np.hstack([best.costs[own], found.costs])
            order = np.lexsort((labels, costs))[:, :count]
            best.labels[own] = np.take_along_axis(labels, order, axis=1)
            best.costs[own] = np.take_along_axis(costs, order, axis=1)
        short = np.flatnonzero(best.labels[:, -1] < 0)  # their groups hold too few centres
        best.labels[short], best.costs[short] = super().several(rows, count, picks[short])
        return best

    def _search(self, rows: Rows, picks: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> Nearest:
        rows, _ = self._in_one_type(rows)
        labels = np.zeros(len(picks), np.int32)
        costs = np.full(len(picks), np.inf)
        for members, centers, own in self._probes(rows, picks):
            found = centers.nearest(rows, picks[own])
            rivals = members[found.labels]
            wins = (found.costs < costs[own]) | ((found.costs == costs[own]) & (rivals < labels[own]))
            labels[own[wins]] = rivals[wins]
            costs[own[wins]] = found.costs[wins]
        if len(sums):
            sum_by_label(rows, picks, labels, weights, sums)
        return Nearest(labels, costs, np.broadcast_to(np.inf, len(picks)))

    def _probes(self, rows: Rows, picks: np.ndarray) -> Iterator[tuple[np.ndarray, Centers, np.ndarray]]:
        """For each group that is probed: its centres' numbers, the centres, and the places in `picks` that probe it."""
        members, groups, means = self._once("groups", self._lay_out)
        n_probe = min(self._n_probe, len(groups))
        probes = means.roughly_nearest(rows, n_probe, picks)
        for group, entries in members_of(probes.ravel()):
            yield members[group], groups[group], entries // n_probe

    def _lay_out(self) -> tuple[list[np.ndarray], list[Centers], Centers]:
        given = [self.points[own].mean(axis=0, dtype=np.float64) for _, own in members_of(self._groups)]
        means = np.array(given, self.points.dtype)
        # Each centre goes to the group that a row in its place would probe first, or no row might ever find it.
        nearest = Centers(means, self.norm).roughly_nearest(self.points, 1, np.arange(len(self)))[:, 0]
        used, members = zip(*members_of(nearest), strict=True)
        groups = [Centers(self.points[own], self.norm) for own in members]
        return list(members), groups, Centers(means[list(used)], self.norm)
