"""Lloyd's algorithm, at one read a step.

A read measures the cost of the current centres and yields the next ones. So the centres that a run
returns have always been measured, and their cost is exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from daskseed.errors import DataError
from daskseed.kernels.keyed import first_of_each
from daskseed.kernels.rows import Rows, as_dense, is_sparse
from daskseed.local.centers import cluster_centers, means
from daskseed.methods.problem import Problem
from daskseed.summaries.step import LloydStep, Step
from daskseed.summaries.strata import Strata
from daskseed.summaries.table import TABLE_BYTES
from daskseed.summaries.values import Tiles

# An update that is a heuristic can cycle; it gets this many steps to beat its best.
_PATIENCE = 5
_LEAST_MEMBERS = 32


@dataclass(frozen=True)
class Rules:
    center: str
    max_iter: int
    tol: float
    cluster_sample_size: int


@dataclass(frozen=True, eq=False)
class Measured:
    """Centres in the data's units, with their exact cost and their clusters' sizes."""

    centers: np.ndarray
    cost: float
    sizes: np.ndarray
    step: int
    labels: Tiles | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """All that a run needs to go on."""

    centers: np.ndarray  # to be measured next
    reads: int = 0
    last_cost: float = np.inf
    best: Measured | None = None
    n_iter: int = 0
    ending: str | None = None  # "converged" or "max_iter"


def member_quota(problem: Problem, k: int, rules: Rules) -> tuple[int, int]:
    """The rows that a step keeps for medians or modes, over all clusters, and their size in bytes."""
    if rules.center == "mean":
        return 0, 0
    scan, row_bytes = problem.scan, problem.scan.source.row_bytes + 2 * TABLE_BYTES
    least = min(k * min(_LEAST_MEMBERS, rules.cluster_sample_size), scan.n_rows)
    scan.budget.require(least * row_bytes, f'center="{rules.center}" with k={k}', "use a smaller k")
    quota = min(k * rules.cluster_sample_size, scan.rows_in_budget)
    return quota, int(min(quota, scan.n_rows) * row_bytes)


def lloyd(problem: Problem, run: Run, rules: Rules) -> Iterator[tuple[Run, Measured]]:
    """Yield the state after each read, and the centres that the read measured."""
    scan, k = problem.scan, len(run.centers)
    quota, member_bytes = member_quota(problem, k, rules)
    while run.ending is None:
        # The priorities are the same in every step, so a cluster that stays keeps its sample.
        members = Strata(quota, k, problem.random.child("members")) if quota else None
        points = scan.space.embed(run.centers)
        step = scan.read(LloydStep(points, members, member_bytes, scan.source.in_memory, f"step {run.reads + 1}"))
        now = Measured(run.centers, float(step.costs.sum()), step.sizes, run.reads, step.labels or None)
        best = now if run.best is None or now.cost <= run.best.cost else run.best
        following = _update(problem, run.centers, step, members, rules.center)

        still = np.array_equal(following, run.centers)
        slow = abs(run.last_cost - now.cost) <= rules.tol * now.cost or now.step - best.step >= _PATIENCE
        ending = (
            "converged"
            if still or (slow and step.weights.all())
            else "max_iter"
            if now.step == rules.max_iter
            else None
        )
        # As in scikit-learn, the step that finds nothing to change counts.
        run = Run(following, run.reads + 1, now.cost, best, min(now.step + still, rules.max_iter), ending)
        yield run, replace(now, labels=None)


def _update(problem: Problem, centers: np.ndarray, step: Step, members: Strata | None, kind: str) -> np.ndarray:
    space, k = problem.scan.space, len(centers)
    if members is None or step.members is None:
        assert step.sums is not None
        middles = space.restore(space.metric.project(means(step.sums, step.weights)))
    else:
        table = step.members.table
        kept, chances = members.chances(step.members.selections[0], table.weights, table.notes[0])
        picks = np.flatnonzero(kept)
        if kind == "mode":
            _require_discrete(problem, table.rows)
        # Medians and modes commute with scaling, so they are taken of the rows themselves; but for
        # the cosine, a median is of directions, or long rows would outweigh short ones.
        of_points = space.metric.spherical and kind == "median"
        rows = space.embed(table.rows) if of_points else table.rows
        middles = cluster_centers(kind, rows, table.weights / chances, picks, table.notes[0][picks], k)
        if space.metric.spherical:
            middles = space.restore(space.metric.project(middles) if of_points else space.embed(middles))
    # A centre that costs nothing stays: the mean of equal rows could round away from them.
    stays = np.isnan(middles[:, 0]) | (step.costs == 0)
    following = np.where(stays[:, None], centers, middles).astype(centers.dtype)

    empty = np.flatnonzero(step.weights == 0)
    if len(empty):
        # Equal directions can differ by the rounding of their lengths.
        rounding = (8 * float(np.finfo(centers.dtype).eps)) ** 2 if space.metric.spherical else 0.0
        if not (step.costliest.costs > rounding).any():
            raise problem.too_few_rows(k, k - len(empty))
        spare = step.costliest.rows
        spare = as_dense(spare[first_of_each(spare)[: len(empty)]])
        following[empty[: len(spare)]] = space.restore(space.embed(spare)) if space.metric.spherical else spare
    return following


def _require_discrete(problem: Problem, rows: Rows) -> None:
    """A column is not discrete if it has fractions and most of its values occur once."""
    rows = rows[:: max(1, rows.shape[0] // 10_000)]
    if is_sparse(rows):
        rows = rows.tocsc()
        columns = np.split(rows.data, rows.indptr[1:-1])
    else:
        columns = list(rows.T)
    for j, values in enumerate(columns):
        if (values % 1).any() and 2 * (np.unique(values, return_counts=True)[1] == 1).sum() > rows.shape[0]:
            names = problem.scan.source.columns
            raise DataError(
                f'center="mode" needs discrete data, but column {j if names is None else repr(names[j])} is '
                'continuous; round it, or use center="median".'
            )
