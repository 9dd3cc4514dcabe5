"""Comparing and listing the names of columns, variables and arrays."""

from collections.abc import Sequence

from daskseed.errors import ArgumentError, DataError

_LONGEST_NAME = 120


def folded(name: str) -> str:
    """A name without its letter case and outer spaces, in which users' files differ."""
    return name.strip().casefold()


def positions(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Where each wanted name is: exactly, or else in another letter case. None if it is absent or not unique."""
    exact: dict[str, int | None] = {}
    loose: dict[str, int | None] = {}
    for i, name in enumerate(names):
        exact[name] = None if name in exact else i
        loose[folded(name)] = None if folded(name) in loose else i
    return [exact.get(name, loose.get(folded(name))) for name in wanted]


def listing(names: Sequence[object], most: int = 12) -> str:
    """Names for an error message."""
    shown = ", ".join(
        text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}…" for text in map(repr, names[:most])
    )
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def choose_component(names: Sequence[str], component: str | None, where: str) -> str:
    """The array that is meant, among those of a group or file."""
    if not names:
        raise DataError(f"{where} holds no array; check the path.")
    if component is None:
        if len(names) == 1:
            return names[0]
        raise ArgumentError(f"{where} holds several arrays: {listing(names)}; choose one with component=.")
    if component.strip("/") not in names:
        raise ArgumentError(f"component={component!r} is not in {where}; choose one of {listing(names)}.")
    return component.strip("/")
