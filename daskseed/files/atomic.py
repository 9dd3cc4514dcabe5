"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daskseed.errors import ArgumentError, DaskseedError, NotFoundError, OutputExistsError, StoreError

_STORE_MARKS = ("zarr.json", ".zarray", ".zgroup", "part-00000000000000000000.parquet")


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


@contextmanager
def staged(path: str | os.PathLike[str], overwrite: bool, source: str = "") -> Iterator[Path]:
    """Yield a hidden place beside `path` to write a file or folder, and rename it once it is complete."""
    target = check_output(path, overwrite, source)
    try:
        stage = Path(tempfile.mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
        draft, old = stage / f"draft{target.suffix}", stage / "replaced"
        try:
            # Workers may run as another user, and mkdtemp admits only this one.
            shutil.copymode(target.parent, stage)
            yield draft
            _flush(draft)
            check_output(path, overwrite)
            # A rename cannot replace a folder, so the old one steps aside first.
            if target.is_dir() or (target.exists() and draft.is_dir()):
                target.rename(old)
            draft.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        if isinstance(error, DaskseedError):
            raise
        raise StoreError(f"cannot write {path}: {error.strerror or error}; it has been left as it was.") from error
