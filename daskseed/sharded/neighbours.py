"""Each centre's nearest others, found through the groups of centres so that the work grows as k and not as k²."""

import numpy as np

from daskseed.kernels.norms import SQUARES
from daskseed.kernels.panels import Workspace
from daskseed.kernels.probing import members_of
from daskseed.kernels.rows import for_kernel
from daskseed.kernels.several import Shortlists
from daskseed.local.centers import cluster_centers
from daskseed.local.threads import in_threads

# A centre looks among this many times the neighbours that it wants.
_SEARCH_FACTOR = 6
# It chooses the groups to look in from this many that are nearest to its own.
_NEARBY_GROUPS = 128
_LEAST_PROBES = 6
_MOST_MEMBERS = 128
_CENTERS_AT_ONCE = 1024
_KEYS_AT_ONCE = 2**17


def nearest_several(rows: np.ndarray, centers: np.ndarray, count: int, norm: int = SQUARES) -> np.ndarray:
    """Each row's `count` nearest centres, nearest first, by brute force."""
    space = Workspace.like(rows)
    step = max(1, _KEYS_AT_ONCE // len(centers))
    found = np.empty((len(rows), count), np.int32)
    for start in range(0, len(rows), step):
        picks = np.arange(start, min(start + step, len(rows)))
        shortlists = Shortlists(rows, picks, len(centers), norm, space)
        shortlists.offer(picks - start, for_kernel(centers), np.arange(len(centers)))
        found[picks] = shortlists.nearest(count)
    return found


def find_neighbours(centers: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """About the `count` nearest centres of each, nearest first and itself among them. `groups` labels the centres."""
    k = len(centers)
    centers = for_kernel(centers)
    # Swaps can make a group large, and the room for a search follows the largest.
    members = [part for _, own in members_of(groups) for part in np.array_split(own, -(-len(own) // _MOST_MEMBERS))]
    sizes = np.array(list(map(len, members)))
    in_order = np.concatenate(members)
    groups = np.repeat(np.arange(len(members), dtype=np.int32), sizes)
    means = for_kernel(
        cluster_centers("mean", centers, np.ones(k), in_order, groups, len(members)).astype(centers.dtype)
    )
    n_probes = min(len(members), max(_LEAST_PROBES, -(-_SEARCH_FACTOR * count * len(members) // k)))
    n_listed = min(len(members), max(_NEARBY_GROUPS, n_probes))
    parts = np.array_split(means, -(-len(means) // _CENTERS_AT_ONCE))
    nearby = np.concatenate(in_threads(lambda some: nearest_several(some, means, n_listed), parts)).astype(np.int64)
    neighbours = np.empty((k, count), np.int32)

    def search(places: np.ndarray) -> None:
        queries = in_order[places]
        space = Workspace.like(centers)
        near_groups = Shortlists(centers, queries, n_listed, SQUARES, space)
        for group, own in members_of(groups[places]):
            near_groups.offer(own, means, nearby[group])
        probes = near_groups.nearest(n_probes)
        # A centre at the edge of a wide group can be nearer to the means of many others than to that of its own.
        lacks_own = (probes != groups[places, None]).all(axis=1)
        probes[lacks_own, -1] = groups[places][lacks_own]
        near_centers = Shortlists(centers, queries, max(count, sizes[probes].sum(axis=1).max()), SQUARES, space)
        for group, entries in members_of(probes.ravel()):
            near_centers.offer(entries // n_probes, centers, members[group])
        neighbours[queries] = near_centers.nearest(count)

    in_threads(search, np.array_split(np.arange(k), -(-k // _CENTERS_AT_ONCE)))
    return neighbours
