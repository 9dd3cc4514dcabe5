"""An exact search in few columns, through nested boxes around the centres."""

from typing import NamedTuple

import numpy as np

from daskseed.kernels.byte_tiles import FAN_OUT, box_costs, take_least
from daskseed.kernels.jit import borrowed, kernel
from daskseed.kernels.several import insert


class Boxes(NamedTuple):
    """A k-d tree in which each node holds `FAN_OUT` boxes. Those of the last level are the centres themselves."""

    bounds: np.ndarray  # by node, column, lower or upper, and box; level after level
    starts: np.ndarray  # the first node of each level
    numbers: np.ndarray  # of the centres, in the last level's order


def boxes_of(centers: np.ndarray) -> Boxes:
    """Halve the centres again and again, each time across the column in which they spread most."""
    k, width = centers.shape
    size = max(FAN_OUT, 1 << (k - 1).bit_length())
    # NaN fills the tree up: it sorts last, and `fmin` and `fmax` pass it over.
    columns = np.full((width, size), np.nan, centers.dtype)
    columns[:, :k] = centers.T
    numbers = np.arange(size, dtype=np.int32)
    while size > FAN_OUT:
        parts = columns.reshape(width, -1, size)
        with np.errstate(over="ignore"):
            widest = (np.fmax.reduce(parts, axis=2) - np.fmin.reduce(parts, axis=2)).argmax(axis=0)
        halves = np.argpartition(parts[widest, np.arange(len(widest))], size // 2, axis=1)
        order = (halves + size * np.arange(len(widest))[:, None]).ravel()
        columns = columns.take(order, axis=1)
        numbers = numbers[order]
        size //= 2

    levels: list[np.ndarray] = []
    bounds = np.stack([columns, columns], axis=1)
    while bounds.shape[2] > 1:
        bounds = np.pad(bounds, [(0, 0), (0, 0), (0, -bounds.shape[2] % FAN_OUT)], constant_values=np.nan)
        nodes = bounds.reshape(width, 2, -1, FAN_OUT)
        levels.insert(0, np.where(np.isnan(nodes), np.inf, nodes).transpose(2, 0, 1, 3))
        bounds = np.stack([np.fmin.reduce(nodes[:, 0], axis=2), np.fmax.reduce(nodes[:, 1], axis=2)], axis=1)
    return Boxes(np.ascontiguousarray(np.concatenate(levels)), np.cumsum([0, *map(len, levels[:-1])]), numbers)


@kernel
def search(
    rows: np.ndarray, picks: np.ndarray, boxes: Boxes, labels: np.ndarray, costs: np.ndarray, table: np.ndarray
) -> None:
    """Put the nearest centres of each pick in its line of `labels` and `costs`. `table` has a line for each level."""
    rows, boxes, labels, costs, table = borrowed((rows, boxes, labels, costs, table))
    last = costs.shape[1] - 1
    for p in range(len(picks)):
        level = node = 0
        box_costs(rows, picks[p], boxes.bounds, 0, table, 0)
        while level >= 0:
            box, cost, _ = take_least(table, level, FAN_OUT)
            if not cost <= costs[p, last] or cost == np.inf:
                level -= 1
                node //= FAN_OUT
            elif level == len(table) - 1:
                insert(labels, costs, p, boxes.numbers[node * FAN_OUT + box], cost)
            else:
                level += 1
                node = node * FAN_OUT + box
                box_costs(rows, picks[p], boxes.bounds, boxes.starts[level] + node, table, level)
