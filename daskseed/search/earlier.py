"""Each point's nearest among those before it."""

import numpy as np

from daskseed.kernels.costs import paired_costs
from daskseed.search.centers import Centers

_LEAF_POINTS = 128
_IS_NOT_EARLIER = np.tri(_LEAF_POINTS, dtype=bool)


def nearest_earlier(points: np.ndarray, norm: int) -> tuple[np.ndarray, np.ndarray]:
    """The place of each point's nearest earlier one, and the cost there; 0 and infinity for the first.

    The later half searches the earlier half as it would centres, and then each half is searched by itself.
    """
    count = len(points)
    if count <= _LEAF_POINTS:
        table = Centers(points, norm).all_costs(points, np.arange(count))
        places = np.where(_IS_NOT_EARLIER[:count, :count], np.inf, table).argmin(axis=0)
        costs = paired_costs(points, points[places], norm)
        costs[0] = np.inf
        return places, costs
    middle = -(-count // 2 // _LEAF_POINTS) * _LEAF_POINTS
    first_places, first_costs = nearest_earlier(points[:middle], norm)
    places, costs = nearest_earlier(points[middle:], norm)
    across, across_costs, _ = Centers(points[:middle], norm).nearest(points[middle:])
    places = np.where(across_costs <= costs, across, places + middle)
    return np.concatenate([first_places, places]), np.concatenate([first_costs, np.minimum(costs, across_costs)])
