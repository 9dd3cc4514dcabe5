"""One writer at a time for an output at a URL. A writer takes a *claim* by a conditional PUT, and it lapses."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from daskseed.errors import OutputExistsError
from daskseed.files.location import Location
from daskseed.files.owners import is_abandoned, owner_tag, process_of

_LEASE_SECONDS = 600
_held: set[str] = set()
"""The tags of the claims that this process is working under."""


class Claim:
    """Its object also holds the owner's *journal*, by which `settle` finishes or undoes the owner's commit."""

    def __init__(self, location: Location, path: str, settle: Callable[[dict[str, Any]], None]) -> None:
        self._location = location
        self._path = path
        self._settle = settle
        self._tag = owner_tag()
        self.journal: dict[str, Any] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        """Take the claim, or refuse. `release` gives it up; if that is never reached, it lapses."""
        self.clear_lapsed()
        _held.add(self._tag)
        try:
            # A request that is sent again can find its own object.
            with suppress(FileExistsError):
                self._write("create")
            self._check_own()
            yield
        finally:
            _held.discard(self._tag)

    def renew(self) -> None:
        """Save the journal, and extend the lease. Raises if the claim has passed to another writer."""
        self._check_own()
        self._write("overwrite")

    def release(self) -> None:
        self._check_own()
        self._settle(self.journal)
        self._location.fs.rm_file(self._path)

    def clear_lapsed(self) -> None:
        found = self._read()
        if found is None or not _has_lapsed(found):
            return
        # Only one writer may inherit it, so that is claimed in turn.
        heir = Claim(self._location, f"{self._path}.{found['owner'][-8:]}", lambda journal: None)
        with heir.held():
            if self._read() == found:
                self._settle(found["journal"])
                self._location.fs.rm_file(self._path)
            heir.release()

    def _check_own(self) -> None:
        found = self._read()
        if found is None or found["owner"] != self._tag:
            raise OutputExistsError(f"another job is writing {self._location.name}; wait for it to end.")

    def _write(self, mode: str) -> None:
        content = {"owner": self._tag, "until": time.time() + _LEASE_SECONDS, "journal": self.journal}
        self._location.fs.pipe_file(self._path, json.dumps(content).encode(), mode=mode)

    def _read(self) -> dict[str, Any] | None:
        try:
            content: dict[str, Any] = json.loads(self._location.fs.cat_file(self._path))
        except FileNotFoundError:
            return None
        # 0.2.0 wrote the journal alone.
        return content if "owner" in content else {"owner": "unknown", "until": 0, "journal": content}


def _has_lapsed(claim: dict[str, Any]) -> bool:
    owner = claim["owner"]
    is_given_up = process_of(owner) == os.getpid() and owner not in _held
    return bool(is_given_up or is_abandoned(owner) or claim["until"] < time.time())
