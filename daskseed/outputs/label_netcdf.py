"""Labels as a NetCDF-4 file. It has one writer, so the tasks write Zarr, which the driver copies a block at a time."""

import dask

from daskseed.engine.job import Job
from daskseed.extras import require
from daskseed.files.draft import Draft
from daskseed.outputs.coordinates import coordinates_of
from daskseed.outputs.label_arrays import dimensions, marks, write_fields
from daskseed.outputs.labels import Request
from daskseed.summaries.assignments import CLUSTER

xarray = require("xarray", "xarray")
h5netcdf = require("h5netcdf", "xarray")


def write_netcdf(job: Job, request: Request, draft: Draft) -> None:
    assign = request.assign
    source = job.source
    grid = source.schema.grid
    cube = xarray.Dataset() if grid is None else coordinates_of(source, grid, assign.fields)
    links = {"coordinates": " ".join(map(str, cube.data_vars))} if cube.data_vars else {}
    links |= {name: str(value) for name, value in grid.crs.items()} if grid else {}
    for variable in cube.variables.values():
        variable.attrs = {
            name: str(value) if isinstance(value, dict | bool) else value
            for name, value in variable.attrs.items()
            if value is not None
        }
    written = " ".join(map(str, [*cube.variables, *assign.fields]))
    with dask.config.set(scheduler="synchronous"):  # or xarray would ask a cluster for a lock
        cube.assign_attrs(marks(assign), written_with=written).to_netcdf(draft.path, engine="h5netcdf")

    arrays = write_fields(job, assign, [draft.scratch / name for name in assign.fields])
    dims = dimensions(source, assign)
    with h5netcdf.File(draft.path, "a") as file:
        for dim, length in zip(dims, arrays[0].shape, strict=True):
            if dim not in file.dimensions:
                file.dimensions[dim] = length
        for name, array in zip(assign.fields, arrays, strict=True):
            variable = file.create_variable(
                name,
                dims,
                array.dtype,
                chunks=array.chunks,
                compression="gzip",
                compression_opts=1,
                shuffle=True,
                fletcher32=True,
                fillvalue=array.fill_value,
            )
            # xarray would turn a `_FillValue` into NaN, and the labels into floats. GDAL finds HDF5's own fill value.
            del variable.attrs["_FillValue"]
            variable.attrs.update(links | ({"nodata": -1} if name == CLUSTER else {}))
            for region in map(source.plan.region, range(source.plan.n_blocks)):
                variable[region] = array[region]
