"""pandas and Dask DataFrames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.task_spec import List, TaskRef

from daskseed.extras import require
from daskseed.sources.columns import HEAD_ROWS, Column, Features, choose_features
from daskseed.sources.plan import Plan, plan_blocks
from daskseed.sources.source import Loaded, Options, Source, bytes_per_row, check_not_empty


def _describe(name: str, values: pd.Series) -> Column:
    kind, types = values.dtype, pd.api.types
    if types.is_numeric_dtype(kind) and not types.is_complex_dtype(kind):
        dtype = np.dtype(getattr(kind, "numpy_dtype", getattr(kind, "subtype", kind)))
        return Column(name, np.dtype(np.float64) if dtype.hasobject else dtype)
    if types.is_object_dtype(kind) or isinstance(kind, pd.ArrowDtype):
        first = next((value for value in values if types.is_list_like(value) or not pd.isna(value)), None)
        if (
            types.is_list_like(first)
            and (row := np.asarray(first)).ndim == 1
            and row.dtype.kind in "biufO"
            and len(row)
        ):
            # A list of Python ints says nothing about the type of the next row.
            return Column(
                name, row.dtype if row.dtype.kind == "f" else np.dtype(np.float64), is_list=True, width=len(row)
            )
        if types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
            return Column(name, np.dtype(np.float64))
    return Column(name, None, "text" if types.is_string_dtype(kind) else f"values of type {kind}")


def _features(frame: pd.DataFrame, options: Options) -> Features:
    series = {str(name): values for name, values in frame.items()}
    columns = [_describe(str(name), values) for name, values in frame.items()]
    columns += [
        Column(str(name), None, "the index", is_index=True)
        for name in frame.index.names
        if name is not None and str(name) not in series
    ]
    return choose_features(
        columns, options, lambda c: series[c.name].iloc[:HEAD_ROWS].to_numpy(np.float64, na_value=np.nan)
    )


@dataclass(frozen=True)
class _LoadFrames:
    features: Features
    with_ids: bool = False

    def __call__(self, piece: Sequence[Any], offsets: np.ndarray | None) -> Loaded:
        start, *frames = piece
        frame = frames[0] if len(frames) == 1 else pd.concat(frames)
        labels, features = {str(name): name for name in frame.columns}, self.features

        def values(column: Column) -> np.ndarray:
            series = frame[labels[column.name]]
            if not column.is_list:
                return np.asarray(series.to_numpy(features.dtype, na_value=np.nan))
            from daskseed.sources.arrow import column_values, pa

            return column_values(pa.array(series, from_pandas=True), column, start)

        ids = None
        if self.with_ids and (name := features.id_name):
            index = [str(level) for level in frame.index.names]
            ids = frame[labels[name]] if name in labels else frame.index.get_level_values(index.index(name))
            ids = require("pyarrow", "tables").array(ids, from_pandas=True)
        return Loaded(features.matrix(values, len(frame)), ids=ids).take(offsets)


def _plan(features: Features, n_rows: int, chunks: int | Sequence[int]) -> Plan:
    check_not_empty(n_rows, features.width)
    return plan_blocks([n_rows], [chunks], bytes_per_row(features.dtype, features.width))


def _finish(source: Source, frame: pd.DataFrame, features: Features) -> Source:
    features.describe(source, _LoadFrames(features, with_ids=True))
    if frame.columns.equals(pd.RangeIndex(features.width)):  # numbers that pandas made up are not names
        source.columns = None
    return source


def open_pandas(frame: pd.DataFrame, options: Options) -> Source:
    check_not_empty(*frame.shape)
    features = _features(frame, options)
    plan = _plan(features, len(frame), 1)

    def piece(block: int) -> tuple[Any, ...]:
        (rows,) = plan.region(block)
        return rows.start, frame.iloc[rows]

    source = Source(
        "DataFrame", plan, features.width, features.dtype, piece, _LoadFrames(features), shipped=True, in_memory=True
    )
    return _finish(source, frame, features)


def _first_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.head(HEAD_ROWS).copy()


def _earlier(*heads: pd.DataFrame) -> pd.DataFrame:
    return next((head for head in heads if len(head)), heads[0])


def open_dask_frame(frame: Any, options: Options) -> Source:
    """One read counts the partitions' rows, and fetches the first few."""
    parts = frame.to_delayed()
    heads = [dask.delayed(_first_rows)(part) for part in parts]
    while len(heads) > 1:
        heads = [dask.delayed(_earlier)(*heads[i : i + 8]) for i in range(0, len(heads), 8)]
    options.await_workers()
    lengths, head = dask.compute([dask.delayed(len)(part) for part in parts], heads[0])
    check_not_empty(sum(lengths), len(head.columns))
    features = _features(head, options)
    # Choosing the columns lets Dask leave the others unread.
    needed = {*features.names, features.id_name}
    chosen = frame[[name for name in head.columns if str(name) in needed]]
    narrow = chosen.to_delayed()
    # Dask may regroup the partitions of a narrower frame, and then the counts would not hold.
    parts = narrow if len(narrow) == len(parts) and chosen.npartitions == len(parts) else parts
    plan, starts = _plan(features, sum(lengths), lengths), np.cumsum([0, *lengths])

    def piece(block: int) -> List:
        first, stop = np.searchsorted(starts, plan.edges[0][block : block + 2])
        return List(int(starts[first]), *(TaskRef(parts[i].key) for i in range(first, stop) if lengths[i]))

    source = Source(
        "Dask DataFrame",
        plan,
        features.width,
        features.dtype,
        piece,
        _LoadFrames(features),
        dict(parts[0].dask),
        opening_reads=1,
    )
    return _finish(source, head, features)
