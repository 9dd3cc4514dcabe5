"""`Dataset.map`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskseed.api.applying import open_like
from daskseed.api.dataset import Dataset
from daskseed.api.features import Features
from daskseed.engine.job import Job, Purpose
from daskseed.errors import ArgumentError, ArgumentTypeError, DataError
from daskseed.kernels.rows import stack
from daskseed.sources.mapping import RowFunction, checked, mapped
from daskseed.sources.options import Options
from daskseed.summaries.block import Block, ListReduction

_TRIED_ROWS = 256


class _Rows(ListReduction[Any]):
    """The rows as they are. A gap is the function's to deal with."""

    def summarize(self, block: Block) -> list[Any]:
        return [block.rows]


def map_dataset(data: Dataset, f: Any, columns: Sequence[str] | None) -> Dataset:
    function = f if callable(f) else getattr(f, "transform", None)
    if function is None:
        raise ArgumentTypeError(f"map takes a function or a fitted transformer, not a {type(f).__name__}.")
    if data.sample is not None:
        raise ArgumentError("a sample was drawn for its own features; map the data, and sample that.")
    job = data.attempt(lambda: data.prepared(Job(data.source)))
    source = job.source
    wants_frame = hasattr(getattr(function, "__self__", None), "feature_names_in_")
    own = RowFunction(function, job.space, source.schema.columns if wants_frame else None)
    rows = _some_rows(job)
    result = own(rows)
    example = checked(result, rows.shape[0])
    names = getattr(result, "columns", None) if columns is None else columns
    if names is not None and (isinstance(names, str) or len(set(map(str, names))) != example.shape[1]):
        raise ArgumentError(f"the function gives {example.shape[1]:,} features; name each one once in columns=.")
    names = None if names is None else list(map(str, names))

    new = mapped(source, own, example, names)
    pieces = [data.prepared(Job(piece)).source for piece in source.schema.piece_sources]
    schema = replace(new.schema, piece_sources=tuple(mapped(piece, own, example, names) for piece in pieces))
    # Of the options, only that of the weights still applies. The other two tell these rows from others in their file.
    old = data.options
    options = Options(old.component, weight=old.weight, filters=old.filters, given=old.given & {"weight"})
    dataset = Dataset(replace(new, schema=schema), options)
    dataset.before_map = data.features(job)
    dataset.reopen = partial(_map_like, data, f, columns)
    return dataset


def _map_like(data: Dataset, f: Any, columns: Sequence[str] | None, like: Features) -> Dataset:
    """The function gets rows that are read and prepared as those of a model were."""
    return map_dataset(open_like(data, like.before_map, {}) if like.before_map else data, f, columns)


def _some_rows(job: Job) -> Any:
    """The first rows; or if those are all skipped, as in a corner of a scene, rows from all over the data."""
    looking = replace(job, purpose=Purpose.LABEL)
    for count, stop in ((_TRIED_ROWS, _TRIED_ROWS), (8, job.n_rows), (_TRIED_ROWS * 16, job.n_rows)):
        picks = np.unique(np.linspace(0, min(stop, job.n_rows), count, endpoint=False).astype(np.int64))
        if (rows := stack(looking.peek(_Rows(), picks))).shape[0]:
            return rows
    raise DataError("no usable row was found to try the function of map on; check the features chosen.")
