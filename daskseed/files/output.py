"""Outputs that appear whole or not at all, and that never replace an input or someone else's files."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath

from daskseed.errors import ArgumentError, OutputExistsError
from daskseed.files.draft import Draft, explaining
from daskseed.files.kinds import PLAIN, Kind
from daskseed.files.location import Location
from daskseed.files.on_disk import OnDisk
from daskseed.files.remote import Remote


class Output:
    """A file or folder to be written. Making one refuses, before any work, what would fail or destroy something.

    Write inside ``with output.drafting() as draft``, and end that block with `commit`. Leaving it
    in any other way discards the draft.
    """

    def __init__(
        self, path: str | os.PathLike[str] | Location, kind: Kind, overwrite: bool, inputs: Iterable[str] = ()
    ) -> None:
        self.location = Location.of(path)
        self.name = self.location.name
        self.kind = kind
        self._overwrite = overwrite
        with explaining(self.location):
            self._target = _target(self.location)
            self._target.check_writable()
            self.protect(inputs)
            self._target.clear_abandoned()
            self._check_replaceable()

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    def overlaps(self, name: str) -> bool:
        return self._target.overlaps(name)

    def protect(self, inputs: Iterable[str]) -> None:
        """Refuse to write over, into or around any of these files and folders, by whatever name."""
        for name in filter(self.overlaps, inputs):
            raise ArgumentError(
                f"the output {self.name} would replace or change the input {name}; choose another output."
            )

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        with explaining(self.location), self._target.staging(f"draft{self.suffix}") as draft:
            yield draft

    def commit(self, draft: Draft, condition: Callable[[], None] | None = None) -> None:
        """Put a complete draft in the output's place, unless the `condition` raises just before."""

        def check() -> None:
            self._check_replaceable()
            if condition:
                condition()

        self._target.commit(draft, check, is_conditional=condition is not None)

    def _check_replaceable(self) -> None:
        if not self._target.exists():
            return
        if not self._overwrite:
            raise OutputExistsError(f"{self.name} exists; choose another output, or pass overwrite=True to replace it.")
        if objection := self.kind.objection(self._target.existing()):
            raise OutputExistsError(f"{self.name} {objection}, so it is never replaced; choose another output.")


def plain_output(path: str, suffixes: Sequence[str], overwrite: bool, inputs: Iterable[str]) -> Output:
    """A file in someone else's format, which its ending chooses."""
    output = Output(path, PLAIN, overwrite, inputs)
    if output.suffix not in suffixes:
        raise ArgumentError(f"cannot tell a format from the output's name, {path}; end it in {' or '.join(suffixes)}.")
    return output


def _target(location: Location) -> OnDisk | Remote:
    return Remote(location) if location.remote else OnDisk(location)


def is_written(location: Location) -> bool:
    """Whether an output is there, once what a killed process left of it has been cleared."""
    with explaining(location):
        target = _target(location)
        target.clear_abandoned()
        return target.exists()
