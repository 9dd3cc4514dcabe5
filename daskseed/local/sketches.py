"""What a model remembers of its rows, so that later ones can move a median or a mode.

A *sketch* holds a few weighted values for each column of each cluster, as a 2 × k × d × count array:
the values, and their weights. For medians they are evenly spaced quantiles, and for modes the commonest values.
"""

import numpy as np

_VALUES = 2**19
_LEAST_COUNT = 3
_MOST_COUNT = 127


def point_sketch(centers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sketch of clusters whose rows all lie on their centres."""
    # An odd count makes the median one of the quantiles.
    count = min(max(_VALUES // centers.size, _LEAST_COUNT), _MOST_COUNT) | 1
    sketch = np.zeros((2, *centers.shape, count), centers.dtype)
    sketch[0] = centers[:, :, None]
    sketch[1] = weights[:, None, None] / count
    return sketch


def quantiles(ordered: np.ndarray, running: np.ndarray, count: int) -> np.ndarray:
    """The sketch of some columns, from their sorted values and those values' running weights."""
    total = running[0, -1]
    ranks = (np.arange(count) + 0.5) * total / count
    middles = running - np.diff(running, prepend=0) / 2
    sketch = np.full((2, len(ordered), count), total / count)
    sketch[0] = [np.interp(ranks, own, values) for own, values in zip(middles, ordered, strict=True)]
    return sketch


def commonest(ordered: np.ndarray, run_weights: np.ndarray, count: int) -> np.ndarray:
    """The same for modes. Each run of equal values has its weight at its end."""
    heaviest = np.argpartition(-run_weights, count - 1, axis=1)[:, :count]
    return np.stack([np.take_along_axis(values, heaviest, axis=1) for values in (ordered, run_weights)])
