"""Progress bars."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

logger = logging.getLogger("daskseed")

Advance: TypeAlias = Callable[[int], object]


def ignore(steps: int) -> None:
    """Stands in for a bar that is not shown."""


@contextmanager
def progress_bar(shown: bool, title: str, total: int) -> Iterator[Advance]:
    """Yield a function that moves a bar on standard error forward."""
    logger.debug("%s...", title)
    if not shown:
        yield ignore
        return
    from tqdm.auto import tqdm

    with tqdm(
        desc=title, total=total, bar_format="{desc:<26}{percentage:3.0f}%|{bar:30}| {elapsed}<{remaining}"
    ) as bar:
        yield bar.update
        bar.update(total - bar.n)
