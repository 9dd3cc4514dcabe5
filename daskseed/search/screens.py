"""Centres made ready for the search by bytes, in all their columns or in their principal components."""

import functools
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskseed.kernels import buffers, screen
from daskseed.kernels.blas_threads import serial_blas
from daskseed.kernels.byte_tiles import BIAS, FACTOR, PANEL_CENTERS, ROW_LEVELS
from daskseed.kernels.panels import aligned
from daskseed.kernels.products import origin_of
from daskseed.kernels.rows import for_kernel
from daskseed.kernels.screen import THETA, Panels, Room, Rounded

_CENTER_LEVELS = 127
_CENTERS_FOR_ORIGIN = 128
_EPS = float(np.finfo(np.float32).eps)
# Beyond this, costs could leave float64's range.
_MOST_UNIT = 1e100
_MOST_BIAS = 1e35
_MOST_MEASURED = 512

# The length of what the components leave out is spread over this many columns, or it would set the scale of the codes.
_REST_COLUMNS = 4
_CENTERS_FOR_COMPONENTS = 4096
_SHARES_TRIED = np.arange(1, 7) / 8
# The times of other work, in those of scoring one centre in all its columns.
MEASURING = 100
_NOTING = 10  # a centre that is in doubt until a nearer one is found
_ROTATING = 5  # for each component


class Visits(NamedTuple):
    """Which rows search which groups of centres; see `screen.search`."""

    visitors: np.ndarray
    spans: np.ndarray


@dataclass(frozen=True, eq=False)
class Rotation:
    """Maps a point to its first principal components and the length of the rest, which never lengthens a distance."""

    origin: np.ndarray  # as `round_points` takes it
    axes: np.ndarray

    @property
    def slack(self) -> float:
        """A bound on the rounding error of a rotated point's squared length, as a share of it."""
        return _EPS * (len(self.axes) + 1) * (2 + math.sqrt(self.axes.shape[1]))

    def __call__(self, points: np.ndarray, picks: np.ndarray) -> np.ndarray:
        count = self.axes.shape[1]
        rotated = buffers.empty((len(picks), count + _REST_COLUMNS), np.float32)
        shifted = buffers.empty((len(picks), points.shape[1]), np.float32)
        squares = np.empty(len(picks))
        screen.shift_points(points, for_kernel(picks), self.origin, shifted, squares)
        with serial_blas(), np.errstate(all="ignore"):
            np.matmul(shifted, self.axes, out=rotated[:, :count])
            kept = np.einsum("ij,ij->i", rotated[:, :count], rotated[:, :count])
            # Too long a rest errs on the safe side.
            rotated[:, count:] = np.sqrt((squares * (1 + self.slack) - kept) / _REST_COLUMNS)[:, None]
        return rotated


@dataclass(frozen=True, eq=False)
class Screen:
    centers: np.ndarray
    prices: np.ndarray
    origin: np.ndarray
    panels: Panels
    rotation: Rotation | None

    def search(
        self, rows: np.ndarray, picks: np.ndarray, count: int, most_measured: int, visits: Visits | None = None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """The labels and costs of each pick's `count` nearest centres, and how many were measured in all.

        A pick that cannot be rounded, or would have to measure more than `most_measured`, gets the label -1.
        """
        labels = np.full((len(picks), count), -1, np.int32)
        costs = np.full((len(picks), count), np.inf)
        rounded = _rounded(rows, picks, self.origin, self.rotation, ROW_LEVELS)
        visits = visits or Visits(np.arange(len(picks)), np.array([[0, 0, len(picks)]]))
        given = (for_kernel(picks), rounded, self.centers, self.prices, self.panels, *visits)
        measured = screen.search(
            rows, *given, labels, costs, _room(threading.get_ident(), min(most_measured, _MOST_MEASURED))
        )
        labels[np.isnan(rounded.squares)] = -1
        return labels, costs, measured


@functools.lru_cache(maxsize=32)
def _room(thread: int, most_measured: int) -> Room:
    """Making one takes as long as the search of a row."""
    return Room.empty(most_measured)


def _rounded(
    points: np.ndarray, picks: np.ndarray, origin: np.ndarray, rotation: Rotation | None, levels: int
) -> Rounded:
    if rotation:
        points = for_kernel(rotation(points, picks))
        picks = np.arange(len(points))
        origin = np.repeat(np.array([[0], [1]], np.float32), points.shape[1], axis=1)
    out = Rounded.empty(len(picks), points.shape[1])
    values = np.zeros(4 * out.codes.shape[1], np.float32)
    screen.round_points(
        points, for_kernel(picks), origin, levels, values, values.view(np.int32), out.codes.view(np.uint8), out
    )
    return out


def _origin(centers: np.ndarray) -> np.ndarray | None:
    """A line to subtract, and a line of the power of two that then brings the largest value to about 1."""
    largest = float(centers.max()) - float(centers.min())
    if not 1 / _MOST_UNIT < largest < _MOST_UNIT:
        return None
    middle = origin_of(centers, _CENTERS_FOR_ORIGIN)
    with np.errstate(over="ignore"):
        return np.concatenate([middle, np.full_like(middle, 2.0 ** -math.frexp(largest)[1])])


def screen_of(
    centers: np.ndarray, prices: np.ndarray, groups: Sequence[np.ndarray], rotation: Rotation | None = None
) -> Screen | None:
    """A screen for some groups of the centres; None if their values are too extreme."""
    origin = rotation.origin if rotation else _origin(centers)
    if origin is None:
        return None
    # Each group fills whole panels, with -1 for no centre. In a random order, a near centre comes early for every row.
    shuffled = np.random.default_rng(0).permutation
    padded = [np.pad(shuffled(own), (0, -len(own) % PANEL_CENTERS), constant_values=-1) for own in groups]
    numbers = np.concatenate(padded).astype(np.int32)
    rounded = _rounded(centers, np.maximum(numbers, 0).astype(np.int64), origin, rotation, _CENTER_LEVELS)
    if np.isnan(rounded.squares).any():
        return None

    signed = (rounded.codes.view(np.uint8) ^ np.uint8(_CENTER_LEVELS + 1)).view(np.int32)
    count = len(numbers) // PANEL_CENTERS
    codes = aligned((count, 1 + signed.shape[1], PANEL_CENTERS), np.dtype(np.int32))
    codes[:, 0] = -(ROW_LEVELS + 1) * signed.view(np.int8).sum(axis=1, dtype=np.int32).reshape(count, -1)
    codes[:, 1:] = signed.reshape(count, PANEL_CENTERS, -1).transpose(0, 2, 1)

    unit = float(origin[1, 0]) ** 2
    slack = _EPS * (centers.shape[1] + 16) + (2 * rotation.slack if rotation else 0)
    biases = (1 - slack) * (rounded.squares + unit * prices[numbers]) - (1 + 1 / THETA) * rounded.errors**2
    terms = aligned((count, 2, PANEL_CENTERS), np.dtype(np.float32))
    terms[:, FACTOR] = -2 * rounded.scales.reshape(count, -1)
    terms[:, BIAS] = np.where(numbers < 0, np.inf, np.minimum(biases, _MOST_BIAS)).reshape(count, -1)
    starts = np.cumsum([0, *map(len, padded)]) // PANEL_CENTERS
    return Screen(
        centers, prices, origin, Panels(codes, terms, numbers.reshape(count, -1), starts, unit, slack), rotation
    )


def best_rotation(centers: np.ndarray, rows: np.ndarray, costs: np.ndarray) -> Rotation | None:
    """The rotation that would have found these rows' nearest centres soonest, if any saves time.

    `costs` are those at each row's few nearest.
    """
    k, width = centers.shape
    origin = _origin(centers)
    if origin is None:
        return None
    some = centers[:: -(-k // _CENTERS_FOR_COMPONENTS)]
    with serial_blas(), np.errstate(all="ignore"):
        some, rows = (((points - origin[0]) * origin[1]).astype(np.float32) for points in (some, rows))
        axes = np.linalg.eigh((some.T @ some).astype(np.float64))[1][:, ::-1]
        some, rows = (points @ axes.astype(np.float32) for points in (some, rows))
        limits = (1 + 3 * THETA) * costs * float(origin[1, 0]) ** 2
        squares = np.square(rows).sum(axis=1)[:, None] + np.square(some).sum(axis=1)
        times = {0: 0.9 * k}  # without a rotation, which must gain a tenth
        for count in np.unique(np.maximum(_SHARES_TRIED * width // 4, 2).astype(int) * 4 - _REST_COLUMNS).tolist():
            rests = np.outer(*(np.linalg.norm(points[:, count:], axis=1) for points in (rows, some)))
            bounds = squares - 2 * (rows[:, :count] @ some[:, :count].T + rests)
            # A row that would take longer than a screen of all the columns gets that instead.
            shares = MEASURING * (bounds < limits[:, :1]).mean(axis=1) + _NOTING * (bounds < limits[:, -1:]).mean(
                axis=1
            )
            measuring = np.minimum(shares, 1).mean() * k
            times[count] = k * (count + 32) / (width + 32) + _ROTATING * count + measuring
        count = min(times, key=times.__getitem__)
        if not count:
            return None
        # The first components are by far the largest. Turned at random, all use the range of their codes.
        turn = np.linalg.qr(np.random.default_rng(0).standard_normal((count, count)))[0]
        return Rotation(origin, (axes[:, :count] @ turn).astype(np.float32))
