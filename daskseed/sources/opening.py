"""Choosing the format for what the user passed."""

import math
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from daskseed.errors import ArgumentError
from daskseed.sources.arrays import held_source, value_layout
from daskseed.sources.location import Location
from daskseed.sources.memory import as_array, open_memory
from daskseed.sources.source import Options, Source, check_numbers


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

        return open_zarr(data, locate(data), options)
    if is_a(data, "dask.array", "Array"):
        from daskseed.sources.dask_array import open_dask_array

        return open_dask_array(data, options)
    return open_memory(data, options)


def _open_path(location: Location, options: Options) -> Source:
    from daskseed.sources.zarr_store import open_node, open_zarr

    location.info()
    return open_zarr(open_node(location), location, options)


def open_values(values: Any, shape: tuple[int, ...], what: str) -> Source:
    """One number for each row, given in a line or in the shape of the row axes, as a source of one column."""
    n_rows = math.prod(shape)
    if isinstance(values, str | os.PathLike):
        from daskseed.sources.zarr_store import open_node

        location = Location(values)
        location.info()
        values = open_node(location)
    if is_a(values, "xarray", "DataArray"):
        values = values.data
    if is_a(values, "dask.dataframe", "Series"):
        values = values.to_dask_array()
    lazy = is_a(values, "dask.array", "Array")
    if lazy:
        from daskseed.sources.dask_array import dask_source, with_known_shape

        values = with_known_shape(values)[0]
    elif not is_a(values, "zarr", "Array"):
        values = as_array(values, what)
    check_numbers(values.dtype, what)
    if values.shape not in ((n_rows,), shape):
        raise ArgumentError(f"{what} has shape {values.shape}, but the data has {n_rows} rows; use shape ({n_rows},).")
    layouts = [value_layout(1, values.dtype)]
    if lazy:
        return dask_source([values.reshape(-1)], layouts)
    if isinstance(values, np.ndarray):
        return held_source(what, [values.reshape(-1)], layouts)
    from daskseed.sources.zarr_store import open_column

    return open_column(values, what)
