"""An even subset, after Vo et al. (2024), *Automatic Data Curation for Self-Supervised Learning*.

k-means gives a crowded topic many centres, but fewer than in proportion. So the centres are clustered again, level by
level, each counting once, and the subset is shared evenly from the top down.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.files.output import Output
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.totals import members_of
from daskseed.local.weighted_sample import WeightedSample
from daskseed.methods.samples import Goal, solve
from daskseed.outputs.label_tables import write_table
from daskseed.outputs.subset_rows import write_subset
from daskseed.search.centers import Centers
from daskseed.search.threads import nearest_in_threads

# By default each level has about this many times fewer clusters than the one below, and the top about so many.
_FAN_OUT = 8
_TOP_CLUSTERS = 40


def default_levels(k: int) -> list[int]:
    top = max(1, min(_TOP_CLUSTERS, k // 3))
    count = max(1, round(math.log(k / top, _FAN_OUT)))
    return [round(k * (top / k) ** (level / count)) for level in range(1, count + 1)]


def subset(job: Job, centers: Centers, size: int, levels: Sequence[int], output: Output) -> None:
    """Write the table. Rows of weight 0 are not drawn, and other weights play no part."""

    def share(sizes: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        if size > sizes.sum():
            raise ArgumentError(f"size={size}, but only {sizes.sum():,} rows can be drawn; use size <= {sizes.sum()}.")
        ancestors = _ancestors(job, centers.points, sizes > 0, levels)
        columns = {f"level_{level}" if level else "cluster": own for level, own in enumerate(ancestors)}
        return shares_from_the_top(size, sizes, ancestors, job.random.child("remainders")), columns

    write_table(output, partial(write_subset, job, centers, share))


def _ancestors(job: Job, points: np.ndarray, has_rows: np.ndarray, levels: Sequence[int]) -> list[np.ndarray]:
    """Each cluster's own number, and then its cluster at each level above."""
    space = replace(job.space, scaling=None)
    ancestors = [np.arange(len(points), dtype=np.int32)]
    weights = has_rows.astype(np.float64)
    for level, count in enumerate(levels):
        sample = WeightedSample.merged(points, weights, space)
        own = replace(job, space=space, progress=False).branch("level", level)
        above = space.embed(solve(own, sample, min(count, len(sample)), Goal()).centers)
        ancestors.append(nearest_in_threads(points, above, space.norm).labels[ancestors[-1]])
        points = above
        weights = np.ones(len(points))
    return ancestors


def shares_from_the_top(
    size: int, sizes: np.ndarray, ancestors: Sequence[np.ndarray], random: Randomness
) -> np.ndarray:
    """How many rows each cluster gives."""
    shares = np.array([size])
    above = np.zeros(len(sizes), np.int32)
    for level, own in reversed(list(enumerate(ancestors))):
        rooms = np.bincount(own, sizes).astype(np.int64)
        parents = np.zeros(len(rooms), np.int32)
        parents[own] = above
        draws = random.child(level).uniforms(len(rooms))
        below = np.zeros(len(rooms), np.int64)
        for parent, children in members_of(parents):
            below[children] = _evenly(int(shares[parent]), rooms[children], draws[children])
        shares, above = below, own
    return shares


def _evenly(total: int, rooms: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Equal shares, but for those that lack the room. The rows that are left over go by the least `draws`."""
    ascending = np.sort(rooms)
    levels = (total - (np.cumsum(ascending) - ascending)) // np.arange(len(rooms), 0, -1)
    is_cut = ascending > levels
    shares = np.minimum(rooms, levels[is_cut.argmax()]) if is_cut.any() else rooms.copy()
    shares[np.argsort(np.where(shares < rooms, draws, 2))[: total - shares.sum()]] += 1
    return shares
