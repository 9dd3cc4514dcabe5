"""Finding the files at a path, folder or pattern, and noticing when they change."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from daskseed.errors import DataError, NotFoundError, StoreError, unseen, without_keys
from daskseed.files.location import File, Location

_VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "Last-Modified", "created")
# Hugging Face keeps the results of `map` and `filter` beside a data set's own files.
_CACHE_FILE = re.compile(r"(^|/)cache-[0-9a-f]{16}\w*\.arrow$")
# These keep replaced and deleted rows in files beside the live ones. Each has a mark, and a way to list the live files.
_TABLE_FORMATS = {
    "Delta Lake": ("_delta_log", "deltalake.DeltaTable(path).file_uris()"),
    "Iceberg": ("metadata/*.metadata.json", "[task.file.file_path for task in table.scan().plan_files()]"),
    "Hudi": (".hoodie", "Spark's spark.read.format('hudi').load(path).inputFiles()"),
    "Paimon": ("snapshot/snapshot-*", "its $files system table"),
    "Spark streaming": ("_spark_metadata", "Spark's spark.read.parquet(path).inputFiles()"),
}


@dataclass(frozen=True)
class Listing:
    """The files that one path, folder or pattern names."""

    location: Location
    files: Sequence[File]
    is_single: bool  # the path named a file, which is therefore data whatever its name
    is_pattern: bool = False


def natural_order(path: str) -> list[int | str]:
    """A key that puts part.2 before part.10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _local_details(path: str) -> dict[str, Any]:
    status = os.stat(path)
    return {"size": status.st_size, "mtime": status.st_mtime_ns}


def _walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every file below a folder. Unlike fsspec, it follows links to folders, short of a circle."""
    real = os.path.realpath(folder)
    if real not in above:
        for name in os.listdir(folder):
            path = f"{folder}/{name}"
            yield from _walk(path, (*above, real)) if os.path.isdir(path) else [path]


def _below(location: Location, folder: str) -> dict[str, Mapping[str, Any] | None]:
    """The files below a folder, with their details where the listing gives them."""
    if not location.remote:
        return dict.fromkeys(_walk(folder))
    found = location.fs.find(folder, detail=True)
    # Object stores mark a folder with an empty object of its name.
    return {path: details for path, details in found.items() if path != folder and not path.endswith("/")}


def _file(location: Location, path: str, details: Mapping[str, Any] | None) -> File:
    name = location.name
    if path != location.path:
        root = _root(location)
        shown = name[: max(0, len(name.rstrip("/")) - len(location.path.removeprefix(root)))].rstrip("/")
        name = f"{shown}{path.removeprefix(root)}" if shown else path.removeprefix(f"{root}/")
    if details is None:
        if os.path.islink(path) and not os.path.exists(path):
            raise NotFoundError(f"{name} is a link to nothing; mend it, or remove it.")
        details = _local_details(path)
    version = next((details[field] for field in _VERSION_FIELDS if details.get(field)), None)
    if details["size"] is None:
        raise StoreError(f"the server does not tell the size of {name}; download it, and pass the file.")
    return File(location, path, without_keys(name), details["size"], version)


def _root(location: Location) -> str:
    """The folder itself, or the last folder of a pattern that has no wildcard."""
    if not glob.has_magic(location.path) or (not location.remote and os.path.isdir(location.path)):
        return location.path
    return re.split(r"[*?\[]", location.path)[0].rpartition("/")[0]


def _is_hidden(relative: str) -> bool:
    return any(part.startswith((".", "_")) for part in relative.split("/")) or bool(_CACHE_FILE.search(relative))


def _details(location: Location) -> Mapping[str, Any] | None:
    try:
        details: dict[str, Any] = location.fs.info(location.path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if location.remote:
        return details
    return details if os.path.isdir(location.path) else details | _local_details(location.path)


def _matches(location: Location) -> dict[str, Mapping[str, Any] | None]:
    found: dict[str, Mapping[str, Any] | None] = {}
    for path, details in location.fs.glob(location.path, detail=True).items():
        is_folder = details["type"] == "directory" if location.remote else os.path.isdir(path)
        found |= _below(location, path) if is_folder else {path: details if location.remote else None}
    return found


def list_files(location: Location, check_table_format: bool = True) -> Listing:
    """A file; or else those of a folder or pattern in natural order, hidden ones apart."""
    with location.reading():
        # fsspec shares file systems, and a listing that it remembers could be out of date.
        location.fs.invalidate_cache()
        details = _details(location)
        if details is None:
            found = _matches(location) if glob.has_magic(location.path) and not location.url.startswith("http") else {}
            if not found:
                verb = "matches no file" if glob.has_magic(location.name) else "does not exist"
                raise NotFoundError(f"{location.name} {verb}; check the path.")
        else:
            is_folder = details["type"] == "directory"
            found = _below(location, location.path) if is_folder or (location.remote and details["size"] == 0) else {}
            if not is_folder and not found:
                return Listing(location, [_file(location, location.path, details)], is_single=True)
        root = _root(location) if details is None else location.path
        if check_table_format:
            _refuse_table_formats(location, root, list(found))
        visible = sorted((path for path in found if not _is_hidden(path.removeprefix(root))), key=natural_order)
        return Listing(
            location,
            [_file(location, path, found[path]) for path in visible],
            is_single=False,
            is_pattern=details is None,
        )


def _refuse_table_formats(location: Location, root: str, paths: Sequence[str]) -> None:
    """Look for a table's log among the files, and beside the folders that could be a part of a table."""
    folders = [root]
    while re.search(r"/(data|[^/]+=[^/]*)$", folders[-1]):
        folders.append(folders[-1].rpartition("/")[0])
    outside = folders if root != location.path else folders[1:]
    for name, (mark, remedy) in _TABLE_FORMATS.items():
        pattern = re.compile("/" + re.escape(mark).replace(r"\*", "[^/]*") + "(/|$)")
        inside = any(pattern.search(path.removeprefix(root)) for path in paths)
        if inside or any(_holds(location, folder, mark) for folder in outside):
            raise DataError(
                f"{location.name} is in a {name} table, whose folder also keeps replaced and deleted rows; "
                f"pass the list of its live files, from {remedy}, or the table as an Arrow data set."
            )


def _holds(location: Location, folder: str, mark: str) -> bool:
    try:
        return bool(location.fs.glob(f"{glob.escape(folder)}/{mark}"))
    except PermissionError:  # keys may reach no further than the data's own folder
        return False


@dataclass(frozen=True)
class FileWatch:
    """Notices when the files that were opened change, by their size and their time or ETag."""

    location: Location
    files: Sequence[File]
    is_copied: bool = False  # the source holds a copy of the values, so the files may be removed
    listed: Sequence[File] = ()  # all that were there, with those that are no data

    def __call__(self, new_files_count: bool) -> None:
        try:
            now = {file.path: file for file in list_files(self.location, check_table_format=False).files}
        except NotFoundError:
            now = {}
        for file in self.files:
            current = now.get(file.path)
            if current is None and not self.is_copied:
                raise unseen(file.name)
            if current is not None and current != file:
                raise changed(file.name)
        suffixes = {os.path.splitext(file.path)[1] for file in self.files}
        known = {file.path for file in (*self.files, *self.listed)}
        new = [file for path, file in now.items() if path not in known and os.path.splitext(path)[1] in suffixes]
        if new_files_count and new:
            raise StoreError(f"{new[0].name} has been added since the data was opened; open the data again.")


def changed(name: str) -> StoreError:
    return StoreError(f"{name} has changed since it was opened; open the data again, once it is complete.")
