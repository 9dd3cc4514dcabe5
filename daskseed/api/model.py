"""What a fitted model does with data: its labels and distances, in the user's own form."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskseed.api.dataset import Dataset
from daskseed.api.jobs import center_points, finish, make_job
from daskseed.api.reading import open_dataset
from daskseed.engine.job import Job, Purpose, Report
from daskseed.errors import ArgumentError
from daskseed.files.kinds import LABEL_NAME
from daskseed.kernels.centers import Centers
from daskseed.kernels.metrics import Scaling
from daskseed.local.grouping import probed
from daskseed.sources.options import ModelFeatures
from daskseed.sources.plan import block_rows
from daskseed.sources.selection import match_features
from daskseed.summaries.cost import Costs
from daskseed.summaries.values import RowValues, ValuesByRegion, assemble, distances_in, labels_in


@dataclass(frozen=True, eq=False)
class Model:
    """Centres, and all that it takes to measure other data against them."""

    centers: np.ndarray  # in the data's units
    metric: str
    scaling: Scaling | None
    columns: tuple[str, ...] | None
    n_probe: int | None = None
    progress: bool = False
    memory_budget: int | str | None = None

    def open(self, X: Any, **options: Any) -> Dataset:
        """The data with the model's features, in the model's order."""
        data = open_dataset(X, options, ModelFeatures(self.columns))
        if data.standardize and self.scaling is None:
            raise ArgumentError("the model was fitted to data that was not scaled; leave out standardize=True.")
        source = match_features(data.source, None if data.by_position else self.columns, self.centers.shape[1])
        return Dataset(source, by_position=data.by_position)

    def job(self, X: Any, purpose: Purpose, sample_weight: Any = None) -> Job:
        shared = (self.metric, 0, self.progress, self.memory_budget)
        return make_job(self.open(X), sample_weight, *shared, scaling=self.scaling, purpose=purpose)

    def search(self, job: Job) -> Centers:
        return probed(center_points(job, self.centers), job.space.norm, self.n_probe)

    def cost(self, X: Any, sample_weight: Any) -> float:
        job = self.job(X, Purpose.MEASURE, sample_weight)
        return float(job.read(Costs([self.search(job)]))[0])

    def labels(self, job: Job, known: ValuesByRegion | None = None) -> Any:
        """Labels in the shape of the row axes, with a cube's coordinates or a Dask frame's index."""
        labels = _per_row(job, partial(labels_in, self.search(job)), np.int32, -1, LABEL_NAME, known=known)
        grid = job.source.schema.grid
        if grid is None:
            return labels
        import xarray

        # xarray would turn a `_FillValue` into NaN, and the labels into floats; GDAL's users know `nodata`.
        return xarray.DataArray(labels, grid.coordinates, grid.dims, LABEL_NAME, {"nodata": -1, **grid.crs})

    def distances(self, job: Job) -> Any:
        """Each row's distance to every centre."""
        exact = Centers(center_points(job, self.centers).astype(np.float64), job.space.norm)
        function = partial(distances_in, exact)
        if job.source.in_memory:
            return assemble(job.read(RowValues(function, np.nan)), job.source.plan.shape)
        from daskseed.engine.lazy import map_rows

        return map_rows(job.loader, function, job.source.dtype, np.nan, len(exact), block_rows(8 * len(exact)))

    def write_labels(self, X: Any, path: str | os.PathLike[str], overwrite: bool) -> Report:
        from daskseed.outputs.labels import write_labels

        job = self.job(X, Purpose.LABEL)
        write_labels(job, self.search(job), path, overwrite)
        return finish("write_labels", job, seeded=False)


def _per_row(
    job: Job,
    function: Any,
    dtype: Any,
    fill: float,
    name: str,
    width: int | None = None,
    known: ValuesByRegion | None = None,
) -> Any:
    """A result for each row: eager for data in memory, and lazy for the rest."""
    source = job.source
    if source.in_memory:
        return assemble(known or job.read(RowValues(function, fill)), source.plan.shape)
    from daskseed.engine.lazy import map_partitions, map_rows

    if source.schema.frame is not None:
        return map_partitions(job.loader, function, dtype, fill, name, width)
    return map_rows(job.loader, function, dtype, fill, width)
