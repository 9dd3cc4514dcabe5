"""Points in nested groups of about equal size. The solver groups its sample so, and a probed search its centres."""

import math
from dataclasses import dataclass

import numpy as np

from daskseed.kernels.hartigan import cluster_few
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.panels import MOST_CANDIDATES
from daskseed.search.centers import Centers

ROWS_PER_GROUP = 128
"""Groups are found from a uniform draw of this many points for each."""
_GROUP_SWEEPS = 4
# A group that is this many times as large as it should be is cut again.
_OVERSIZE = 4


@dataclass(frozen=True, eq=False)
class Router:
    """Sends each point to a group: that of its nearest centre, unless the centre has a router of its own."""

    centers: Centers
    below: dict[int, "Router"]

    @property
    def n_groups(self) -> int:
        return len(self.centers) + sum(router.n_groups - 1 for router in self.below.values())

    def group_centers(self) -> list[np.ndarray]:
        """The centre of each group."""
        return [
            point
            for center, own in enumerate(self.centers.points)
            for point in (self.below[center].group_centers() if center in self.below else [own])
        ]

    def route(self, rows: np.ndarray, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each picked row's group, and its cost at that group's centre."""
        labels, costs, _ = self.centers.nearest(rows, picks)
        counts = np.ones(len(self.centers), np.int32)
        counts[list(self.below)] = [router.n_groups for router in self.below.values()]
        groups = (np.cumsum(counts, dtype=np.int32) - counts)[labels]
        for center, router in self.below.items():
            own = np.flatnonzero(labels == center)
            within, costs[own] = router.route(rows, picks[own])
            groups[own] += within
        return groups, costs


def find_groups(rows: np.ndarray, picks: np.ndarray, count: int, on_sphere: bool) -> Router:
    """About `count` groups, from distinct rows in random order.

    Groups should have equal numbers of rows, so weights play no part, and the first centres are random rows:
    k-means++ would spend them on outliers.
    """
    usual_size = len(picks) / count
    k = min(count, len(picks))
    if k > MOST_CANDIDATES:
        k = min(math.isqrt(count), MOST_CANDIDATES)
    labels, clusters = cluster_few(rows, picks, np.ones(len(picks)), k, _GROUP_SWEEPS, on_sphere)
    sizes = np.bincount(labels, minlength=k)
    order = _chain_order(clusters.centers)
    below = {
        place: find_groups(rows, picks[labels == center], round(sizes[center] / usual_size), on_sphere)
        for place, center in enumerate(order)
        if sizes[center] > _OVERSIZE * max(usual_size, 1)
    }
    return Router(Centers(clusters.centers[order], SQUARES), below)


def _chain_order(centers: np.ndarray) -> list[int]:
    """Each centre is followed by the nearest that is left, so that consecutive groups make a compact shard."""
    gaps = np.array(Centers(centers, SQUARES).all_costs(centers, np.arange(len(centers))), np.float64)
    np.nan_to_num(gaps, copy=False)
    order = [int(gaps.max(axis=1).argmax())]
    for _ in range(len(centers) - 1):
        gaps[:, order[-1]] = np.inf
        order.append(int(gaps[order[-1]].argmin()))
    return order
