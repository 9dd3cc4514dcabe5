"""What must be learnt from the data before it is measured: its empty features, and its means and spreads."""

from dataclasses import replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.engine.weights import Weights
from daskseed.errors import DataError
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.metrics import Scaling, Space
from daskseed.kernels.norms import SQUARES
from daskseed.summaries.moments import ColumnMoments, Moments

# A spread below this share of the mean is rounding error, so the feature is constant.
_LEAST_SPREAD = 1e-13
# Ever more rows are looked at, until one has every feature or no feature is missing in all of them.
_PROBES = (1, 4, 32)
# A feature of weight 0 gets this share of the largest scale, so that its centres can still be scaled back.
_LEAST_FACTOR = 1e-12


def _as_stored(job: Job) -> Job:
    return replace(job, source=replace(job.source, missing="raise"), space=Space(), weights=Weights())


def find_features_with_values(job: Job) -> np.ndarray | None:
    """The features that some of a few rows have, if those are not all."""
    job = _as_stored(job)
    has_value = np.zeros(job.source.width, bool)
    for count in _PROBES:
        rows = np.unique((Randomness(count).uniforms(count) * job.n_rows).astype(np.int64))
        has_value |= job.peek(ColumnMoments(with_gaps=True), rows).counts > 0
        if has_value.all():
            return None
    return np.flatnonzero(has_value) if has_value.any() else None


def moments_with_gaps(job: Job) -> Moments:
    """One read, in which each feature counts the rows that have it."""
    moments = _as_stored(job).read(ColumnMoments(with_gaps=True))
    if not moments.rows:
        raise DataError("nothing is left to cluster: no row holds any value; check the features chosen.")
    return moments


def moments_of(job: Job) -> Moments:
    return replace(job, space=Space(), weights=Weights()).read(ColumnMoments())


def standardising(moments: Moments) -> Scaling:
    """A gap that is filled with the mean adds a row, and no deviation."""
    spread = np.sqrt(moments.squares / moments.rows)
    return Scaling(moments.mean, np.where(spread > _LEAST_SPREAD * np.abs(moments.mean), spread, 1.0))


def weighted(scaling: Scaling | None, weights: np.ndarray, space: Space) -> Scaling:
    """The scaling under which each feature's share of the cost is multiplied by its weight."""
    factors = np.sqrt(weights) if space.norm == SQUARES else weights
    scaling = scaling or Scaling(np.zeros(len(weights)), np.ones(len(weights)))
    return Scaling(scaling.offset, scaling.scale / np.maximum(factors, _LEAST_FACTOR * factors.max()))
