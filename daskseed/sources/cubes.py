"""Raster and climate cubes, as xarray describes them."""

from collections.abc import Callable, Sequence
from typing import Any

from daskseed.errors import ArgumentError, DataError
from daskseed.sources.arrays import Layout, StoredArray, held_source, stored_source
from daskseed.sources.packing import unpacked
from daskseed.sources.source import Options, Source, check_numbers, choose_component, listing

OpenStored = Callable[[str, Layout], tuple[StoredArray, Layout]]
"""Gives a variable's stored array, and its layout with the decoding that the stored values need."""


def decoded(raw: Any) -> Any:
    """A dataset that was opened with ``decode_cf=False``, lazily decoded."""
    import xarray

    return xarray.decode_cf(raw, decode_coords="all", decode_timedelta=False)


def _choose_variables(cube: Any, options: Options) -> list[Any]:
    available = {str(name): variable for name, variable in cube.data_vars.items() if variable.ndim}
    if options.columns is None:
        if len(available) > 1 and options.component is None:
            raise ArgumentError(
                f"the cube has several variables: {listing(list(available))}; name the features with columns=."
            )
        return [available[choose_component(list(available), options.component, "the cube")]]
    options.allow("a cube whose variables are named by columns=", "columns", "feature_dim")
    if unknown := [name for name in options.columns if name not in available]:
        raise ArgumentError(f"the cube has no variable {listing(unknown)}; choose from {listing(list(available))}.")
    return [available[name] for name in options.columns]


def _feature_dim(variables: Sequence[Any], options: Options) -> Any:
    dims, chosen = list(dict.fromkeys(dim for variable in variables for dim in variable.dims)), options.feature_dim
    if chosen is None:
        if options.columns is None:
            raise ArgumentError(
                f"the cube has dimensions {listing(dims)}; name the one that holds the features with feature_dim=, "
                f"or make {variables[0].name!r} the only feature with columns=."
            )
        return None
    if isinstance(chosen, int) and -len(dims) <= chosen < len(dims):
        return dims[chosen]
    if chosen not in dims:
        raise ArgumentError(f"feature_dim={chosen!r} is not a dimension of the cube; use one of {listing(dims)}.")
    return chosen


def _feature_names(variables: Sequence[Any], feature: Any) -> tuple[str, ...] | None:
    if len(variables) == 1 and feature is not None:
        return tuple(map(str, variables[0][feature].values)) if feature in variables[0].coords else None
    return tuple(
        name
        for variable in variables
        for name in (
            [f"{variable.name}:{label}" for label in variable[feature].values]
            if feature in variable.dims
            else [str(variable.name)]
        )
    )


def open_cube(cube: Any, options: Options, kind: str = "xarray", open_stored: OpenStored | None = None) -> Source:
    """A Dataset or DataArray. With `open_stored`, xarray gives the description and tasks read the store."""
    options.allow("a cube", "component", "columns", "feature_dim")
    if not hasattr(cube, "data_vars"):
        cube = cube.to_dataset(name="values" if cube.name is None or cube.name in cube.coords else cube.name)
    variables = _choose_variables(cube, options)
    feature = _feature_dim(variables, options)
    dims = [dim for dim in variables[0].dims if dim != feature]
    layouts = []
    for variable in variables:
        check_numbers(variable.dtype, f"variable {variable.name!r}")
        if not dims or set(variable.dims) - {feature} != set(dims):
            raise DataError(
                f"variable {variable.name!r} has dimensions {listing(variable.dims)}, but the rows have "
                f"{listing(dims) or 'none'}; choose variables on one grid, with a dimension besides the features."
            )
        axis = variable.get_axis_num(feature) if feature in variable.dims else None
        layouts.append(Layout(variable.get_axis_num(dims), axis, variable.sizes.get(feature, 1), variable.dtype))

    if open_stored is not None:
        arrays, stored_layouts = zip(*map(open_stored, (variable.name for variable in variables), layouts), strict=True)
        source = stored_source(kind, arrays, stored_layouts)
    else:
        source = _object_source(
            variables, [unpacked(layout, v.attrs) for layout, v in zip(layouts, variables, strict=True)], dims
        )
    source.kind, source.columns, source.declares_missing = kind, _feature_names(variables, feature), True
    coordinates = variables[0].coords.to_dataset()
    source.coordinates, source.dims = coordinates.drop_dims([feature], errors="ignore").coords, tuple(dims)
    return source


def _object_source(variables: Sequence[Any], layouts: Sequence[Layout], dims: Sequence[Any]) -> Source:
    if chunked := [variable for variable in variables if variable.chunks]:
        from daskseed.sources.dask_array import dask_source

        chunks = {dim: chunked[0].chunksizes[dim] for dim in dims}
        return dask_source([v.data if v.chunks else v.chunk(chunks).data for v in variables], layouts)
    if any("source" in variable.encoding or "preferred_chunks" in variable.encoding for variable in variables):
        # The values may still be in their file; a slice of a Variable does not load them.
        stored = variables[0].encoding.get("preferred_chunks", {})
        grain = [size if isinstance(size := stored.get(dim, 1), int) else 1 for dim in dims]
        return held_source("xarray", [variable.variable for variable in variables], layouts, grain)
    return held_source("xarray", [variable.values for variable in variables], layouts)
