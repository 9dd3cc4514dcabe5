"""What a command prints: the library's messages, and a summary at its end, as text or as one JSON object."""

import json
import logging
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from daskseed.engine.job import Report

FIGURES = ("rows", "skipped", "reads", "seconds", "random_state")
"""Every JSON object has these; null where one does not apply."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

logger = logging.getLogger("daskseed")


def echo(text: str, err: bool = False) -> None:
    """Print text that may hold the data's names, whose control characters a terminal would obey."""
    click.echo(_CONTROL.sub(lambda match: repr(match[0])[1:-1], text), err=err)


class _Echo(logging.Handler):
    """Shows the library's messages. Its closing figures are left to the summary."""

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "figures"):
            echo(record.getMessage(), err=True)


@contextmanager
def messages_shown() -> Iterator[None]:
    handler = _Echo()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def as_json(facts: Mapping[str, Any]) -> str:
    return json.dumps(_plain(dict.fromkeys(FIGURES) | dict(facts)), default=str, allow_nan=False)


def _plain(value: Any) -> Any:
    """JSON has no arrays of NumPy's, and no NaN."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def spread(sizes: Any) -> str:
    """Cluster sizes in a line. The imbalance is how many times as large as the mean a row's own cluster is."""
    mean = sizes.mean()
    imbalance = (sizes.astype(float) ** 2).mean() / (mean**2 or 1)
    return f"{sizes.min():,} to {sizes.max():,} rows, {mean:,.0f} on average; imbalance {imbalance:.2f}"


class Summary:
    """Times a command from when it is made, and prints its result."""

    def __init__(self, is_json: bool) -> None:
        self._is_json = is_json
        self._started = time.perf_counter()

    def say(self, text: str) -> None:
        """Print something for a person alone."""
        if not self._is_json:
            echo(text)

    def list(self, lines: Mapping[str, object]) -> None:
        width = max(map(len, lines))
        self.say("\n".join(f"{name:<{width}}  {value}" for name, value in lines.items()))

    def show(self, report: "Report | None", lines: Mapping[str, object], **facts: Any) -> None:
        """End with the rows, reads, time and seed; and then `lines` for a person, or `facts` for a program."""
        seconds = time.perf_counter() - self._started
        if self._is_json:
            click.echo(as_json((vars(report) if report else {}) | {"seconds": seconds} | facts))
            return
        first: dict[str, object] = {}
        if report is not None:
            first["rows"] = f"{report.rows:,}" + (f" ({report.skipped:,} skipped)" if report.skipped else "")
            first["reads"] = f"{report.reads:.3g}"
            first["time"] = f"{seconds:.2f} s"
        if report is not None and report.random_state is not None:
            first["random seed"] = report.random_state
        self.list(first | dict(lines))
