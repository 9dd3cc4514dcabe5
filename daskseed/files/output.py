"""Outputs that appear whole or not at all, and that never replace an input or someone else's files."""

import ctypes
import glob
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from daskseed.errors import ArgumentError, DaskseedError, NotFoundError, OutputExistsError, StoreError, unseen
from daskseed.files.kinds import Existing, Kind

_OLD = "replaced"
_MARKER = "in-use"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


@dataclass(frozen=True)
class Draft:
    """The hidden place where an output is written. Tasks carry it, and write inside `writing`."""

    path: Path

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Guard a task's write against a disk that is not shared, and against a driver that has given up."""
        marker = self.path.parent / _MARKER
        # A worker that lacks the folder would make it on its own disk, and the output would lack a part.
        if not marker.exists():
            raise unseen(f"the output's draft, {self.path}")
        try:
            yield
        finally:
            # The driver removes the marker first, so a write that raced with its clean-up is seen here.
            if not marker.exists():
                shutil.rmtree(self.path.parent, ignore_errors=True)


class Output:
    """A file or folder to be written. Making one refuses, before any work, what would fail or destroy something.

    Write inside ``with output.drafting() as draft``, and end that block with `commit`. Leaving it
    in any other way discards the draft.
    """

    def __init__(self, path: str | os.PathLike[str], kind: Kind, overwrite: bool, inputs: Iterable[str] = ()) -> None:
        self.name = os.fspath(path)
        self.kind = kind
        self._overwrite = overwrite
        if "://" in self.name:
            raise ArgumentError(
                "an output must be a local path, where it can be renamed into place; upload it afterwards."
            )
        with self._explaining():
            self.target = real_path(self.name)
            self._check_folder()
            self.protect(inputs)
            clear_abandoned(self.target)
            self._check_replaceable()

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    def protect(self, inputs: Iterable[str]) -> None:
        """Refuse to write over, into or around any of these local files and folders, by whatever name."""
        exists = self.target.exists()
        for name in inputs:
            real = real_path(name)
            nested = real.is_relative_to(self.target) or self.target.is_relative_to(real)
            is_matched = glob.has_magic(name) and self.target.match(str(real))
            if nested or is_matched or (exists and os.path.exists(real) and real.samefile(self.target)):
                raise ArgumentError(
                    f"the output {self.name} would replace or change the input {name}; choose another output."
                )

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        """A hidden place beside the output, on the same disk, so that a rename can finish the job."""
        with self._explaining():
            stage = Path(tempfile.mkdtemp(".partial", f"{_prefix(self.target)}{os.getpid()}.", self.target.parent))
            try:
                # Workers may run as another user, and mkdtemp admits only this one.
                shutil.copymode(self.target.parent, stage)
                (stage / _MARKER).touch()
                yield Draft(stage / f"draft{self.suffix}")
            finally:
                _clear(stage, self.target)

    def commit(self, draft: Draft) -> None:
        """Put a complete draft in the output's place."""
        _flush(draft.path)
        self._check_replaceable()
        if not self.target.exists() or (self.target.is_file() and draft.path.is_file()):
            draft.path.replace(self.target)
        elif not _exchange(draft.path, self.target):  # a rename cannot replace a folder
            self.target.rename(draft.path.parent / _OLD)
            draft.path.replace(self.target)

    def _check_folder(self) -> None:
        folder = self.target.parent
        if not folder.is_dir():
            raise NotFoundError(f"the folder {folder} does not exist; create it, or choose another output.")
        if not os.access(folder, os.W_OK):
            raise StoreError(f"the folder {folder} is not writable; choose another output.")

    def _check_replaceable(self) -> None:
        if not self.target.exists():
            return
        if not self._overwrite:
            raise OutputExistsError(f"{self.name} exists; choose another output, or pass overwrite=True to replace it.")
        if objection := self.kind.objection(_existing(self.target)):
            raise OutputExistsError(f"{self.name} {objection}, so it is never replaced; choose another output.")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except DaskseedError:
            raise
        except OSError as error:
            cause = error.strerror or error
            raise StoreError(f"cannot write {self.name}: {cause}; it has been left as it was.") from error


def real_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _prefix(target: Path) -> str:
    return f".{target.name}.{platform.node()}."


def _clear(stage: Path, target: Path) -> None:
    """Remove a stage. An old output that had stepped aside, and has no successor, goes back."""
    if (stage / _OLD).exists() and not target.exists():
        (stage / _OLD).rename(target)
    with suppress(OSError):
        (stage / _MARKER).unlink()
    shutil.rmtree(stage, ignore_errors=True)


def clear_abandoned(target: Path) -> None:
    """Clear the stages of processes on this machine that were killed; a draft can be as large as the data."""
    for stage in target.parent.glob(f"{glob.escape(_prefix(target))}*.*.partial"):
        process = stage.name.removeprefix(_prefix(target)).partition(".")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            _clear(stage, target)


def _existing(target: Path) -> Existing:
    files = []
    for folder, folders, names in os.walk(target):
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        files += [Path(folder, name).relative_to(target).as_posix() for name in names + links]
    return Existing(target.is_dir(), sorted(files), lambda name: open(target / name, "rb"))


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
