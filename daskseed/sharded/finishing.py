"""Making sure that every centre is the nearest to some row, and so also that no two are equal.

The solver's clusters are never empty, but its labels need not be the nearest centres.
"""

from dataclasses import replace

import numpy as np

from daskseed.kernels.costs import paired_costs
from daskseed.kernels.metrics import Space
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.totals import members_of
from daskseed.search.centers import Centers, Nearest
from daskseed.search.probing import ProbedCenters
from daskseed.search.threads import search_in_threads
from daskseed.sharded.sharding import Shards
from daskseed.sharded.shelf import Part, as_array
from daskseed.sharded.swaps import State

# The first search is exact if it takes no more multiply-adds than this plus a share of the steps'. It grows as k².
_EXACT_WORK = 8e9
_SHARE_OF_STEPS = 0.25
_PROBES = 4
# A centre goes this much nearer to its row than its rival is; after so many rounds it goes onto the row.
_MARGIN = 0.99
_GENTLE_ROUNDS = 3


def without_empty_clusters(shards: Shards, state: State, space: Space, work: float) -> State:
    """Move each centre towards its cluster's pinned row, just as far as it takes to win that row."""
    centers = state.centers
    pinned = _points_at(shards, state.pins)
    k = len(centers)
    search = Centers(centers, SQUARES)
    if k * centers.size > _EXACT_WORK + _SHARE_OF_STEPS * work:
        search = ProbedCenters(centers, SQUARES, _coarser_means(centers, state.groups), _PROBES)
    found = search_in_threads(pinned, search)
    doubtful = np.arange(k)
    is_on_row = np.zeros(k, bool)
    for round_ in range(k):
        own_costs = _gaps(centers, pinned, doubtful)
        is_lost = (found.labels != doubtful) & (found.costs <= own_costs * (1 + 1e-5))
        lost = doubtful[is_lost]
        moved = lost[~is_on_row[lost]]
        # A centre that is on its row can lose it only to an equal one, which must give way.
        rivals = np.unique(found.labels[is_lost][is_on_row[lost]])
        rivals = rivals[~is_on_row[rivals]]
        if not len(moved) + len(rivals):
            break
        with np.errstate(divide="ignore", invalid="ignore"):
            kept_shares = np.nan_to_num(_MARGIN * np.sqrt(found.costs / own_costs))[is_lost][~is_on_row[lost]]
        kept_shares *= round_ < _GENTLE_ROUNDS
        centers[moved] = space.project(pinned[moved] + kept_shares[:, None] * (centers[moved] - pinned[moved]))
        is_on_row[moved[kept_shares == 0]] = is_on_row[rivals] = True
        moved = np.union1d(moved, rivals)
        centers[moved[is_on_row[moved]]] = pinned[moved[is_on_row[moved]]]
        doubtful, found = _after_moves(centers, pinned, moved, np.union1d(lost, rivals))
    return replace(state, centers=centers)


def _after_moves(
    centers: np.ndarray, pinned: np.ndarray, moved: np.ndarray, lost: np.ndarray
) -> tuple[np.ndarray, Nearest]:
    """The clusters whose rows were lost, or may be won by a moved centre; and those rows' nearest centres."""
    taken = search_in_threads(pinned, Centers(centers[moved], SQUARES))
    everyone = np.arange(len(centers))
    doubtful = np.union1d(lost, everyone[taken.costs <= _gaps(centers, pinned, everyone) * (1 + 1e-5)])
    return doubtful, search_in_threads(pinned, Centers(centers, SQUARES), doubtful)


def _gaps(centers: np.ndarray, pinned: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The cost of each cluster's row at its own centre."""
    parts = np.array_split(clusters, len(clusters) * centers.shape[1] // 2**20 + 1)
    return np.concatenate([paired_costs(centers[part], pinned[part], SQUARES) for part in parts])


def _coarser_means(centers: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The means of about √k groups. The solver's groups with consecutive numbers lie near one another."""
    coarser = groups // max(1, round((groups.max() + 1) / len(groups) ** 0.5))
    return np.array([centers[own].mean(axis=0, dtype=np.float64) for _, own in members_of(coarser)], centers.dtype)


def _points_at(shards: Shards, numbers: np.ndarray) -> np.ndarray:
    """The points with these numbers in the whole sample."""
    order = np.argsort(numbers)
    starts = shards.starts
    owned = np.split(order, np.searchsorted(numbers[order], starts[1:-1]))
    calls = [(part, numbers[own] - start) for part, own, start in zip(shards.parts, owned, starts, strict=False)]
    points = np.empty((len(numbers), shards.width), shards.dtype)
    for own, fetched in zip(owned, shards.shelf.run("checking the centres", _fetch, calls)[1], strict=True):
        points[own] = fetched
    return points


def _fetch(points: Part, positions: np.ndarray) -> tuple[None, np.ndarray]:
    return None, as_array(points["points"][positions])
