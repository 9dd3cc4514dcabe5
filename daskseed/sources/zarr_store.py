"""Finding the rows in a Zarr store: a plain array, a cube that xarray wrote, or AnnData."""

from dataclasses import replace
from typing import Any

import zarr
from zarr.errors import NodeTypeValidationError
from zarr.storage import FsspecStore, LocalStore

from daskseed.errors import ArgumentError, DataError, MismatchError
from daskseed.extras import require
from daskseed.files.kinds import DATA
from daskseed.sources.anndata import open_anndata, open_matrix
from daskseed.sources.arrays import Layout, plain_layout, stored_source, value_layout
from daskseed.sources.cubes import decoded, open_cube
from daskseed.sources.location import Location
from daskseed.sources.packing import declares_no_data, is_no_data, unpacked
from daskseed.sources.source import Options, Source, choose_component
from daskseed.sources.zarr_array import ZarrArray


def locate(node: Any) -> Location:
    """Where an open array or group is stored."""
    store = node.store
    if isinstance(store, FsspecStore):
        url = store.fs.unstrip_protocol(store.path)
        return Location(url, None if url.startswith("file://") else store.fs.storage_options)
    return Location(store.root if isinstance(store, LocalStore) else f"<{type(store).__name__}>")


def open_node(location: Location) -> Any:
    options: dict[str, Any] = {"mode": "r", "storage_options": location.options or None}
    with location.reading():
        try:
            return zarr.open_array(location.url, **options)
        except (FileNotFoundError, NodeTypeValidationError):
            # Consolidated metadata can be out of date, so it is used only where nothing can be listed.
            return zarr.open_group(
                location.url, use_consolidated=None if location.url.startswith("http") else False, **options
            )


def _dimensions(array: zarr.Array) -> Any:
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return names if names and all(names) else None  # type: ignore[arg-type]


def open_zarr(node: Any, location: Location, options: Options) -> Source:
    if isinstance(node, zarr.Array):
        options.allow("a Zarr array", "feature_dim")
        return _as_converted(node, _open_array(node, location, options))

    def store(array: zarr.Array) -> ZarrArray:
        return ZarrArray(array, location, options.absent_chunks)

    if node.attrs.get("encoding-type") == "anndata":
        return open_anndata(node, options, store)
    if node.attrs.get("encoding-type") in ("csr_matrix", "csc_matrix"):
        options.allow("a sparse matrix")
        return _as_converted(node, open_matrix(node, location.name, store))
    if options.component is not None and isinstance(chosen := node.get(options.component.strip("/")), zarr.Group):
        return open_zarr(chosen, location, replace(options, component=None))
    if _is_cube(node) and "/" not in (options.component or "").strip("/"):
        return _open_cube(node, location, options)
    names = sorted(name for name, member in node.members(max_depth=None) if isinstance(member, zarr.Array))
    return open_zarr(
        node[choose_component(names, options.component, location.name)], location, replace(options, component=None)
    )


def _is_cube(group: zarr.Group) -> bool:
    arrays = [array for _, array in group.arrays() if array.ndim]
    return bool(arrays) and all(map(_dimensions, arrays))


def _stored(array: zarr.Array, layout: Layout, location: Location, options: Options) -> ZarrArray:
    """An absent chunk needs no question if it reads as no-data."""
    settled = options.absent_chunks == "raise" and is_no_data(array.fill_value, array.dtype, layout)
    return ZarrArray(array, location, "fill" if settled else options.absent_chunks)


def _open_cube(group: Any, location: Location, options: Options) -> Source:
    raw = require("xarray", "xarray").open_zarr(
        group.store,
        group=group.path or None,
        chunks=None,
        decode_cf=False,
        consolidated=group.metadata.consolidated_metadata is not None,
    )

    def open_stored(name: str, layout: Layout) -> tuple[ZarrArray, Layout]:
        layout = unpacked(replace(layout, dtype=group[name].dtype), raw[name].attrs)
        return _stored(group[name], layout, location, options), layout

    return open_cube(decoded(raw), options, "xarray Zarr", open_stored)


def _open_array(array: zarr.Array, location: Location, options: Options) -> Source:
    attributes, feature_dim = dict(array.attrs), options.feature_dim
    if dims := _dimensions(array):
        # A variable that was picked out of a cube still has the cube's coordinates and no-data.
        group, name, where = _parent(array, location)
        if group is not None and _is_cube(group):
            feature_dim = -1 if feature_dim is None and array.ndim == 2 else feature_dim
            return _open_cube(group, where, replace(options, component=name, feature_dim=feature_dim))
        feature_dim = list(dims).index(feature_dim) if feature_dim in dims else feature_dim
        if array.metadata.zarr_format == 2:
            attributes["_FillValue"] = array.fill_value
    if isinstance(attributes.get("_FillValue"), str):
        raise DataError(f"{location.name} is one variable of a store that xarray wrote; pass the whole store.")
    layout = unpacked(plain_layout(array.shape, array.dtype, feature_dim), attributes)
    source = stored_source("Zarr", [_stored(array, layout, location, options)], [layout])
    source.declares_missing = array.ndim > 2 and (
        declares_no_data(attributes) or is_no_data(array.fill_value, array.dtype, layout)
    )
    return source


def _parent(array: zarr.Array, location: Location) -> tuple[Any, str, Location]:
    """The group that holds an array, or None; the array's name in it; and the location of its store."""
    try:
        if array.path:
            return zarr.open_group(array.store, path=array.path.rpartition("/")[0], mode="r"), array.basename, location
        folder, _, name = location.url.rstrip("/").rpartition("/")
        above = Location(folder, location.options)
        return zarr.open_group(above.url, mode="r", storage_options=above.options or None), name, above
    except FileNotFoundError:
        return None, "", location


def _as_converted(node: Any, source: Source) -> Source:
    """A store that `daskseed convert` wrote knows its columns, and whether it has rows to skip."""
    if node.attrs.get("format") == DATA.format:
        if node.attrs["version"] > DATA.version:
            raise MismatchError(f"this store has format version {node.attrs['version']}; upgrade daskseed to open it.")
        source.columns, source.declares_missing = (
            node.attrs["columns"] and tuple(node.attrs["columns"]),
            node.attrs["skip_missing"],
        )
    return source


def open_column(array: zarr.Array, what: str) -> Source:
    """A 1-D array, as a source of one column."""
    if array.ndim != 1:
        raise ArgumentError(f"{what} is a {array.ndim}-D Zarr array; pass it as dask.array.from_zarr(...).")
    advice = f"pass {what} as dask.array.from_zarr(...), which reads absent chunks as the fill value"
    return stored_source("Zarr", [ZarrArray(array, locate(array), "raise", advice)], [value_layout(1, array.dtype)])
