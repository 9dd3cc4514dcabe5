"""Which columns of a table are the features. None is dropped or clustered on a guess."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.kernels.rows import float_type
from daskseed.sources.arrays.packing import no_data_values
from daskseed.sources.names import listing, positions
from daskseed.sources.options import Condition, Options
from daskseed.sources.schema import Schema
from daskseed.sources.source import check_not_empty

HEAD_ROWS = 100

_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)?")
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(ids?|idx|uuid|guid)|id[\W_].*|(user|customer|item|product|order|doc|sample|cell)id"
    r"|index|level_\d|key|pk|row[\W_]?(id|no|num|number)?|#)|.*[a-z](Id|ID)"
)
# A column counts upward if it takes this many steps of 1, or this many whole steps of any size.
_UNIT_STEPS = 7
_WHOLE_STEPS = 50
_LEAST_LARGE_ID = 100
_YEARS = (1500, 2500)


@dataclass(frozen=True)
class Column:
    """`dtype` is that of the numbers, or None if the column holds something else, which `kind` then names."""

    name: str
    dtype: np.dtype | None
    kind: str = "text"
    is_list: bool = False
    width: int = 1
    is_index: bool = False  # an index or a partition key, which is a feature only if it is named as one


@dataclass(frozen=True)
class Roles:
    """The part that each column of a table plays."""

    features: tuple[Column, ...]
    ids: tuple[str, ...] = ()
    weight: Column | None = None
    filters: tuple[tuple[Condition, ...], ...] | None = None
    nodata: float | None = None
    is_picked: bool = False  # by positions or a mask

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.features]

    @property
    def filter_names(self) -> list[str]:
        return list(dict.fromkeys(name for group in self.filters or () for name, _, _ in group))

    @property
    def all_names(self) -> list[str]:
        weight = [] if self.weight is None else [self.weight.name]
        return list(dict.fromkeys([*self.names, *self.ids, *weight, *self.filter_names]))

    @property
    def width(self) -> int:
        return sum(column.width for column in self.features)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(*{float_type(column.dtype) for column in self.features if column.dtype is not None})

    def of_weight(self) -> "Roles":
        """The roles under which the weight is read, as the only feature."""
        assert self.weight is not None
        return Roles((replace(self.weight, dtype=np.dtype(np.float64)),), filters=self.filters)

    def schema(self, **more: Any) -> Schema:
        names = tuple(f"{c.name}[{i}]" if c.is_list else c.name for c in self.features for i in range(c.width))
        stored = np.result_type(*{column.dtype for column in self.features if column.dtype is not None})
        is_lost = bool(self.filters) and not more.get("pieces")  # rows in files keep their places there
        return Schema(
            names,
            is_table=True,
            has_lost_places=is_lost,
            id_names=self.ids,
            is_picked=self.is_picked,
            stored_type=stored,
            **more,
        )

    def matrix(self, values: Callable[[Column], np.ndarray], n_rows: int) -> np.ndarray:
        """The features side by side; ``values(column)`` is 1-D, or 2-D for a list."""
        if len(self.features) == 1:
            return self._with_gaps(values(self.features[0]), self.features[0]).reshape(n_rows, self.width)
        matrix = np.empty((n_rows, self.width), self.dtype, order="F")
        start = 0
        for column in self.features:
            own = self._with_gaps(values(column), column)
            matrix[:, start : start + column.width] = own.reshape(n_rows, column.width)
            start += column.width
        return matrix

    def _with_gaps(self, values: np.ndarray, column: Column) -> np.ndarray:
        if self.nodata is None or column.dtype is None:
            return values
        is_missing = np.isin(values, no_data_values(self.nodata, column.dtype))
        return np.where(is_missing, np.nan, values.astype(self.dtype))


def _find(names: Sequence[str], columns: Sequence[Column], option: str) -> list[Column]:
    available = [column.name for column in columns]
    found = []
    for name, place in zip(names, positions(names, available), strict=True):
        if place is None:
            raise ArgumentError(f"the table has no column {name!r}; give {option}= one of {listing(available)}.")
        found.append(columns[place])
    return found


def _counts_up(values: np.ndarray) -> bool:
    """Whether values go up like row numbers, for too long to be chance."""
    steps = np.diff(np.asarray(values, np.float64))
    if len(steps) >= _UNIT_STEPS and (steps == 1).all():
        return True
    return bool(len(steps) >= _WHOLE_STEPS and (steps % 1 == 0).all() and (steps > 0).all())


def _of_model(candidates: Sequence[Column], everything: Sequence[Column], names: Sequence[str]) -> list[Column]:
    """The columns that a model was fitted on. If some are absent, all those of numbers, for an error to compare."""
    listed = {column.name for column in everything}
    wanted = list(dict.fromkeys(name if name in listed else re.sub(r"\[\d+\]$", "", name) for name in names))
    places = positions(wanted, [column.name for column in everything])
    if None in places:
        return [column for column in candidates if column.dtype is not None]
    return [everything[place] for place in places if place is not None]


def _refuse_text(chosen: Sequence[Column], remedy: str) -> None:
    if text := [column for column in chosen if column.dtype is None]:
        others = f" Other such columns: {listing([column.name for column in text[1:]])}." if text[1:] else ""
        raise DataError(f"column {text[0].name!r} holds {text[0].kind}, not numbers; {remedy}.{others}")


def may_be_id(column: Column) -> bool:
    """Whether a column's first values must be looked at."""
    is_whole = column.dtype is not None and column.dtype.kind in "iu"
    return (
        column.dtype is not None and not column.is_list and (is_whole or bool(_ID_NAME.fullmatch(column.name.strip())))
    )


def _refuse_ids(chosen: Sequence[Column], head: Callable[[Column], np.ndarray], remedy: str) -> None:
    """An id has the name of one, and the values too: whole numbers that are large or seldom repeat."""
    for column in filter(may_be_id, chosen):
        values = np.asarray(head(column), np.float64)
        values = values[np.isfinite(values)]
        if not len(values) or (values % 1).any():
            continue
        is_varied = len(np.unique(values)) > max(len(values) / 2, 2) or values.max() >= _LEAST_LARGE_ID
        are_years = _YEARS[0] <= values.min() and values.max() <= _YEARS[1]
        if (is_varied and _ID_NAME.fullmatch(column.name.strip())) or (_counts_up(values) and not are_years):
            raise DataError(f"column {column.name!r} looks like an id; {remedy}.")


def _at_positions(columns: Sequence[Column], options: Options) -> tuple[str, ...]:
    """Positions count a table's own columns, as in pandas. Where it has lists they count the features, later on."""
    # An index stands before or after the others. Between them, such a column is only an empty one.
    stored = [place for place, column in enumerate(columns) if not column.is_index] or [0]
    own = [column.name for column in columns[stored[0] : stored[-1] + 1]]
    picks = options.picks if options.columns is None and "columns" in options.given else None
    if not picks or options.mask_length not in (None, len(own)) or any(column.is_list for column in columns):
        return ()
    if outside := [pick for pick in picks if not -len(own) <= pick < len(own)]:
        raise ArgumentError(f"columns= has the position {outside[0]}, but the table has {len(own):,} columns.")
    return tuple(own[pick] for pick in picks)


def choose_roles(columns: Sequence[Column], options: Options, head: Callable[[Column], np.ndarray]) -> Roles:
    """``head(column)`` gives the first values of a column that `may_be_id`."""
    if repeated := [name for name, count in Counter(column.name for column in columns).items() if count > 1]:
        raise DataError(f"the table has more than one column named {listing(repeated)}; rename them.")
    available = [column.name for column in columns]
    options = options.by_names(available)
    at_positions = _at_positions(columns, options)
    options = replace(options, columns=at_positions or options.columns)
    ids = _find(options.id or (), columns, "id") if options.is_asked("id", available) else []
    weight = _find([str(options.weight)], columns, "weight")[0] if options.is_asked("weight", available) else None
    if weight is not None and (weight.dtype is None or weight.is_list):
        raise DataError(f"weight={weight.name!r} is not a column of single numbers; choose another.")
    filters = options.filters and tuple(
        tuple((_find([name], columns, "filters")[0].name, operator, value) for name, operator, value in group)
        for group in options.filters
    )

    if options.is_asked("columns", available):
        chosen = _find(options.columns or (), columns, "columns")
        if both := [column.name for column in ids if column in chosen]:
            raise ArgumentError(f"column {both[0]!r} is given as both the id and a feature; leave it out of one.")
        _refuse_text(chosen, "leave it out of columns=, or make it numeric")
    else:
        # A column of text that a filter names is there for that filter.
        filtered = {name for group in filters or () for name, _, _ in group}
        chosen = [
            column
            for column in columns
            if not (column in ids or column is weight or column.is_index or _INDEX_NAME.fullmatch(column.name))
            and not (column.dtype is None and column.name in filtered)
        ]
        if options.model_names:
            chosen = _of_model(chosen, columns, options.model_names)
        remedy = "name the features with columns=" + ("" if ids else ", or pass it as id= to have it beside the labels")
        _refuse_text(chosen, remedy)
        if options.model_names is None:
            _refuse_ids(chosen, head, remedy)
    check_not_empty(1, len(chosen))
    nodata = None if options.nodata is False else options.nodata
    return Roles(tuple(chosen), tuple(column.name for column in ids), weight, filters, nodata, bool(at_positions))
