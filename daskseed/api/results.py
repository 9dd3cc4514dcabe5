"""A result for each row, in the user's own form."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.extras import require
from daskseed.sources.source import Source
from daskseed.summaries.assignments import CLUSTER, Assign, flat_columns
from daskseed.summaries.block import Block
from daskseed.summaries.values import RowValues, assemble


def assignments(job: Job, assign: Assign) -> list[Any]:
    """The labels, and the distances if asked: eager for data in memory, and lazy, from one read, for the rest."""
    source = job.source
    if source.in_memory:
        records = assemble(job.read(RowValues(assign, assign.fill)), source.plan.shape)
        return [on_grid(np.ascontiguousarray(records[name]), source, name) for name in assign.fields]
    from daskseed.engine.lazy import map_partitions, map_rows

    if source.schema.frame is not None:
        frame = map_partitions(job.loader, partial(_as_columns, assign), flat_columns(np.empty(0, assign.dtype)))
        names = {name: [column for column in frame.columns if column.startswith(name)] for name in assign.fields}
        return [frame[name if assign.n_nearest is None else own] for name, own in names.items()]
    lazy = map_rows(job.loader, assign, assign.dtype, assign.fill)
    return [on_grid(lazy[name], source, name) for name in assign.fields]


def _as_columns(assign: Assign, block: Block) -> dict[str, np.ndarray]:
    return flat_columns(assign.filled(block))


def on_grid(values: Any, source: Source, name: str = CLUSTER) -> Any:
    """Values in the shape of the row axes, with the coordinates if those are a cube's."""
    grid = source.schema.grid
    if grid is None:
        return values
    import xarray

    # xarray would turn a `_FillValue` into NaN, and the labels into floats; GDAL's users know `nodata`.
    attributes = ({"nodata": -1} if values.dtype.kind == "i" else {}) | dict(grid.crs)
    return xarray.DataArray(values, grid.coordinates, (*grid.dims, "nearest")[: values.ndim], name, attributes)


def split(source: Source, lengths: Sequence[int], labels: Any) -> list[Any]:
    """See `Dataset.split`."""
    values = getattr(labels, "data", labels) if hasattr(labels, "dims") else labels
    values = values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else values
    values = values if hasattr(values, "dask") else np.asarray(values)
    shape = source.plan.shape
    values = values.reshape(-1, *values.shape[len(shape) :]) if values.shape[: len(shape)] == shape else values
    if values.shape[:1] != (source.n_rows,):
        raise ArgumentError(
            f"labels has shape {values.shape}, but the data has {source.n_rows:,} rows; give one for each."
        )
    parts = [values[start:stop] for start, stop in itertools.pairwise(np.cumsum([0, *lengths]).tolist())]
    sources = source.schema.piece_sources or ((source,) if len(parts) == 1 else ())
    return list(map(_in_own_form, parts, sources)) if sources else parts


def _in_own_form(values: Any, source: Source) -> Any:
    if source.schema.index is not None and values.ndim == 1 and isinstance(values, np.ndarray):
        return require("pandas", "tables").Series(values, source.schema.index, name=CLUSTER)
    return on_grid(values.reshape(*source.plan.shape, *values.shape[1:]), source)


def put_back(job: Job, usable: Any, labels: Any) -> Any:
    """See `Dataset.put_back`."""
    import dask.array as da

    from daskseed.engine.lazy import map_blocks, map_rows

    source = job.source
    labels = da.asarray(labels)
    if labels.shape != usable.shape[:1]:
        raise ArgumentError(f"labels has shape {labels.shape}, but .array has {len(usable):,} rows; give one for each.")
    labels = labels.astype(np.promote_types(labels.dtype, np.int8))
    is_usable = map_rows(job.loader, _every_row, bool, False).reshape(-1) if source.may_skip else None
    flat = labels if is_usable is None else _spread(labels, is_usable)
    if not source.schema.id_names:
        return on_grid(flat.reshape(source.plan.shape), source)
    import dask.dataframe

    ids = map_blocks(job.loader, _ids_of, object, source.plan.chunks).to_delayed(optimize_graph=False)
    blocks = flat.rechunk(source.plan.chunks).to_delayed()
    return dask.dataframe.from_delayed(list(map(dask.delayed(_beside), ids, blocks)))


def _every_row(block: Block) -> np.ndarray:
    return np.ones(len(block.row_indices), bool)


def _spread(labels: Any, is_usable: Any) -> Any:
    is_usable = is_usable.persist()
    counts = is_usable.map_blocks(lambda part: part.sum(keepdims=True), chunks=(1,), dtype=np.int64).compute()
    return is_usable.map_blocks(
        _over_all_rows, labels.rechunk((tuple(counts.tolist()),)), dtype=labels.dtype, chunks=is_usable.chunks
    )


def _over_all_rows(is_usable: np.ndarray, labels: np.ndarray) -> np.ndarray:
    whole = np.full(len(is_usable), np.nan if labels.dtype.kind == "f" else -1, labels.dtype)
    whole[is_usable] = labels
    return whole


def _ids_of(block: Block) -> Any:
    import pyarrow

    assert block.load_ids is not None
    (rows,) = block.region
    return pyarrow.table(dict(block.load_ids().columns)).to_pandas().set_axis(range(rows.start, rows.stop))


def _beside(ids: Any, labels: np.ndarray) -> Any:
    return ids.assign(**{CLUSTER + "_" * (CLUSTER in ids): labels})
