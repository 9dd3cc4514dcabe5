"""The centre of a cluster of weighted rows: its mean, median or mode."""

from collections.abc import Iterator

import numpy as np

from daskseed.kernels.centers import sum_by_label
from daskseed.kernels.rows import Rows, as_dense, is_sparse

CENTERS = ("mean", "median", "mode")
# Sums of weights that differ by less than this share are equal but for rounding.
_TIE = 1e-12
_SORTED_AT_ONCE = 2**20


def cluster_centers(
    kind: str, rows: Rows, weights: np.ndarray, picks: np.ndarray, labels: np.ndarray, k: int
) -> np.ndarray:
    """The centre, in float64, of the picked rows with each label; NaN for a label that none has."""
    if kind == "mean":
        sums = np.zeros((k, rows.shape[1]))
        sum_by_label(rows, picks, labels, weights, sums)
        return means(sums, np.bincount(labels, weights[picks], k))
    centers = np.full((k, rows.shape[1]), np.nan)
    order = np.argsort(labels, kind="stable")
    for label, members in enumerate(np.split(picks[order], np.cumsum(np.bincount(labels))[:-1])):
        if len(members):
            centers[label] = 0
            for columns, values in _columns(rows[members], weights[members]):
                ranks = np.argsort(values, axis=1)
                ordered = np.take_along_axis(values, ranks, axis=1)
                running = np.cumsum(weights[members][ranks], axis=1)
                centers[label, columns] = (_medians if kind == "median" else _modes)(ordered, running)
    return centers


def means(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(sums / np.where(weights > 0, weights, np.nan)[:, None])


def _columns(rows: Rows, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few columns at a time, transposed. In one that is mostly zeros, the median and mode are 0."""
    columns = np.arange(rows.shape[1])
    if is_sparse(rows):
        filled = np.bincount(rows.indices, np.repeat(weights, np.diff(rows.indptr)), rows.shape[1])
        columns = np.flatnonzero(filled >= weights.sum() * (0.5 - 2 * _TIE))
    step = max(1, _SORTED_AT_ONCE // rows.shape[0])
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        yield some, np.ascontiguousarray(as_dense(rows[:, some]).T)


def _medians(ordered: np.ndarray, running: np.ndarray) -> np.ndarray:
    """Midway between the two values, where the weight splits exactly in half."""
    total = running[:, -1:]
    lines = np.arange(len(ordered))
    low, high = (np.argmax(running > total * (0.5 + margin), axis=1) for margin in (-_TIE, _TIE))
    return np.asarray((ordered[lines, low].astype(np.float64) + ordered[lines, high]) / 2)


def _modes(ordered: np.ndarray, running: np.ndarray) -> np.ndarray:
    """The smallest, where values tie."""
    before = np.zeros_like(running)
    before[:, 1:] = np.where(ordered[:, 1:] != ordered[:, :-1], running[:, :-1], 0)
    runs = running - np.maximum.accumulate(before, axis=1)
    heaviest = np.argmax(runs >= runs.max(axis=1, keepdims=True) - _TIE * running[:, -1:], axis=1)
    return np.asarray(ordered[np.arange(len(ordered)), heaviest])
