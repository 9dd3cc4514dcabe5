"""Each point's nearest among those before it."""

import numpy as np

from daskseed.kernels.costs import paired_costs
from daskseed.search.centers import Centers

_LEAF_POINTS = 128
# For fewer points than this, preparing the screen takes longer than it saves.
_SCREENED_POINTS = 400
_UNLESS_EARLIER = np.where(np.tri(_LEAF_POINTS), np.inf, 0).astype(np.float32)


def nearest_earlier(points: np.ndarray, norm: int) -> tuple[np.ndarray, np.ndarray]:
    """The place of each point's nearest earlier one, and the cost there; 0 and infinity for the first.

    The later half searches the earlier half as it would centres, and then each half is searched by itself.
    """
    count = len(points)
    if count <= _LEAF_POINTS:
        table = Centers(points, norm).all_costs(points, np.arange(count))
        places = (table + _UNLESS_EARLIER[:count, :count]).argmin(axis=0)
        costs = paired_costs(points, points[places], norm)
        costs[0] = np.inf
        return places, costs
    middle = -(-count // 2 // _LEAF_POINTS) * _LEAF_POINTS
    first_places, first_costs = nearest_earlier(points[:middle], norm)
    places, costs = nearest_earlier(points[middle:], norm)
    earlier = Centers(points[:middle], norm)
    search = earlier.nearest if count - middle >= _SCREENED_POINTS else earlier.nearest_two
    across, across_costs, _ = search(points, np.arange(middle, count))
    places = np.where(across_costs <= costs, across, places + middle)
    return np.concatenate([first_places, places]), np.concatenate([first_costs, np.minimum(costs, across_costs)])
