"""The kinds of output, and how to tell that what lies at a path is one of them and nothing more."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

import numpy as np

from daskseed.extras import require
from daskseed.files.spreadsheet import as_written

LABEL_NAME = "cluster"

_CHUNK_OR_METADATA = r"(zarr\.json|c([/.]\d+)*)"
_HEADER_BYTES = 2**20
# For each kind of table: the column that it always has, and the others that may be ours.
_OWN_COLUMNS = {
    "daskseed-labels": ("cluster", r"(cluster|distance)(_\d+)?|features\[\d+\]|feature_(indices|values)"),
    "daskseed-duplicates": ("duplicate_of", "keep|skipped|duplicate_of|similarity|distance"),
    "daskseed-subset": ("level_1", r"level_\d+|cluster"),
}
_PARQUET_PART = re.compile(r"(cluster_*=-?\d+/)?part-\d{20}\.parquet")


@dataclass(frozen=True)
class Existing:
    """What is at an output's path already."""

    is_folder: bool
    files: Sequence[str]  # below a folder, relative to it
    open: Callable[[str], IO[bytes]]  # one of `files`, or with "" the file itself


@dataclass(frozen=True)
class Kind:
    """A kind of output.

    ``own_files(existing, format)`` gives the files that belong to such an output, or None if it is no such output.
    """

    format: str
    version: int
    title: str
    own_files: Callable[[Existing, str], Sequence[str] | None]

    def objection(self, existing: Existing) -> str | None:
        """Why `overwrite` may not replace this, as words to follow its name."""
        if _is_empty(existing):
            return None
        try:
            own = self.own_files(existing, self.format)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile):
            own = None
        if own is None:
            return f"is not {self.title}"
        others = sorted(set(existing.files).difference(own))
        return f"holds {others[0]}, which daskseed did not write" if others else None


def _is_empty(existing: Existing) -> bool:
    if existing.is_folder:
        return not existing.files
    with existing.open("") as file:
        return not file.read(1)


def _any_file(existing: Existing, format: str) -> Sequence[str] | None:
    """A plain `.npy`, CSV or picture has no place for a mark of ours."""
    return None if existing.is_folder else []


def _archive(existing: Existing, format: str) -> Sequence[str] | None:
    with existing.open("") as file:
        header = json.loads(str(np.lib.npyio.NpzFile(file, allow_pickle=False)["header"]))
    return [] if header["format"] == format else None


def _zarr_metadata(existing: Existing, node: str = "") -> dict[str, Any]:
    with existing.open(f"{node}/zarr.json".lstrip("/")) as file:
        return dict(json.load(file))


def _files_of_arrays(existing: Existing, arrays: Sequence[str]) -> list[str]:
    """The root's own metadata and chunks, and those of the named arrays below it."""
    folders = "|".join(["", *(f"{re.escape(array)}/" for array in arrays)])
    return list(filter(re.compile(f"({folders}){_CHUNK_OR_METADATA}").fullmatch, existing.files))


def _zarr_store(existing: Existing, format: str) -> Sequence[str] | None:
    """An array, or the three arrays of a CSR matrix."""
    if _zarr_metadata(existing)["attributes"]["format"] != format:
        return None
    return _files_of_arrays(existing, ["data", "indices", "indptr"])


def _label_map(existing: Existing, format: str) -> Sequence[str] | None:
    labels = _zarr_metadata(existing, LABEL_NAME)
    if labels["attributes"]["format"] != format:
        return None
    if labels["data_type"] != "int32":
        return None
    # xarray copies our attributes into a user's own store, so they list what we wrote. 0.1.0 listed only coordinates.
    linked = [*labels["dimension_names"], *labels["attributes"].get("coordinates", "").split()]
    return _files_of_arrays(existing, [LABEL_NAME, *labels["attributes"].get("written_with", linked)])


def _parquet_parts(existing: Existing, format: str) -> Sequence[str] | None:
    def is_ours(name: str) -> bool:
        with existing.open(name) as file:
            schema = require("pyarrow.parquet", "tables").read_schema(file)
        # Arrow keeps our metadata when a user adds a column, so it counts ours. 0.1.0 always wrote two.
        metadata = schema.metadata or {}
        return metadata.get(b"format") == format.encode() and int(metadata.get(b"columns", 2)) == len(schema)

    return [name for name in existing.files if _PARQUET_PART.fullmatch(name) and is_ours(name)] or None


def _label_file(existing: Existing, format: str, columns: Collection[str] | None) -> bool:
    def only_itself(name: str, mode: str = "rb") -> IO[bytes]:
        if name != "labels.tif":
            raise FileNotFoundError(name)
        return existing.open("")

    with existing.open("") as file:
        start = file.read(_HEADER_BYTES)
        file.seek(0)
        if start.startswith(b"\x89HDF"):
            with require("h5netcdf", "xarray").File(file) as cube:
                return cube.attrs["format"] == format and set(cube.attrs["written_with"].split()) >= set(cube.variables)
    if start.startswith((b"II", b"MM")) and b"\0" in start[:4]:
        rasterio = require("rasterio", "raster")
        with warnings.catch_warnings(action="ignore"), rasterio.open("labels.tif", opener=only_itself) as raster:
            return bool(raster.tags()["format"] == format)
    # CSV has no place for a mark. Ours quotes every name, and has none but those of the labels and the data.
    always, own = _OWN_COLUMNS[format]
    if not re.match(rb'("[^"]*",)+"%b_*"(,"[^"]*")*\n' % always.encode(), start.replace(b'""', b"")):
        return False
    names = next(csv.reader(io.StringIO(start.decode(errors="replace"))))
    others = [as_written(name) for name in names if not re.fullmatch(f"({own}|row|file|row_in_file)_*", name)]
    return columns is None or all(name in columns or re.sub(r"_+$|\[\d+\]$", "", name) in columns for name in others)


def _labels(existing: Existing, format: str, columns: Collection[str] | None = None) -> Sequence[str] | None:
    if not existing.is_folder:
        return [] if _label_file(existing, format, columns) else None
    if f"{LABEL_NAME}/zarr.json" in existing.files:
        return _label_map(existing, format)
    if "zarr.json" in existing.files:
        return _zarr_store(existing, format)
    return _parquet_parts(existing, format)


PLAIN = Kind("", 0, "a plain file", _any_file)
MODEL = Kind("daskseed-model", 3, "a daskseed model", _archive)
SAMPLE = Kind("daskseed-sample", 2, "a daskseed sample", _archive)
SCALING = Kind("daskseed-scaling", 1, "the scaling of some centres", _archive)
CHECKPOINT = Kind("daskseed-checkpoint", 3, "a daskseed checkpoint", _archive)
DISTANCES = Kind("daskseed-distances", 1, "a daskseed cache", _zarr_store)
LABELS = Kind("daskseed-labels", 2, "a set of labels that daskseed wrote", _labels)
DATA = Kind("daskseed-data", 1, "a store that `daskseed convert` wrote", _zarr_store)
DUPLICATES = Kind("daskseed-duplicates", 1, "a table of duplicates that daskseed wrote", _labels)
SUBSET = Kind("daskseed-subset", 1, "a subset that daskseed wrote", _labels)


def beside(kind: Kind, columns: Collection[str]) -> Kind:
    """A kind of result for each row, of data with these ids, dimensions and features."""
    return replace(kind, title=f"{kind.title} for such data", own_files=partial(_labels, columns=columns))
