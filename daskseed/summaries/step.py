"""The read of one Lloyd step: the cost of the centres, and all that their update needs.

A summary names only the clusters that its rows fall in. So it is never much larger than those
rows, however many centres there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from daskseed.kernels.costs import sum_by_label
from daskseed.kernels.rows import is_sparse
from daskseed.kernels.totals import add_at, cluster_totals
from daskseed.search.centers import Centers
from daskseed.summaries.block import Block, Reduction
from daskseed.summaries.sampling import SampledRows, merge_samples
from daskseed.summaries.strata import Strata
from daskseed.summaries.table import RowTable
from daskseed.summaries.values import ValuesByRegion

# The costliest rows that a step keeps, for empty clusters to move to.
_SPARE_ROWS = 32
_MOST_SPARE_VALUES = 2**19
# Rows whose two least costs differ by less than this share are all about as likely to change cluster.
NARROWEST_MARGIN = 0.01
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
    """It sums each cluster's rows, and any `members` are drawn near the borders. Without `with_sums` they are
    drawn from each cluster, for its median or mode.
    """

    def __init__(
        self,
        centers: Centers,
        with_sums: bool,
        members: Strata | None,
        member_bytes: int,
        keep_labels: bool,
        title: str,
        narrowest_margin: float = NARROWEST_MARGIN,
        emphasis: np.ndarray | None = None,
    ) -> None:
        self.emphasis = emphasis  # a factor on the chances of each cluster's rows
        self.narrowest_margin = narrowest_margin
        self.centers = centers
        self.with_sums = with_sums
        self.members = members
        self.keep_labels = keep_labels
        self.title = title
        self.summary_bytes = member_bytes + with_sums * centers.points.size * 8
        self._spare_rows = max(1, min(_SPARE_ROWS, _MOST_SPARE_VALUES // centers.points.shape[1]))
        self.max_fan_in = 2 if self.summary_bytes > _LARGE_SUMMARY_BYTES else 8

    def summarize(self, block: Block) -> StepSummary:
        # Summing for all the centres during the search is fastest, where those sums are no larger than the block.
        sums_all = self.with_sums and self.centers.points.size <= block.rows.size
        sums: Any
        if sums_all:
            (labels, costs, second_costs), sums = block.nearest_with_sums(self.centers)
            clusters = np.arange(len(self.centers))
            places = labels
        else:
            labels, costs, second_costs = block.nearest(self.centers)
            clusters, inverse = np.unique(labels, return_inverse=True)
            places = inverse.astype(np.int32)
            sums = _sums(block, places, len(clusters)) if self.with_sums else None
        *totals, costliest = cluster_totals(places, costs, block.weights, len(clusters), self._spare_rows)
        members = None
        if self.members and self.with_sums:
            masses = _border_masses(block.weights, costs, second_costs, self.narrowest_margin)
            masses = masses if self.emphasis is None else masses * self.emphasis[labels]
            selection = self.members.select(block, np.zeros_like(labels), masses)
            members = SampledRows.of(block, [selection], costs, strata=[labels, masses])
        elif self.members:
            members = SampledRows.of(block, [self.members.select(block, labels)], costs, strata=[labels])
        regions = [(block.region, block.fill_out(labels, -1))] if self.keep_labels else []
        return StepSummary(
            ClusterTotals(clusters, totals[0], totals[1], totals[2], sums),
            RowTable.of(block, costliest, costs),
            members,
            regions,
        )

    def merge(self, summaries: Sequence[StepSummary]) -> StepSummary:
        tables = [step.costliest for step in summaries]
        spare = RowTable.join(tables, [np.arange(len(table)) for table in tables])
        samples = [step.members for step in summaries if step.members]
        return StepSummary(
            ClusterTotals.merged([step.totals for step in summaries]),
            spare.take(np.lexsort((spare.row_indices, -spare.costs))[: self._spare_rows]),
            merge_samples(samples, [self.members]) if self.members else None,
            [region_values for step in summaries for region_values in step.labels],
        )


def _border_masses(weights: np.ndarray, costs: np.ndarray, second_costs: np.ndarray, narrowest: float) -> np.ndarray:
    """Weights that grow as a row nears the border with another cluster."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(weights / (narrowest + (1 - np.fmin(np.abs(costs / second_costs), 1))))


def _sums(block: Block, places: np.ndarray, count: int) -> Any:
    if is_sparse(block.points):
        return _sparse_sums(block.points, places, block.weights, count)
    sums = np.zeros((count, block.rows.shape[1]))
    sum_by_label(block.points, np.arange(len(places)), places, block.weights, sums)
    return sums
