"""Keeping BLAS to one thread while a search runs, because Dask already uses every core."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class _Limit:
    """OpenBLAS has one limit for the process, so overlapping searches share it and the last one lifts it.

    threadpoolctl lets only the thread that set that limit lift it, so a keeper thread does both.
    Other libraries have a limit for each thread, which each search sets for itself.
    """

    def __init__(self) -> None:
        self._controller = ThreadpoolController()
        self._keeper = ThreadPoolExecutor(1, "daskseed-blas")
        self._lock = threading.Lock()
        self._users = 0
        self._shared = ExitStack()

    def _one_thread(self) -> Any:
        return self._controller.limit(limits=1, user_api="blas")

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                if self._users == 1:
                    self._keeper.submit(lambda: self._shared.enter_context(self._one_thread())).result()
            with self._one_thread():
                yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._keeper.submit(self._shared.close).result()


_CREATING = threading.Lock()


@cache
def _limit(process: int) -> _Limit:
    """One for each process: a forked child has none of its parent's threads."""
    return _Limit()


def serial_blas() -> AbstractContextManager[None]:
    with _CREATING:
        return _limit(os.getpid()).held()
