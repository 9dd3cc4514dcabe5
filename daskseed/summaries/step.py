"""The read of one Lloyd step: the cost of the centres, and all that their update needs.

A summary names only the clusters that its rows fall in. So it is never much larger than those
rows, however many centres there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from daskseed.kernels.costs import cluster_sums
from daskseed.kernels.rows import is_sparse
from daskseed.kernels.totals import add_at, cluster_totals
from daskseed.search.centers import Centers, Nearest
from daskseed.search.priced import PricedCenters
from daskseed.summaries.block import Block, Reduction
from daskseed.summaries.borders import Borders, EachBorder
from daskseed.summaries.sampling import SampledRows, merge_samples
from daskseed.summaries.strata import Strata
from daskseed.summaries.table import RowTable
from daskseed.summaries.values import ValuesByRegion

# The costliest rows that a step keeps, for empty clusters to move to: one for so many centres, within limits.
_CENTERS_PER_SPARE_ROW = 8
_LEAST_SPARE_ROWS = 32
_MOST_SPARE_ROWS = 4096
_MOST_SPARE_VALUES = 2**19
# Summaries wait for their merge, so those above this size merge in pairs.
_LARGE_SUMMARY_BYTES = 2**21


@dataclass(frozen=True, eq=False)
class ClusterTotals:
    """Totals for some of the clusters."""

    clusters: np.ndarray  # ascending
    costs: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    sums: Any  # of the weighted rows, in float64: dense, or CSR for sparse rows; None for medians and modes

    @staticmethod
    def merged(parts: Sequence["ClusterTotals"], clusters: np.ndarray | None = None) -> "ClusterTotals":
        """The sum of some totals: for these clusters, or else for those that any of them has."""
        if clusters is None:
            clusters = np.unique(np.concatenate([part.clusters for part in parts]))
        places = [clusters.searchsorted(part.clusters) for part in parts]
        columns = ([getattr(part, name) for part in parts] for name in ("costs", "weights", "sizes", "sums"))
        return ClusterTotals(clusters, *(_added(column, places, len(clusters)) for column in columns))


def _added(parts: Sequence[Any], places: Sequence[np.ndarray], count: int) -> Any:
    """`count` totals, to which each part's rows are added at their places."""
    if parts[0] is None:
        return None
    if all(map(scipy.sparse.issparse, parts)):
        return _sparse_sums(scipy.sparse.vstack(parts, format="csr"), np.concatenate(places), 1.0, count)
    if len(parts) == 1 and len(places[0]) == count:
        return parts[0]
    total = np.zeros((count, *parts[0].shape[1:]), parts[0].dtype)
    for part, own in zip(parts, places, strict=True):
        if total.ndim == 1:
            total[own] += part
        else:
            add_at(total, own, part.toarray() if scipy.sparse.issparse(part) else np.ascontiguousarray(part))
    return total


def _sparse_sums(rows: Any, places: np.ndarray, weights: Any, count: int) -> Any:
    members = (np.broadcast_to(weights, len(places)), (places, np.arange(len(places))))
    return scipy.sparse.csr_array(members, (count, len(places))) @ rows


@dataclass(frozen=True, eq=False)
class StepSummary:
    totals: ClusterTotals
    costliest: RowTable  # where empty clusters can move to, costliest first
    members: SampledRows | None  # of each cluster, or near the borders
    labels: ValuesByRegion


class LloydStep(Reduction[StepSummary]):
    """It sums each cluster's rows, and may keep some near the `Borders`. For medians or modes it sums nothing, and its
    `members` are drawn from each cluster, as `Strata`.
    """

    def __init__(
        self, centers: Centers, members: Borders | Strata | None, member_bytes: int, keep_labels: bool, title: str
    ) -> None:
        self.centers = centers
        self.with_sums = not isinstance(members, Strata)
        self.members = members
        self.keep_labels = keep_labels
        self.title = title
        self.summary_bytes = member_bytes + self.with_sums * centers.points.size * 8
        wanted = max(_LEAST_SPARE_ROWS, len(centers) // _CENTERS_PER_SPARE_ROW)
        self._spare_rows = max(1, min(wanted, _MOST_SPARE_ROWS, _MOST_SPARE_VALUES // centers.points.shape[1]))
        self.max_fan_in = 2 if self.summary_bytes > _LARGE_SUMMARY_BYTES else 8

    def summarize(self, block: Block) -> StepSummary:
        # Summing for all the centres during the search is fastest, where those sums are no larger than the block.
        if self.with_sums and self.centers.points.size <= block.rows.size:
            found, sums = block.nearest_with_sums(self.centers)
        else:
            found, sums = block.nearest(self.centers), None
        members = None
        if isinstance(self.members, Borders):
            members = self.members.select(block, found)
        elif self.members:
            selection = self.members.select(block, found.labels)
            members = SampledRows.of(block, [selection], found.costs, strata=[found.labels])
        return self._summary(block, found, sums, members)

    def _summary(self, block: Block, found: Nearest, sums: Any, members: SampledRows | None) -> StepSummary:
        """Any `sums` are those of all the clusters."""
        labels, costs, _ = found
        if sums is not None:
            clusters, places = np.arange(len(self.centers)), labels
        else:
            clusters, inverse = np.unique(labels, return_inverse=True)
            places = inverse.astype(np.int32)
            sums = _sums(block, places, len(clusters)) if self.with_sums else None
        *totals, costliest = cluster_totals(places, costs, block.weights, len(clusters), self._spare_rows)
        regions = [(block.region, block.fill_out(labels, -1))] if self.keep_labels else []
        return StepSummary(
            ClusterTotals(clusters, totals[0], totals[1], totals[2], sums),
            RowTable.of(block, costliest, costs),
            members,
            regions,
        )

    def merge(self, summaries: Sequence[StepSummary]) -> StepSummary:
        spare = RowTable.join([step.costliest for step in summaries])
        samples = [step.members for step in summaries if step.members]
        return StepSummary(
            ClusterTotals.merged([step.totals for step in summaries]),
            spare.take(np.lexsort((spare.row_indices, -spare.costs))[: self._spare_rows]),
            merge_samples(samples, self.members.selectors) if self.members else None,
            [region_values for step in summaries for region_values in step.labels],
        )


LISTED_CENTERS = 6
LIST_BYTES = 2 * 8 * LISTED_CENTERS


class CappedStep(LloydStep):
    """A step at centres with prices."""

    centers: PricedCenters
    members: EachBorder

    def summarize(self, block: Block) -> StepSummary:
        found, rivals = self.centers.nearest_and_rivals(block.points)
        block.checked(found.costs)
        return self._summary(block, found, None, self._select(block, found, self.members.strata(found.labels, rivals)))

    def _select(self, block: Block, found: Nearest, strata: np.ndarray) -> SampledRows:
        return self.members.select(block, found, strata)


class ListingStep(CappedStep):
    """In place of a kept row's values, it holds its cheapest few centres, and then its cost plus the price at each."""

    def _select(self, block: Block, found: Nearest, strata: np.ndarray) -> SampledRows:
        sample = super()._select(block, found, strata)
        picks = block.row_indices.searchsorted(sample.table.row_indices)
        lists = self.centers.with_prices(block.points, min(LISTED_CENTERS, len(self.centers)), picks)
        return replace(sample, table=replace(sample.table, rows=np.hstack(lists)))


def _sums(block: Block, places: np.ndarray, count: int) -> Any:
    if is_sparse(block.points):
        return _sparse_sums(block.points, places, block.weights, count)
    return cluster_sums(block.points, block.weights, np.arange(len(places)), places, count)
