"""Outputs that appear whole or not at all."""

import ctypes
import glob
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from daskseed.errors import ArgumentError, DaskseedError, NotFoundError, OutputExistsError, StoreError

_STORE_MARKS = ("zarr.json", ".zarray", ".zgroup", "part-00000000000000000000.parquet")
_OLD = "replaced"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_output(path: str | os.PathLike[str], overwrite: bool, source: str = "") -> Path:
    """Refuse, before any work, an output that could not be written or that would destroy something."""
    if "://" in os.fspath(path):
        raise ArgumentError("an output must be a local path, where it can be renamed into place; upload it afterwards.")
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise NotFoundError(f"the folder {target.parent} does not exist; create it, or choose another output.")
    if not os.access(target.parent, os.W_OK):
        raise StoreError(f"the folder {target.parent} is not writable; choose another output.")
    if source and "://" not in source:
        data = Path(source).expanduser().resolve()
        if data.is_relative_to(target) or target.is_relative_to(data):
            raise ArgumentError(f"the output {path} would replace or change the input {source}; choose another output.")
    _clear_abandoned(target)
    if target.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists; choose another output, or pass overwrite=True to replace it.")
    if target.is_dir() and any(target.iterdir()) and not any((target / mark).exists() for mark in _STORE_MARKS):
        raise OutputExistsError(f"{path} is a folder of other files, which is never replaced; choose another output.")
    return target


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


def _clear(stage: Path, target: Path) -> None:
    """Remove a stage. An old output that had stepped aside, and has no successor, goes back."""
    if (stage / _OLD).exists() and not target.exists():
        (stage / _OLD).rename(target)
    shutil.rmtree(stage, ignore_errors=True)


def _prefix(target: Path) -> str:
    return f".{target.name}.{platform.node()}."


def _clear_abandoned(target: Path) -> None:
    """Clear the stages of processes on this machine that were killed; a draft can be as large as the data."""
    for stage in target.parent.glob(f"{glob.escape(_prefix(target))}*.*.partial"):
        process = stage.name.removeprefix(_prefix(target)).partition(".")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            _clear(stage, target)


@contextmanager
def staged(path: str | os.PathLike[str], overwrite: bool, source: str = "") -> Iterator[Path]:
    """Yield a hidden place beside `path` to write a file or folder, and rename it once it is complete."""
    target = check_output(path, overwrite, source)
    try:
        stage = Path(tempfile.mkdtemp(".partial", f"{_prefix(target)}{os.getpid()}.", target.parent))
        draft = stage / f"draft{target.suffix}"
        try:
            # Workers may run as another user, and mkdtemp admits only this one.
            shutil.copymode(target.parent, stage)
            yield draft
            _flush(draft)
            check_output(path, overwrite)
            if not target.exists() or (target.is_file() and draft.is_file()):
                draft.replace(target)
            elif not _exchange(draft, target):  # a rename cannot replace a folder
                target.rename(stage / _OLD)
                draft.replace(target)
        finally:
            _clear(stage, target)
    except OSError as error:
        if isinstance(error, DaskseedError):
            raise
        raise StoreError(f"cannot write {path}: {error.strerror or error}; it has been left as it was.") from error
