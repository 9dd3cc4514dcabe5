"""What `read` was told about the data."""

from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

from daskseed.errors import ArgumentError

Condition: TypeAlias = tuple[str, str, Any]
"""A column, an operator and a value."""

TABLE_OPTIONS = ("columns", "id", "weight", "filters")
CSV_OPTIONS = ("header", "sep", "decimal", "encoding")
_FOR_ANY_FORMAT = ("nodata", "absent_chunks", "missing", "model")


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

    def allow(self, kind: str, *names: str) -> None:
        """Refuse the options that mean nothing for this kind of data, rather than ignore them."""
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None and field.name not in names + _FOR_ANY_FORMAT:
                raise ArgumentError(f"{field.name}={value!r} does not apply to {kind}; leave it out.")
