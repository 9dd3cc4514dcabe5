"""Raster and climate cubes, as xarray describes them."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.extras import require
from daskseed.sources.arrays.held import held_source
from daskseed.sources.arrays.layout import Layout, value_layout
from daskseed.sources.arrays.packing import float_object_packing, packing_of
from daskseed.sources.names import choose_component, listing
from daskseed.sources.options import Options
from daskseed.sources.schema import Grid, Schema
from daskseed.sources.source import SKIP_BY_DEFAULT, Source, check_numbers

xarray = require("xarray", "xarray")

OpenVariables: TypeAlias = Callable[[Sequence[Any], Sequence[Layout]], Source]
"""Gives a source over the chosen variables, with their layouts."""

Pack: TypeAlias = Callable[[Any, Layout, Options], Layout]
"""Gives a variable's layout with the packing that its stored values need."""

_OPTIONS = ("component", "columns", "feature_dim", "weight")


def described(raw: Any) -> Any:
    """A dataset that was opened with ``decode_cf=False``, with its coordinates decoded and its values as stored."""
    for variable in raw.variables.values():
        # xarray refuses a `grid_mapping` that is a description, and names no variable.
        if not set(str(variable.attrs.get("grid_mapping", "")).replace(":", " ").split()) <= set(raw.variables):
            del variable.attrs["grid_mapping"]
    cube = xarray.decode_cf(raw, mask_and_scale=False, decode_times=False, decode_timedelta=False, decode_coords="all")
    coordinates = cube.coords.to_dataset()
    # xarray's usual nanoseconds end in 2262. Units such as "months since 1960" have no calendar, and stay numbers.
    for times in (xarray.coders.CFDatetimeCoder(use_cftime=False), xarray.coders.CFDatetimeCoder(time_unit="us")):
        with suppress(ValueError, OverflowError):
            return cube.assign_coords(xarray.decode_cf(coordinates, decode_times=times, decode_timedelta=False).coords)
    return cube.assign_coords(xarray.decode_cf(coordinates, decode_times=False, decode_timedelta=False).coords)


def stored_packing(variable: Any, layout: Layout, options: Options, is_netcdf: bool = False, **more: Any) -> Layout:
    """The layout with the packing that a variable's attributes, and any `more` that it lacks, declare."""
    bands = [dim for axis, dim in enumerate(variable.dims) if dim == "band" or (axis,) == layout.feature_axes]
    band_shape = tuple(size if [dim] == bands[:1] else 1 for dim, size in variable.sizes.items())
    packing = packing_of(
        more | variable.attrs | _band_scales(variable), layout.stored_type, options.nodata, band_shape, is_netcdf
    )
    return replace(layout, packing=packing)


def _band_places(variable: Any, attribute: str) -> list[Any] | None:
    """Each band's item of an attribute that lists all the bands of a raster.

    rioxarray keeps descriptions and scales so, and no selection changes the list; so a band's number finds its own.
    """
    items = variable.attrs.get(attribute)
    if "band" not in variable.coords or not isinstance(items, list | tuple | np.ndarray):
        return None
    bands = np.ravel(variable["band"].values)
    is_listed = bands.dtype.kind in "iu" and bands.min() >= 1 and bands.max() <= len(items)
    return [items[band - 1] for band in bands] if is_listed else None


def _band_scales(variable: Any) -> dict[str, Any]:
    found = {"scale_factor": _band_places(variable, "scales"), "add_offset": _band_places(variable, "offsets")}
    return {name: values for name, values in found.items() if values is not None}


def object_packing(variable: Any, layout: Layout, options: Options) -> Layout:
    if variable.dtype.kind == "f":
        return replace(layout, packing=float_object_packing(variable, options.nodata))
    return stored_packing(variable, layout, options)


def decoded(variable: Any, pack: Pack = object_packing) -> Any:
    """A DataArray of one value for each row, with its packing undone and NaN for its no-data."""
    packing = pack(variable, value_layout(variable.ndim, variable.dtype), Options()).packing
    if packing is None:
        return variable

    def decode(values: np.ndarray) -> np.ndarray:
        return packing.decode(values).astype(packing.dtype)

    return xarray.apply_ufunc(decode, variable, dask="parallelized", output_dtypes=[packing.dtype], keep_attrs=False)


def _choose_variables(cube: Any, options: Options) -> list[Any]:
    available = {str(name): variable for name, variable in cube.data_vars.items() if variable.ndim}
    if options.columns is None:
        available.pop(options.weight or "", None)
        if len(available) > 1 and options.component is None:
            raise ArgumentError(
                f"the cube has several variables: {listing(list(available))}; name the features with columns=."
            )
        return [available[choose_component(list(available), options.component, "the cube")]]
    options.allow("a cube whose variables are named by columns=", "columns", "feature_dim", "weight")
    if unknown := [name for name in options.columns if name not in available]:
        raise ArgumentError(f"the cube has no variable {listing(unknown)}; choose from {listing(list(available))}.")
    return [available[name] for name in options.columns]


def _feature_dims(variables: Sequence[Any], options: Options) -> list[Any]:
    dims = list(dict.fromkeys(dim for variable in variables for dim in variable.dims))
    if options.feature_dim is None and options.columns is None:
        raise ArgumentError(
            f"the cube has dimensions {listing(dims)}; name the one that holds the features with feature_dim=, "
            f"or make {variables[0].name!r} the only feature with columns=."
        )
    chosen = []
    for dim in options.feature_dim or ():
        if isinstance(dim, int) and -len(dims) <= dim < len(dims):
            chosen.append(dims[dim])
        elif dim in dims:
            chosen.append(dim)
        else:
            raise ArgumentError(f"feature_dim={dim!r} is not a dimension of the cube; use one of {listing(dims)}.")
    return list(dict.fromkeys(chosen))


def _labels(variable: Any, dim: Any) -> list[str]:
    return [str(label) for label in variable[dim].values]


def _described_labels(variable: Any, dim: Any) -> list[str]:
    """The labels along a dimension, or the descriptions of a raster's bands."""
    names = [str(name or "") for name in (dim == "band" and _band_places(variable, "long_name")) or ()]
    return names if names and all(names) and len(set(names)) == len(names) else _labels(variable, dim)


def _feature_names(
    variables: Sequence[Any], feature_dims: Sequence[Any], labels: Callable[[Any, Any], list[str]]
) -> tuple[str, ...] | None:
    if len(variables) == 1 and feature_dims and not any(dim in variables[0].coords for dim in feature_dims):
        return None
    names: list[str] = []
    for variable in variables:
        parts = [labels(variable, dim) for dim in feature_dims if dim in variable.dims]
        if len(variables) > 1 or not parts:
            parts.insert(0, [str(variable.name)])
        names += map(":".join, itertools.product(*parts))
    return tuple(names)


def _grid(cube: Any, variables: Sequence[Any], dims: Sequence[Any], feature_dims: Sequence[Any]) -> Grid:
    first = variables[0]
    coordinates = first.coords.to_dataset()
    crs = {name: first.attrs[name] for name in ("_CRS", "crs") if name in first.attrs}  # as GDAL and odc-geo write it
    marked = [
        name for name, values in coordinates.coords.items() if {"crs_wkt", "grid_mapping_name"} & set(values.attrs)
    ]
    mapping = first.encoding.get("grid_mapping") or first.attrs.get("grid_mapping") or next(iter(marked), None)
    if mapping in cube.variables:
        coordinates = coordinates.assign_coords({mapping: cube.variables[mapping]})
        crs["grid_mapping"] = mapping
    one_row = None
    if feature_dims and all(set(feature_dims) <= set(variable.dims) for variable in variables):
        shape = [first.sizes[dim] for dim in feature_dims]
        along = {name: values for name, values in first.coords.items() if set(values.dims) <= set(feature_dims)}
        one_row = xarray.DataArray(np.broadcast_to(0, shape), along, feature_dims, first.name)
        if len(variables) > 1:
            one_row = one_row.rename(None).expand_dims(variable=[str(variable.name) for variable in variables])
    return Grid(tuple(dims), coordinates.drop_dims(set(first.dims) - set(dims), errors="ignore").coords, crs, one_row)


def cube_weights(cube: Any, options: Options, pack: Pack) -> Any:
    if not options.is_asked("weight", list(map(str, cube.variables))):
        return None
    if options.weight not in cube.variables:
        raise ArgumentError(f"the cube has no variable {options.weight!r}; give weight= one of {listing(list(cube))}.")
    weights = cube[options.weight].reset_coords(drop=True) if options.weight not in cube.dims else cube[options.weight]
    in_file = "source" in weights.encoding or "preferred_chunks" in weights.encoding
    return decoded(weights.chunk("auto") if in_file else weights, pack).drop_attrs()


def open_cube(
    cube: Any, options: Options, kind: str, pack: Pack, open_variables: OpenVariables, with_weights: bool = True
) -> Source:
    """Choose the variables of a Dataset, and lay them side by side."""
    options.allow("a cube", *_OPTIONS)
    options = options.by_names(list(map(str, cube.data_vars)))
    variables = _choose_variables(cube, options)
    feature_dims = _feature_dims(variables, options)
    # A level of length one, which only some variables have, adds no rows.
    lone = [dim for dim, size in cube.sizes.items() if size == 1 and any(dim not in v.dims for v in variables)]
    across = list(dict.fromkeys([*feature_dims, *lone]))
    dims = [dim for dim in variables[0].dims if dim not in across]
    layouts = []
    for variable in variables:
        check_numbers(variable.dtype, f"variable {variable.name!r}")
        if not dims or set(variable.dims) - set(across) != set(dims):
            raise DataError(
                f"variable {variable.name!r} has dimensions {listing(variable.dims)}, but the rows have "
                f"{listing(dims) or 'none'}; choose variables on one grid, with a dimension besides the features."
            )
        own = [dim for dim in across if dim in variable.dims]
        shape = tuple(variable.sizes[dim] for dim in own)
        layout = Layout(variable.get_axis_num(dims), variable.get_axis_num(own), shape, variable.dtype)
        layouts.append(pack(variable, layout, options))
    schema = Schema(
        columns=_feature_names(variables, feature_dims, _described_labels),
        other_names=_feature_names(variables, feature_dims, _labels),
        grid=_grid(cube, variables, dims, feature_dims),
    )
    source = open_variables(variables, layouts)
    weights = cube_weights(cube, options, pack) if with_weights else None
    return replace(source, kind=kind, schema=schema, weights=weights, missing=SKIP_BY_DEFAULT)


def open_xarray(cube: Any, options: Options) -> Source:
    """A Dataset or DataArray, with the values that the user sees in it."""
    if not hasattr(cube, "data_vars"):
        cube = cube.to_dataset(name="values" if cube.name is None or cube.name in cube.coords else cube.name)
    return open_cube(cube, options, "xarray", object_packing, object_source)


def object_source(variables: Sequence[Any], layouts: Sequence[Layout], in_file: bool = False) -> Source:
    """A source over xarray variables, whose values may be in memory, in Dask, or still in their file."""
    dims = layouts[0].along_rows(variables[0].dims)
    if chunked := [variable for variable in variables if variable.chunks]:
        from daskseed.sources.arrays.dask_array import dask_source

        chunks = {dim: chunked[0].chunksizes[dim] for dim in dims}
        return dask_source([v.data if v.chunks else v.chunk(chunks).data for v in variables], layouts)
    if in_file or any("source" in v.encoding or "preferred_chunks" in v.encoding for v in variables):
        # A slice of a Variable does not load it.
        stored = variables[0].encoding.get("preferred_chunks", {})
        sizes = [size if isinstance(size := stored.get(dim, 1), int) else 1 for dim in dims]
        return held_source([variable.variable for variable in variables], layouts, sizes)
    return held_source([variable.values for variable in variables], layouts)
