"""Serving a GeoTIFF at a URL to GDAL, which would log its name, and take any failed request for an absent file."""

import io
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from daskseed.files.location import File

NAME = "raster.tif"
_SIDECARS = (".aux.xml", ".msk")
_WORLD_FILES = (".tfw", ".wld")
_READ_AHEAD = 2**18


def sidecars_of(file: File) -> dict[str, File]:
    """The files beside it that say what its values mean or where they lie, by the names that GDAL asks for."""
    if "?" in file.location.url:  # a signature holds for one name
        return {}
    paths = {NAME + suffix: file.path + suffix for suffix in _SIDECARS}
    paths |= {
        posixpath.splitext(NAME)[0] + suffix: posixpath.splitext(file.path)[0] + suffix for suffix in _WORLD_FILES
    }
    found = {}
    for name, path in paths.items():
        sidecar = replace(file, path=path, name=posixpath.join(posixpath.dirname(file.name), posixpath.basename(path)))
        with sidecar.reading():
            try:
                found[name] = replace(sidecar, size=file.location.fs.info(path)["size"])
            except FileNotFoundError:
                continue
            except PermissionError:
                if not _denies_what_it_lacks(file):
                    raise
    return found


def _denies_what_it_lacks(file: File) -> bool:
    """A bucket that may not be listed does."""
    try:
        file.location.has(f"{file.path}.no-such-file")
    except PermissionError:
        return True
    return False


class _Ranges(io.RawIOBase):
    """A file that notes its errors. rasterio would print them, keys and all, and go on."""

    def __init__(self, file: File, errors: list[Exception]) -> None:
        self._file = file
        self._errors = errors
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._file.read(self._position, self._position + len(buffer))
        except Exception as error:
            self._errors.append(error)
            return 0
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextmanager
def serving(file: File, sidecars: Mapping[str, File]) -> Iterator[Any]:
    """An opener for rasterio, under which the file is called `NAME`. The first failed request is raised at the end."""
    files = {NAME: file, **sidecars}
    errors: list[Exception] = []

    def opener(path: str, mode: str = "rb") -> Any:
        if path not in files:
            raise FileNotFoundError(path)
        return io.BufferedReader(_Ranges(files[path], errors), _READ_AHEAD)

    try:
        yield opener
    finally:
        if errors:
            raise errors[0] from None
