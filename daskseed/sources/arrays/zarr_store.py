"""Finding the rows in a Zarr store: a plain array, a cube that xarray or GDAL wrote, or AnnData."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import zarr
from zarr.errors import NodeTypeValidationError
from zarr.storage import FsspecStore, LocalStore, WrapperStore, ZipStore

from daskseed.errors import ArgumentError, DataError, MismatchError
from daskseed.files.kinds import DATA
from daskseed.files.location import File, Location, input_names
from daskseed.sources.arrays.layout import Layout, value_layout
from daskseed.sources.arrays.memory import as_cube, declared_layout
from daskseed.sources.arrays.packing import Packing, declares_no_data, packing_of
from daskseed.sources.arrays.stored import absent_rule, stored_source
from daskseed.sources.arrays.zarr_array import ZarrArray, zip_path
from daskseed.sources.names import choose_component
from daskseed.sources.options import Options
from daskseed.sources.schema import Schema
from daskseed.sources.source import SKIP_BY_DEFAULT, Source
from daskseed.sources.sparse.anndata import is_anndata, open_anndata, open_matrix


class _WithCodecs(WrapperStore[Any]):
    """GDAL up to 3.10 names no codec for an uncompressed array of version 3, and Zarr then passes over the array."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await super().get(key, prototype, byte_range)
        if value is None or not key.endswith("/zarr.json"):
            return value
        metadata = json.loads(value.to_bytes())
        if metadata.get("node_type") == "array":
            metadata.setdefault("codecs", [{"name": "bytes", "configuration": {"endian": "little"}}])
        return prototype.buffer.from_bytes(json.dumps(metadata).encode())


def open_node(location: Location, version: Any) -> Any:
    options: dict[str, Any] = {"mode": "r", "zarr_format": version, "storage_options": location.options or None}
    with location.reading():
        try:
            return zarr.open_array(location.url, **options)
        except (FileNotFoundError, PermissionError, NodeTypeValidationError):
            return zarr.open_group(location.url, use_consolidated=_use_consolidated(location), **options)


def _use_consolidated(location: Location) -> bool | None:
    """Consolidated metadata can be out of date, so it is used only where nothing can be listed."""
    return None if location.url.startswith("http") else False


def open_zarr_path(location: Location, version: int, options: Options) -> Source:
    node = open_node(location, version)
    if version == 3 and isinstance(node, zarr.Group) and next(node.keys(), None) is None:
        node = zarr.open_group(_WithCodecs(node.store), mode="r", zarr_format=3, use_consolidated=False)
    return _open(node, location, options)


def open_zipped_zarr(files: Sequence[File], options: Options) -> Source:
    (file,) = files
    if file.remote:
        raise DataError(f"{file.name} is a zip archive at a URL; download it, or unpack it there.")
    with zipfile.ZipFile(file.path) as archive:
        marks = [name for name in archive.namelist() if name.rpartition("/")[2] in ("zarr.json", ".zarray", ".zgroup")]
    if not marks:
        raise DataError(f"{file.name} is a zip archive that holds no Zarr store; unpack it.")
    root = min(marks, key=lambda name: name.count("/")).rpartition("/")[0]
    store = ZipStore(file.path, mode="r")
    try:
        node: Any = zarr.open_array(store, path=root, mode="r")
    except (FileNotFoundError, NodeTypeValidationError):
        # Consolidated metadata can be out of date, and fails as a whole for one array of an unknown type.
        node = zarr.open_group(store, path=root, mode="r", use_consolidated=False)
    return _open(node, file.location, options)


def open_zarr_object(node: Any, options: Options) -> Source:
    location = _locate(node)
    with location.reading():
        source = _open(_unconsolidated(node, location), location, options)
    archive = zip_path(node.store)
    inputs = (archive,) if archive else tuple(input_names(str(node.store_path).rpartition("-file://")[2]))
    return replace(source, origin=replace(source.origin, inputs=inputs, reading=location.reading))


def _unconsolidated(node: Any, location: Location) -> Any:
    if isinstance(node, zarr.Array) or node.metadata.consolidated_metadata is None:
        return node
    return _open_group(node.store, node.path, location, node.metadata.zarr_format)


def _open_group(store: Any, path: str, location: Location, version: Any) -> zarr.Group:
    # Mode "r" would copy the store to make it read-only, which not every store can do.
    mode: Any = "r" if store.read_only else "r+"
    consolidated = _use_consolidated(location)
    return zarr.open_group(store, path=path, mode=mode, zarr_format=version, use_consolidated=consolidated)


def _locate(node: Any) -> Location:
    """Where an open array or group is stored."""
    store = node.store
    if isinstance(store, FsspecStore):
        url = store.fs.unstrip_protocol(store.path)
        return Location(url, None if url.startswith("file://") else store.fs.storage_options)
    return Location(store.root if isinstance(store, LocalStore) else zip_path(store) or f"<{type(store).__name__}>")


def _dimensions(array: zarr.Array) -> Any:
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return names if names and all(names) else None  # type: ignore[arg-type]


def _open(node: Any, location: Location, options: Options) -> Source:
    if isinstance(node, zarr.Array):
        options.allow("a Zarr array", "feature_dim")
        return _as_converted(node, _open_array(node, location, options))

    def store(array: zarr.Array, packing: Packing | None = None) -> ZarrArray:
        return _stored(array, packing, location, options)

    if is_anndata(node):
        return open_anndata(node, options, store)
    if node.attrs.get("encoding-type") in ("csr_matrix", "csc_matrix"):
        options.allow("a sparse matrix")
        return _as_converted(node, open_matrix(node, location.name, options, store))
    within = replace(options, component=None)
    chosen = None if options.component is None else node.get(options.component.strip("/"))
    if isinstance(chosen, zarr.Group) or (chosen is not None and not _dimensions(chosen)):
        return _open(chosen, location, within)
    if _is_cube(node) and "/" not in (options.component or "").strip("/"):
        return _open_cube(node, location, options)
    names = sorted(name for name, member in node.members(max_depth=None) if isinstance(member, zarr.Array))
    return _open(node[choose_component(names, options.component, location.name)], location, within)


def _is_cube(group: zarr.Group) -> bool:
    arrays = [array for _, array in group.arrays() if array.ndim]
    return bool(arrays) and all(map(_dimensions, arrays))


def _stored(array: zarr.Array, packing: Packing | None, location: Location, options: Options) -> ZarrArray:
    return ZarrArray(array, location, absent_rule(options, array.fill_value, array.dtype, packing))


def _no_data_fill(array: zarr.Array) -> Any:
    """The fill value of an array with named dimensions, if it means no-data.

    In version 2 it always does. In version 3 it does to GDAL, which marks its arrays with `_CRS`;
    xarray leaves it at 0, which is then a value like any other.
    """
    if array.metadata.zarr_format == 2 or "_CRS" in array.attrs:
        return array.fill_value
    return array.fill_value or None


def _open_cube(group: Any, location: Location, options: Options) -> Source:
    from daskseed.sources.arrays.cubes import described, open_cube, stored_packing, xarray

    raw = xarray.open_zarr(
        group.store,
        group=group.path or None,
        chunks=None,
        decode_cf=False,
        consolidated=group.metadata.consolidated_metadata is not None,
        zarr_format=group.metadata.zarr_format,
    )

    def pack(variable: Any, layout: Layout, options: Options) -> Layout:
        return stored_packing(variable, layout, options, _FillValue=_no_data_fill(group[variable.name]))

    def open_variables(variables: Sequence[Any], layouts: Sequence[Layout]) -> Source:
        pairs = zip(variables, layouts, strict=True)
        return stored_source(
            "Zarr", [_stored(group[v.name], own.packing, location, options) for v, own in pairs], layouts
        )

    return open_cube(described(raw), options, "xarray Zarr", pack, open_variables)


def _open_array(array: zarr.Array, location: Location, options: Options) -> Source:
    attributes = dict(array.attrs)
    feature_dims = options.feature_dim
    if dims := _dimensions(array):
        # A variable that was picked out of a cube still has the cube's coordinates and no-data.
        if parent := _parent_cube(array, location):
            group, name, where = parent
            feature_dims = (-1,) if feature_dims is None and array.ndim == 2 else feature_dims
            return _open_cube(group, where, replace(options, component=name, feature_dim=feature_dims))
        feature_dims = feature_dims and tuple(list(dims).index(dim) if dim in dims else dim for dim in feature_dims)
        attributes.setdefault("_FillValue", _no_data_fill(array))
    layout = declared_layout(array, replace(options, feature_dim=feature_dims), attributes)
    source = stored_source("Zarr", [_stored(array, layout.packing, location, options)], [layout])
    return as_cube(source, layout, declares_no_data(attributes) or array.fill_value != array.fill_value)


def _parent_cube(array: zarr.Array, location: Location) -> tuple[Any, str, Location] | None:
    """The cube that holds an array, the array's name in it, and the location of its store."""
    version = array.metadata.zarr_format
    try:
        if array.path:
            folder, _, name = array.path.rpartition("/")
            group = _open_group(array.store, folder, location, version)
        else:
            folder, _, name = location.url.rstrip("/").rpartition("/")
            location = Location(folder, location.options)
            storage: dict[str, Any] = {"storage_options": location.options or None, "zarr_format": version}
            group = zarr.open_group(location.url, mode="r", use_consolidated=_use_consolidated(location), **storage)
        return (group, name, location) if _is_cube(group) and name in group else None
    except (FileNotFoundError, PermissionError):  # keys may reach no further than the array
        return None


def _as_converted(node: Any, source: Source) -> Source:
    """A store that `daskseed convert` wrote knows its columns, and whether it has rows to skip."""
    if node.attrs.get("format") != DATA.format:
        return source
    if node.attrs["version"] > DATA.version:
        raise MismatchError(f"this store has format version {node.attrs['version']}; upgrade daskseed to open it.")
    columns = node.attrs["columns"]
    missing = SKIP_BY_DEFAULT if node.attrs["skip_missing"] else "raise"
    return replace(source, schema=Schema(columns and tuple(columns)), missing=missing)


def open_column(array: Any, what: str) -> Source:
    """A 1-D array, as a source of one column."""
    if getattr(array, "ndim", None) != 1:
        raise ArgumentError(f"{what} is not a 1-D Zarr array; pass an array of more axes as dask.array.from_zarr(...).")
    advice = f"pass {what} as dask.array.from_zarr(...), which reads absent chunks as the fill value"
    layout = replace(value_layout(1, array.dtype), packing=packing_of(array.attrs, array.dtype, None))
    return stored_source("Zarr", [ZarrArray(array, _locate(array), "raise", advice)], [layout])
