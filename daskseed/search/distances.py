"""Every row's distance to every centre."""

from collections.abc import Callable

import numpy as np

from daskseed.kernels.blas_threads import serial_blas
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import Rows, as_dense, is_sparse
from daskseed.search.centers import Centers
from daskseed.search.threads import cores, in_threads

_TABLE_VALUES = 2**17
_LEAST_ROWS = 128
_LEAST_PRODUCT_SIDE = 32  # with fewer centres or columns, differences are faster
# A cost from products has lost too many digits once it is below this share of the row's squared length.
_LEAST_SHARE = 1e-4


def write_distances(
    rows: Rows, centers: Centers, distance: Callable[[np.ndarray], np.ndarray], found: np.ndarray, threaded: bool
) -> None:
    """Fill an array of rows × centres. The centres are float64, and `distance` turns costs into distances."""
    step = max(_LEAST_ROWS, _TABLE_VALUES // len(centers))
    by_products = centers.norm == SQUARES and not is_sparse(rows) and min(centers.points.shape) >= _LEAST_PRODUCT_SIDE
    costs_of = _by_products(centers) if by_products else lambda some: _by_differences(some, centers)

    def fill(starts: range) -> None:
        for start in starts:
            found[start : start + step] = distance(costs_of(rows[start : start + step]))

    starts = range(0, len(found), step)
    shares = min(cores(), len(starts)) if threaded else 1
    with serial_blas():
        in_threads(fill, [starts[share::shares] for share in range(shares)])


def _by_differences(rows: Rows, centers: Centers) -> np.ndarray:
    return centers.all_costs(rows, np.arange(rows.shape[0])).T


@np.errstate(over="ignore", invalid="ignore")
def _by_products(centers: Centers) -> Callable[[Rows], np.ndarray]:
    """|x − c|² is the product of (x, |x|², 1) and (−2c, 1, |c|²). Lengths are taken from the centres' mean."""
    origin = centers.points.mean(axis=0)
    shifted = centers.points - origin
    right = np.column_stack([-2 * shifted, np.ones(len(shifted)), np.square(shifted).sum(axis=1)]).T

    @np.errstate(over="ignore", invalid="ignore")
    def costs_of(rows: Rows) -> np.ndarray:
        left = np.ones((rows.shape[0], len(right)))
        values = np.subtract(as_dense(rows), origin, out=left[:, :-2])
        left[:, -2] = np.einsum("ij,ij->i", values, values)
        costs: np.ndarray = left @ right
        unsure = np.flatnonzero(~(costs.min(axis=1) > _LEAST_SHARE * left[:, -2]))
        if len(unsure):
            costs[unsure] = _by_differences(rows[unsure], centers)
        return costs

    return costs_of
