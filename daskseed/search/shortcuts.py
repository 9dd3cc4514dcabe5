"""The exact searches that skip most centres. Each hands on the rows that it cannot settle.

They change no label and no cost, so which of them a row meets may depend on what was searched before.
"""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from daskseed.kernels.rows import for_kernel
from daskseed.kernels.target import TARGET

if TYPE_CHECKING:
    from daskseed.search.screens import Screen

T = TypeVar("T")

# `box_costs` is exact up to this width.
_MOST_BOX_WIDTH = 7
_MOST_SCREEN_WIDTH = 2**13
# Boxes pay from this many centres × 2^columns on, and the screen with VNNI from this many centres × columns.
_BOX_CENTERS = 512
_SCREEN_VALUES = 2**15
_LEAST_SCREEN_CENTERS = 256
# For several nearest centres the search by floats is slow, and both pay once there are this many for each.
_CENTERS_FOR_SEVERAL = 16
_LEAST_ROTATED_WIDTH = 64
_MOST_ROTATED_WIDTH = 2048
_ROTATED_CENTERS_PER_COLUMN = 8
# Boxes and a rotation take as long to prepare as it takes to search some thousands of rows.
# A rotation may then gain nothing, so it waits for several times as many.
_ROWS_FOR_BOXES = 4000
_ROWS_FOR_ROTATION = 24_000
_ROTATED_ROWS = 192
# A screen is tried on a few rows first. One that has not paid rests for so many times the rows that it wasted.
_TRIAL_ROWS = 96
_REST = 64
_ROWS_AT_ONCE = 48 * 64


class Prepared:
    """What a search lays out on first use, once in each process."""

    def __init__(self) -> None:
        self._values: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def __call__(self, key: Any, prepare: Callable[[], T]) -> T:
        if key not in self._values:
            with self._lock:
                if key not in self._values:
                    self._values[key] = prepare()
        value: T = self._values[key]
        return value


def has_shortcut(k: int, width: int, count: int) -> bool:
    """Whether a search for the `count` nearest of k Euclidean centres is expected to gain from `Shortcuts`."""
    if width > _MOST_BOX_WIDTH:
        return suits_screen(k, width, count)
    return not TARGET.plain and k >= (_BOX_CENTERS << max(width, 2) if count == 1 else _CENTERS_FOR_SEVERAL * count)


def suits_screen(k: int, width: int, count: int) -> bool:
    if not TARGET.byte_lanes or not _MOST_BOX_WIDTH < width <= _MOST_SCREEN_WIDTH:
        return False
    if count > 1:
        return k >= _CENTERS_FOR_SEVERAL * count
    slowness = 16 // TARGET.byte_lanes
    return k >= _LEAST_SCREEN_CENTERS * slowness and k * width >= _SCREEN_VALUES * slowness**2


class Shortcuts:
    """For Euclidean centres of one float type."""

    def __init__(self, centers: np.ndarray, prices: np.ndarray) -> None:
        self._centers = centers
        self._prices = prices
        self._once = Prepared()
        self._searched = 0
        self._rests_until: dict[Screen, int] = {}

    def search(self, rows: np.ndarray, picks: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> None:
        """Fill in the nearest centres of those picks that can be settled. The others' last label is -1."""
        # The search by floats takes a whole panel for a single row.
        self._searched += max(len(picks), 64)
        if rows.shape[1] > _MOST_BOX_WIDTH:
            self._by_screens(rows, picks, labels, costs)
        elif self._searched >= _ROWS_FOR_BOXES:
            from daskseed.kernels import boxes

            tree = self._once("boxes", lambda: boxes.boxes_of(self._centers))
            boxes.search(rows, for_kernel(picks), tree, labels, costs, np.empty((len(tree.starts), boxes.FAN_OUT)))

    def _by_screens(self, rows: np.ndarray, picks: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> None:
        from daskseed.search.screens import MEASURING, screen_of

        k = len(self._centers)
        count = labels.shape[1]
        whole = self._once("screen", lambda: screen_of(self._centers, self._prices, [np.arange(k)]))
        if whole is None:
            return
        # For each screen, the centres that it may measure for a row before the next search would be faster.
        screens = [(whole, 3 * count + 3 * k // MEASURING)]
        if rotated := self._rotated(whole, rows, picks):
            screens.insert(0, (rotated, 3 * count + k // MEASURING))
        for screen, most_measured in screens:
            left = np.flatnonzero(labels[:, -1] < 0)
            if not len(left) or self._searched < self._rests_until.get(screen, 0):
                continue
            first = _TRIAL_ROWS if len(left) > _REST // 4 * _TRIAL_ROWS else _ROWS_AT_ONCE
            for part in np.split(left, range(first, len(left), _ROWS_AT_ONCE)) if first < len(left) else [left]:
                labels[part], costs[part], measured = screen.search(rows, picks[part], count, 2 * most_measured)
                if measured > most_measured * len(part):
                    self._rests_until[screen] = self._searched + _REST * len(part)
                    break

    def _rotated(self, whole: "Screen", rows: np.ndarray, picks: np.ndarray) -> "Screen | None":
        """A screen in fewer columns, if some of the first rows show that it saves time."""
        from daskseed.search.screens import best_rotation, screen_of

        k, width = self._centers.shape
        is_large = k >= _ROTATED_CENTERS_PER_COLUMN * width and self._searched >= _ROWS_FOR_ROTATION
        if not is_large or not _LEAST_ROTATED_WIDTH <= width <= _MOST_ROTATED_WIDTH or len(picks) < _ROTATED_ROWS:
            return None

        def prepare() -> "Screen | None":
            some = picks[:: len(picks) // _ROTATED_ROWS]
            rotation = best_rotation(
                self._centers, rows[some], whole.search(rows, some, min(1 + k // 2048, 8), k // 8)[1]
            )
            return screen_of(self._centers, self._prices, [np.arange(k)], rotation) if rotation else None

        return self._once("rotated", prepare)
