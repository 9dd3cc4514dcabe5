"""A path or URL, and the secrets that must not leave it."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

import fsspec

from daskseed.errors import ArgumentError, DaskseedError, NotFoundError, StoreError, unseen, without_keys
from daskseed.extras import missing_extra
from daskseed.sources.secrets import check_url, scrub

T = TypeVar("T")


def _walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every file below a folder. Unlike fsspec, it follows links to folders, short of a circle."""
    if (real := os.path.realpath(folder)) not in above:
        for name in os.listdir(folder):
            path = f"{folder}/{name}"
            yield from _walk(path, (*above, real)) if os.path.isdir(path) else [path]


def local_paths(*names: Any) -> list[str]:
    """The local files and folders that these paths or URLs name, also at the end of a chain such as zip://::file://."""
    parts = [os.fspath(name).rpartition("::")[2] for name in names if isinstance(name, str | os.PathLike)]
    paths = [re.sub("^(file|local)://", "", part) for part in parts]
    return [path for path in paths if "://" not in path]


class Location:
    """Where data is stored. Local paths are made absolute, because workers may start elsewhere."""

    def __init__(self, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> None:
        text = os.fspath(path)
        self.remote = "://" in text and not text.startswith("file://")
        if storage_options and not self.remote:
            raise ArgumentError(f"storage_options applies to URLs, but {text} is a local path; leave it out.")
        self.url = text if self.remote else os.path.abspath(os.path.expanduser(text.removeprefix("file://")))
        self.options = dict(storage_options or {})
        self.name = without_keys(text) if self.remote else text
        if self.remote:
            check_url(text)

    def __repr__(self) -> str:
        return self.name

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_opened"}

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        if not self.remote:
            return fsspec.filesystem("file"), self.url
        if self.url.startswith(("s3://", "s3a://")):
            try:
                fsspec.get_filesystem_class("s3")
            except ImportError:
                raise missing_extra("s3fs", "s3") from None
        fs, path = fsspec.core.url_to_fs(self.url, **self.options)
        # fsspec shares file systems, and a listing that it remembers could be out of date.
        fs.invalidate_cache()
        return fs, path

    @property
    def fs(self) -> Any:
        return self._opened[0]

    @property
    def path(self) -> str:
        return self._opened[1]

    def info(self) -> dict[str, Any]:
        with self.reading():
            try:
                return dict(self.fs.info(self.path))
            except FileNotFoundError:
                remedy = "patterns are not expanded, so pass the folder" if "*" in self.name else "check the path"
                raise NotFoundError(f"{self.name} does not exist; {remedy}.") from None

    def files(self) -> list[str]:
        """The files below this folder, hidden ones apart, with numbers in their names in numeric order."""
        paths = self.fs.find(self.path) if self.remote else _walk(self.path)
        found = [path for path in paths if not any(part[:1] in "._" for part in self.relative(path).split("/"))]
        return sorted(
            found, key=lambda path: [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]
        )

    def each(self, function: Callable[["Location", str], T], paths: Sequence[str]) -> list[T]:
        """Call a function on each file, with the requests overlapping."""
        with ThreadPoolExecutor(16 if self.remote else 1) as pool:
            return list(pool.map(partial(function, self), paths))

    def relative(self, path: str) -> str:
        return path.removeprefix(self.path).lstrip("/")

    def describe(self, path: str) -> str:
        """A name for one of `files`."""
        return f"{self.name.rstrip('/')}/{self.relative(path)}".rstrip("/")

    def scrub(self, text: str) -> str:
        return scrub(text, self.url, self.options) if self.remote else text

    @contextmanager
    def reading(self, path: str | None = None) -> Iterator[None]:
        """Turn a failure of the store, or of a format's library, into an error that names the file."""
        try:
            yield
        except (DaskseedError, MemoryError):
            raise
        except Exception as error:
            name = self.name if path is None else self.describe(path)
            if isinstance(error, FileNotFoundError):
                raise unseen(name) from None
            cause = self.scrub(str(error)).strip().partition("\n\n")[0]
            raise StoreError(f"cannot read {name}: {type(error).__name__}: {cause}") from (
                None if self.remote else error
            )
