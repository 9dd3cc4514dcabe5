"""Where a new centre would gain most, as one shard sees it.

As in k-means++, a row's chance to start a cluster follows its cost. A cluster whose groups lie in different
shards looks pure in each, so the driver values a half against the mean of the whole cluster.
"""

from typing import NamedTuple

import numpy as np

from daskseed.kernels.hartigan import Clusters
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.splits import halve
from daskseed.kernels.sweeps import ShardRows, Totals
from daskseed.sharded.groups import cost_cap
from daskseed.sharded.sharding import Place

# About this share of the clusters are tried for a split in each step, and at least so many.
_TRIED_SHARE = 0.25
_LEAST_TRIED = 4


class Splits(NamedTuple):
    """Ways to cut a cluster in two. One *half* lies in one shard, and would become a cluster of its own."""

    clusters: np.ndarray
    shards: np.ndarray
    masses: np.ndarray  # of the half
    centers: np.ndarray
    pins: np.ndarray  # a point of the half

    def take(self, picks: np.ndarray) -> "Splits":
        return Splits(*(column[picks] for column in self))


def cost_to_try(costs: np.ndarray) -> float:
    """The cost at which a cluster is sure to be tried. Below it, the chance follows the cost."""
    return cost_cap(costs, max(_TRIED_SHARE * len(costs), _LEAST_TRIED)) or 1e-9 * costs.max() or 1.0


def find_splits(
    rows: ShardRows, totals: Totals, slots: np.ndarray, shard: Place, chances: np.ndarray, random: Randomness
) -> tuple[Splits, np.ndarray]:
    """Run 2-means on this shard's part of some clusters, and mark the rows of the halves.

    `chances` has each slot's chance of being tried.
    """
    is_tried = random.child("parts").uniforms(len(chances)) < chances
    positions = np.flatnonzero(is_tried[slots[rows.labels]])
    tried, parts = np.unique(slots[rows.labels[positions]], return_inverse=True)

    # The pinned row stays. The half grows from a row that is drawn by its cost.
    staying = totals.pins[tried]
    keys = rows.weights[positions] * rows.costs[positions] / -np.log(random.uniforms(len(positions)))
    keys[positions == staying[parts]] = -1
    leaving = positions[np.lexsort((keys, parts))[np.cumsum(np.bincount(parts)) - 1]]
    firsts = np.column_stack([staying, leaving]).ravel()
    halves = Clusters(rows.values[rows.picks[firsts]], rows.weights[firsts])

    is_free = (positions != staying[parts]) & (positions != leaving[parts])
    labels = 2 * parts[is_free]
    halve(rows, positions[is_free], labels, halves, shard.on_sphere)
    is_half = np.zeros(len(rows.labels), bool)
    is_half[positions[is_free]] = labels % 2
    is_half[leaving] = True
    shards = np.full(len(tried), shard.number)
    splits = Splits(totals.clusters[tried], shards, halves.masses[1::2], halves.centers[1::2], leaving + shard.start)
    return splits, is_half
