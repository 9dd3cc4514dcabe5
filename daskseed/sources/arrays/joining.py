"""Cubes in several files, which follow one another along one dimension."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskseed.errors import DataError
from daskseed.sources.arrays.cubes import Pack, cube_weights, open_cube, xarray
from daskseed.sources.arrays.layout import Layout
from daskseed.sources.arrays.packing import Packing
from daskseed.sources.arrays.stored import Joined, StoredArray, in_files, stored_source
from daskseed.sources.names import listing
from daskseed.sources.options import Options
from daskseed.sources.plan import Region
from daskseed.sources.source import Source

_CRS_MARKS = {"crs_wkt", "spatial_ref", "grid_mapping_name"}


@dataclass(frozen=True, eq=False)
class CubeFile:
    name: str
    cube: Any  # a Dataset, with its values as stored
    open_variable: Callable[[Any, Packing | None], StoredArray]


def _differs(first: Any, other: Any, dim: Any) -> bool:
    has_labels = dim in first.indexes and dim in other.indexes
    return bool(
        first.sizes[dim] != other.sizes.get(dim) or (has_labels and not first.indexes[dim].equals(other.indexes[dim]))
    )


class _OneStep(StoredArray):
    """An array with one more axis in front, of length 1."""

    def __init__(self, array: StoredArray) -> None:
        self._array = array
        self.shape = (1, *array.shape)
        self.dtype = array.dtype
        self.chunks = array.chunks and (1, *array.chunks)
        self.remote = array.remote
        self.has_gaps = array.has_gaps
        self.watches = array.watches

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        values, gaps = self._array.read(region[1:])
        return values[None], [(slice(0, 1), *gap) for gap in gaps]


def _without_values(variable: Any, sizes: Mapping[Any, int]) -> Any:
    """A variable whose values take no memory, and are never read."""
    nothing = np.broadcast_to(np.zeros((), variable.dtype), [sizes[dim] for dim in variable.dims])
    return xarray.Variable(variable.dims, nothing, variable.attrs, variable.encoding)


def _as_steps(files: Sequence[CubeFile], options: Options) -> Sequence[CubeFile]:
    """Daily files may give their time as a scalar, or as a dimension that their fields lack. Those then get it."""
    first, second = (file.cube for file in files[:2])
    single = [name for name in first.coords if all(name in f.cube.coords and f.cube[name].size == 1 for f in files)]
    steps = [name for name in single if not first[name].variable.equals(second[name].variable)]
    field = max(first.data_vars.values(), key=lambda variable: (variable.ndim, variable.size), default=None)
    steps = [name for name in steps if first[name].dims in ((), (name,))]
    if not steps or field is None or any(_differs(first, second, dim) for dim in set(first.dims) - set(steps)):
        return files
    step = "time" if "time" in steps else steps[0]
    if not set(field.dims).isdisjoint(steps):
        return files

    def with_step(file: CubeFile) -> CubeFile:
        cube = file.cube
        lacking = {name: own for name, own in cube.data_vars.items() if step not in own.dims}
        stepped = {
            name: (own.variable if name == options.weight else _without_values(own, own.sizes)).set_dims(
                (step, *own.dims)
            )
            for name, own in lacking.items()
        }

        def open_variable(variable: Any, packing: Packing | None) -> StoredArray:
            array = file.open_variable(cube[variable.name], packing)
            return _OneStep(array) if variable.name in lacking else array

        others = cube.drop_vars(list(lacking))
        return CubeFile(
            file.name, (others if step in cube.dims else others.expand_dims(step)).assign(stepped), open_variable
        )

    return list(map(with_step, files))


def _join_dim(files: Sequence[CubeFile], options: Options) -> Any:
    """The one dimension in which the files differ; or if they have no coordinates to tell, the first of the rows."""
    first = files[0]
    found = None
    for file in files[1:]:
        if set(file.cube.data_vars) != set(first.cube.data_vars):
            raise DataError(
                f"{file.name} has the variables {listing(list(file.cube))}, but {first.name} has "
                f"{listing(list(first.cube))}; pass files of the same ones, or use xarray.open_mfdataset."
            )
        dims = [dim for dim in first.cube.dims if _differs(first.cube, file.cube, dim)]
        if len({*dims, found} - {None}) > 1:
            raise DataError(
                f"{file.name} differs from {first.name} in {listing(list(dict.fromkeys([*dims, found or dims[0]])))}; "
                "files that are joined may differ in one dimension alone, so put them on one grid."
            )
        found = dims[0] if dims else found
    if found is not None:
        return found
    widest = max(first.cube.data_vars.values(), key=lambda variable: variable.ndim)
    rows = [dim for dim in widest.dims if dim not in (*first.cube.indexes, *(options.feature_dim or ()))]
    if not rows:
        raise DataError(
            f"{first.name} and {files[1].name} have the same coordinates, so they cannot be joined; pass one."
        )
    return rows[0]


def _meaning(values: Any) -> tuple[Any, ...]:
    """What must agree for two files' values to mean the same. Times that were decoded have no units left."""
    first = values.values.flat[0] if values.size and values.dtype == object else None
    return values.attrs.get("units"), getattr(first, "calendar", None)


def _check_coordinates(first: CubeFile, file: CubeFile, along: Sequence[Any]) -> None:
    """Refuse a file that lies elsewhere than the first, or counts its steps in another way."""
    for name in {*first.cube.coords, *file.cube.coords}:
        own, other = (each.cube.coords[name].variable if name in each.cube.coords else None for each in (first, file))
        if own is None or other is None or _meaning(own) != _meaning(other):
            difference = "its presence, units or calendar"
        elif name not in along and not (own.identical if _CRS_MARKS & set(own.attrs) else own.equals)(other):
            difference = "its values" if own.ndim else "its value or attributes"
        else:
            continue
        raise DataError(
            f"the coordinate {name!r} of {file.name} differs from that of {first.name} in {difference}; "
            "make the files agree, or join them with xarray.open_mfdataset."
        )


def _in_unit(values: Any, in_microseconds: bool) -> Any:
    return values.astype("M8[us]") if in_microseconds else values


def _outline(files: Sequence[CubeFile], dim: Any) -> Any:
    """The joined cube's coordinates and attributes."""
    first = files[0].cube
    along = [name for name, values in first.coords.items() if dim in values.dims]
    for file in files[1:]:
        _check_coordinates(files[0], file, along)
    # NumPy would join times in the finer unit, in which the others overflow.
    coarser = {name for name in along if any(file.cube[name].dtype == "M8[us]" for file in files)}
    parts = [
        xarray.Dataset(coords={name: _in_unit(file.cube[name].variable, name in coarser) for name in along})
        for file in files
    ]
    cube = (
        xarray.concat(parts, dim, coords="minimal", compat="override", join="override") if along else xarray.Dataset()
    )
    if dim in cube.indexes and not cube.indexes[dim].is_unique:
        twice = cube.indexes[dim][cube.indexes[dim].duplicated()][0]
        raise DataError(f"more than one file has {dim} {twice}; pass files that do not overlap.")
    cube = cube.assign_coords({name: values.variable for name, values in first.coords.items() if name not in along})
    sizes = dict(first.sizes) | {dim: sum(file.cube.sizes[dim] for file in files)}
    for name, variable in first.data_vars.items():
        cube[name] = _without_values(variable, sizes)
    return cube


def open_joined(files: Sequence[CubeFile], options: Options, kind: str, pack: Pack) -> Source:
    """Each file is decoded by its own scale and no-data value."""
    files = _as_steps(files, options)
    dim = _join_dim(files, options)

    def join(variable: Any, layout: Layout) -> StoredArray:
        holders = files if dim in variable.dims else files[:1]
        parts = [file.cube[variable.name] for file in holders]
        for file, part in zip(holders, parts, strict=True):
            if part.dims != variable.dims or part.attrs.get("units") != variable.attrs.get("units"):
                raise DataError(
                    f"{variable.name!r} has dimensions {listing(part.dims)} and units {part.attrs.get('units')!r} "
                    f"in {file.name}, but not in {files[0].name}; make the files agree."
                )
        packings = [pack(part, replace(layout, stored_type=part.dtype), options).packing for part in parts]
        arrays = [
            file.open_variable(part, packing) for file, part, packing in zip(holders, parts, packings, strict=True)
        ]
        return Joined(arrays, variable.get_axis_num(dim) if dim in variable.dims else 0, packings)

    def open_variables(variables: Sequence[Any], layouts: Sequence[Layout]) -> Source:
        if all(dim not in variable.dims for variable in variables):
            raise DataError(
                f"the files differ in {dim!r}, which {variables[0].name!r} lacks; pass one file if it is the same in "
                "all, or else nest the list to make each file a piece."
            )
        arrays = list(map(join, variables, layouts))
        decoded = [
            replace(layout, stored_type=array.dtype, packing=None)
            for layout, array in zip(layouts, arrays, strict=True)
        ]
        return stored_source(kind, arrays, decoded)

    source = open_cube(_outline(files, dim), options, kind, pack, open_variables, with_weights=False)
    weights = [cube_weights(file.cube, options, pack) for file in files]
    if weights[0] is not None:
        source = replace(source, weights=xarray.concat(weights, dim) if dim in weights[0].dims else weights[0])
    if source.schema.grid is None or source.schema.grid.dims != (dim,):
        return source
    starts = np.cumsum([0, *(file.cube.sizes[dim] for file in files)])
    return in_files(source, [file.name for file in files], starts)
