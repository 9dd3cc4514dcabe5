"""Choosing the format for what the user passed."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daskseed.errors import ArgumentError, DataError
from daskseed.extras import require
from daskseed.files.location import File, Location, for_each, input_names
from daskseed.sources.formats import FORMATS, Format
from daskseed.sources.listing import FileWatch, Listing, list_files, natural_order
from daskseed.sources.names import listing
from daskseed.sources.options import CSV_OPTIONS, Options
from daskseed.sources.pieces import concatenated, named
from daskseed.sources.source import Opened, Source

_SIGNATURE_BYTES = 8
# HDF5 may start after a block of the user's, as in MATLAB's files.
_HDF5_OFFSETS = [512 * 2**i for i in range(8)]
_ZARR_MARKS = {"zarr.json": 3, ".zarray": 2, ".zgroup": 2}
_BESIDE_DATA = ("text", "zipped Zarr")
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
        stores = _stores(locations)
        if len(stores) > 1 or (stores and stores[0] is not first):
            source = concatenated([_open_paths([location], options) for location in stores])
        elif first.name.rstrip("/").lower().endswith(".lance"):
            source = _open_lance(first, options)
        elif len(locations) == 1 and (version := zarr_version(first)):
            from daskseed.sources.arrays.zarr_store import open_zarr_path

            source = open_zarr_path(first, version, options.for_numbers())
        else:
            source = _open_files([list_files(location) for location in locations], name, options)
    origin = replace(
        source.origin,
        name=name,
        inputs=(*input_names(*(location.url for location in locations)), *source.origin.inputs),
        is_local_path=not source.shipped and not any(location.remote for location in locations),
        location=first,
        reading=first.reading,
    )
    return replace(source, origin=origin)


def _stores(locations: Sequence[Location]) -> Sequence[Location]:
    """If some of the locations are stores, and not files: all of them, with a pattern replaced by its matches."""
    first = locations[0]
    if (
        len(locations) == 1
        and first.path.endswith(".zarr")
        and glob.has_magic(first.path)
        and not first.has(first.path)
    ):
        found = sorted(first.fs.glob(first.path), key=natural_order)
        return [Location(first.url_of_match(path), first.options or None) for path in found]
    is_named = any(location.name.rstrip("/").lower().endswith((".zarr", ".lance")) for location in locations)
    return locations if len(locations) > 1 and (is_named or zarr_version(first)) else []


def _open_lance(location: Location, options: Options) -> Source:
    from daskseed.sources.tables.streams import open_arrow

    lance = require("lance", "lance")
    return open_arrow(
        lance.dataset(location.url, storage_options=dict(location.options) or None), options.for_numbers()
    )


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
    found = [_data_files(each, options) for each in listings]
    files = [file for _, own in found for file in own]
    seen: dict[str, File] = {}
    for file in files:
        if (first := seen.setdefault(file.real_name, file)) is not file:
            cause = "is named twice" if first.path == file.path else f"is the same file as {first.name}"
            raise DataError(f"{file.name} {cause}; name it once.")
    format = found[0][0]
    if len(files) == 1 or (format.joins_files and all(own is format for own, _ in found)):
        source = format.open(files, options)
    else:
        groups = [(own, some) for own, all_ in found for some in ([all_] if own.joins_files else [[f] for f in all_])]
        source = concatenated([named(own.open(some, options), some) for own, some in groups])
    assert isinstance(source, Source)
    is_copied = source.shipped and not source.schema.grid
    watches = [
        FileWatch(each.location, own, is_copied, each.files) for each, (_, own) in zip(listings, found, strict=True)
    ]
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


def _first_bytes(file: File) -> bytes:
    """Nothing if they are plain text, since a column may be called PAR1."""
    start = file.read(0, _SIGNATURE_BYTES)
    return b"" if re.fullmatch(rb"[\s -~]*", start) else start


def _by_signature(start: bytes) -> Format | None:
    return next((format for format in _STORED if start.startswith(format.signatures)), None)


def _format_of(file: File, options: Options) -> Format:
    if not file.size:
        raise DataError(f"{file.name} is empty; check the path.")
    start = _first_bytes(file)
    if start.startswith(b"FEA1"):
        raise DataError(f"{file.name} is Feather version 1; save it again with pyarrow.feather.write_feather.")
    by_name = _by_suffix(file)
    signed = _by_signature(start)
    if by_name is _BY_NAME["NetCDF"] and signed is _BY_NAME["HDF5"]:
        return by_name
    if format := signed or (by_name is not _BY_NAME["text"] and by_name):
        return format
    if any(file.read(offset, offset + 4) == b"\x89HDF" for offset in _HDF5_OFFSETS):
        return _BY_NAME["HDF5"]
    if by_name or _is_spelt(options):
        return _BY_NAME["CSV"]
    raise _unknown(file.name)


def _is_spelt(options: Options) -> bool:
    """Whether the options say how text is written."""
    return not (options.given | options.remembered).isdisjoint(CSV_OPTIONS)


def _unknown(name: str) -> DataError:
    known = ", ".join(format.name for format in _STORED if format.name not in _BESIDE_DATA)
    return DataError(f"{name} is not Zarr, nor {known} data; if it is delimited text, give its separator as sep=.")


def _data_files(found: Listing, options: Options) -> tuple[Format, Sequence[File]]:
    """The format at a path, and its files. In a folder, files of no data format are passed over."""
    name = found.location.name
    if found.is_single:
        return _format_of(found.files[0], options), found.files
    formats = {file: _by_suffix(file) for file in found.files}
    if found.is_pattern:  # it matches what the user means
        as_text = (_BY_NAME["text"], *[None] * _is_spelt(options))
        formats = {file: _BY_NAME["CSV"] if format in as_text else format for file, format in formats.items()}
    # A read-me, or an archive of the parts, may lie beside them.
    if any(format and format.name not in _BESIDE_DATA for format in formats.values()):
        formats = {file: None if format and format.name in _BESIDE_DATA else format for file, format in formats.items()}
    others = [file for file, format in formats.items() if format is None]
    parquet = _BY_NAME["Parquet"]
    if parquet in formats.values() or len(others) == len(formats):  # Hive and Athena give their parts no suffix
        signed = zip(others, map(_by_signature, for_each(_first_bytes, others)), strict=True)
        formats |= {file: format for file, format in signed if format is parquet}
    packed = [file for file in others if re.search(r"\.[ct]sv\.\w{2,3}$", file.path.lower())]
    if packed and _BY_NAME["CSV"] in formats.values():
        raise DataError(f"{packed[0].name} cannot be read as it is; unpack it, or move it away.")
    files = [file for file, format in formats.items() if format]
    if stores := [file.name.rpartition("/")[0] for file in others if file.path.endswith("/zarr.json") and not files]:
        raise DataError(f"{name} holds Zarr stores; pass one of {listing(stores)}, or a list of them.")
    if not files:
        raise _unknown(name)
    return _one_format([format for format in formats.values() if format], name), files
