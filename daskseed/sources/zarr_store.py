"""Finding the rows in a Zarr store."""

from typing import Any

import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore

from daskseed.errors import ArgumentError
from daskseed.sources.arrays import plain_layout, stored_source, value_layout
from daskseed.sources.location import Location
from daskseed.sources.source import Options, Source, choose_component
from daskseed.sources.zarr_array import ZarrArray


def locate(node: Any) -> Location:
    """Where an open array or group is stored."""
    store = node.store
    if isinstance(store, FsspecStore):
        return Location(
            store.fs.unstrip_protocol(store.path), store.fs.storage_options if "file" not in store.fs.protocol else None
        )
    return Location(store.root if isinstance(store, LocalStore) else f"<{type(store).__name__}>")


def open_node(location: Location) -> Any:
    with location.reading():
        return zarr.open(location.url, mode="r", storage_options=location.options or None)


def open_zarr(node: Any, location: Location, options: Options) -> Source:
    if isinstance(node, zarr.Group):
        names = sorted(name for name, member in node.members(max_depth=None) if isinstance(member, zarr.Array))
        node = node[choose_component(names, options.component, location.name)]
        options.allow("a Zarr array", "component", "feature_dim")
    else:
        options.allow("a Zarr array", "feature_dim")
    layout = plain_layout(node.shape, node.dtype, options.feature_dim)
    no_data = node.fill_value is not None and np.isnan(node.fill_value)
    absent = "fill" if no_data and options.absent_chunks == "raise" else options.absent_chunks
    return stored_source("Zarr", [ZarrArray(node, location, absent)], [layout])


def open_column(array: zarr.Array, what: str) -> Source:
    """A 1-D array, as a source of one column."""
    if array.ndim != 1:
        raise ArgumentError(f"{what} is a {array.ndim}-D Zarr array; pass it as dask.array.from_zarr(...).")
    advice = f"pass {what} as dask.array.from_zarr(...), which reads absent chunks as the fill value"
    return stored_source("Zarr", [ZarrArray(array, locate(array), "raise", advice)], [value_layout(1, array.dtype)])
