"""The read that draws `seed`'s sample: in one piece if it is small, and else in bundles of consecutive blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskseed.engine.job import Job
from daskseed.engine.shelves import TaskShelf
from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import as_dense, as_rows, stack
from daskseed.sharded.sharding import SHARD_BYTES, Bundles
from daskseed.sharded.shelf import Part, Picked
from daskseed.summaries.block import Reduction
from daskseed.summaries.rings import SAMPLE_BYTES_PER_ROW, Anchors, RingSample
from daskseed.summaries.table import Collect

MOST_DOUBTFUL_ROWS = 20
"""A sampled row stands for others that were not kept. If their cost at the anchors exceeds that of an average cluster,
a group that deserves a centre could hide among them. This many such rows call for a second read, with finer anchors."""
# A sample in memory is cut into at least this many bundles, so that several cores can sort it.
_LEAST_BUNDLES = 16


@dataclass(frozen=True, eq=False)
class SampleSpec:
    """Which rows to draw. Without a `first` centre, all of them."""

    size: int
    k: int
    first: np.ndarray | None = None
    anchors: Anchors | None = None
    bundle_weights: np.ndarray | None = None  # known after a first read
    as_rows: bool = False  # keep them in the data's units, not as points


@dataclass(frozen=True, eq=False)
class Drawn:
    """What the driver learns of a sample, wherever its points are."""

    lengths: np.ndarray  # of the bundles
    weights: np.ndarray
    unseen_costs: np.ndarray  # the largest; see `RingSample.weigh`

    @staticmethod
    def total(parts: Sequence["Drawn"]) -> "Drawn":
        return Drawn(*(np.concatenate(column) for column in zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def evenness(self) -> float:
        """The share of the sample that would do as well, had the bundles been drawn in proportion to their weights."""
        shares = self.weights / self.weights.sum()
        return float(1 / (shares**2 / np.maximum(self.lengths, 1)).sum() / self.lengths.sum())


def sample_row_bytes(job: Job) -> float:
    return job.source.row_bytes + SAMPLE_BYTES_PER_ROW


def bundle_rows(job: Job) -> int:
    return max(1, int(min(SHARD_BYTES, job.budget.summary) / sample_row_bytes(job)))


def draw_held(job: Job, spec: SampleSpec, shelf: TaskShelf, in_place: bool = False) -> tuple[Part, Drawn]:
    """A sample on the driver. With `in_place`, its points stay where they are, in the user's array."""
    source = job.source
    if min(spec.size, job.n_rows) <= 2 * bundle_rows(job) or source.nonzeros is not None:
        read = _reduction(job, spec, spec.size, not in_place)
        part, drawn = _weigh(_space_of(job, spec), read, job.read(read))
    else:
        kept, drawn = _read_bundles(job, spec, shelf, not in_place)
        part = {name: stack([each.handle[name] for each in kept]) for name in kept[0].handle}
    if in_place:
        part["points"] = _picked(job, part.pop("picks"))
    return part, drawn


def draw_shelved(job: Job, spec: SampleSpec, shelf: TaskShelf) -> tuple[Bundles, Drawn]:
    """A sample that never comes to the driver."""
    kept, drawn = _read_bundles(job, spec, shelf, with_rows=True)
    return Bundles(kept, drawn.lengths.tolist(), job.source.width, job.source.dtype), drawn


def in_bundles(part: Part, shelf: TaskShelf, most_rows: int) -> Bundles:
    """Cut up a sample on the driver, without copying it."""
    points = part["points"]
    if not isinstance(points, Picked):
        points = Picked(points.__getitem__, np.arange(len(points)), points)
    count = min(max(math.ceil(len(points) / most_rows), _LEAST_BUNDLES), len(points))
    edges = np.linspace(0, len(points), count + 1).astype(np.int64)
    spans = list(map(slice, edges[:-1], edges[1:]))
    parts = [shelf.share({"points": points[span], "weights": part["weights"][span]}) for span in spans]
    one = points.take(points.picks[:1])
    return Bundles(parts, np.diff(edges).tolist(), one.shape[1], one.dtype)


def _space_of(job: Job, spec: SampleSpec) -> Space:
    return Space() if spec.as_rows else job.space


def _picked(job: Job, picks: np.ndarray) -> Picked:
    source = job.source
    array = source.resident
    assert array is not None

    def take(rows: np.ndarray) -> np.ndarray:
        assert source.take is not None
        return as_dense(job.space.embed(as_rows(source.take(rows), source.dtype)))

    is_points = array.ndim == 2 and array.dtype == source.dtype and array.flags.c_contiguous and array.flags.aligned
    is_points &= job.space.rows_are_points
    return Picked(take, picks, np.asarray(array) if is_points else None)


def _reduction(job: Job, spec: SampleSpec, size: int, with_rows: bool) -> Reduction[Any]:
    source = job.source
    row_bytes = source.row_bytes if with_rows else 0
    if spec.first is None:
        return Collect(int(min(size, job.n_rows) * (row_bytes + SAMPLE_BYTES_PER_ROW)), "reading", with_rows)
    usual_rows = job.n_rows / source.plan.n_blocks
    return RingSample(size, spec.k, spec.first, job.random, usual_rows, row_bytes, spec.anchors, with_rows)


def _read_bundles(job: Job, spec: SampleSpec, shelf: TaskShelf, with_rows: bool) -> tuple[list[Any], Drawn]:
    """Each bundle is a sample of its own blocks, so no task needs all of it."""
    plan = job.source.plan
    size = min(spec.size, job.n_rows)
    bundles = np.array_split(np.arange(plan.n_blocks), min(plan.n_blocks, math.ceil(size / bundle_rows(job))))
    shares = np.add.reduceat(plan.sizes, [blocks[0] for blocks in bundles]) / job.n_rows
    if spec.bundle_weights is not None and len(spec.bundle_weights) == len(bundles):
        shares = (shares + spec.bundle_weights / spec.bundle_weights.sum()) / 2
    reads = [_reduction(job, spec, max(math.ceil(size * share), 8), with_rows) for share in shares]
    finish = partial(_weigh, _space_of(job, spec))
    kept, reports = job.read_apart(reads, [range(blocks[0], blocks[-1] + 1) for blocks in bundles], finish, shelf)
    return kept, Drawn.total(reports)


def _weigh(space: Space, read: Reduction[Any], summary: Any) -> tuple[Part, Drawn]:
    if isinstance(read, RingSample):
        table, unseen_costs = read.weigh(summary)
    else:
        table = summary if summary.weights.all() else summary.take(np.flatnonzero(summary.weights))
        table, unseen_costs = table.in_row_order(), np.empty(0)
    part = {"picks": table.row_indices} if table.rows is None else {"points": space.embed(table.rows)}
    largest = np.sort(unseen_costs)[-MOST_DOUBTFUL_ROWS:]
    return part | {"weights": table.weights}, Drawn(np.array([len(table)]), table.weights.sum(keepdims=True), largest)
