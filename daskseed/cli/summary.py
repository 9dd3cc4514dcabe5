"""The summary that ends a command."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click


class _Listener(logging.Handler):
    """Takes the figures that the library logs after a call, and passes its other messages on."""

    def __init__(self) -> None:
        super().__init__()
        self.figures: dict[str, Any] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "figures"):
            self.figures = record.figures
        else:
            click.echo(record.getMessage(), err=True)


def show(lines: dict[str, object]) -> None:
    width = max(map(len, lines))
    for name, value in lines.items():
        click.echo(f"{name:<{width}}  {value}")


@contextmanager
def summary() -> Iterator[dict[str, object]]:
    """Yield a place for more lines. On success, print rows, reads, time, seed and those lines."""
    logger, listener, started = logging.getLogger("daskseed"), _Listener(), time.perf_counter()
    logger.setLevel(logging.INFO)
    logger.addHandler(listener)
    more: dict[str, object] = {}
    try:
        yield more
    finally:
        logger.removeHandler(listener)
    figures = listener.figures
    lines: dict[str, object] = {
        "rows": f"{figures['rows']:,}" + (f" ({figures['skipped']:,} skipped)" if figures["skipped"] else ""),
        "reads": f"{figures['reads']:.3g}",
        "time": f"{time.perf_counter() - started:.2f} s",
    }
    if figures["seed"] is not None:
        lines["random seed"] = figures["seed"]
    show(lines | more)
