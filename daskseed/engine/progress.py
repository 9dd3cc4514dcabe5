"""What people see of a running job: progress bars, and the names of tasks on Dask's dashboard."""

import logging
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

logger = logging.getLogger("daskseed")

Advance: TypeAlias = Callable[[int], object]

_BAR = "{desc:<28}{percentage:3.0f}%|{bar:12}| {elapsed}<{remaining}"


def task_name(title: str) -> str:
    """A fresh name for the tasks of a phase. Dask's own keys ignore the stored bytes, so they could be stale."""
    words = re.findall("[a-z]{2,}", title.partition("(")[0])
    return "-".join(["daskseed", *words, uuid.uuid4().hex])


def ignore(steps: int) -> None:
    """Stands in for a bar that is not shown."""


@contextmanager
def progress_bar(shown: bool, title: str, total: int, rows: int | None = None) -> Iterator[Advance]:
    """Yield a function that moves a bar on standard error forward. The `total` steps may stand for some `rows`."""
    logger.debug("%s...", title)
    if not shown:
        yield ignore
        return
    from tqdm.auto import tqdm

    form = _BAR + (", {n_fmt} rows, {rate_noinv_fmt}" if rows else "")
    size = rows or total
    with tqdm(desc=title, total=size, bar_format=form, unit="", unit_scale=True) as bar:
        yield lambda steps: bar.update(steps * size // total)
        bar.update(size - bar.n)
