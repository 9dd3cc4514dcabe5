"""Where the shards are kept between steps, as the solver sees it. The engine has the shelves themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np

Part: TypeAlias = dict[str, Any]
"""Named arrays. The points among them may be `Picked`."""


@dataclass(frozen=True, eq=False)
class Kept:
    """A part on a shelf, or a span of its rows. A task that is given one gets the part itself."""

    handle: Any
    span: slice | None = None

    def rows(self, start: int, stop: int) -> "Kept":
        return replace(self, span=slice(start, stop))


class Shelf(Protocol):
    """Runs tasks, and keeps their results where later tasks can have them: in memory, on disk, or with the workers."""

    def share(self, part: Part) -> Kept:
        """Keep a part that the driver has made."""

    def run(
        self,
        title: str,
        function: Callable[..., tuple[Part | None, Any]],
        calls: Sequence[tuple[Any, ...]],
        merge: Callable[[Sequence[Any]], Any] | None = None,
    ) -> tuple[list[Kept], Any]:
        """Call a function with each tuple of arguments. It returns a part to keep, and a report for the driver.

        The result is the kept parts and the list of the reports, or with `merge` their merger in a fixed order.
        """

    def drop(self, kept: Sequence[Kept]) -> None:
        """Free parts that no task will be given again."""


@dataclass(frozen=True, eq=False)
class Picked:
    """Some rows of an array in memory, which are not copied until a task works on them."""

    take: Callable[[np.ndarray], np.ndarray]  # gives some of the array's rows as points
    picks: np.ndarray
    array: np.ndarray | None = None  # if its rows are points as they are, so that kernels can work on it

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, index: Any) -> "Picked":
        return replace(self, picks=self.picks[index])


Points: TypeAlias = np.ndarray | Picked


def in_place(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """An array, and the rows of it that are the points."""
    if isinstance(points, Picked) and points.array is not None:
        return points.array, points.picks
    return as_array(points), np.arange(len(points))


def as_array(points: Points) -> np.ndarray:
    return points.take(points.picks) if isinstance(points, Picked) else np.asarray(points)


def joined(parts: Sequence[Part]) -> Part:
    """The rows of some parts, one part after another."""

    def join(arrays: Sequence[Any]) -> Any:
        if isinstance(arrays[0], Picked):
            return replace(arrays[0], picks=np.concatenate([each.picks for each in arrays]))
        return np.concatenate(arrays)

    return {name: join([part[name] for part in parts]) for name in parts[0]}
