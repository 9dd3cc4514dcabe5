"""The summary that ends a command."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from daskseed.engine.job import Report


class _Echo(logging.Handler):
    """Shows the library's messages. Its closing figures are left to the summary."""

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "figures"):
            click.echo(record.getMessage(), err=True)


@contextmanager
def messages_shown() -> Iterator[None]:
    logger = logging.getLogger("daskseed")
    handler = _Echo()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def show(lines: dict[str, object]) -> None:
    width = max(map(len, lines))
    for name, value in lines.items():
        click.echo(f"{name:<{width}}  {value}")


class Summary:
    """Times a command from when it is made, and prints its rows, reads, time and seed."""

    def __init__(self) -> None:
        self._started = time.perf_counter()

    def show(self, report: "Report", more: dict[str, object]) -> None:
        lines: dict[str, object] = {
            "rows": f"{report.rows:,}" + (f" ({report.skipped:,} skipped)" if report.skipped else ""),
            "reads": f"{report.reads:.3g}",
            "time": f"{time.perf_counter() - self._started:.2f} s",
        }
        if report.random_state is not None:
            lines["random seed"] = report.random_state
        show(lines | more)
