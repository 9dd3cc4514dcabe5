"""Labels as a Zarr array, or for a cube as a map that xarray opens."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import zarr

from daskseed.engine.job import Job
from daskseed.files.kinds import LABEL_NAME, LABELS
from daskseed.files.output import Draft
from daskseed.kernels.centers import Centers
from daskseed.outputs.zarr_writing import ChunkWriter, WriteRows, create_array
from daskseed.sources.schema import Grid
from daskseed.sources.source import Source
from daskseed.summaries.values import labels_in


def write_zarr(job: Job, centers: Centers, draft: Draft) -> None:
    plan = job.source.plan
    grid = job.source.schema.grid
    attributes: dict[str, Any] = {"format": LABELS.format, "version": LABELS.version, "n_clusters": len(centers)}
    if grid is not None:
        attributes |= _write_coordinates(job.source, grid, draft)
    array = create_array(
        draft.path if grid is None else draft.path / LABEL_NAME,
        plan.shape,
        plan.regular_chunks,
        np.int32,
        fill_value=-1,
        attributes=attributes,
        dimension_names=grid and grid.dims,
    )
    job.read(WriteRows(ChunkWriter(array, draft), partial(labels_in, centers), -1, "writing labels"))
    if grid is not None:
        with warnings.catch_warnings():
            # xarray warns of a store without consolidated metadata, and Zarr of one with it.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(str(draft.path))


def coordinates_of(source: Source, grid: Grid) -> Any:
    """A cube's coordinates as a loaded Dataset that any format can hold."""
    with source.origin.reading():
        cube = grid.coordinates.to_dataset().drop_encoding().compute()
    stacked = [dim for dim in grid.dims if dim in cube.xindexes and cube.xindexes.is_multi(dim)]
    cube = cube.reset_index(stacked).drop_vars(LABEL_NAME, errors="ignore")
    for name, values in list(cube.coords.items()):
        # Intervals, categories and times with a zone are pandas' own, so they are written as text.
        is_plain = isinstance(values.dtype, np.dtype) and (
            values.dtype != object or hasattr(values.values.flat[0], "calendar")
        )
        attributes = {key: _plain(value) for key, value in values.attrs.items()}
        cube = cube.assign_coords(
            {name: (values.dims, values.values if is_plain else values.values.astype(str).astype(object), attributes)}
        )
    return cube.reset_coords()


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _write_coordinates(source: Source, grid: Grid, draft: Draft) -> dict[str, Any]:
    """Write a cube's coordinates, and return the attributes that tie the labels to them."""
    cube = coordinates_of(source, grid)
    cube.to_zarr(draft.path, mode="w-", zarr_format=3, consolidated=False, write_empty_chunks=True)
    links = {"coordinates": " ".join(map(str, cube.data_vars))} if cube.data_vars else {}
    crs = {name: value if isinstance(value, dict) else str(value) for name, value in grid.crs.items()}
    return links | crs | {"nodata": -1, "written_with": list(map(str, cube.variables))}
