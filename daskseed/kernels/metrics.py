"""The metrics, in one table, and the spaces in which they measure rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError
from daskseed.kernels.norms import ABSOLUTES, LARGEST, SQUARES
from daskseed.kernels.rows import R, Rows, as_dense, is_sparse, row_lengths, scale_rows, with_values

_VALUES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardisation: ``(x - offset) / scale`` for each column."""

    offset: np.ndarray
    scale: np.ndarray

    def apply(self, rows: R) -> R:
        """Scale rows. Sparse rows take no offset, which would fill them in."""
        if is_sparse(rows):
            return with_values(rows, rows.data / self.scale[rows.indices])
        values = as_dense(rows)
        scaled: Any = np.empty_like(values)
        # The arithmetic is in float64, so a few rows at a time need no copy of twice their size.
        step = max(1, _VALUES_AT_ONCE // values.shape[1])
        for start in range(0, len(values), step):
            part = slice(start, start + step)
            np.divide(values[part] - self.offset, self.scale, out=scaled[part], casting="same_kind")
        return scaled


@dataclass(frozen=True)
class Space:
    """Maps *rows*, in the user's units, to the *points* that kernels measure, and back."""

    metric: str = "euclidean"
    norm: int = SQUARES
    center_kind: str = "mean"  # the kind of centre that suits the metric
    scaling: Scaling | None = None

    row_noun = "rows"
    """What two rows must differ in to be distinct, for messages."""
    axis_note = ""
    on_sphere = False
    """Whether a mean is projected. Hartigan's moves must know."""

    @property
    def rows_are_points(self) -> bool:
        """Whether `embed` changes nothing, so that kernels may measure the user's own array."""
        return self.scaling is None and type(self).project is Space.project

    def scale(self, rows: R) -> R:
        return rows if self.scaling is None else self.scaling.apply(rows)

    def project(self, points: R) -> R:
        """The nearest points that the space holds, such as for a mean of its points. Doing it twice changes nothing."""
        return points

    def embed(self, rows: R) -> R:
        return self.project(self.scale(rows))

    def centers_at(self, points: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """The points as centres of the space. One that is NaN, or has no direction, gives way to `otherwise`."""
        centers = self.project(points).astype(otherwise.dtype, copy=False)
        is_lost = np.isnan(centers[:, 0])
        centers[is_lost] = otherwise[is_lost]
        return centers

    def centers_and_masses(
        self, means: np.ndarray, weights: np.ndarray, old: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Clusters' centres, and how hard each is to move. A cluster that has no centre keeps its `old` one.

        A mass is a weight; on the sphere it is less, as far as the rows cancel one another.
        """
        centers = self.centers_at(means, otherwise=old)
        if not self.on_sphere:
            return centers, weights.copy()
        return centers, weights * np.fmax(row_lengths(means) / row_lengths(old), 1e-9)

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Dense points in the user's units."""
        return points.copy() if self.scaling is None else self._unscale(points.astype(np.float64), points.dtype)

    def _unscale(self, rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if self.scaling is not None:
            rows = rows * self.scaling.scale + self.scaling.offset
        return rows.astype(dtype)

    def as_centers(self, rows: np.ndarray) -> np.ndarray:
        """Dense rows in the form in which centres are returned."""
        return rows

    def medians(self, rows: Rows, medians_of: Callable[[Rows], np.ndarray]) -> np.ndarray:
        """Medians commute with scaling, so they are taken of the rows themselves."""
        return medians_of(rows)

    def distance(self, costs: np.ndarray) -> np.ndarray:
        """Turn costs into distances: only the Euclidean cost is a square."""
        return np.sqrt(costs) if self.norm == SQUARES else costs

    def unmeasurable(self, rows: Rows) -> np.ndarray | None:
        """Which rows have no place in the space; None if every finite row has one."""
        return None

    def rounding_cost(self, dtype: np.dtype) -> float:
        """The cost between two rows that differ only by rounding."""
        return 0.0

    def for_sparse_rows(self) -> "Space":
        """Moving all rows and centres alike changes no distance, and would fill sparse rows in; so it is left out."""
        if self.scaling is None:
            return self
        return replace(self, scaling=Scaling(np.zeros_like(self.scaling.offset), self.scaling.scale))


class Sphere(Space):
    """The space of the cosine. Between two points on a sphere of radius √½, the squared distance is 1 - cos."""

    row_noun = "directions"
    axis_note = " (direction)"
    on_sphere = True
    _RADIUS = 0.5**0.5

    def project(self, points: R) -> R:
        """A point without a direction becomes NaN, or stays empty if it is sparse."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return scale_rows(points, self._RADIUS / row_lengths(points))

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Centres have length 1, before any scaling is undone."""
        return self._unscale(points.astype(np.float64) / self._RADIUS, points.dtype)

    def as_centers(self, rows: np.ndarray) -> np.ndarray:
        return self.restore(self.embed(rows))

    def medians(self, rows: Rows, medians_of: Callable[[Rows], np.ndarray]) -> np.ndarray:
        """A median is of directions, or long rows would outweigh short ones."""
        return self.restore(self.project(medians_of(self.embed(rows))))

    def distance(self, costs: np.ndarray) -> np.ndarray:
        return costs

    def unmeasurable(self, rows: Rows) -> np.ndarray | None:
        return np.asarray(row_lengths(self.scale(rows)) == 0)

    def rounding_cost(self, dtype: np.dtype) -> float:
        """Equal directions can differ by the rounding of their lengths."""
        return (8 * float(np.finfo(dtype).eps)) ** 2

    def for_sparse_rows(self) -> Space:
        if self.scaling is not None and self.scaling.offset.any():
            raise ArgumentError(
                'standardize=True with metric="cosine" centres the rows, which would make sparse ones dense; '
                "leave out one of the two, or pass X.toarray()."
            )
        return self


METRICS = {
    space.metric: space
    for space in (
        Space("euclidean", SQUARES, "mean"),
        Space("manhattan", ABSOLUTES, "median"),
        Space("chebyshev", LARGEST, "mean"),
        Sphere("cosine", SQUARES, "mean"),
    )
}
