"""An output on a local or shared disk. It is written beside its place, and renamed."""

import ctypes
import glob
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from daskseed.errors import NotFoundError, StoreError
from daskseed.files.draft import MARKER, STAGE_SUFFIX, Draft, Place
from daskseed.files.kinds import Existing
from daskseed.files.location import Location
from daskseed.files.owners import is_abandoned, owner_tag

_OLD = "replaced"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def real_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


class OnDisk:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._path = real_path(location.url)

    def check_writable(self) -> None:
        folder = self._path.parent
        if not folder.is_dir():
            raise NotFoundError(f"the folder {folder} does not exist; create it, or choose another output.")
        if not os.access(folder, os.W_OK):
            raise StoreError(f"the folder {folder} is not writable; choose another output.")

    def overlaps(self, name: str) -> bool:
        if "://" in name:
            return False
        real = real_path(name)
        is_nested = real.is_relative_to(self._path) or self._path.is_relative_to(real)
        is_matched = glob.has_magic(name) and self._path.match(str(real))
        return is_nested or is_matched or (self.exists() and os.path.exists(real) and real.samefile(self._path))

    def exists(self) -> bool:
        return self._path.exists()

    def existing(self) -> Existing:
        files = []
        for folder, folders, names in os.walk(self._path):
            links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
            files += [Path(folder, name).relative_to(self._path).as_posix() for name in names + links]
        return Existing(self._path.is_dir(), sorted(files), lambda name: open(self._path / name, "rb"))

    def clear_abandoned(self) -> None:
        """A draft can be as large as the data."""
        prefix = f".{self._path.name}."
        for stage in self._path.parent.glob(f"{glob.escape(prefix)}*"):
            if is_abandoned(stage.name, prefix, STAGE_SUFFIX):
                self._clear(stage)

    @contextmanager
    def staging(self, name: str) -> Iterator[Draft]:
        """A hidden place beside the output, on the same disk, so that a rename can finish the job."""
        stage = self._path.with_name(f".{self._path.name}.{owner_tag()}{STAGE_SUFFIX}")
        stage.mkdir()
        try:
            # Workers may run as another user.
            shutil.copymode(self._path.parent, stage)
            (stage / MARKER).touch()
            yield Draft(stage / name, Place(self._location, str(stage), name))
        finally:
            self._clear(stage)

    def commit(self, draft: Draft, check: Callable[[], None], is_conditional: bool) -> None:
        _flush(draft.path)
        with _locked(self._path.parent):
            check()
            if not self.exists() or (self._path.is_file() and draft.path.is_file()):
                draft.path.replace(self._path)
            elif not _exchange(draft.path, self._path):  # a rename cannot replace a folder
                self._path.rename(draft.path.parent / _OLD)
                draft.path.replace(self._path)

    def _clear(self, stage: Path) -> None:
        """Remove a stage. An old output that had stepped aside, and has no successor, goes back."""
        if (stage / _OLD).exists() and not self.exists():
            (stage / _OLD).rename(self._path)
        with suppress(OSError):
            (stage / MARKER).unlink()
        shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep other commits in a folder waiting, where the system can: not on Windows, nor on every network disk."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def _flush(path: Path) -> None:
    """Force files to the disk, so that a power cut cannot leave a renamed output without its bytes."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with open(file, "r+b") as handle:
                os.fsync(handle.fileno())


def _exchange(a: Path, b: Path) -> bool:
    """Swap two paths in one step, where the system can: Linux, on a local disk."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return rename is not None and rename(_AT_FDCWD, bytes(a), _AT_FDCWD, bytes(b), _RENAME_EXCHANGE) == 0
