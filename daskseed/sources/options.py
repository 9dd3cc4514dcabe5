"""What `read` was told about the data."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

from daskseed.errors import ArgumentError
from daskseed.sources.names import positions

Condition: TypeAlias = tuple[str, str, Any]
"""A column, an operator and a value."""

SET_OPERATORS = ("in", "not in")
ORDER_OPERATORS = ("<", "<=", ">", ">=")

TABLE_OPTIONS = ("columns", "id", "weight", "filters")
CSV_OPTIONS = ("header", "sep", "decimal", "encoding")
_FOR_ANY_FORMAT = ("nodata", "absent_chunks", "missing", "model", "remembered")


@dataclass(frozen=True)
class ModelFeatures:
    """The features of the model that the data is opened for."""

    names: tuple[str, ...] | None


@dataclass(frozen=True)
class Options:
    """The options of `read` that formats act on. None means that one was not given."""

    component: str | None = None
    columns: tuple[str, ...] | None = None
    id: tuple[str, ...] | None = None
    weight: str | None = None
    filters: tuple[tuple[Condition, ...], ...] | None = None  # a row must meet all the conditions of any one group
    feature_dim: tuple[str | int, ...] | None = None
    header: bool | int | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    nodata: float | Literal[False] | None = None
    absent_chunks: str = "raise"
    missing: str | None = None
    model: ModelFeatures | None = None
    remembered: frozenset[str] = frozenset()  # the options that come from a model, and count only where they apply

    def allow(self, kind: str, *names: str) -> None:
        """Refuse the options that mean nothing for this kind of data, rather than ignore them."""
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and field.name not in (*names, *_FOR_ANY_FORMAT, *self.remembered):
                raise ArgumentError(f"{field.name}={value!r} does not apply to {kind}; leave it out.")

    def is_asked(self, option: str, available: Sequence[str]) -> bool:
        """Whether to look for the columns that an option names. New data need not have those that a model remembers."""
        value = getattr(self, option)
        if value is None or option not in self.remembered:
            return value is not None
        return None not in positions([value] if isinstance(value, str) else value, available)
