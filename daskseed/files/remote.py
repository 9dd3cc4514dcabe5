"""An output at a URL. An object store has no rename, and can change only one object at a time.

So every output has one object that *decides* what readers see, which is put in place in one step: the file
itself, the only part of a Parquet folder, or a Zarr store's metadata. A new Zarr store's chunks wait beside
the old ones until then, since their keys have the other of Zarr's two separators. A *journal* lets the next
writer finish or undo a commit that was cut short.
"""

import fnmatch
import hashlib
import json
import os
import posixpath
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from daskseed.errors import ArgumentError
from daskseed.files.draft import MARKER, Draft, Place
from daskseed.files.kinds import Existing
from daskseed.files.location import REQUESTS_AT_ONCE, Location
from daskseed.files.on_disk import is_abandoned, stage_prefix

_METADATA = "zarr.json"
_CHUNK = re.compile(r"(.*/)?(c(?:/\d+)+)")
_DIGEST_BYTES = 2**16


class Remote:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._fs = location.fs
        self._path = location.path.rstrip("/")
        self._parent, self._name = posixpath.split(self._path)
        self._journal = f"{self._parent}/.{self._name}.commit"

    def check_writable(self) -> None:
        if self._location.url.startswith("http") or not self._parent:
            raise ArgumentError(
                f"{self._location.name} cannot be written; name a path in a bucket, such as s3://bucket/labels.zarr."
            )
        with self.staging("probe"):
            pass

    def overlaps(self, name: str) -> bool:
        own, other = (re.sub(r"^\w+://", "", url).rstrip("/") + "/" for url in (self._location.name, name))
        is_nested = own.startswith(other) or other.startswith(own)
        return "://" in name and (is_nested or fnmatch.fnmatchcase(own, other))

    def exists(self) -> bool:
        return bool(self._files(self._path))

    def existing(self) -> Existing:
        files = self._files(self._path)
        is_folder = files != [""]
        return Existing(is_folder, files if is_folder else [], lambda name: self._fs.open(self._at(name), "rb"))

    def clear_abandoned(self) -> None:
        self._settle()
        with suppress(FileNotFoundError, PermissionError):
            for stage in self._fs.ls(self._parent, detail=False):
                if is_abandoned(posixpath.basename(stage.rstrip("/")), self._name):
                    self._location.remove_folder(stage)

    @contextmanager
    def staging(self, name: str) -> Iterator[Draft]:
        stage = f"{self._parent}/{stage_prefix(self._name)}{os.getpid()}.{uuid.uuid4().hex[:8]}.partial"
        try:
            self._make_folder_for(f"{stage}/{MARKER}")
            self._fs.pipe_file(f"{stage}/{MARKER}", b"")
            with tempfile.TemporaryDirectory(prefix="daskseed-") as folder:
                yield Draft(Path(folder, name), Place(self._location, stage, name))
        finally:
            # The store may be what has failed. The next write from this machine clears what is left.
            with suppress(Exception):
                self._fs.rm_file(f"{stage}/{MARKER}")
            with suppress(Exception):
                self._location.remove_folder(stage)

    def commit(self, draft: Draft, check: Callable[[], None]) -> None:
        staged = draft.folder.path
        if draft.path.is_file():
            self._fs.put_file(str(draft.path), staged)
        check()
        old = self._files(self._path)
        copies = {name: name for name in self._files(staged)}
        documents: dict[str, bytes] = {}
        if _METADATA in copies:
            copies, documents = self._beside(old, staged, list(copies))
            decider = _METADATA
            content = documents.pop(decider)
        else:
            (decider,) = copies.values()
            content = self._tail(posixpath.join(staged, copies.pop(decider)).rstrip("/"))
        new = {*copies.values(), *documents, decider}
        journal = {
            "decider": decider,
            "digest": _digest(content),
            "added": sorted(set(copies.values()).difference(old)),
            "stale": sorted(set(old) - new),
            "documents": {name: document.hex() for name, document in documents.items()},
        }
        try:
            self._fs.pipe_file(self._journal, json.dumps(journal).encode())
            self._each(lambda name: self._copy(f"{staged}/{name}", copies[name]), list(copies))
            self._make_folder_for(self._at(decider))
            if decider == _METADATA:
                self._fs.pipe_file(self._at(decider), content)
            else:
                self._copy(posixpath.join(staged, decider).rstrip("/"), decider)
        except BaseException:
            with suppress(Exception):
                self._settle()
            raise
        self._settle_patiently()

    def _beside(self, old: Sequence[str], staged: str, names: Sequence[str]) -> tuple[dict[str, str], dict[str, bytes]]:
        """For a Zarr store: each chunk's key, which no old chunk has; and the other files, changed to match."""
        separator = "." if any(map(_CHUNK.fullmatch, old)) else "/"
        chunks = {name: match for name in names if (match := _CHUNK.fullmatch(name))}
        keys = {name: (match[1] or "") + match[2].replace("/", separator) for name, match in chunks.items()}
        documents = {name: self._fs.cat_file(f"{staged}/{name}") for name in names if name not in chunks}

        def with_separator(entry: dict[str, Any]) -> dict[str, Any]:
            if "chunk_key_encoding" in entry and "codecs" in entry:
                entry["chunk_key_encoding"] = {"name": "default", "configuration": {"separator": separator}}
            return entry

        for name in filter(lambda name: name.endswith(_METADATA), documents):
            documents[name] = json.dumps(json.loads(documents[name], object_hook=with_separator)).encode()
        return keys, documents

    def _settle_patiently(self) -> None:
        """The new output stands, so one failed request should not make the write look failed."""
        try:
            self._settle()
        except Exception:
            self._settle()

    def _settle(self) -> None:
        """Finish the commit in the journal if its deciding object is in place, and else undo it."""
        if not self._location.has(self._journal):
            return
        journal: Mapping[str, Any] = json.loads(self._fs.cat_file(self._journal))
        decider = self._at(journal["decider"])
        is_decided = self._location.has(decider) and _digest(self._tail(decider)) == journal["digest"]
        for name, document in journal["documents"].items() if is_decided else ():
            self._make_folder_for(self._at(name))
            self._fs.pipe_file(self._at(name), bytes.fromhex(document))
        unwanted = set(journal["stale" if is_decided else "added"]).intersection(self._files(self._path))
        self._each(lambda name: self._fs.rm_file(self._at(name)), sorted(unwanted))
        self._fs.rm_file(self._journal)

    def _at(self, name: str) -> str:
        return posixpath.join(self._path, name).rstrip("/")

    def _files(self, path: str) -> list[str]:
        """The files below a folder, or "" for a file."""
        self._fs.invalidate_cache()
        found = [name for name in self._fs.find(path) if name == path or name.startswith(f"{path}/")]
        # Consoles show an empty object that ends in a slash as a folder.
        return sorted(name[len(path) + 1 :] for name in found if not name.endswith("/"))

    def _tail(self, path: str) -> bytes:
        return bytes(self._fs.cat_file(path, start=max(0, self._fs.size(path) - _DIGEST_BYTES)))

    def _copy(self, source: str, name: str) -> None:
        self._make_folder_for(self._at(name))
        if self._location.is_object_store:
            self._fs.cp_file(source, self._at(name))
        else:
            self._fs.mv(source, self._at(name))

    def _make_folder_for(self, path: str) -> None:
        if not self._location.is_object_store:
            self._fs.makedirs(posixpath.dirname(path), exist_ok=True)

    def _each(self, request: Callable[[str], object], names: Sequence[str]) -> None:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE if self._location.is_object_store else 1) as pool:
            list(pool.map(request, names))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content[-_DIGEST_BYTES:]).hexdigest()
