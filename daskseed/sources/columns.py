"""Which columns of a table are the features. None is dropped or clustered on a guess."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.kernels.rows import float_type
from daskseed.sources.source import Options, Source, check_not_empty, listing, same_name

HEAD_ROWS = 100

_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)?")
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(ids?|idx|uuid|guid)|id[\W_].*|(user|customer|item|product|order|doc|sample|cell)id|index|level_\d|key|pk|row[\W_]?(id|no|num|number)?|#)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class Column:
    """`dtype` is that of the numbers, or None if the column holds something else, which `kind` then names."""

    name: str
    dtype: np.dtype | None
    kind: str = "text"
    is_list: bool = False
    width: int = 1
    is_index: bool = False


@dataclass(frozen=True)
class Features:
    columns: tuple[Column, ...]
    id_name: str | None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(*{float_type(column.dtype) for column in self.columns if column.dtype is not None})

    def describe(self, source: Source, load_with_ids: Any) -> Source:
        """Mark a source as this table."""
        source.columns = tuple(f"{c.name}[{i}]" if c.is_list else c.name for c in self.columns for i in range(c.width))
        source.is_table, source.id_name, source.load_with_ids = True, self.id_name, load_with_ids
        return source

    def matrix(self, values: Callable[[Column], np.ndarray], n_rows: int) -> np.ndarray:
        """The columns side by side; ``values(column)`` is 1-D, or 2-D for a list."""
        if len(self.columns) == 1:
            return values(self.columns[0]).reshape(n_rows, self.width)
        matrix, start = np.empty((n_rows, self.width), self.dtype, order="F"), 0
        for column in self.columns:
            matrix[:, start : start + column.width] = values(column).reshape(n_rows, column.width)
            start += column.width
        return matrix


def _find(name: str, columns: Sequence[Column], option: str) -> Column:
    matches = [c for c in columns if c.name == name] or [c for c in columns if same_name(c.name, name)]
    if len(matches) != 1:
        raise ArgumentError(
            f"the table has no column {name!r}; give {option}= one of {listing([c.name for c in columns])}."
        )
    return matches[0]


def _counts_up(values: np.ndarray) -> bool:
    """Whether values go up like row numbers: by 1, or by whole steps for too long to be chance."""
    steps = np.diff(np.asarray(values, np.float64))
    return bool(
        len(steps) >= 7 and (steps % 1 == 0).all() and ((steps == 1).all() or (len(steps) >= 50 and (steps > 0).all()))
    )


def choose_features(columns: Sequence[Column], options: Options, head: Callable[[Column], np.ndarray]) -> Features:
    """``head(column)`` gives the first values of a column of whole numbers."""
    options.allow("a table", "columns", "id")
    if repeated := [name for name, count in Counter(c.name for c in columns).items() if count > 1]:
        raise DataError(f"the table has more than one column named {listing(repeated)}; rename them.")
    identifier = None if options.id is None else _find(options.id, columns, "id")
    if options.columns is not None:
        chosen = [_find(name, columns, "columns") for name in options.columns]
        if identifier in chosen:
            raise ArgumentError(f"column {options.id!r} is given as both the id and a feature; leave it out of one.")
    else:
        chosen = [c for c in columns if not (c is identifier or c.is_index or _INDEX_NAME.fullmatch(c.name))]
    check_not_empty(1, len(chosen))

    remedy = "name the features with columns=" + (
        ", or pass it as id= to have it beside the labels" if identifier is None else ""
    )
    if text := [column for column in chosen if column.dtype is None]:
        others = f" Other such columns: {listing([c.name for c in text[1:]])}." if text[1:] else ""
        advice = remedy if options.columns is None else "leave it out of columns=, or make it numeric"
        raise DataError(f"column {text[0].name!r} holds {text[0].kind}, not numbers; {advice}.{others}")
    for column in chosen if options.columns is None else ():
        whole = column.dtype is not None and column.dtype.kind in "iu"
        if not column.is_list and (_ID_NAME.fullmatch(column.name.strip()) or (whole and _counts_up(head(column)))):
            raise DataError(f"column {column.name!r} looks like an id; {remedy}.")
    return Features(tuple(chosen), identifier.name if identifier else None)
