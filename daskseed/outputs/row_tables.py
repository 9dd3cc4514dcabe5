"""A block's rows as an Arrow table: what tells them apart, their labels, and their features if asked."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskseed.engine.job import Job
from daskseed.extras import require
from daskseed.kernels.rows import as_dense, is_sparse
from daskseed.outputs.coordinates import axis_labels
from daskseed.outputs.labels import Request
from daskseed.sources.plan import region_indices
from daskseed.summaries.assignments import flat_columns
from daskseed.summaries.block import Block

pa = require("pyarrow", "tables")

_LIST_ITEM = re.compile(r"(.*)\[\d+\]", re.DOTALL)


@dataclass(frozen=True, repr=False)
class RowNames:
    """What tells a block's rows apart."""

    shape: tuple[int, ...]
    has_ids: bool
    axes: dict[str, np.ndarray | range]  # a cube's coordinates along each row dimension

    @staticmethod
    def of(job: Job) -> "RowNames":
        return RowNames(job.source.plan.shape, bool(job.source.schema.id_names), axis_labels(job.source))

    def __call__(self, block: Block) -> tuple[dict[str, Any], dict[str, Any]]:
        """The data's own ids, and those that we make where it has none."""
        ids = block.load_ids() if block.load_ids else None
        if self.has_ids and ids is not None:
            return dict(ids.columns), {}
        rows = region_indices(block.region, self.shape)
        places = np.unravel_index(rows, self.shape) if self.axes else ()
        own = {
            name: place if isinstance(labels, range) else labels[place]
            for (name, labels), place in zip(self.axes.items(), places, strict=True)
        }
        if ids is None or ids.files is None:
            return own, {"row": rows}
        return own, {"row": rows, "file": pa.array(ids.files, pa.string()), "row_in_file": ids.rows_in_file}

    def table(self, block: Block) -> Any:
        return self.joined(*self(block))

    @staticmethod
    def joined(own: dict[str, Any], made: dict[str, Any]) -> Any:
        return pa.table(own | _apart(made, own))


def with_columns(table: Any, columns: dict[str, Any]) -> Any:
    """The user's own names stay as they are, and ours give way."""
    for name, values in _apart(columns, table.column_names).items():
        table = table.append_column(name, values if isinstance(values, pa.ChunkedArray) else pa.array(values))
    return table


@dataclass(frozen=True, repr=False)
class RowTables:
    request: Request
    names: RowNames
    feature_columns: Sequence[tuple[str, int, int | None]]  # a name, its first feature, and if it is a list its stop
    feature_type: np.dtype

    @staticmethod
    def of(job: Job, request: Request) -> "RowTables":
        source = job.source
        columns = _feature_columns(source.schema.columns, source.width) if request.features else []
        stored = source.stored_type if source.schema.stored_type is None else source.schema.stored_type
        return RowTables(
            request,
            RowNames.of(job),
            columns,
            stored if stored.kind in "biuf" else source.dtype,
        )

    def __call__(self, block: Block) -> tuple[Any, np.ndarray]:
        """The table, with every row of the block's region; and the rows' records."""
        records = self.request.assign.filled(block).reshape(-1)
        features = self._features(block) if self.request.features else {}
        own, made = self.names(block)
        # The user's own names stay as they are, and ours give way.
        features = _apart(features, own)
        made = _apart(made, [*own, *features])
        labels = _apart(flat_columns(records), [*own, *made, *features])
        return pa.table(own | made | labels | features, metadata={"label": next(iter(labels))}), records

    def _features(self, block: Block) -> dict[str, Any]:
        rows = block.rows
        if is_sparse(rows):
            lengths = block.fill_out(np.diff(rows.indptr), 0).reshape(-1)
            starts = np.append(0, np.cumsum(lengths))
            parts = {"feature_indices": rows.indices.astype(np.int32), "feature_values": rows.data}
            return {name: pa.LargeListArray.from_arrays(starts, values) for name, values in parts.items()}
        values = block.fill_out(as_dense(rows), np.nan).reshape(-1, rows.shape[1])
        return {
            name: self._as_stored(values[:, start])
            if stop is None
            else pa.FixedSizeListArray.from_arrays(self._as_stored(values[:, start:stop]), stop - start)
            for name, start, stop in self.feature_columns
        }

    def _as_stored(self, values: np.ndarray) -> Any:
        """Integers have no NaN, so a skipped row gets nulls."""
        dtype = self.feature_type.newbyteorder("=")
        if dtype.kind == "f":
            return pa.array(values.astype(dtype if dtype.itemsize <= 8 else np.float64, copy=False).ravel())
        return pa.array(np.nan_to_num(values).astype(dtype).ravel(), mask=np.isnan(values).ravel())


def _feature_columns(names: Sequence[str] | None, width: int) -> list[tuple[str, int, int | None]]:
    """Features that were read from a column of lists become one again, and so do those without names."""
    if names is None:
        return [("features", 0, width)]
    columns: list[tuple[str, int, int | None]] = []
    for stem, run in itertools.groupby(range(width), lambda j: (match := _LIST_ITEM.fullmatch(names[j])) and match[1]):
        own = list(run)
        if stem and [names[j] for j in own] == [f"{stem}[{i}]" for i in range(len(own))]:
            columns.append((stem, own[0], own[-1] + 1))
        else:
            columns += [(names[j], j, None) for j in own]
    taken: set[str] = set()
    return [(_free(name, taken), start, stop) for name, start, stop in columns]


def _free(name: str, taken: set[str]) -> str:
    """The name, with underscores after it until it is not taken; and then it is."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _apart(columns: dict[str, Any], others: Iterable[str]) -> dict[str, Any]:
    taken = set(others)
    return {_free(name, taken): values for name, values in columns.items()}
