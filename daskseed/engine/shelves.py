"""The shelves that keep a sharded sample between steps: in memory, in scratch files, or with a cluster's workers."""

import operator
import os
import shutil
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.utils import format_bytes

from daskseed.engine.progress import Advance, progress_bar, task_name
from daskseed.engine.scheduler import ClusterScheduler, Scheduler, driver_threads
from daskseed.errors import StoreError, TooLargeError
from daskseed.files.owners import is_abandoned, owner_tag
from daskseed.sharded.shelf import Kept, Part

Merge = Callable[[Sequence[Any]], Any]

_FAN_IN = 4
_ALIGNMENT = 64
_SCRATCH_PREFIX = "daskseed-"
_REMEDY = "set temporary-directory in Dask's configuration to a larger disk, or use a smaller sample_size."


class ShelfLostError(StoreError):
    """A worker cannot get at a part. The work can be done again on a `durable` shelf."""


class TaskShelf(ABC):
    """A `Shelf` whose calls are Dask tasks."""

    def __init__(self, scheduler: Scheduler, progress: bool) -> None:
        self.scheduler = scheduler
        self._progress = progress

    def run(
        self,
        title: str,
        function: Callable[..., tuple[Part | None, Any]],
        calls: Sequence[tuple[Any, ...]],
        merge: Merge | None = None,
    ) -> tuple[list[Kept], Any]:
        graph: dict[Any, Any] = {}
        tasks = [Task(None, function, *(self._argument(value, graph) for value in call)) for call in calls]
        with progress_bar(self._progress, title, len(tasks)) as advance:
            return self.keep(title, self.scheduler, graph, tasks, None, advance, merge)

    def keep(
        self,
        title: str,
        scheduler: Scheduler,
        graph: dict[Any, Any],
        tasks: Sequence[Task],
        leaves: Mapping[Any, int] | None,
        advance: Advance,
        merge: Merge | None = None,
    ) -> tuple[list[Kept], Any]:
        """Compute tasks that each give a part and a report. They refer to `graph`, whose `leaves` count as progress."""
        names = map(task_name, (title, "part", "report"))
        calls, parts, level = (list[Any]((name, i) for i in range(len(tasks))) for name in names)
        merging = task_name(f"merge {title}")
        for task, call, part, report in zip(tasks, calls, parts, level, strict=True):
            graph[call] = Task(call, self._stow(), task)
            graph[part] = Task(part, operator.getitem, TaskRef(call), 0)
            graph[report] = Task(report, operator.getitem, TaskRef(call), 1)
        while merge and len(level) > 1:
            below = level
            level = [(merging, len(below), start) for start in range(0, len(below), _FAN_IN)]
            for key in level:
                graph[key] = Task(key, merge, List(*map(TaskRef, below[key[2] : key[2] + _FAN_IN])))
        root = (task_name("reports"), 0)
        graph[root] = Task(root, merge or list, List(*map(TaskRef, level)))
        handles, reports = self._compute(scheduler, graph, root, parts, leaves or dict.fromkeys(calls, 1), advance)
        return list(map(Kept, handles)), reports

    def _argument(self, value: Any, graph: dict[Any, Any]) -> Any:
        if isinstance(value, list):
            return List(*(self._argument(item, graph) for item in value))
        return self._fetch(value, graph) if isinstance(value, Kept) else DataNode(None, value)

    def _stow(self) -> Callable[[tuple[Part | None, Any]], tuple[Any, Any]]:
        """What a task does with its part and its report."""
        return tuple  # type: ignore[return-value]

    def _compute(
        self, scheduler: Scheduler, graph: Any, root: Any, parts: Sequence[Any], leaves: Any, advance: Advance
    ) -> tuple[Sequence[Any], Any]:
        both = (f"both-{root[0]}", 0)
        graph[both] = Task(both, tuple, List(List(*map(TaskRef, parts)), TaskRef(root)))
        handles, reports = scheduler.compute(graph, both, leaves, advance)
        return handles, reports

    @abstractmethod
    def _fetch(self, kept: Kept, graph: dict[Any, Any]) -> Any:
        """The argument of a task that becomes the part."""

    @abstractmethod
    def share(self, part: Part) -> Kept: ...

    @abstractmethod
    def drop(self, kept: Sequence[Kept]) -> None: ...


def _rows(part: Part, span: slice | None) -> Part:
    return part if span is None else {name: values[span] for name, values in part.items()}


def _copied_rows(part: Part, span: slice) -> Part:
    return {name: values[span].copy() for name, values in part.items()}


class MemoryShelf(TaskShelf):
    """The driver's memory, and its threads."""

    def __init__(self, progress: bool) -> None:
        super().__init__(driver_threads(), progress)

    def share(self, part: Part) -> Kept:
        return Kept(dict(part))

    def drop(self, kept: Sequence[Kept]) -> None:
        for each in kept:
            each.handle.clear()

    def _fetch(self, kept: Kept, graph: dict[Any, Any]) -> Any:
        return DataNode(None, _rows(kept.handle, kept.span))


@contextmanager
def _in_scratch(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # A worker that joins late may be on another machine, or run as another user.
        kind = StoreError if os.access(folder, os.W_OK) else ShelfLostError
        raise kind(f"cannot use the scratch folder {folder}: {error.strerror}; {_REMEDY}") from error


@dataclass(frozen=True)
class _File:
    """A part's arrays, one after another."""

    path: str
    arrays: dict[str, tuple[int, np.dtype, tuple[int, ...]]]  # the offset, type and shape of each

    @staticmethod
    def write(folder: str, part: Part) -> "_File":
        # A task that runs again, because its worker seemed lost, must not write over the first one's file.
        path = os.path.join(folder, uuid.uuid4().hex)
        arrays = {}
        with _in_scratch(folder), open(path, "wb") as file:
            for name, values in part.items():
                file.write(bytes(-file.tell() % _ALIGNMENT))
                arrays[name] = (file.tell(), values.dtype, values.shape)
                file.write(np.ascontiguousarray(values).data)
            file.write(b"\0")  # an empty file cannot be mapped
        return _File(path, arrays)

    def read(self, span: slice | None) -> Part:
        with _in_scratch(os.path.dirname(self.path)):
            mapped = np.memmap(self.path, np.uint8, "r")
        part = {name: np.ndarray(shape, dtype, mapped, offset) for name, (offset, dtype, shape) in self.arrays.items()}
        # A task may be given a span of thousands of files, and a map keeps its file open.
        return part if span is None else _copied_rows(part, span)


@dataclass(frozen=True)
class _WriteTo:
    folder: str

    def __call__(self, result: tuple[Part | None, Any]) -> tuple[_File | None, Any]:
        part, report = result
        return None if part is None else _File.write(self.folder, part), report


class DiskShelf(TaskShelf):
    """A scratch folder that the driver and all workers see. A worker that dies takes nothing with it."""

    def __init__(self, scheduler: Scheduler, progress: bool, folder: str) -> None:
        super().__init__(scheduler, progress)
        self._folder = folder

    def share(self, part: Part) -> Kept:
        return Kept(_File.write(self._folder, part))

    def drop(self, kept: Sequence[Kept]) -> None:
        with _in_scratch(self._folder):
            for each in kept:
                os.remove(each.handle.path)

    def _stow(self) -> _WriteTo:
        return _WriteTo(self._folder)

    def _fetch(self, kept: Kept, graph: dict[Any, Any]) -> Any:
        return Task(None, _File.read, kept.handle, kept.span)


class ClusterShelf(TaskShelf):
    """The workers' memory, which Dask spills to their disks.

    If it is `durable`, Dask can compute again what a dead worker held. For that the scheduler must keep
    all that the driver has ever shared, which is the centres and their neighbours for every step.
    """

    scheduler: ClusterScheduler

    def __init__(self, scheduler: ClusterScheduler, progress: bool, durable: bool) -> None:
        super().__init__(scheduler, progress)
        self._durable = durable
        self._futures: dict[Any, Any] = {}

    def share(self, part: Part) -> Kept:
        key = task_name("shared")
        if self._durable:
            self._futures[key] = self.scheduler.start({key: DataNode(key, part)}, [key])[0]
        else:
            self._futures[key] = self.scheduler.scatter(part)
        return Kept(key)

    def drop(self, kept: Sequence[Kept]) -> None:
        for each in kept:
            self._futures.pop(each.handle).release()

    def close(self) -> None:
        self.drop(list(map(Kept, self._futures)))

    def _fetch(self, kept: Kept, graph: dict[Any, Any]) -> Any:
        if kept.span is None:
            return self._futures[kept.handle]
        # A task of its own cuts the span where the part is, so that only the span travels.
        key = (f"span-{kept.handle[0]}", kept.handle[1], int(kept.span.start))
        graph[key] = Task(key, _copied_rows, self._futures[kept.handle], kept.span)
        return TaskRef(key)

    def _compute(
        self, scheduler: Scheduler, graph: Any, root: Any, parts: Sequence[Any], leaves: Any, advance: Advance
    ) -> tuple[Sequence[Any], Any]:
        try:
            reports, futures = self.scheduler.compute_and_keep(graph, root, parts, leaves, advance)
        except CancelledError as error:
            raise ShelfLostError("a worker has died, and some of the sample's state with it.") from error
        self._futures.update(zip(parts, futures, strict=True))
        return parts, reports


@contextmanager
def scratch_shelf(scheduler: Scheduler, needed: int, progress: bool, durable: bool) -> Iterator[TaskShelf]:
    """A shelf outside the driver's memory with room for `needed` bytes. It is emptied whatever happens."""
    with _scratch_folder() as folder:
        if not isinstance(scheduler, ClusterScheduler) or (not durable and scheduler.all_workers_see(folder)):
            _require(needed, shutil.disk_usage(folder).free, f"{Path(folder).parent} has")
            yield DiskShelf(scheduler, progress, folder)
            return
    _require(needed, scheduler.room() or needed, "the workers' memory and disks have")
    shelf = ClusterShelf(scheduler, progress, durable)
    try:
        yield shelf
    finally:
        shelf.close()


@contextmanager
def _scratch_folder() -> Iterator[str]:
    """It holds rows of the data, so it is for this user alone. Those that killed processes left are removed."""
    parent = Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir()).absolute()
    folder = parent / f"{_SCRATCH_PREFIX}{owner_tag()}"
    try:
        folder.mkdir(0o700, parents=True)
    except OSError as error:
        raise StoreError(f"cannot make a scratch folder in {parent}: {error.strerror}; {_REMEDY}") from error
    for other in parent.glob(f"{_SCRATCH_PREFIX}*"):
        if is_abandoned(other.name.removesuffix("-done"), _SCRATCH_PREFIX):
            shutil.rmtree(other, ignore_errors=True)
    try:
        yield str(folder)
    finally:
        # After a failure some tasks may still be running. Under another name, they can add no file to it.
        with suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(f"{folder}-done"), ignore_errors=True)


def _require(needed: int, free: int, holder: str) -> None:
    if needed > free:
        raise TooLargeError(
            f"the sample is larger than memory_budget and needs {format_bytes(needed)} of scratch space, but {holder} "
            f"{format_bytes(free)} free; {_REMEDY}"
        )
