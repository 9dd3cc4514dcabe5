"""An output at a URL. An object store has no rename, and can change only one object at a time.

A file, or the only part of a Parquet folder, is put in place by one request. A Zarr store's chunks wait beside
the old ones, under keys with the other of Zarr's two separators, until its metadata is put. Its writer holds a claim
meanwhile, whose journal lets the next writer finish or undo a commit that was cut short.
"""

import fnmatch
import hashlib
import json
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from daskseed.errors import ArgumentError, OutputExistsError
from daskseed.files.claims import Claim
from daskseed.files.draft import MARKER, STAGE_SUFFIX, Draft, Place, explaining
from daskseed.files.kinds import Existing
from daskseed.files.location import REQUESTS_AT_ONCE, Location
from daskseed.files.owners import is_abandoned, owner_tag

_METADATA = "zarr.json"
_CHUNK = re.compile(r"(.*/)?(c(?:/\d+)+)")
_DIGEST_BYTES = 2**16
_COPIES_PER_LEASE = 256
# S3 copies an object in at most 10,000 parts.
_S3_PART_BYTES = 2**30
_UNSURE = "it is either as it was, or the new output whole"


class Remote:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._fs = location.fs
        self._path = location.path.rstrip("/")
        self._parent, self._name = posixpath.split(self._path)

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
        self._claim().clear_lapsed()
        with suppress(FileNotFoundError, PermissionError):
            for stage in self._fs.ls(self._parent, detail=False):
                if is_abandoned(posixpath.basename(stage.rstrip("/")), f".{self._name}.", STAGE_SUFFIX):
                    self._location.remove_folder(stage)

    @contextmanager
    def staging(self, name: str) -> Iterator[Draft]:
        stage = f"{self._parent}/.{self._name}.{owner_tag()}{STAGE_SUFFIX}"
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

    def commit(self, draft: Draft, check: Callable[[], None], is_conditional: bool) -> None:
        """`check` refuses what is there. If the commit `is_conditional`, no other may come between the two."""
        staged = draft.folder.path
        names = [""] if draft.path.is_file() else self._files(staged)
        if _METADATA not in names and not is_conditional:
            check()
            self._put_one(draft, *names)
            return
        claim = self._claim()
        with claim.held():
            try:
                check()
                self._put_store(staged, names, claim) if _METADATA in names else self._put_one(draft, *names)
            except BaseException:
                with suppress(Exception):
                    claim.release()
                raise
            with explaining(self._location, "the new output is in place, and the next write will tidy up"):
                claim.release()

    def _put_one(self, draft: Draft, name: str) -> None:
        old = self._files(self._path)
        if set(old) - {name}:
            raise OutputExistsError(
                f"{self._location.name} has other parts, which cannot be replaced in one step; remove it first."
            )
        self._make_folder_for(self._at(name))
        if not name and not self._location.is_object_store:  # where only a rename takes one step
            self._fs.put_file(str(draft.path), draft.folder.path)
        with explaining(self._location, _UNSURE):
            if not name and self._location.is_object_store:
                self._fs.put_file(str(draft.path), self._path, mode="overwrite" if old else "create")
            else:
                self._copy(posixpath.join(draft.folder.path, name).rstrip("/"), name)

    def _put_store(self, staged: str, names: Sequence[str], claim: Claim) -> None:
        old = self._files(self._path)
        copies, documents = self._beside(old, staged, names)
        metadata = documents.pop(_METADATA)
        # The root must change, or a commit that was cut short would look finished.
        if _METADATA in old and _digest(self._fs.cat_file(self._at(_METADATA))) == _digest(metadata):
            metadata += b"\n"
        claim.journal = {
            "decider": _METADATA,
            "digest": _digest(metadata),
            "added": sorted(set(copies.values()).difference(old)),
            "stale": sorted(set(old) - {*copies.values(), *documents, _METADATA}),
            "documents": {name: document.hex() for name, document in documents.items()},
        }
        chunks = list(copies)
        for start in range(0, len(chunks), _COPIES_PER_LEASE):
            claim.renew()
            some = chunks[start : start + _COPIES_PER_LEASE]
            self._each(lambda name: self._copy(f"{staged}/{name}", copies[name]), some)
        claim.renew()
        self._make_folder_for(self._at(_METADATA))
        with explaining(self._location, _UNSURE):
            self._fs.pipe_file(self._at(_METADATA), metadata)

    def _claim(self) -> Claim:
        return Claim(self._location, f"{self._parent}/.{self._name}.commit", self._settle)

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

    def _settle(self, journal: Mapping[str, Any]) -> None:
        """Finish the commit in a journal if its deciding object is in place, and else undo it."""
        if not journal:
            return
        decider = self._at(journal["decider"])
        is_decided = self._location.has(decider) and _digest(self._fs.cat_file(decider)) == journal["digest"]
        for name, document in journal["documents"].items() if is_decided else ():
            self._make_folder_for(self._at(name))
            self._fs.pipe_file(self._at(name), bytes.fromhex(document))
        unwanted = set(journal["stale" if is_decided else "added"]).intersection(self._files(self._path))
        self._each(lambda name: self._fs.rm_file(self._at(name)), sorted(unwanted))

    def _at(self, name: str) -> str:
        return posixpath.join(self._path, name).rstrip("/")

    def _files(self, path: str) -> list[str]:
        """The files below a folder, or "" for a file."""
        self._fs.invalidate_cache()
        found = [name for name in self._fs.find(path) if name == path or name.startswith(f"{path}/")]
        # Consoles show an empty object that ends in a slash as a folder.
        return sorted(name[len(path) + 1 :] for name in found if not name.endswith("/"))

    def _copy(self, source: str, name: str) -> None:
        target = self._at(name)
        self._make_folder_for(target)
        if not self._location.is_object_store:
            self._fs.mv(source, target)
        elif self._location.is_s3:
            self._fs.cp_file(source, target, block=_S3_PART_BYTES)
        elif self._location.url.startswith(("abfs", "az")):  # Azure's own copy returns before it is done
            with tempfile.NamedTemporaryFile() as file:
                self._fs.get_file(source, file.name)
                self._fs.put_file(file.name, target)
        else:
            self._fs.cp_file(source, target)

    def _make_folder_for(self, path: str) -> None:
        if not self._location.is_object_store:
            self._fs.makedirs(posixpath.dirname(path), exist_ok=True)

    def _each(self, request: Callable[[str], object], names: Sequence[str]) -> None:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE if self._location.is_object_store else 1) as pool:
            list(pool.map(request, names))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content[-_DIGEST_BYTES:]).hexdigest()
