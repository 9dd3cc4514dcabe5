"""A search that measures each row only against the groups of centres nearest to it, as an inverted file does."""

import math
from typing import Any, NamedTuple

import numpy as np

from daskseed.kernels import buffers
from daskseed.kernels.keyed import Randomness, first_of_each
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import Rows, for_kernel, is_sparse
from daskseed.kernels.totals import in_label_order, members_of
from daskseed.search.centers import Centers, Nearest, Several
from daskseed.search.priced import PricedCenters
from daskseed.search.shortcuts import suits_screen
from daskseed.search.tree import ROWS_PER_GROUP, find_groups

_ROWS_AT_ONCE = 2**15


def probed(points: np.ndarray, norm: int, n_probe: int | None, prices: np.ndarray | None = None) -> Centers:
    """Centres whose search probes `n_probe` of about √k groups; or is exact, if that is None or no fewer.

    With `prices` it is always exact, or their cap would not hold.
    """
    if prices is not None and prices.any():
        return PricedCenters(points, norm, prices)
    count = math.isqrt(len(points))
    if n_probe is None or n_probe >= count:
        return Centers(points, norm)
    # The groups follow from the centres alone, so a saved model gives the same labels.
    drawn = points[np.argsort(Randomness(0).uniforms(len(points)))[: ROWS_PER_GROUP * count]]
    router = find_groups(drawn, np.sort(first_of_each(drawn)), count, False)
    return ProbedCenters(points, norm, np.array(router.group_centers()), n_probe)


class _Groups(NamedTuple):
    means: Centers
    members: list[np.ndarray]


class ProbedCenters(Centers):
    """Centres in groups, of which a search probes the `n_probe` whose `means` are nearest. Its costs are exact."""

    def __init__(self, points: np.ndarray, norm: int, means: np.ndarray, n_probe: int) -> None:
        super().__init__(points, norm)
        self._means = means
        self._n_probe = n_probe

    def __reduce__(self) -> tuple[Any, ...]:
        return ProbedCenters, (self.points, self.norm, self._means, self._n_probe)

    def several(self, rows: Rows, count: int, picks: np.ndarray | None = None) -> Several:
        picks = buffers.counting(rows.shape[0]) if picks is None else picks
        rows, _ = self._in_one_type(rows)
        groups = self._once("groups", self._lay_out)
        found = Several.none(len(picks), count)
        for start in range(0, len(picks), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            own = Several(found.labels[part], found.costs[part])
            probes = groups.means.several(rows, min(self._n_probe, len(groups.members)), picks[part]).labels
            self._probe_by_screen(rows, picks[part], probes, groups, own)
            left = np.flatnonzero(own.labels[:, -1] < 0)
            own.labels[left], own.costs[left] = self._probe(rows, picks[part][left], probes[left], groups, count)
        short = np.flatnonzero(found.labels[:, -1] < 0)  # their groups hold too few centres
        if len(short):
            found.labels[short], found.costs[short] = super().several(rows, count, picks[short])
        return found

    def _search(self, rows: Rows, picks: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> Nearest:
        return self._first_of_several(rows, picks, weights, sums)

    def _probe_by_screen(
        self, rows: Rows, picks: np.ndarray, probes: np.ndarray, groups: _Groups, found: Several
    ) -> None:
        count = found.labels.shape[1]
        if self.norm != SQUARES or is_sparse(rows) or not suits_screen(len(self), rows.shape[1], count):
            return
        from daskseed.search.screens import Visits, screen_of

        _, points = self._in_one_type(rows)
        screen = self._once(("probed screen", points.dtype), lambda: screen_of(points, self.prices, groups.members))
        if screen is None:
            return
        # All rows visit their nearest group first, whose best centre rules out most of the others.
        n_groups = len(groups.members)
        visited = (probes + n_groups * (np.arange(probes.shape[1]) > 0)).ravel()
        edges = np.cumsum([0, *np.bincount(visited, minlength=2 * n_groups)])
        spans = np.column_stack([np.arange(2 * n_groups) % n_groups, edges[:-1], edges[1:]])
        visits = Visits(in_label_order(visited) // probes.shape[1], spans)
        most_measured = 8 * count + probes.shape[1] * len(self) // n_groups // 16
        found.labels[:], found.costs[:], _ = screen.search(for_kernel(rows), picks, count, most_measured, visits)

    def _probe(self, rows: Rows, picks: np.ndarray, probes: np.ndarray, groups: _Groups, count: int) -> Several:
        best = Several.none(len(picks), count)
        for group, entries in members_of(probes.ravel()):
            members = groups.members[group]
            own = entries // probes.shape[1]
            centers = self._once(("group", group), lambda members=members: Centers(self.points[members], self.norm))  # type: ignore[misc]
            found = centers.several(rows, min(count, len(members)), picks[own])
            labels = np.hstack([best.labels[own], members[found.labels]])
            costs = np.hstack([best.costs[own], found.costs])
            order = np.lexsort((labels, costs))[:, :count]
            best.labels[own] = np.take_along_axis(labels, order, axis=1)
            best.costs[own] = np.take_along_axis(costs, order, axis=1)
        return best

    def _lay_out(self) -> _Groups:
        # Each centre goes to the group that a row in its place would probe first, or no row might ever find it.
        nearest = Centers(self._means, self.norm).nearest(self.points).labels
        used, members = zip(*members_of(nearest), strict=True)
        return _Groups(Centers(self._means[list(used)], self.norm), list(members))
