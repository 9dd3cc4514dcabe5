"""pandas DataFrames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from daskseed.extras import require
from daskseed.sources.options import TABLE_OPTIONS, Options
from daskseed.sources.plan import plan_blocks
from daskseed.sources.schema import RowIds, Schema
from daskseed.sources.source import Loaded, Source, bytes_per_row, check_not_empty
from daskseed.sources.tables.blocks import table_source
from daskseed.sources.tables.columns import HEAD_ROWS, Column, Roles, choose_roles

_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


def _describe(name: str, values: pd.Series) -> Column:
    kind = values.dtype.categories.dtype if isinstance(values.dtype, pd.CategoricalDtype) else values.dtype
    types = pd.api.types
    if types.is_numeric_dtype(kind) and not types.is_complex_dtype(kind):
        dtype = np.dtype(getattr(kind, "numpy_dtype", getattr(kind, "subtype", kind)))
        return Column(name, np.dtype(np.float64) if dtype.hasobject else dtype)
    if types.is_object_dtype(kind) or isinstance(kind, pd.ArrowDtype):
        first = next((value for value in values if types.is_list_like(value) or not pd.isna(value)), None)
        row = np.asarray(first if types.is_list_like(first) else [])
        if row.ndim == 1 and row.dtype.kind in "biufO" and len(row):
            # A list of Python ints says nothing about the type of the next row.
            dtype = row.dtype if row.dtype.kind == "f" else np.dtype(np.float64)
            return Column(name, dtype, is_list=True, width=len(row))
        if types.infer_dtype(values) in _NUMBER_KINDS:
            return Column(name, np.dtype(np.float64))
    return Column(name, None, "text" if types.is_string_dtype(kind) else f"values of type {kind}")


def frame_roles(frame: pd.DataFrame, options: Options) -> Roles:
    options.allow("a DataFrame", *TABLE_OPTIONS)
    series = {str(name): values for name, values in frame.items()}
    columns = [_describe(str(name), values) for name, values in frame.items()]
    levels = [str(name) for name in frame.index.names if name is not None and str(name) not in series]
    columns += [Column(name, None, "the index", is_index=True) for name in levels]

    def head(column: Column) -> np.ndarray:
        return np.asarray(series[column.name].iloc[:HEAD_ROWS].astype(object).to_numpy(np.float64, na_value=np.nan))

    return choose_roles(columns, options, head)


def frame_schema(head: pd.DataFrame, roles: Roles, **more: Any) -> Schema:
    schema = roles.schema(**more)
    # Numbers that pandas made up are not names.
    return (
        replace(schema, columns=None, other_names=schema.columns)
        if head.columns.equals(pd.RangeIndex(roles.width))
        else schema
    )


def _named(frame: pd.DataFrame, names: Sequence[str]) -> dict[str, Any]:
    """Columns, or levels of the index."""
    labels = {str(label): label for label in frame.columns}
    levels = [str(level) for level in frame.index.names]
    found = [frame[labels[n]] if n in labels else frame.index.get_level_values(levels.index(n)) for n in names]
    return dict(zip(names, found, strict=True))


def _needs_text(values: Any) -> bool:
    """Whether Arrow has no type for these: text among numbers, as from a spreadsheet, or the bins of `pandas.cut`."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = values.dtype.categories
        return isinstance(categories, pd.IntervalIndex | pd.PeriodIndex) or _needs_text(categories)
    return pd.api.types.infer_dtype(values).startswith("mixed") and any(isinstance(value, str) for value in values)


def _arrow_columns(frame: pd.DataFrame, names: Sequence[str], as_text: Sequence[str] = ()) -> dict[str, Any]:
    arrow = require("pyarrow", "tables")
    columns = {}
    for name, values in _named(frame, names).items():
        if name in as_text or _needs_text(values):
            values = values.astype(object).astype("string")
        columns[name] = arrow.array(values, from_pandas=True)
    return columns


def filtered(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """The rows that meet the filters."""
    if not roles.filters:
        return frame
    from daskseed.sources.tables.filters import matching_rows, pa

    return frame.iloc[matching_rows(pa.table(_arrow_columns(frame, roles.filter_names)), roles.filters)]


@dataclass(frozen=True)
class LoadFrames:
    """A piece is the number of its first row, and then some frames."""

    roles: Roles
    text_ids: Sequence[str] = ()  # one block may hold only their numbers

    def __call__(self, piece: Sequence[Any], offsets: np.ndarray | None) -> Loaded:
        frame = self._joined(piece)
        labels = {str(label): label for label in frame.columns}

        def values(column: Column) -> np.ndarray:
            series = frame[labels[column.name]]
            if not column.is_list:
                series = series.astype(np.float64) if isinstance(series.dtype, pd.CategoricalDtype) else series
                return np.asarray(series.to_numpy(self.roles.dtype, na_value=np.nan))
            from daskseed.sources.tables.arrow import column_values, pa

            return column_values(pa.array(series, from_pandas=True), column, piece[0])

        return Loaded(self.roles.matrix(values, len(frame))).take(offsets)

    def ids(self, piece: Sequence[Any]) -> RowIds:
        return RowIds(_arrow_columns(self._joined(piece), self.roles.ids, self.text_ids) if self.roles.ids else {})

    @staticmethod
    def _joined(piece: Sequence[Any]) -> pd.DataFrame:
        return piece[1] if len(piece) == 2 else pd.concat(piece[1:])


def open_pandas(frame: pd.DataFrame, options: Options) -> Source:
    check_not_empty(*frame.shape)
    roles = frame_roles(frame, options)
    if roles.filters:
        from daskseed.sources.tables.filters import check_some_match

        frame = filtered(frame, roles)
        check_some_match(len(frame), roles.filters)
    plan = plan_blocks([len(frame)], [1], bytes_per_row(roles.dtype, roles.width))
    load = LoadFrames(roles, [name for name, values in _named(frame, roles.ids).items() if _needs_text(values)])

    def piece(block: int) -> tuple[Any, ...]:
        (rows,) = plan.region(block)
        return rows.start, frame.iloc[rows]

    weights = roles.weight and LoadFrames(roles.of_weight())((0, frame), None).values.ravel()
    schema = frame_schema(frame, roles, index=frame.index)
    return table_source("DataFrame", plan, load, piece, schema, weights=weights, in_memory=True, shipped=True)
