"""The hidden place where an output is written before it is committed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from daskseed.errors import DaskseedError, StoreError, unseen
from daskseed.files.location import Location

MARKER = "in-use"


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

    def open(self, mode: str) -> Any:
        return self.location.fs.open(self.path, mode)

    def zarr_store(self) -> Any:
        from zarr.storage import FsspecStore

        if not self.location.remote:
            return self.path
        return FsspecStore.from_url(self.location.fs.unstrip_protocol(self.path), dict(self.location.options))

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
def explaining(output: Location) -> Iterator[None]:
    """Turn a failure of the disk or the store into an error that names the output, and holds no key."""
    try:
        yield
    except DaskseedError:
        raise
    except Exception as error:
        # The libraries of object stores raise errors of their own for failed requests.
        if not isinstance(error, OSError) and not (output.remote and "boto" in type(error).__module__):
            raise
        cause = output.scrub(str(getattr(error, "strerror", None) or error))
        chained = None if output.remote else error
        raise StoreError(f"cannot write {output.name}: {cause}; it has been left as it was.") from chained
