"""Choosing the format for what the user passed."""

import math
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from daskseed.errors import ArgumentError, ArgumentTypeError, DataError, NotFoundError
from daskseed.sources.arrays import held_source, value_layout
from daskseed.sources.location import Location, local_paths
from daskseed.sources.memory import as_array, open_memory
from daskseed.sources.source import Options, Source, check_numbers

_SIGNATURES: dict[str, Any] = {
    "Parquet": b"PAR1",
    "npy": b"\x93NUMPY",
    "HDF5": b"\x89HDF",
    "NetCDF": (b"CDF\x01", b"CDF\x02"),
}
_FOLDER_SUFFIXES = {
    "Parquet": (".parquet", ".parq", ".pq"),
    "npy": (".npy",),
    "CSV": (".csv", ".tsv", ".csv.gz", ".tsv.gz"),
}


def is_a(value: object, module: str, *names: str) -> bool:
    """Test the type without importing its library: if there is an instance, it is imported."""
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in names)


def open_source(data: Any, options: Options, storage_options: Mapping[str, Any] | None = None) -> Source:
    """Open any supported data. Each format is imported only when it is met."""
    if isinstance(data, str | os.PathLike):
        location = Location(data, storage_options)
        with location.reading():
            source = _open_path(location, options)
        source.name = location.name
        source.inputs = tuple(local_paths(data, *source.inputs))
        source.local_path = not location.remote and not source.shipped
        return source
    if storage_options is not None:
        raise ArgumentError(f"storage_options applies to URLs, not to {type(data).__name__} objects; leave it out.")
    if isinstance(data, np.ndarray):
        return open_memory(data, options)
    if scipy.sparse.issparse(data):
        from daskseed.sources.sparse import open_sparse

        return open_sparse(data, options)
    if is_a(data, "zarr", "Array", "Group"):
        from daskseed.sources.zarr_store import locate, open_zarr

        source = open_zarr(data, locate(data), options)
        source.inputs = tuple(local_paths(str(data.store_path)))
        return source
    if is_a(data, "dask.array", "Array"):
        from daskseed.sources.dask_array import open_dask_array

        return open_dask_array(data, options)
    if is_a(data, "pandas", "DataFrame") or is_a(data, "dask.dataframe", "DataFrame"):
        from daskseed.sources.frames import open_dask_frame, open_pandas

        return (open_pandas if is_a(data, "pandas", "DataFrame") else open_dask_frame)(data, options)
    if is_a(data, "xarray", "DataArray", "Dataset"):
        from daskseed.sources.cubes import open_cube

        return open_cube(data, options)
    if is_a(data, "h5py", "Dataset", "File"):
        from daskseed.sources.hdf5 import open_h5py

        return open_h5py(data, options)
    if isinstance(data, list | tuple) and data and isinstance(data[0], os.PathLike | str) and os.path.exists(data[0]):
        raise ArgumentTypeError("a list of files is not read; pass the folder that holds them.")
    if is_a(data, "anndata.abc", "CSRDataset", "CSCDataset"):
        raise ArgumentTypeError("tasks cannot share a backed AnnData matrix; pass the path of its store.")
    if is_a(data, "anndata", "AnnData"):
        raise ArgumentTypeError(
            "an AnnData object holds several matrices; pass one, such as adata.X, or its store's path."
        )
    return open_memory(data, options)


def _open_path(location: Location, options: Options) -> Source:
    if any(location.fs.isfile(f"{location.path}/{mark}") for mark in ("zarr.json", ".zarray", ".zgroup")):
        from daskseed.sources.zarr_store import open_node, open_zarr

        return open_zarr(open_node(location), location, options)
    kind, paths = _find_files(location)
    source = _open_files(kind, location, paths, options)
    source.inputs = tuple(local_paths(*map(location.fs.unstrip_protocol, paths)))
    return source


def _open_files(kind: str, location: Location, paths: list[str], options: Options) -> Source:
    if kind == "Parquet":
        from daskseed.sources.parquet import open_parquet

        return open_parquet(location, paths, options)
    if kind == "CSV":
        from daskseed.sources.csv import open_csv

        return open_csv(location, paths, options)
    if kind in ("npy", "npz"):
        from daskseed.sources.npy import open_npy, open_npz

        return open_npy(location, paths, options) if kind == "npy" else open_npz(location, options)
    from daskseed.sources.hdf5 import open_classic_netcdf, open_hdf5

    return (open_hdf5 if kind == "HDF5" else open_classic_netcdf)(location, options)


def _first_bytes(location: Location, path: str) -> bytes:
    return bytes(location.fs.cat_file(path, start=0, end=8)) if location.fs.size(path) else b""


def _find_files(location: Location) -> tuple[str, list[str]]:
    """The format at a path, and its files."""
    if location.info()["type"] == "directory":
        files = location.files()
        found = {
            kind: [path for path in files if path.lower().endswith(ends)] for kind, ends in _FOLDER_SUFFIXES.items()
        }
        others = sorted(set(files).difference(*found.values()))
        if found["Parquet"] or not any(found.values()):  # Hive and Athena give their parts no suffix
            starts = zip(others, location.each(_first_bytes, others), strict=True)
            parts = {*found["Parquet"], *(path for path, start in starts if start.startswith(_SIGNATURES["Parquet"]))}
            found["Parquet"] = [path for path in files if path in parts]
        if packed := [path for path in others if found["CSV"] and re.search(r"\.[ct]sv\.\w{2,3}$", path.lower())]:
            raise DataError(f"{location.describe(packed[0])} cannot be read as it is; unpack it, or move it away.")
        kinds = [kind for kind, paths in found.items() if paths]
        if len(kinds) > 1:
            raise DataError(
                f"{location.name} holds both {' and '.join(kinds)} files; pass one file, or a folder of one format."
            )
        if kinds:
            return kinds[0], found[kinds[0]]
    else:
        start, name = _first_bytes(location, location.path), location.name.lower()
        if not start:
            raise DataError(f"{location.name} is empty; check the path.")
        for kind, signature in _SIGNATURES.items():
            if start.startswith(signature):
                return kind, [location.path]
        for kind, ends in (("npz", (".npz",)), ("CSV", (*_FOLDER_SUFFIXES["CSV"], ".txt"))):
            if name.endswith(ends):
                return kind, [location.path]
    raise DataError(f"{location.name} is not Zarr, NetCDF, HDF5, Parquet, CSV or .npy data; check the path.")


def open_values(values: Any, shape: tuple[int, ...], dims: tuple[str, ...], what: str, options: Options) -> Source:
    """One number for each row, given in a line or in the shape of the row axes, as a source of one column."""
    n_rows = math.prod(shape)
    if isinstance(values, str | os.PathLike):
        from daskseed.sources.zarr_store import open_node

        location = Location(values)
        if not location.fs.exists(location.path):
            raise NotFoundError(
                f"{what} is taken as a path, and {location.name} does not exist; give a .npy or Zarr array."
            )
        with location.reading():
            values = np.load(location.path, mmap_mode="r") if location.path.endswith(".npy") else open_node(location)
    if is_a(values, "xarray", "DataArray"):
        values = (values.transpose(*dims) if set(values.dims) == set(dims) else values).data
    if is_a(values, "dask.dataframe", "Series"):
        values = values.to_dask_array()
    lazy = is_a(values, "dask.array", "Array")
    if lazy:
        from daskseed.sources.dask_array import dask_source, with_known_shape

        values = with_known_shape(values, options)[0]
    elif not is_a(values, "zarr", "Array"):
        values = as_array(values, what)
    check_numbers(values.dtype, what)
    if values.shape not in ((n_rows,), shape):
        raise ArgumentError(f"{what} has shape {values.shape}, but the data has {n_rows} rows; use shape {shape}.")
    layouts = [value_layout(1, values.dtype)]
    if lazy:
        return dask_source([values.reshape(-1)], layouts)
    if isinstance(values, np.ndarray):
        return held_source(what, [values.reshape(-1)], layouts)
    from daskseed.sources.zarr_store import open_column

    return open_column(values, what)
