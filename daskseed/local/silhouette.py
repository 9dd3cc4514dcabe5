"""The silhouette (Rousseeuw 1987) of several clusterings, on one draw from a weighted sample."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from daskseed.kernels.keyed import Randomness
from daskseed.kernels.rows import as_dense
from daskseed.local.weighted_sample import WeightedSample
from daskseed.search.centers import Centers

_DRAWS = 2000
_MOST_VALUES = 2**22  # of the rows that are held dense at once


def silhouettes(
    sample: WeightedSample, n_rows: int, all_centers: Sequence[np.ndarray], random: Randomness
) -> np.ndarray:
    """The mean silhouette for each set of centres; NaN where the drawn rows have only one cluster."""
    # Evenly spaced draws take every row of small data exactly once.
    count = min(_DRAWS, n_rows)
    order = np.argsort(random.uniforms(len(sample)))
    running = np.cumsum(sample.weights[order])
    picks, times = np.unique(
        order[running.searchsorted((np.arange(count) + 0.5) / count * running[-1])], return_counts=True
    )
    points = sample.points[picks]
    everyone = np.arange(len(picks))
    parts = np.array_split(everyone, min(len(picks), 1 + len(picks) * points.shape[1] // _MOST_VALUES))
    norm = sample.space.norm
    costs = [Centers(as_dense(points[part]).astype(np.float64), norm).all_costs(points, everyone) for part in parts]
    distances = sample.space.distance(np.maximum(np.concatenate(costs), 0))
    return np.array([_mean(distances, times, Centers(centers, norm).nearest(points).labels) for centers in all_centers])


def _mean(distances: np.ndarray, times: np.ndarray, labels: np.ndarray) -> float:
    _, labels = np.unique(labels, return_inverse=True)
    sizes = np.bincount(labels, times)
    if len(sizes) < 2:
        return np.nan
    everyone = np.arange(len(labels))
    sums = scipy.sparse.csr_array((times, (labels, everyone))) @ distances
    within = sums[labels, everyone] / np.maximum(sizes[labels] - 1, 1)
    sums[labels, everyone] = np.inf
    between = (sums / sizes[:, None]).min(axis=0)
    scores = (between - within) / np.maximum(np.maximum(within, between), np.finfo(float).tiny)
    return float(np.average(scores * (sizes[labels] > 1), weights=times))
