"""What each cluster is like: its totals, the mean and spread of each feature, and the rows nearest to its centre."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from daskseed.kernels.rows import Rows, as_dense, is_sparse, with_values
from daskseed.search.centers import Centers
from daskseed.summaries.block import Block, Reduction

_VALUES_AT_ONCE = 2**19


def as_objects(ids: Any) -> list[Any]:
    """An Arrow array's items. Arrow alone would give a pandas period as its count from 1970."""
    items: list[Any] = ids.to_pylist()
    if not getattr(ids.type, "extension_name", "").startswith("pandas."):
        return items
    return [None if item is None else own for item, own in zip(items, ids.to_pandas(), strict=True)]


class Examples(NamedTuple):
    """Rows, sorted by cluster and then cost."""

    labels: np.ndarray
    costs: np.ndarray
    rows: np.ndarray
    ids: np.ndarray  # of objects

    def nearest(self, count: int) -> "Examples":
        order = np.lexsort((self.rows, self.costs, self.labels))
        labels = self.labels[order]
        ranks = np.arange(len(order)) - labels.searchsorted(labels)
        return Examples(*(column[order[ranks < count]] for column in self))


@dataclass(frozen=True, eq=False)
class Profiles:
    """For each of some clusters."""

    clusters: np.ndarray  # ascending
    sizes: np.ndarray
    weights: np.ndarray
    costs: np.ndarray
    areas: np.ndarray
    largest_costs: np.ndarray
    means: np.ndarray
    squares: np.ndarray  # the weighted sum of squared deviations from the mean
    examples: Examples


class MapAreas(NamedTuple):
    shape: Sequence[int]
    areas: np.ndarray  # of the pixels, to be broadcast over the shape


class Describe(Reduction[Profiles]):
    title = "describing"
    max_fan_in = 4

    def __init__(self, centers: Centers, n_examples: int, has_ids: bool, maps: Sequence[MapAreas]) -> None:
        self._maps = maps  # whose pixels are the rows, one map after another; or none
        self._centers = centers
        self._n_examples = n_examples
        self._has_ids = has_ids
        self.summary_bytes = 16 * centers.points.size + 100 * n_examples * len(centers)

    def summarize(self, block: Block) -> Profiles:
        labels, costs, _ = block.nearest(self._centers)
        clusters, places, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        count = len(clusters)
        weights = np.bincount(places, block.weights, count)
        largest = np.zeros(count)
        np.maximum.at(largest, places, costs)
        moments = _moments(block.rows, places, block.weights, weights)
        areas = self._areas(block.row_indices)
        cluster_costs = np.bincount(places, costs * block.weights, count)
        totals = (sizes, weights, cluster_costs, np.bincount(places, areas, count), largest)
        return Profiles(clusters, *totals, *moments, self._examples(block, labels, costs))

    def _areas(self, row_indices: np.ndarray) -> np.ndarray:
        found = np.zeros(len(row_indices))
        starts = np.cumsum([0, *(math.prod(own.shape) for own in self._maps)])
        numbers = starts.searchsorted(row_indices, "right") - 1
        for number in np.unique(numbers) if self._maps else ():
            shape, areas = self._maps[number]
            is_own = numbers == number
            found[is_own] = np.broadcast_to(areas, shape)[np.unravel_index(row_indices[is_own] - starts[number], shape)]
        return found

    def _examples(self, block: Block, labels: np.ndarray, costs: np.ndarray) -> Examples:
        nearest = Examples(labels, costs, block.row_indices, np.arange(len(labels))).nearest(self._n_examples)
        ids: list[Any] = nearest.rows.tolist()
        if self._has_ids and block.load_ids and len(ids):
            offsets = nearest.rows - block.region[0].start
            columns = [as_objects(values.take(offsets)) for values in block.load_ids().columns.values()]
            ids = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        return nearest._replace(ids=np.fromiter(ids, object, len(ids)))

    def merge(self, summaries: Sequence[Profiles]) -> Profiles:
        """Moments merge by the pairwise update of Chan, Golub and LeVeque (1979)."""
        clusters = np.unique(np.concatenate([part.clusters for part in summaries]))
        sizes = np.zeros(len(clusters), np.int64)
        weights, costs, areas, largest = np.zeros((4, len(clusters)))
        means, squares = np.zeros((2, len(clusters), summaries[0].means.shape[1]))
        for part in summaries:
            own = clusters.searchsorted(part.clusters)
            shares = _shares(part.weights, weights[own] + part.weights)[:, None]
            gaps = part.means - means[own]
            squares[own] += part.squares + weights[own, None] * shares * gaps**2
            means[own] += shares * gaps
            sizes[own] += part.sizes
            weights[own] += part.weights
            costs[own] += part.costs
            areas[own] += part.areas
            largest[own] = np.maximum(largest[own], part.largest_costs)
        examples = Examples(*map(np.concatenate, zip(*(part.examples for part in summaries), strict=True)))
        return Profiles(
            clusters, sizes, weights, costs, areas, largest, means, squares, examples.nearest(self._n_examples)
        )


def _shares(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return np.asarray(parts / np.where(wholes > 0, wholes, 1))


def _moments(rows: Rows, places: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's means, and its sums of squared deviations from them."""
    count, width = rows.shape
    shares = (_shares(weights, totals[places]), (places, np.arange(count)))
    members = scipy.sparse.csc_array(shares, (len(totals), count))
    if is_sparse(rows):
        means = as_dense(members @ rows)
        variances = as_dense(members @ with_values(rows, rows.data.astype(np.float64) ** 2)) - means**2
        return means, np.maximum(variances, 0) * totals[:, None]
    means, variances = np.zeros((2, len(totals), width))
    step = max(1, _VALUES_AT_ONCE // max(count, 1))
    for start in range(0, width, step):
        some = slice(start, start + step)
        values = as_dense(rows)[:, some].astype(np.float64)
        means[:, some] = members @ values
        values -= means[places, some]
        variances[:, some] = members @ np.square(values, out=values)
    return means, variances * totals[:, None]
