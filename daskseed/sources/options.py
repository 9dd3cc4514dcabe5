"""What `read` was told about the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from daskseed.errors import ArgumentError
from daskseed.sources.names import positions

Condition: TypeAlias = tuple[str, str, Any]
"""A column, an operator and a value."""

SET_OPERATORS = ("in", "not in")
ORDER_OPERATORS = ("<", "<=", ">", ">=")

TABLE_OPTIONS = ("columns", "id", "weight", "filters")
CSV_OPTIONS = ("header", "sep", "decimal", "encoding")
_FOR_SOME_FORMATS = ("component", "feature_dim", *TABLE_OPTIONS, *CSV_OPTIONS)


@dataclass(frozen=True, eq=False)
class Options:
    """The options of `read`, checked. None means that one was not given."""

    component: str | None = None
    columns: tuple[str, ...] | None = None
    picks: tuple[int, ...] | None = None  # the features' positions, if `columns` was a mask or whole numbers
    mask_length: int | None = None
    id: tuple[str, ...] | None = None
    weight: str | None = None
    filters: tuple[tuple[Condition, ...], ...] | None = None  # a row must meet all the conditions of any one group
    feature_dim: tuple[str | int, ...] | None = None
    header: bool | int | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    nodata: float | Literal[False] | None = None
    nodata_text: str | None = None  # if `nodata` was text
    absent_chunks: str = "raise"
    missing: str | None = None
    standardize: bool = False
    feature_weight: Any = None
    match: str = "name"
    given: frozenset[str] = frozenset()  # the options that the user named
    remembered: frozenset[str] = frozenset()  # those that come from a model
    model_names: tuple[str, ...] | None = (
        None  # the features of the model that the data is for; () if they have no names
    )

    def allow(self, kind: str, *names: str) -> None:
        """Refuse the options that mean nothing for this kind of data, rather than ignore them."""
        for name in _FOR_SOME_FORMATS:
            value = None if name == "columns" and self.picks else getattr(self, name)
            # A model's other options choose among what such data lacks. Its filters would choose rows.
            if value is not None and name not in names and (name not in self.remembered or name == "filters"):
                remedy = "pass filters=[] to daskseed.read" if name in self.remembered else "leave it out"
                raise ArgumentError(f"{name}={value!r} does not apply to {kind}; {remedy}.")

    def for_numbers(self) -> "Options":
        """The options for a format that holds no text."""
        if self.nodata_text is not None and "nodata" in self.given:
            raise ArgumentError(f"nodata={self.nodata_text!r} is not a number, and only CSV holds text; give a number.")
        return self

    def by_names(self, available: Sequence[str]) -> "Options":
        """The options without `columns`, if those are whole numbers that name nothing, and so are positions."""
        return replace(self, columns=None) if self.picks and None in positions(self.columns or (), available) else self

    def is_asked(self, option: str, available: Sequence[str]) -> bool:
        """Whether to look for the columns that an option names. New data need not have those that a model remembers."""
        value = getattr(self, option)
        if value is None or option not in self.remembered:
            return value is not None
        return None not in positions([value] if isinstance(value, str) else value, available)
