"""HDF5 datasets, and NetCDF files."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.extras import require
from daskseed.sources.arrays import Layout, StoredArray, plain_layout, stored_source
from daskseed.sources.cubes import decoded, open_cube
from daskseed.sources.location import Location
from daskseed.sources.packing import declares_no_data, unpacked
from daskseed.sources.plan import Region
from daskseed.sources.source import Options, Source, choose_component


@contextmanager
def _opened(location: Location) -> Iterator[Any]:
    h5py = require("h5py", "hdf5")
    with location.reading(), ExitStack() as stack:
        file = (
            stack.enter_context(location.fs.open(location.path, block_size=2**20)) if location.remote else location.path
        )
        # A read takes each chunk once, so a chunk cache would only add a copy.
        yield stack.enter_context(h5py.File(file, "r", rdcc_nbytes=0))


class Hdf5Array(StoredArray):
    """A dataset. Each read opens the file, so nothing holds it between calls."""

    def __init__(self, dataset: Any, location: Location) -> None:
        self.shape, self.dtype, self.chunks = dataset.shape, dataset.dtype, dataset.chunks
        self.remote, self._location, self._name = location.remote, location, dataset.name

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        with _opened(self._location) as file:
            return file[self._name][region], []


def open_hdf5(location: Location, options: Options) -> Source:
    with _opened(location) as file:
        if file.attrs.get("encoding-type") == "anndata":
            from daskseed.sources.anndata import open_anndata

            return open_anndata(file, options, lambda dataset: Hdf5Array(dataset, location))
        if "_NCProperties" not in file.attrs and not location.name.lower().endswith((".nc", ".nc4")):
            options.allow("an HDF5 file", "component", "feature_dim")
            names: list[str] = []
            file.visititems(lambda name, item: names.append(name) if hasattr(item, "dtype") else None)
            return _open_dataset(file[choose_component(names, options.component, location.name)], location, options)
        require("h5netcdf", "xarray")
        with _open_raw(location, "h5netcdf") as raw:

            def open_stored(name: str, layout: Layout) -> tuple[StoredArray, Layout]:
                array = Hdf5Array(file[name], location)
                if array.shape != raw[name].shape:
                    raise DataError(
                        f"variable {name!r} is written for only {array.shape} of {raw[name].shape}; complete the file."
                    )
                return array, unpacked(replace(layout, dtype=array.dtype), raw[name].attrs)

            return open_cube(decoded(raw), options, "NetCDF", open_stored)


def open_classic_netcdf(location: Location, options: Options) -> Source:
    with _open_raw(location, "scipy") as raw:
        cube = decoded(raw)
        for variable in cube.data_vars.values():
            variable.encoding["source"] = location.name
        return open_cube(cube, options, "NetCDF")


def _open_raw(location: Location, engine: str) -> Any:
    file = location.fs.open(location.path) if location.remote else location.path
    return require("xarray", "xarray").open_dataset(file, engine=engine, decode_cf=False, cache=False)


def open_h5py(item: Any, options: Options) -> Source:
    """An open dataset or file. Tasks open it again by name."""
    if not os.path.isfile(item.file.filename):
        raise ArgumentError(
            "this HDF5 file has no path that tasks could open; pass its path or URL, or read it into an array."
        )
    item.file.flush()
    location = Location(item.file.filename)
    if not hasattr(item, "dtype"):
        return open_hdf5(location, options)
    options.allow("an HDF5 dataset", "feature_dim")
    return _open_dataset(item, location, options)


def _open_dataset(dataset: Any, location: Location, options: Options) -> Source:
    layout = unpacked(plain_layout(dataset.shape, dataset.dtype, options.feature_dim), dataset.attrs)
    source = stored_source("HDF5", [Hdf5Array(dataset, location)], [layout])
    source.declares_missing = dataset.ndim > 2 and declares_no_data(dataset.attrs)
    return source
