"""`Dataset`, which is what `read` returns."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from daskseed.api.arguments import check_centers
from daskseed.engine.job import Job
from daskseed.engine.weights import Weights
from daskseed.kernels.metrics import Scaling, Space
from daskseed.sources.source import Source
from daskseed.summaries.moments import ColumnMoments

if TYPE_CHECKING:
    import dask.array

# A spread below this share of the mean is rounding error, so the feature is constant.
_LEAST_SPREAD = 1e-13


class Dataset:
    """Data, and how to read it. `read` makes one, and every function accepts one as ``X``.

    Attributes
    ----------
    shape : tuple of int
        Rows, skipped ones included, and features.
    dtype : numpy.dtype
        The float type of the centres.
    columns : tuple of str or None
        The features' names, where the data has them.
    """

    def __init__(self, source: Source, standardize: bool = False, by_position: bool = False) -> None:
        self.source = source
        self.standardize = standardize
        self.by_position = by_position
        # Each of these costs a read, so it is kept once it is known.
        self._scaling: Scaling | None = None
        self._array: dask.array.Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.n_rows, self.source.width

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.source.schema.columns

    def __repr__(self) -> str:
        where = self.source.origin.name or self.source.kind
        return f"<daskseed.Dataset: {self.shape[0]:,} × {self.shape[1]:,} {self.dtype} from {where}>"

    @property
    def array(self) -> "dask.array.Array":
        """The rows as a float Dask array in full-width blocks, which dask-ml accepts as it is.

        It is scaled if ``standardize`` was asked for, and omits skipped rows. Where rows may be
        skipped, the first use reads the data once to learn the length of each block.
        """
        from daskseed.engine.arrays import usable_rows

        self.source.origin.check_unchanged(new_files_count=True)
        if self._array is None or not self.source.skips_missing:
            self._array = usable_rows(self.scaled(Job(self.source)))
        return self._array

    def transform(self, centers: Any) -> np.ndarray:
        """Scale centres as `array` is scaled, to serve as its ``init``.

        Parameters
        ----------
        centers : array-like of shape (k, d)
            In the data's own units, as every daskseed function returns them.

        Returns
        -------
        numpy.ndarray of shape (k, d)
        """
        rows = check_centers("centers", centers, self.source)
        return np.asarray(self.scaled(Job(self.source)).space.scale(rows), self.dtype)

    def scaled(self, job: Job) -> Job:
        """The job with this data's scaling, unless it brings its own. Standardising reads the data the first time."""
        if job.space.scaling is None and self.standardize:
            if self._scaling is None:
                count, mean, squares = replace(job, space=Space(), weights=Weights()).read(ColumnMoments())
                spread = np.sqrt(squares / count)
                self._scaling = Scaling(mean, np.where(spread > _LEAST_SPREAD * np.abs(mean), spread, 1.0))
            job = replace(job, space=replace(job.space, scaling=self._scaling))
        return job if self.source.nonzeros is None else replace(job, space=job.space.for_sparse_rows())
