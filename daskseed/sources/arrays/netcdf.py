"""NetCDF files, with the values and the gaps that netCDF4-python would show."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskseed.errors import DataError, StoreError
from daskseed.extras import require
from daskseed.sources.arrays.cubes import described, object_source, open_cube, stored_packing, xarray
from daskseed.sources.arrays.layout import Layout
from daskseed.sources.arrays.stored import StoredArray, stored_source
from daskseed.sources.location import File
from daskseed.sources.options import Options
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
    (file,) = files
    signature = file.read(0, 4)
    return _open_classic(file, signature, options) if signature.startswith(b"CDF") else _open_netcdf4(file, options)


def _open_classic(file: File, signature: bytes, options: Options) -> Source:
    engine = "scipy"
    if signature == b"CDF\x05":
        require("netCDF4", "xarray")
        engine = "netcdf4"
    raw = _open_raw(file, engine)
    # The NetCDF library reads zeros past the end of a file.
    if raw.nbytes > file.size:
        raise StoreError(f"{file.name} is cut short; copy or write it again.")

    source = open_cube(described(raw), options, "NetCDF", _packed, partial(object_source, in_file=True))
    if not file.remote:
        raw.close()
    return source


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


def _open_netcdf4(file: File, options: Options) -> Source:
    from daskseed.sources.arrays.hdf5_array import Hdf5Array, opened

    require("h5netcdf", "xarray")
    with opened(file) as root:
        group, options = _find_group(root, options)
        raw = _open_raw(file, "h5netcdf", group)

        def open_variable(variable: Any, layout: Layout) -> StoredArray:
            # NetCDF renames a variable that has the name of a dimension, but is not its coordinate.
            names = (f"{group}/_nc4_non_coord_{variable.name}", f"{group}/{variable.name}")
            dataset = next(root[name] for name in names if name in root)
            if dataset.shape != variable.shape:
                raise DataError(
                    f"variable {variable.name!r} is written for only {dataset.shape} of {variable.shape}; "
                    "complete the file."
                )
            return Hdf5Array(dataset, file, options, layout.packing)

        def open_variables(variables: Sequence[Any], layouts: Sequence[Layout]) -> Source:
            return stored_source("NetCDF", list(map(open_variable, variables, layouts)), layouts)

        try:
            return open_cube(described(raw), options, "NetCDF", _packed, open_variables)
        finally:
            if not file.remote:
                raw.close()
