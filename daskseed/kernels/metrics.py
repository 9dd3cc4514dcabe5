"""The metrics, in one table, and the space in which a metric measures rows."""

from dataclasses import dataclass

import numpy as np

from daskseed.kernels.rows import Rows, is_sparse, row_lengths, scale_rows, with_values
from daskseed.kernels.tiles import ABSOLUTES, LARGEST, SQUARES

# Between two points on a sphere of this radius, the squared distance is 1 - cos.
_RADIUS = 0.5**0.5


@dataclass(frozen=True)
class Metric:
    """What a metric charges for a row, and the kind of centre that suits it."""

    name: str
    norm: int
    center: str
    spherical: bool = False

    def project(self, rows: Rows) -> Rows:
        """Put rows where the metric measures them. A row without a direction becomes NaN or stays empty."""
        if not self.spherical:
            return rows
        with np.errstate(divide="ignore", invalid="ignore"):
            return scale_rows(rows, _RADIUS / row_lengths(rows))

    def distance(self, costs: np.ndarray) -> np.ndarray:
        """Turn costs into distances: only the Euclidean cost is a square."""
        return np.sqrt(costs) if self.norm == SQUARES and not self.spherical else costs


METRICS = {
    metric.name: metric
    for metric in (
        Metric("euclidean", SQUARES, "mean"),
        Metric("manhattan", ABSOLUTES, "median"),
        Metric("chebyshev", LARGEST, "mean"),
        Metric("cosine", SQUARES, "mean", spherical=True),
    )
}


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardisation: ``(x - offset) / scale`` for each column."""

    offset: np.ndarray
    scale: np.ndarray

    def apply(self, rows: Rows) -> Rows:
        """Scale rows. Sparse rows take no offset, which would fill them in."""
        if is_sparse(rows):
            return with_values(rows, rows.data / self.scale[rows.indices])
        scaled = rows - self.offset
        scaled /= self.scale
        return scaled.astype(rows.dtype, copy=False)


@dataclass(frozen=True)
class Space:
    """Maps *rows*, in the user's units, to the *points* that kernels measure, and back."""

    metric: Metric = METRICS["euclidean"]
    scaling: Scaling | None = None

    def scale(self, rows: Rows) -> Rows:
        return rows if self.scaling is None else self.scaling.apply(rows)

    def embed(self, rows: Rows) -> Rows:
        return self.metric.project(self.scale(rows))

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Dense points in the user's units; of length 1 before scaling, for the cosine metric."""
        rows = points.astype(np.float64) / (_RADIUS if self.metric.spherical else 1.0)
        if self.scaling is not None:
            rows = rows * self.scaling.scale + self.scaling.offset
        return rows.astype(points.dtype)
