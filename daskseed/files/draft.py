"""The hidden place where an output is written before it is committed."""

import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from daskseed.errors import DaskseedError, StoreError, unseen
from daskseed.files.location import Location

MARKER = "in-use"
STAGE_SUFFIX = ".partial"
# The libraries of object stores raise errors of their own for failed requests.
_STORE_LIBRARIES = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "google", "azure", "paramiko")


@dataclass(frozen=True)
class Place:
    """A file or folder in an output's stage, on a disk or in an object store. Tasks carry it."""

    location: Location
    stage: str  # as the file system knows it
    name: str

    @property
    def path(self) -> str:
        return f"{self.stage}/{self.name}"

    def __truediv__(self, name: str) -> "Place":
        return replace(self, name=f"{self.name}/{name}")

    def make_folder(self) -> "Place":
        """In an object store, a folder is only a prefix."""
        if not self.location.is_object_store:
            self.location.fs.makedirs(self.path, exist_ok=True)
        return self

    def open(self, mode: str, **options: Any) -> Any:
        return self.location.fs.open(self.path, mode, **options)

    @contextmanager
    def replacing(self) -> Iterator[Any]:
        """A file to write, which appears whole. A task that runs twice must not cut the first run's file short."""
        aside = self if self.location.is_object_store else replace(self, name=uuid.uuid4().hex)
        with self.writing():
            with aside.open("wb") as file:
                yield file
            if aside is not self:
                self.location.fs.mv(aside.path, self.path)

    def zarr_store(self) -> Any:
        from zarr.storage import FsspecStore

        if not self.location.remote:
            return self.path
        # The stage lies beside the output, whose URL may hold a host or a key that the path lacks.
        before, _, after = self.location.url.rpartition(posixpath.basename(self.location.path.rstrip("/")))
        url = f"{before}{posixpath.basename(self.stage)}/{self.name}{after.lstrip('/')}"
        return FsspecStore.from_url(url, dict(self.location.options))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Guard a task's write against a disk that is not shared, and against a driver that has given up."""
        marker = f"{self.stage}/{MARKER}"
        with explaining(self.location):
            # A worker that lacks the folder would make it on its own disk, and the output would lack a part.
            if not self.location.has(marker):
                raise unseen(f"the output's draft, {self.path}")
            try:
                yield
            finally:
                # The driver removes the marker first, so a write that raced with its clean-up is seen here.
                if not self.location.has(marker):
                    with suppress(OSError):
                        self.location.remove_folder(self.stage)


@dataclass(frozen=True)
class Draft:
    """An output is either a file that the driver writes to `path`, or a `folder` that tasks write to."""

    path: Path
    folder: Place

    @property
    def scratch(self) -> Place:
        """For what tasks write on the way. It is discarded."""
        return replace(self.folder, name="scratch")


@contextmanager
def explaining(output: Location, outcome: str = "it has been left as it was") -> Iterator[None]:
    """Turn a failure of the disk or the store into an error that names the output, and holds no key."""
    try:
        yield
    except DaskseedError:
        raise
    except Exception as error:
        is_of_store = output.remote and type(error).__module__.startswith(_STORE_LIBRARIES)
        if not isinstance(error, OSError) and not is_of_store:
            raise
        cause = output.scrub(str(getattr(error, "strerror", None) or error))
        chained = None if output.remote else error
        raise StoreError(f"cannot write {output.name}: {cause}; {outcome}.") from chained
