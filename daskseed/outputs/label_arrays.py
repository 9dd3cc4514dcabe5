"""Labels as a Zarr array; or with a cube's coordinates or with distances, as a group that xarray opens."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import zarr

from daskseed.engine.job import Job
from daskseed.files.draft import Draft, Place
from daskseed.files.kinds import LABELS
from daskseed.outputs.coordinates import coordinates_of
from daskseed.outputs.labels import Request
from daskseed.outputs.zarr_writing import ChunkWriter, WriteArrays, create_array
from daskseed.sources.plan import Region
from daskseed.sources.source import Source
from daskseed.summaries.assignments import CLUSTER, Assign
from daskseed.summaries.block import Block


def _fields(assign: Assign, block: Block) -> list[tuple[Region, Any]]:
    records = assign.filled(block)
    return [(block.region, records[name]) for name in assign.fields]


def dimensions(source: Source, assign: Assign) -> tuple[str, ...]:
    """The names of the labels' axes."""
    ndim = len(source.plan.shape)
    rows = (
        source.schema.grid.dims if source.schema.grid else ("row",) if ndim == 1 else [f"dim_{i}" for i in range(ndim)]
    )
    return (*rows, *["nearest"] * (assign.n_nearest is not None))


def marks(assign: Assign) -> dict[str, Any]:
    return {"format": LABELS.format, "version": LABELS.version, "n_clusters": len(assign.centers)}


def write_fields(job: Job, assign: Assign, places: Sequence[Place], **options: Any) -> list[zarr.Array]:
    """Have the tasks write each field of the rows' records to a Zarr array of its own."""
    plan = job.source.plan
    arrays = []
    for name, place in zip(assign.fields, places, strict=True):
        field = assign.dtype[name]
        shapes = (plan.shape + field.shape, plan.regular_chunks + field.shape)
        arrays.append(
            create_array(place.zarr_store(), *shapes, field.base, fill_value=assign.fill[name].flat[0], **options)
        )
    job.read(
        WriteArrays([ChunkWriter(array, places[0]) for array in arrays], partial(_fields, assign), "writing labels")
    )
    return arrays


def write_zarr(job: Job, request: Request, draft: Draft) -> None:
    assign = request.assign
    source = job.source
    if source.schema.grid is None and assign.fields == (CLUSTER,):
        write_fields(job, assign, [draft.folder], attributes=marks(assign))
        return
    store = draft.folder.zarr_store()
    links, others = _write_coordinates(source, store, assign.fields)
    places = [draft.folder / name for name in assign.fields]
    labels, *_ = write_fields(job, assign, places, attributes=links, dimension_names=dimensions(source, assign))
    labels.update_attributes(links | marks(assign) | {"nodata": -1, "written_with": [*others, *assign.fields[1:]]})
    with warnings.catch_warnings():
        # xarray warns of a store without consolidated metadata, and Zarr of one with it.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(store)


def _write_coordinates(source: Source, store: Any, fields: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Make the group, with any coordinates. Returns the attributes that tie an array to them, and their names."""
    grid = source.schema.grid
    if grid is None:
        zarr.create_group(store, zarr_format=3)
        return {}, []
    cube = coordinates_of(source, grid, fields)
    cube.to_zarr(store, mode="w-", zarr_format=3, consolidated=False, write_empty_chunks=True)
    links = {"coordinates": " ".join(map(str, cube.data_vars))} if cube.data_vars else {}
    crs = {name: value if isinstance(value, dict) else str(value) for name, value in grid.crs.items()}
    return links | crs, list(map(str, cube.variables))
