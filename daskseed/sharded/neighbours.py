"""Each centre's nearest others, found through the groups of centres so that the work grows as k and not as k²."""

from typing import NamedTuple

import numpy as np

from daskseed.kernels.rows import for_kernel
from daskseed.kernels.several import Shortlists
from daskseed.kernels.totals import members_of
from daskseed.local.centers import cluster_centers
from daskseed.search.threads import in_threads

# A centre looks among this many times the neighbours that it wants.
_SEARCH_FACTOR = 6
# It chooses the groups to look in from this many that are nearest to its own.
_NEARBY_GROUPS = 512
_LEAST_PROBES = 6
_MOST_MEMBERS = 128
_CENTERS_AT_ONCE = 1024
_PAIRS_AT_ONCE = 2**19


class CenterGroups(NamedTuple):
    """The centres in small groups, as an inverted file."""

    members: np.ndarray  # the centres' numbers, group by group
    starts: np.ndarray
    means: np.ndarray

    @staticmethod
    def of(centers: np.ndarray, groups: np.ndarray) -> "CenterGroups":
        # Swaps can make a group large, and the room for a search follows the largest.
        parts = [part for _, own in members_of(groups) for part in np.array_split(own, -(-len(own) // _MOST_MEMBERS))]
        sizes = list(map(len, parts))
        members = np.concatenate(parts)
        labels = np.repeat(np.arange(len(parts), dtype=np.int32), sizes)
        means = cluster_centers("mean", centers, np.ones(len(centers)), members, labels, len(parts))
        return CenterGroups(members, np.cumsum([0, *sizes]), means.astype(centers.dtype))

    def search(
        self, rows: np.ndarray, picks: np.ndarray, centers: np.ndarray, probes: np.ndarray, count: int
    ) -> np.ndarray:
        """Each picked row's `count` nearest centres among the groups that it `probes`."""
        room = max(count, np.diff(self.starts)[probes].sum(axis=1).max())
        shortlists = Shortlists(rows, picks, room)
        for group, entries in members_of(probes.ravel()):
            members = np.array(self.members[self.starts[group] : self.starts[group + 1]])
            shortlists.offer(entries // probes.shape[1], for_kernel(centers), members)
        return shortlists.nearest(count)


def find_neighbours(centers: np.ndarray, groups: CenterGroups, count: int) -> tuple[np.ndarray, np.ndarray]:
    """About the `count` nearest centres of each, nearest first and itself among them; and its nearest group."""
    k = len(centers)
    n_groups = len(groups.means)
    means = for_kernel(groups.means)
    labels = np.repeat(np.arange(n_groups), np.diff(groups.starts))
    n_probes = min(n_groups, max(_LEAST_PROBES, -(-_SEARCH_FACTOR * count * n_groups // k)))
    n_listed = min(n_groups, max(_NEARBY_GROUPS, n_probes))
    every = np.arange(n_groups)

    def groups_near(some: np.ndarray) -> np.ndarray:
        shortlists = Shortlists(means, some, n_groups)
        shortlists.offer(np.arange(len(some)), means, every)
        return shortlists.nearest(n_listed)

    parts = np.array_split(every, -(-(n_groups**2) // _PAIRS_AT_ONCE))
    nearby = np.concatenate(in_threads(groups_near, parts), dtype=np.int64)
    neighbours = np.empty((k, count), np.int32)
    nearest_groups = np.empty(k, np.int32)

    def search(places: np.ndarray) -> None:
        queries = groups.members[places]
        own_groups = labels[places]
        near_groups = Shortlists(centers, queries, n_listed)
        for group, own in members_of(own_groups):
            near_groups.offer(own, means, nearby[group])
        probes = near_groups.nearest(n_probes)
        nearest_groups[queries] = probes[:, 0]
        # A centre at the edge of a wide group can be nearer to the means of many others than to that of its own.
        lacks_own = (probes != own_groups[:, None]).all(axis=1)
        probes[lacks_own, -1] = own_groups[lacks_own]
        neighbours[queries] = groups.search(centers, queries, centers, probes, count)

    in_threads(search, np.array_split(np.arange(k), -(-k // _CENTERS_AT_ONCE)))
    return neighbours, nearest_groups
