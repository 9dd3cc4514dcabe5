"""A path or URL, and the files at it."""

import glob
import os
import re
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import fsspec

from daskseed.errors import ArgumentError, DaskseedError, StoreError, unseen, without_keys
from daskseed.extras import missing_extra
from daskseed.files.secrets import check_url, scrub

T = TypeVar("T")

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
REQUESTS_AT_ONCE = 16
# By default s3fs believes listings that it remembers, and asks for an object's size before it fetches it.
_S3_DEFAULTS = {"use_listings_cache": False, "max_concurrency": 1}
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "memory")

DEFAULT_STORAGE: ContextVar[Mapping[str, Any] | None] = ContextVar("storage options", default=None)
"""The options of every URL that is given none. A command sets them."""


def input_names(*names: Any) -> list[str]:
    """The paths, and the URLs without their keys, that these name; of a chain such as zip://::file://, its end."""
    parts = [os.fspath(name).rpartition("::")[2] for name in names if isinstance(name, str | os.PathLike)]
    return [without_keys(re.sub("^(file|local)://", "", part)) for part in parts]


class Location:
    """Where data is stored. Local paths are made absolute, because workers may start elsewhere."""

    def __init__(self, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> None:
        text = os.fspath(path)
        self.remote = "://" in text and not text.startswith("file://")
        if storage_options and not self.remote:
            raise ArgumentError(f"storage_options applies to URLs, but {text} is a local path; leave it out.")
        if self.remote:
            check_url(text)
            storage_options = DEFAULT_STORAGE.get() if storage_options is None else storage_options
        self.url = text if self.remote else os.path.abspath(os.path.expanduser(text.removeprefix("file://")))
        self.name = without_keys(text)
        self.token = uuid.uuid4().hex  # what is cached for one opening serves no other
        self.is_object_store = self.remote and text.partition("://")[0] in _OBJECT_STORES
        self.is_s3 = text.startswith(("s3://", "s3a://"))
        self.options = (_S3_DEFAULTS if self.is_s3 else {}) | dict(storage_options or {})

    @staticmethod
    def of(path: "str | os.PathLike[str] | Location") -> "Location":
        return path if isinstance(path, Location) else Location(path)

    def url_of_match(self, path: str) -> str:
        """For a path that this pattern matches. Only the part from the first wildcard on is replaced, so keys stay."""
        fixed = re.split(r"[*?\[]", self.path)[0]
        return self.url.removesuffix(self.path.removeprefix(fixed)) + path.removeprefix(fixed)

    def has(self, path: str) -> bool:
        """Whether a file of this file system exists. fsspec's own test would take a failed request for a no."""
        try:
            return bool(self.fs.info(path)["type"] == "file")
        except FileNotFoundError:
            return False

    def remove_folder(self, path: str) -> None:
        """Remove a folder of this file system, with all that it holds."""
        if not (self.remote and glob.has_magic(path)):
            self.fs.rm(path, recursive=True)
            return
        # fsspec would take the path for a pattern.
        for found, details in sorted(self.fs.find(path, withdirs=not self.is_object_store, detail=True).items())[::-1]:
            (self.fs.rmdir if details["type"] == "directory" else self.fs.rm_file)(found)

    def __repr__(self) -> str:
        return self.name

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_opened"}

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        if not self.remote:
            return fsspec.filesystem("file"), self.url
        if self.is_s3:
            try:
                fsspec.get_filesystem_class("s3")
            except ImportError:
                raise missing_extra("s3fs", "s3") from None
        with self.reading():
            fs, path = fsspec.core.url_to_fs(self.url, **self.options)
        return fs, path

    @property
    def fs(self) -> Any:
        return self._opened[0]

    @property
    def path(self) -> str:
        return self._opened[1]

    def scrub(self, text: str) -> str:
        return scrub(text, self.url, self.options) if self.remote else text

    @contextmanager
    def reading(self, name: str | None = None) -> Iterator[None]:
        """Turn a failure of the store, or of a format's library, into an error that names the file."""
        try:
            yield
        except (DaskseedError, MemoryError):
            raise
        except FileNotFoundError:
            raise unseen(name or self.name) from None
        except Exception as error:
            if _is_our_bug(error):
                raise
            cause = self.scrub(str(error)).strip().partition("\n\n")[0]
            # A remote library's own error may hold a key.
            chained = None if self.remote else error
            raise StoreError(f"cannot read {name or self.name}: {type(error).__name__}: {cause}") from chained


def _is_our_bug(error: Exception) -> bool:
    """Whether daskseed's own code raised it. Built-in functions have no frame, and raise these kinds for bad files."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_code.co_filename.startswith(_PACKAGE) and not isinstance(error, OSError | UnicodeError | EOFError)


@dataclass(frozen=True)
class File:
    """One file at a location."""

    location: Location = field(compare=False)
    path: str = field(repr=False)  # as the file system knows it, so perhaps with a key
    name: str  # for messages
    size: int
    version: Any  # its time or ETag

    @property
    def remote(self) -> bool:
        return self.location.remote

    @property
    def real_name(self) -> str:
        """The same for a file and a link to it."""
        return without_keys(self.path) if self.remote else os.path.realpath(self.path)

    def reading(self) -> AbstractContextManager[None]:
        return self.location.reading(self.name)

    def open(self, mode: str = "rb", **options: Any) -> Any:
        # Knowing the size saves a request.
        size = {"size": self.size} if self.location.fs.async_impl and self.size else {}
        return self.location.fs.open(self.path, mode, **size, **options)

    def read(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        with self.reading():
            return bytes(self.location.fs.cat_file(self.path, start=start, end=stop)) if start < stop else b""


def for_each(function: Callable[[File], T], files: Sequence[File]) -> list[T]:
    """Call a function on each file, with the requests overlapping."""
    if not any(file.remote for file in files):
        return list(map(function, files))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, files))
