"""Where `seed`'s sample is kept, and which solver it gets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from daskseed.engine.job import Job
from daskseed.engine.shelves import MemoryShelf, TaskShelf, scratch_shelf
from daskseed.errors import ArgumentError
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import like, stack
from daskseed.local import solver as local_solver
from daskseed.local.clustering import Clustering
from daskseed.local.weighted_sample import WeightedSample
from daskseed.methods.choosing import too_few_rows
from daskseed.methods.drawing import (
    Drawn,
    SampleSpec,
    bundle_rows,
    draw_held,
    draw_shelved,
    in_bundles,
    sample_row_bytes,
)
from daskseed.methods.solution import Solution
from daskseed.sharded import solver as sharded_solver
from daskseed.sharded.sharding import Bundles, Shards, make_shards
from daskseed.sharded.shelf import Part
from daskseed.sharded.starts import LEAST_CENTERS
from daskseed.sharded.swaps import State
from daskseed.summaries.rings import SAMPLE_BYTES_PER_ROW

Sample: TypeAlias = WeightedSample | Shards
"""The distinct points of a sample, with their weights."""

# While one exact search of the sample takes fewer multiply-adds than this, the driver's solver needs only seconds.
# Its swaps are each tried out, which in few dimensions gives the lower cost.
_MOST_LOCAL_WORK = 3e9
# Sorting into shards holds the sample twice, and each row has a few numbers besides its values.
_SCRATCH_COPIES = 2
_SCRATCH_BYTES_PER_ROW = 24
_TIGHT_SLACK = 0.2  # of a cap over the mean size
_MOST_DISPLACED = 0.2  # of the weight, which prices would have to move
_PENALTY_FACTORS = (1, 1e2, 1e4, 1e8)
_NEGLIGIBLE_WEIGHT = 1e-9  # as a share of the average


@dataclass(frozen=True)
class Goal:
    """What the solver is asked for."""

    effort: float = 1.0
    balance: float = 0.0
    max_size: float | None = None  # the cap that the fit is to meet afterwards

    @property
    def is_even(self) -> bool:
        return bool(self.balance) or self.max_size is not None

    def balance_at(self, mean_weight: float) -> float:
        """Prices can meet a cap, but cannot move centres to where the rows are. A tight cap needs even centres."""
        if self.max_size is None:
            return self.balance
        slack = 0 if self.max_size == np.inf else self.max_size / mean_weight - 1
        return max(self.balance, (_TIGHT_SLACK / max(slack, _TIGHT_SLACK)) ** 2)


def can_shard(job: Job) -> bool:
    return job.space.norm == SQUARES and job.source.nonzeros is None


def require_means(job: Job, option: str) -> None:
    if not can_shard(job):
        kind = "sparse rows" if job.space.norm == SQUARES else f'metric="{job.space.metric}"'
        raise ArgumentError(f"{option}= needs dense rows and the Euclidean or cosine cost, not {kind}; leave it out.")


def prefers_shards(job: Job, k: int, n_rows: int, goal: Goal) -> bool:
    """Which solver suits a sample that the driver could hold. Only that of the shards makes even clusters."""
    is_slow = goal.effort < 1 or n_rows * (job.source.width + 4) * k > _MOST_LOCAL_WORK
    return can_shard(job) and ((k > 1 and goal.is_even) or (k >= LEAST_CENTERS and is_slow))


def solve(job: Job, sample: Sample, k: int, goal: Goal, start: np.ndarray | None = None) -> Solution:
    """Cluster a sample. The driver's solver builds on the `start`, which has fewer centres, in the data's units."""
    if len(sample) < k:
        raise too_few_rows(job, k, len(sample))
    if isinstance(sample, WeightedSample) and prefers_shards(job, k, len(sample), replace(goal, effort=1)):
        sample = _shard_in_memory(job, k, {"points": sample.points, "weights": sample.weights})
    random = job.random.child("solve")
    found: State | Clustering
    if isinstance(sample, Shards):
        found = _solve_shards(job, sample, k, goal, random)
        totals = (found.sizes, found.weights, found.costs)
    else:
        first = None if start is None else Clustering(sample, job.space.embed(start))
        with job.bar("clustering the sample", local_solver.PROGRESS_STEPS) as advance:
            found = local_solver.solve(sample, k, random, advance, first, goal.effort)
        if len(found) < k:  # the rest differ by less than float64 can square
            raise too_few_rows(job, k, len(found))
        totals = (found.sizes, found.cluster_weights, found.cluster_costs)
    return Solution(job.space.restore(found.centers.astype(job.source.dtype, copy=False)), found.cost, *totals)


def _solve_shards(job: Job, shards: Shards, k: int, goal: Goal, random: Randomness) -> State:
    """The penalty on uneven clusters is a share of the cost. Between tight, distant groups a cap needs far more."""
    mean_weight = float(sum(map(np.sum, shards.weights))) / k
    for factor in _PENALTY_FACTORS:
        balance = factor * goal.balance_at(mean_weight)
        found = sharded_solver.solve(shards, k, job.space, goal.effort, balance, job.budget.summary, random)
        if goal.max_size is None:
            break
        cap = mean_weight if goal.max_size == np.inf else goal.max_size
        if np.maximum(found.weights - cap, 0).mean() <= _MOST_DISPLACED * mean_weight:
            break
    return found


@contextmanager
def sampler(
    job: Job, k: int, size: int, goal: Goal, durable: bool
) -> Iterator[Callable[[Job, SampleSpec], tuple[Sample, Drawn]]]:
    """A function that draws a sample. Any scratch space is set aside before the read, and freed afterwards."""
    n_rows = min(size, job.n_rows)
    fits = n_rows * sample_row_bytes(job) <= job.budget.summary
    if not can_shard(job) or (fits and not prefers_shards(job, k, n_rows, goal)):
        yield draw_for_driver
        return
    if k < LEAST_CENTERS:
        least = min(2 * k, n_rows)
        job.budget.require(
            least * job.source.row_bytes, f"the smallest sample for k={k}, {least:,} rows,", "use a smaller k"
        )
    in_place = job.source.resident is not None and n_rows * SAMPLE_BYTES_PER_ROW <= job.budget.total
    if fits or in_place:
        yield partial(_draw_in_memory, in_place)
        return
    needed = _SCRATCH_COPIES * n_rows * int(job.source.row_bytes + _SCRATCH_BYTES_PER_ROW)
    with scratch_shelf(job.scheduler_for_bundles(), needed, job.progress, durable) as shelf:
        yield partial(_draw_on_shelf, shelf)


def _shard(job: Job, k: int, shelf: TaskShelf, bundles: Bundles) -> Shards:
    return make_shards(shelf, bundles, k, job.space.on_sphere, job.budget.summary, job.random.child("shards"))


def _shard_in_memory(job: Job, k: int, part: Part) -> Shards:
    shelf = MemoryShelf(job.progress)
    return _shard(job, k, shelf, in_bundles(part, shelf, bundle_rows(job)))


def draw_for_driver(job: Job, spec: SampleSpec) -> tuple[WeightedSample, Drawn]:
    part, drawn = draw_held(job, spec, MemoryShelf(job.progress))
    part = _with_anchors(part, spec, drawn)
    return WeightedSample.merged(part["points"], part["weights"], job.space), drawn


def _draw_in_memory(in_place: bool, job: Job, spec: SampleSpec) -> tuple[Sample, Drawn]:
    shelf = MemoryShelf(job.progress)
    if in_place and spec.anchors is not None and spec.anchors.are_rows:
        in_place = False  # the anchors are not in the user's array, and a sample of so few distinct rows is small
        spec = replace(spec, size=min(spec.size, int(job.budget.summary / sample_row_bytes(job))))
    part, drawn = draw_held(job, spec, shelf, in_place)
    return _shard_in_memory(job, spec.k, _with_anchors(part, spec, drawn)), drawn


def _draw_on_shelf(shelf: TaskShelf, job: Job, spec: SampleSpec) -> tuple[Sample, Drawn]:
    bundles, drawn = draw_shelved(job, spec, shelf)
    if filler := _filler(spec, drawn):
        bundles = replace(bundles, parts=[*bundles.parts, shelf.share(filler)], lengths=[*bundles.lengths, spec.k])
    return _shard(job, spec.k, shelf, bundles), drawn


def _filler(spec: SampleSpec, drawn: Drawn) -> Part | None:
    """Anchors that are k distinct rows. At next to no weight, they fill a sample up and move no centre."""
    if spec.anchors is None or not spec.anchors.are_rows:
        return None
    weight = _NEGLIGIBLE_WEIGHT * drawn.weights.sum() / max(drawn.lengths.sum(), 1)
    return {"points": spec.anchors.centers.points, "weights": np.full(spec.k, weight)}


def _with_anchors(part: Part, spec: SampleSpec, drawn: Drawn) -> Part:
    if not (filler := _filler(spec, drawn)):
        return part
    points = stack([part["points"], like(part["points"], filler["points"])])
    return {"points": points, "weights": np.append(part["weights"], filler["weights"])}
