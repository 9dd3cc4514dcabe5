"""Choosing the format for what the user passed."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daskseed.errors import ArgumentError, DataError
from daskseed.files.location import File, Location, for_each, input_names
from daskseed.sources.formats import FORMATS, Format
from daskseed.sources.listing import FileWatch, Listing, list_files
from daskseed.sources.names import listing
from daskseed.sources.options import Options
from daskseed.sources.source import Opened, Source

_SIGNATURE_BYTES = 8
# HDF5 may start after a block of the user's, as in MATLAB's files.
_HDF5_OFFSETS = [512 * 2**i for i in range(8)]
_ZARR_MARKS = {"zarr.json": 3, ".zarray": 2, ".zgroup": 2}
_STORED = [format for format in FORMATS if format.suffixes]
_BY_NAME = {format.name: format for format in FORMATS}


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def open_source(data: Any, options: Options, storage_options: Mapping[str, Any] | None = None) -> Opened:
    """Open any supported data."""
    if is_path(data):
        data = [data]
    if isinstance(data, list | tuple) and data and all(map(is_path, data)):
        return _open_paths([Location(path, storage_options) for path in data], options)
    if storage_options is not None:
        raise ArgumentError(f"storage_options applies to URLs, not to {type(data).__name__} objects; leave it out.")
    return next(format for format in FORMATS if format.takes(data)).open(data, options)


def _open_paths(locations: Sequence[Location], options: Options) -> Source:
    first = locations[0]
    name = first.name if len(locations) == 1 else f"{first.name} and {len(locations) - 1:,} more"
    with first.reading(name):
        version = zarr_version(first) if len(locations) == 1 else None
        if version is None:
            source = _open_files([list_files(location) for location in locations], name, options)
        else:
            from daskseed.sources.arrays.zarr_store import open_zarr_path

            source = open_zarr_path(first, version, options)
    origin = replace(
        source.origin,
        name=name,
        inputs=(*input_names(*(location.url for location in locations)), *source.origin.inputs),
        is_local_path=not source.shipped and not any(location.remote for location in locations),
        location=first,
        reading=first.reading,
    )
    return replace(source, origin=origin)


def zarr_version(location: Location) -> int | None:
    """The version of the Zarr store at a location, if there is one."""
    if location.remote and "?" in location.url:  # nothing can be appended to a URL with a query
        return None
    for mark, version in _ZARR_MARKS.items():
        try:
            # Asking whether it exists would turn a failed request into a no.
            metadata = location.fs.cat_file(f"{location.path}/{mark}")
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            continue  # a bucket that may not be listed denies what it lacks
        if not metadata.lstrip().startswith(b"<"):  # some web servers answer every path with a page
            return version
    return None


def _open_files(listings: Sequence[Listing], name: str, options: Options) -> Source:
    found = [_data_files(each) for each in listings]
    format = _one_format([format for format, _ in found], name)
    files = [file for _, own in found for file in own]
    seen: dict[str, File] = {}
    for file in files:
        if (first := seen.setdefault(file.real_name, file)) is not file:
            cause = "is named twice" if first.path == file.path else f"is the same file as {first.name}"
            raise DataError(f"{file.name} {cause}; name it once.")
    if len(files) > 1 and not format.joins_files:
        raise DataError(f"{name} names {len(files):,} {format.name} files, which cannot be joined; pass one of them.")
    source = format.open(files, options)
    assert isinstance(source, Source)
    is_copied = source.shipped and not source.schema.grid
    watches = [FileWatch(each.location, own, is_copied) for each, (_, own) in zip(listings, found, strict=True)]
    origin = replace(
        source.origin,
        inputs=(*input_names(*(file.location.fs.unstrip_protocol(file.path) for file in files)), *source.origin.inputs),
        files=tuple(files),
        watches=(*watches, *source.origin.watches),
        order_is_unclear=any(list(own) != sorted(own, key=lambda file: file.path) for _, own in found),
    )
    return replace(source, origin=origin)


def _one_format(formats: Sequence[Format], name: str) -> Format:
    distinct = list(dict.fromkeys(formats))
    if len(distinct) > 1:
        raise DataError(
            f"{name} holds both {distinct[0].name} and {distinct[1].name} files; "
            f"pass the files of one format, with a pattern such as '*{distinct[0].suffixes[0]}'."
        )
    return distinct[0]


def _by_suffix(file: File) -> Format | None:
    return next((format for format in _STORED if file.name.lower().endswith(format.suffixes)), None)


def _by_signature(file: File) -> Format | None:
    start = file.read(0, _SIGNATURE_BYTES)
    return next((format for format in _STORED if start.startswith(format.signatures)), None)


def _format_of(file: File) -> Format:
    if not file.size:
        raise DataError(f"{file.name} is empty; check the path.")
    named = _by_suffix(file)
    signed = _by_signature(file)
    if named is _BY_NAME["NetCDF"] and signed is _BY_NAME["HDF5"]:
        return named
    if format := signed or named:
        return format
    if any(file.read(offset, offset + 4) == b"\x89HDF" for offset in _HDF5_OFFSETS):
        return _BY_NAME["HDF5"]
    raise _unknown(file.name)


def _unknown(name: str) -> DataError:
    known = ", ".join(format.name for format in _STORED if format.name not in ("text", "zipped Zarr"))
    return DataError(f"{name} is not Zarr, nor {known} data; check the path.")


def _data_files(found: Listing) -> tuple[Format, Sequence[File]]:
    """The format at a path, and its files. In a folder, files of no data format are passed over."""
    name = found.location.name
    if found.is_single:
        format = _format_of(found.files[0])
        return _BY_NAME["CSV"] if format is _BY_NAME["text"] else format, found.files
    formats = {file: _by_suffix(file) for file in found.files}
    if found.is_pattern:  # it matches what the user means
        formats = {file: _BY_NAME["CSV"] if format is _BY_NAME["text"] else format for file, format in formats.items()}
    # A read-me, or an archive of the parts, may lie beside them.
    if any(format and format.joins_files for format in formats.values()):
        formats = {file: format if format and format.joins_files else None for file, format in formats.items()}
    others = [file for file, format in formats.items() if format is None]
    parquet = _BY_NAME["Parquet"]
    if parquet in formats.values() or len(others) == len(formats):  # Hive and Athena give their parts no suffix
        signed = zip(others, for_each(_by_signature, others), strict=True)
        formats |= {file: format for file, format in signed if format is parquet}
    packed = [file for file in others if re.search(r"\.[ct]sv\.\w{2,3}$", file.path.lower())]
    if packed and _BY_NAME["CSV"] in formats.values():
        raise DataError(f"{packed[0].name} cannot be read as it is; unpack it, or move it away.")
    files = [file for file, format in formats.items() if format]
    if stores := [file.name.rpartition("/")[0] for file in others if file.path.endswith("/zarr.json") and not files]:
        raise DataError(f"{name} holds Zarr stores, which cannot be joined; pass one of {listing(stores)}.")
    if not files:
        raise _unknown(name)
    return _one_format([format for format in formats.values() if format], name), files
