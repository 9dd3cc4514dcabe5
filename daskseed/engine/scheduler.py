"""Running a graph on whichever Dask scheduler is current."""

import logging
import os
import shutil
import sys
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, TypeAlias

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef
from dask.utils import parse_timedelta

from daskseed.engine.memory import Worker
from daskseed.engine.progress import Advance, ignore, task_name
from daskseed.errors import ClusterError, DaskseedError, TooLargeError
from daskseed.sources.source import Opened, Source, Uncounted

logger = logging.getLogger("daskseed")

_FIRST_PROCESS = os.getpid()
_POLL_SECONDS = 0.25
_WARN_SECONDS = 3
_PROGRESS_MARKS = 100
# Above this share of its limit a worker pauses, and its libraries take about this much besides.
_USABLE_SHARE = 0.8
_LIBRARY_BYTES = 150 * 10**6


def _nothing(result: object) -> None:
    """Marks that a task is done, without holding its result."""


def _free_disk(dask_worker: Any) -> tuple[tuple[str, int], int]:
    """A worker's disk, which others may share, and its free bytes."""
    folder = dask_worker.local_directory
    return (dask_worker.ip, os.stat(folder).st_dev), shutil.disk_usage(folder).free


class LocalScheduler:
    """Threads, processes, or any function that Dask is configured to call."""

    def __init__(self, get: Any) -> None:
        self._get = get
        self.ships_data = get not in (dask.threaded.get, dask.get)

    def workers(self) -> list[Worker]:
        import psutil

        threads = 1 if self._get is dask.get else dask.config.get("num_workers", None) or CPU_COUNT
        return [Worker(threads, int(psutil.virtual_memory().total * _USABLE_SHARE))]

    def compute(self, graph: dict[Any, Any], root: Any, leaves: Mapping[Any, int], advance: Advance) -> Any:
        options: dict[str, Any] = {}
        if advance is not ignore:
            # A registered Callback would be global, and would count the tasks of other threads too.
            options["callbacks"] = [(None, None, None, lambda key, *_: advance(leaves.get(key, 0)), None)]
        with ExitStack() as stack:
            # A forked child has Dask's pool, but none of its threads.
            if self._get is dask.threaded.get and os.getpid() != _FIRST_PROCESS:
                options["pool"] = stack.enter_context(ThreadPoolExecutor(self.workers()[0].threads))
            return self._get(graph, [root], **options)[0]

    def compute_collections(self, collections: Any) -> Any:
        return dask.compute(collections)[0]


class ClusterScheduler:
    """A `distributed` client."""

    ships_data = True

    def __init__(self, client: Any) -> None:
        self._client = client

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Report the loss of the scheduler or of the workers as such, whichever of Dask's errors it causes."""
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError
        from distributed.comm import CommClosedError

        try:
            yield
        except DaskseedError:
            raise
        except KilledWorker as error:
            raise TooLargeError(
                "every worker that tried one task died, most likely for lack of memory; "
                "give the workers more, or lower memory_budget."
            ) from error
        except (Exception, CancelledError) as error:
            is_lost = isinstance(error, CommClosedError) or self._client.status != "running"
            is_lost |= isinstance(error, FutureCancelledError) and "scheduler" in str(error.reason)
            if not is_lost:
                raise
            raise ClusterError(
                "the connection to the cluster's scheduler was lost; start it again, and run again. "
                "A fit with checkpoint= resumes from its last read."
            ) from error

    def workers(self) -> list[Worker]:
        with self.connected():
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        return [
            Worker(worker["nthreads"], max(int(limit * _USABLE_SHARE) - _LIBRARY_BYTES, limit // 4))
            for worker in workers
            if (limit := worker["memory_limit"])
        ]

    def all_workers_see(self, path: str) -> bool:
        with self.connected():
            seen = self._client.run(os.access, path, os.W_OK)
        return bool(seen) and all(seen.values())

    def room(self) -> int:
        """The bytes that the workers can hold, in memory and spilled."""
        with self.connected():
            disks = self._client.run(_free_disk)
        return sum(dict(disks.values()).values()) + sum(worker.memory for worker in self.workers())

    def scatter(self, value: Any) -> Any:
        """A future for a value that a worker holds, and the scheduler does not."""
        with self.connected():
            return self._client.scatter([value], hash=False)[0]

    def start(self, graph: dict[Any, Any], keys: Sequence[Any]) -> list[Any]:
        """Futures for some keys of a graph."""
        with self.connected(), warnings.catch_warnings():
            # Centres are sent in the graph on purpose: scattered data does not survive its workers.
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(self._client.get(graph, list(keys), sync=False))

    def compute(self, graph: dict[Any, Any], root: Any, leaves: Mapping[Any, int], advance: Advance) -> Any:
        return self.compute_and_keep(graph, root, [], leaves, advance)[0]

    def compute_and_keep(
        self, graph: dict[Any, Any], root: Any, kept: Sequence[Any], leaves: Mapping[Any, int], advance: Advance
    ) -> tuple[Any, list[Any]]:
        """The root's result, and futures for the `kept` keys, which stay with the workers."""
        with self.connected(), _stepping_aside():
            return self._compute(graph, root, kept, leaves, advance)

    def _compute(
        self, graph: dict[Any, Any], root: Any, kept: Sequence[Any], leaves: Mapping[Any, int], advance: Advance
    ) -> tuple[Any, list[Any]]:
        marks = {}
        if advance is not ignore:
            name = task_name("progress")
            keys = list(leaves)
            stride = -(-len(leaves) // _PROGRESS_MARKS)
            for start in range(0, len(keys), stride):
                covered = keys[start : start + stride]
                mark = (name, start)
                graph[mark] = Task(mark, _nothing, TaskRef(covered[-1]))
                marks[mark] = sum(leaves[key] for key in covered)
        futures = self.start(graph, [root, *marks, *kept])
        future, *pending = futures[: 1 + len(marks)]
        try:
            staffed = time.monotonic()
            warned = False
            while not future.done():
                try:
                    future.exception(timeout=_POLL_SECONDS)
                except TimeoutError:
                    if self._client.status != "running":
                        raise
                    if self._client.nthreads():
                        staffed = time.monotonic()
                    warned = self._mind_the_wait(time.monotonic() - staffed, warned)
                finished = {mark for mark in pending if mark.done()}
                advance(sum(marks[mark.key] for mark in finished))
                pending = [mark for mark in pending if mark not in finished]
            return future.result(), futures[1 + len(marks) :]
        except BaseException:
            # An interrupted wait would leave the work running.
            if self._client.status == "running":
                self._client.cancel(futures)
            raise
        finally:
            for done in futures[: 1 + len(marks)]:
                done.release()

    def compute_collections(self, collections: Any) -> Any:
        # Dask itself would wait for a worker in silence, so a task that does nothing goes first.
        key = (task_name("worker check"), 0)
        self.compute({key: Task(key, _nothing, None)}, key, {}, ignore)
        with self.connected():
            return dask.compute(collections)[0]

    def _mind_the_wait(self, seconds: float, warned: bool) -> bool:
        """Say that there is no worker, and give up if none is on its way."""
        limit = parse_timedelta(dask.config.get("daskseed.worker-timeout", "30s"))
        if seconds > limit and not getattr(self._client.cluster, "plan", None):
            raise ClusterError(
                f"the cluster has had no workers for {limit:g} s; start some with `dask worker`, "
                "or raise daskseed.worker-timeout in Dask's configuration."
            )
        if seconds > _WARN_SECONDS and not warned:
            logger.warning("The cluster has no workers; waiting for one.")
        return warned or seconds > _WARN_SECONDS


def _stepping_aside() -> AbstractContextManager[Any]:
    """Inside a task, give up the worker's thread while waiting: the tasks waited for may need it."""
    from distributed import get_worker, worker_client

    try:
        get_worker()
    except ValueError:
        return nullcontext()
    context: AbstractContextManager[Any] = worker_client()
    return context


Scheduler: TypeAlias = LocalScheduler | ClusterScheduler


def _configured() -> Any:
    """Dask would import `distributed` to ask for a client, though there can be none before it is imported."""
    return get_scheduler() if "distributed" in sys.modules or dask.config.get("scheduler", None) else None


def driver_threads() -> LocalScheduler:
    """For work on data that the driver holds, whatever scheduler is current."""
    return LocalScheduler(dask.get if _configured() is dask.get else dask.threaded.get)


def current_scheduler() -> Scheduler:
    get = _configured() or dask.threaded.get
    client = getattr(get, "__self__", None)
    if isinstance(client, getattr(sys.modules.get("distributed"), "Client", ())):
        return ClusterScheduler(client)
    return LocalScheduler(get)


def with_known_length(opened: Opened) -> Source:
    """A source, after the computations that it takes to learn its length."""
    while isinstance(opened, Uncounted):
        opened = opened.finish(current_scheduler().compute_collections(opened.counts))
    return opened
