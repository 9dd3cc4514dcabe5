"""Opening sample weights, and lining them up with the rows by name where they have names."""

import os
import re
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, NotFoundError
from daskseed.files.location import Location
from daskseed.sources.arrays.held import held_source
from daskseed.sources.arrays.layout import value_layout
from daskseed.sources.arrays.memory import as_array
from daskseed.sources.formats import is_a
from daskseed.sources.names import listing
from daskseed.sources.opening import is_path, zarr_version
from daskseed.sources.pieces import Weighed, concatenated
from daskseed.sources.plan import block_rows
from daskseed.sources.schema import Grid, Schema
from daskseed.sources.source import Opened, Source, Uncounted, check_numbers

_NAME = "sample_weight"
_BY_POSITION = f"pass {_NAME}.to_numpy() if it is in the order of the rows"


def open_weights(weights: Any, source: Source) -> Opened:
    """One weight for each row of the source, in row order, as a source of one column."""
    if isinstance(weights, Source):
        return weights
    if isinstance(weights, Weighed):
        opened = [open_weights(piece.weights, piece) for piece in weights.sources]
        known = [
            replace(own, schema=Schema(), weights=None, missing="raise") for own in opened if isinstance(own, Source)
        ]
        if len(known) < len(opened):
            raise ArgumentError("the weights of a piece have an unknown length; call compute_chunk_sizes() on them.")
        return concatenated(known)
    grid = source.schema.grid
    if is_a(weights, "dask.dataframe:Series") and source.schema.index is not None:  # the data is in memory too
        return Uncounted(weights, lambda series: open_weights(series, source))
    if is_a(weights, "pandas:Series") and grid is not None and set(weights.index.names) <= set(grid.dims):
        weights = weights.to_xarray()
    if is_a(weights, "xarray:DataArray"):
        from daskseed.sources.arrays.cubes import decoded

        weights = decoded(weights)
        if grid is not None:
            return _open_values(_on_grid(weights, grid, source), source)
        if source.schema.index is not None and weights.indexes:
            weights = weights.to_series()
    if source.origin.order_is_unclear:
        raise ArgumentError(
            f"{_NAME} is matched to the rows by position, but the files of {source.origin.name} sort one way by their "
            "numbers and another as text; list the files in the weights' order, or name a column with weight=."
        )
    if is_path(weights):
        weights = _open_path(weights)
    if is_a(weights, "pandas:Series"):
        weights = _in_row_order(weights, source)
        weights = weights.to_numpy(np.float64, na_value=np.nan) if weights.hasnans else weights.to_numpy()
    if is_a(weights, "xarray:DataArray"):
        weights = weights.data
    if is_a(weights, "dask.dataframe:Series"):
        weights = weights.astype(np.float64).to_dask_array()
    return _open_values(weights, source)


def _open_path(path: str | os.PathLike[str]) -> Any:
    from daskseed.sources.arrays.zarr_store import open_node

    location = Location(path)
    with location.reading():
        if version := zarr_version(location):
            return open_node(location, version)
        if location.remote or not location.path.lower().endswith(".npy") or not os.path.exists(location.path):
            raise NotFoundError(
                f"{_NAME} is taken as a path, and {location.name} does not exist as a local .npy file or a Zarr "
                "array; to weigh by a column, pass weight= to daskseed.read."
            )
        return np.load(location.path, mmap_mode="r")


def _open_values(weights: Any, source: Source) -> Opened:
    if is_a(weights, "dask.array:Array"):
        from daskseed.sources.arrays.dask_array import dask_source, with_known_shape

        def finish(known: Any, reads: int) -> Source:
            _check(known, source)
            return dask_source([known.reshape(-1)], [value_layout(1, known.dtype)])

        return with_known_shape(weights, finish)
    if is_a(weights, "zarr:Array", "zarr:Group"):
        from daskseed.sources.arrays.zarr_store import open_column

        column = open_column(weights, _NAME)
        _check(weights, source)
        return column
    values = as_array(weights, _NAME)
    _check(values, source)
    return replace(held_source([values.reshape(-1)], [value_layout(1, values.dtype)]), kind=_NAME)


def _check(weights: Any, source: Source) -> None:
    check_numbers(weights.dtype, _NAME)
    if weights.shape not in ((source.n_rows,), source.plan.shape):
        raise ArgumentError(
            f"{_NAME} has shape {weights.shape}, but the data has {source.n_rows} rows; use shape {source.plan.shape}."
        )


def _in_row_order(weights: Any, source: Source) -> Any:
    """A pandas Series, in the order of the rows that its index names."""
    index = source.schema.index
    own = weights.index
    if index is None:
        # Rows that were read from files are numbered from 0, in all or in each file.
        numbered = own.dtype.kind in "iu" and own.name is None and (own.is_monotonic_increasing or not own.is_unique)
        # And a stored index may be in any order, of which the numbers from 0 say nothing.
        is_unclear = source.schema.has_stored_index and is_a(own, "pandas:RangeIndex")
        if source.schema.is_table and (is_unclear or not numbered):
            raise ArgumentError(
                f"{_NAME} has an index that cannot be matched to rows that are not in memory; "
                f"name a column with weight=, or {_BY_POSITION}."
            )
        return weights
    if own.equals(index):
        return weights
    if not own.is_unique or not index.isin(own).all():
        raise ArgumentError(f"{_NAME} has another index than the data; give it the data's index, or {_BY_POSITION}.")
    return weights.reindex(index)


def _on_grid(weights: Any, grid: Grid, source: Source) -> Any:
    """The values of a DataArray at the cube's coordinates, broadcast over the dimensions that it lacks."""
    foreign = [dim for dim in weights.dims if dim not in grid.dims]
    if foreign and len(foreign) == weights.ndim and all(re.fullmatch(r"dim_\d+", str(dim)) for dim in foreign):
        return weights.data  # no name says anything
    weights = weights.squeeze([dim for dim in foreign if weights.sizes[dim] == 1], drop=True)
    if not set(weights.dims) <= set(grid.dims):
        raise ArgumentError(
            f"{_NAME} has dimensions {listing(weights.dims)}, but the rows have {listing(grid.dims)}; rename them."
        )
    sizes = dict(zip(grid.dims, source.plan.shape, strict=True))
    weights = aligned(weights, grid.coordinates.indexes, sizes, _NAME)
    if weights.ndim < len(sizes) and not source.in_memory:
        weights = weights.chunk()  # or broadcasting would take memory for every row
    values = weights.variable.set_dims(sizes).transpose(*sizes).data
    if is_a(values, "dask.array:Array") and weights.ndim < len(sizes):
        from dask.array import broadcast_to

        slab = max(1, block_rows(8) * source.plan.shape[0] // source.n_rows)
        narrow = weights.variable.set_dims(list(sizes)).transpose(*sizes).data.rechunk((slab, *[-1] * (len(sizes) - 1)))
        chunks = [own if narrow.shape[i] > 1 else -1 if i else slab for i, own in enumerate(narrow.chunks)]
        return broadcast_to(narrow, source.plan.shape, tuple(chunks))
    return values


def aligned(array: Any, indexes: Any, sizes: dict[Any, int], what: str) -> Any:
    """A DataArray at the data's coordinates, along each dimension where both have some."""
    for dim in array.dims:
        if dim in array.indexes and dim in indexes and not array.indexes[dim].equals(indexes[dim]):
            own = array.indexes[dim]
            wanted = indexes[dim]
            if own.dtype != wanted.dtype and own.dtype.kind == wanted.dtype.kind == "f":
                own = own.astype(np.float32)
                wanted = wanted.astype(np.float32)
            places = own.get_indexer(wanted) if own.is_unique else np.array([-1])
            if (places < 0).any():
                raise ArgumentError(
                    f"{what} has other {dim!r} coordinates than the data, such as no {indexes[dim][places.argmin()]}; "
                    "put it on the data's grid with reindex_like or interp_like."
                )
            array = array.isel({dim: places})
        if array.sizes[dim] != sizes[dim]:
            raise ArgumentError(f"{what} has {array.sizes[dim]} values along {dim!r}, but the data has {sizes[dim]}.")
    return array
