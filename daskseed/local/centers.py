"""The centre of a cluster of weighted rows: its mean, median or mode."""

import numpy as np

from daskseed.kernels import buffers
from daskseed.kernels.costs import cluster_sums
from daskseed.kernels.rows import Rows, as_dense, is_sparse
from daskseed.kernels.totals import members_of
from daskseed.local.sketches import commonest, quantiles

CENTERS = ("mean", "median", "mode")
# Sums of weights that differ by less than this share are equal but for rounding.
_TIE = 1e-12
_SORTED_AT_ONCE = 2**20
# A sketch takes a sparse column for zeros if less than this share of it is filled.
_LEAST_SKETCHED = 0.1


def cluster_centers(
    kind: str,
    rows: Rows,
    weights: np.ndarray,
    picks: np.ndarray,
    labels: np.ndarray,
    k: int,
    sketch: np.ndarray | None = None,
) -> np.ndarray:
    """The centre, in float64, of the picked rows with each label; NaN for a label that none has.

    A median or mode counts the earlier rows in a `sketch` too, and the picked rows are added to it.
    """
    if kind == "mean":
        return means(cluster_sums(rows, weights, picks, labels, k), np.bincount(labels, weights[picks], k))
    centers = np.full((k, rows.shape[1]), np.nan)
    for label, own in members_of(labels):
        centers[label] = _center(
            kind, rows[picks[own]], weights[picks[own]], None if sketch is None else sketch[:, label]
        )
    return centers


def means(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.divide(sums, np.where(weights > 0, weights, np.nan)[:, None], out=buffers.empty(sums.shape))


def _center(kind: str, rows: Rows, weights: np.ndarray, sketch: np.ndarray | None) -> np.ndarray:
    center = np.zeros(rows.shape[1])
    columns = _filled_columns(rows, weights, sketch)
    step = max(1, _SORTED_AT_ONCE // rows.shape[0])
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        values = np.ascontiguousarray(as_dense(rows[:, some]).T)
        value_weights = np.broadcast_to(weights, values.shape)
        if sketch is not None and sketch[1, some].any():
            values = np.hstack([values, sketch[0, some]])
            value_weights = np.hstack([value_weights, sketch[1, some]])
        ranks = np.argsort(values, axis=1)
        ordered = np.take_along_axis(values, ranks, axis=1)
        running = np.cumsum(np.take_along_axis(value_weights, ranks, axis=1), axis=1)
        if kind == "mode":
            run_weights = _run_weights(ordered, running)
            center[some] = _modes(ordered, run_weights, running[:, -1:])
        else:
            center[some] = _medians(ordered, running)
        if sketch is not None and kind == "mode":
            count = min(sketch.shape[2], ordered.shape[1])
            sketch[:, some, :count] = commonest(ordered, run_weights, count)
        elif sketch is not None:
            sketch[:, some] = quantiles(ordered, running, sketch.shape[2])
    if sketch is not None:  # the other columns are zeros
        sketch[1, np.isin(np.arange(len(center)), columns, invert=True)] += weights.sum() / sketch.shape[2]
    return center


def _filled_columns(rows: Rows, weights: np.ndarray, sketch: np.ndarray | None) -> np.ndarray:
    """The columns to sort. In one that is mostly zeros, the median and mode are 0."""
    if not is_sparse(rows):
        return np.arange(rows.shape[1])
    filled = np.bincount(rows.indices, np.repeat(weights, np.diff(rows.indptr)), rows.shape[1]) / weights.sum()
    if sketch is None:
        return np.flatnonzero(filled >= 0.5 - 2 * _TIE)
    return np.flatnonzero((filled >= _LEAST_SKETCHED) | sketch[0].any(axis=1))


def _medians(ordered: np.ndarray, running: np.ndarray) -> np.ndarray:
    """Midway between the two values, where the weight splits exactly in half."""
    total = running[:, -1:]
    lines = np.arange(len(ordered))
    low, high = (np.argmax(running > total * (0.5 + margin), axis=1) for margin in (-_TIE, _TIE))
    return np.asarray((ordered[lines, low].astype(np.float64) + ordered[lines, high]) / 2)


def _run_weights(ordered: np.ndarray, running: np.ndarray) -> np.ndarray:
    """The weight of each run of equal values, at its end; zero elsewhere."""
    is_end = np.ones(ordered.shape, bool)
    is_end[:, :-1] = ordered[:, 1:] != ordered[:, :-1]
    return np.diff(np.maximum.accumulate(np.where(is_end, running, 0), axis=1), prepend=0)


def _modes(ordered: np.ndarray, run_weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The smallest, where values tie."""
    heaviest = np.argmax(run_weights >= run_weights.max(axis=1, keepdims=True) - _TIE * totals, axis=1)
    return np.asarray(ordered[np.arange(len(ordered)), heaviest])
