"""NetCDF files, with the values and the gaps that netCDF4-python would show."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.errors import DataError, StoreError
from daskseed.extras import require
from daskseed.files.location import File
from daskseed.sources.arrays.cubes import described, object_source, open_cube, stored_packing, xarray
from daskseed.sources.arrays.joining import CubeFile, open_joined
from daskseed.sources.arrays.layout import Layout
from daskseed.sources.arrays.packing import Packing
from daskseed.sources.arrays.stored import StoredArray, stored_source
from daskseed.sources.options import Options
from daskseed.sources.plan import Region
from daskseed.sources.source import Source

# What the NetCDF library writes where there is no value, unless `_FillValue` says otherwise.
# Bytes have none here: all 256 of their values are likely to be data.
_DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


def _packed(variable: Any, layout: Layout, options: Options) -> Layout:
    default = _DEFAULT_FILLS.get(layout.stored_type.str[1:])
    declared = None if default is None else np.array(default, layout.stored_type)
    return stored_packing(variable, layout, options, is_netcdf=True, _FillValue=declared)


def _open_raw(file: File, engine: str, group: str | None = None) -> Any:
    """Coordinates are read when they are used, and xarray can reopen only a local file; a remote one stays open."""
    stream: Any = file.path
    if file.remote:
        stream = memoryview(file.read(0, file.size)) if engine == "netcdf4" else file.open()
    more = {"group": group} if group else {}
    return xarray.open_dataset(stream, engine=engine, decode_cf=False, cache=False, **more)


def open_netcdf(files: Sequence[File], options: Options) -> Source:
    with ExitStack() as stack:
        cubes, within = zip(*(stack.enter_context(_opened(file, options)) for file in files), strict=True)
        if len(files) > 1:
            return open_joined(cubes, within[0], "NetCDF", _packed)

        def open_variables(variables: Sequence[Any], layouts: Sequence[Layout]) -> Source:
            if files[0].remote and files[0].read(0, 3) == b"CDF":  # it has been loaded whole
                return object_source(variables, layouts, in_file=True)
            arrays = [
                cubes[0].open_variable(variable, layout.packing)
                for variable, layout in zip(variables, layouts, strict=True)
            ]
            return stored_source("NetCDF", arrays, layouts)

        return open_cube(cubes[0].cube, within[0], "NetCDF", _packed, open_variables)


@contextmanager
def _opened(file: File, options: Options) -> Iterator[tuple[CubeFile, Options]]:
    """A file's cube, and the options as they apply within its group."""
    signature = file.read(0, 4)
    with file.reading():
        if signature.startswith(b"CDF"):
            raw, open_variable = _open_classic(file, signature)
        else:
            raw, open_variable, options = _open_netcdf4(file, options)
    try:
        yield CubeFile(file.name, described(raw), open_variable), options
    finally:
        if not file.remote:
            raw.close()


class _ClassicArray(StoredArray):
    def __init__(self, file: File, engine: str, variable: Any) -> None:
        self._file = file
        self._engine = engine
        self._name = variable.name
        self.shape = variable.shape
        self.dtype = variable.dtype
        self.remote = file.remote

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        with self._file.reading(), _open_raw(self._file, self._engine) as raw:
            return raw.variables[self._name][region].values, []


def _open_classic(file: File, signature: bytes) -> tuple[Any, Any]:
    engine = "scipy"
    if signature == b"CDF\x05":
        require("netCDF4", "xarray")
        engine = "netcdf4"
    raw = _open_raw(file, engine)
    # The NetCDF library reads zeros past the end of a file.
    if raw.nbytes > file.size:
        raise StoreError(f"{file.name} is cut short; copy or write it again.")
    return raw, lambda variable, packing: _ClassicArray(file, engine, variable)


def _find_group(root: Any, options: Options) -> tuple[str, Options]:
    """The group that holds the data, and the options as they apply within it."""
    from daskseed.sources.arrays.hdf5_array import h5py

    path = (options.component or "").strip("/")
    if path and isinstance(root.get(path), h5py.Group):
        return path, replace(options, component=None)
    if path:
        group, _, name = path.rpartition("/")
        return (group, replace(options, component=name)) if path in root else ("", options)
    groups: set[str] = set()

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim and not item.is_scale:
            groups.add(name.rpartition("/")[0])

    root.visititems(note)
    if len(groups) > 1 and "" not in groups:
        raise DataError(f"the file has variables in the groups {sorted(groups)}; choose one with component=.")
    return min(groups, default=""), options


def _open_netcdf4(file: File, given: Options) -> tuple[Any, Any, Options]:
    from daskseed.sources.arrays.hdf5_array import Hdf5Array, opened

    require("h5netcdf", "xarray")
    with opened(file) as root:
        group, options = _find_group(root, given)

    def open_variable(variable: Any, packing: Packing | None) -> StoredArray:
        # NetCDF renames a variable that has the name of a dimension, but is not its coordinate.
        names = (f"{group}/_nc4_non_coord_{variable.name}", f"{group}/{variable.name}")
        with opened(file) as root:
            dataset = next(root[name] for name in names if name in root)
            if dataset.shape != variable.shape:
                raise DataError(
                    f"variable {variable.name!r} is written for only {dataset.shape} of {variable.shape} in "
                    f"{file.name}; complete the file."
                )
            return Hdf5Array(dataset, file, options, packing)

    return _open_raw(file, "h5netcdf", group), open_variable, options
