"""Drawing a `Sample`, and making one of a list of samples and data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.api.applying import open_like
from daskseed.api.dataset import Dataset
from daskseed.api.sampled import Sample, is_sample, is_sample_pattern, open_sample, with_patterns_expanded
from daskseed.engine.job import Job
from daskseed.errors import MismatchError
from daskseed.kernels.rows import as_dense, is_sparse, like, stack

# A longer list of lists is rows of numbers.
_MOST_ITEMS = 1000


def is_weighted(job: Job, data: Dataset) -> bool:
    """Whether the user gave `sample_weight`."""
    return job.loader.weights is not None and data.source.weights is None


def sample_of(job: Job, data: Dataset, k: int, size: int | None, is_added: bool = False) -> Sample:
    from daskseed.methods.seed import draw_rows

    rows, weights, size = draw_rows(job, k, size)
    is_whole = job.n_rows <= size
    if data.sample is None:
        features = replace(data.features(job), marks=data.marks(is_added), is_weighted=is_weighted(job, data))
        return Sample(rows, weights, k, job.space.metric, job.n_rows, features, is_whole, size)
    return replace(data.sample, rows=rows, weights=weights, k=k, size=size, is_whole=is_whole and data.sample.is_whole)


def lists_samples(X: Any) -> bool:
    if not isinstance(X, list | tuple) or (len(X) > _MOST_ITEMS and isinstance(X[0], list | tuple | np.ndarray)):
        return is_sample_pattern(X)
    return any(map(is_sample, X))


def open_items(X: Any) -> list[Dataset]:
    """The samples first, and then the other data, opened as that of the first sample was."""
    items = with_patterns_expanded([X] if is_sample_pattern(X) else X)
    samples = [open_sample(item) for item in items if is_sample(item)]
    first, *others = (data.sample for data in samples if data.sample is not None)
    for other in others:
        first.features.check_same(other.features)
        if other.metric != first.metric:
            raise MismatchError(f'the samples have the metrics "{first.metric}" and "{other.metric}"; use one.')
    new = [open_like(item, first.features, {}, "sample") for item in items if not is_sample(item)]
    for data in samples + new:
        first.features.check_weighted(data.has_weights, "sample")
    return samples + new


def merged(items: Sequence[Dataset], job_for: Callable[[Dataset], Job], size: int | None) -> Dataset:
    """The union of two samples is a sample of both. It is drawn again each time, so that it does not grow."""
    given = [data.sample for data in items if data.sample is not None]
    k = min(sample.k for sample in given)
    size = size or max(sample.size for sample in given)
    total = given[0]
    new_rows = 0
    rows_read = 0.0
    for data in items[1:]:
        added = data.sample
        if added is None:
            job = job_for(data).branch("new", total.n_rows)
            added = sample_of(job, data, k, size, is_added=True)
            new_rows += job.n_rows
            rows_read += job.n_rows * job.report().reads
        union = _union(total, added, data.source.origin.name).dataset()
        total = sample_of(job_for(union).branch("union", total.n_rows), union, k, size)
    source = total.dataset().source
    origin = replace(source.origin, inputs=tuple(name for data in items for name in data.source.origin.inputs))
    source = replace(source, opening_reads=rows_read / max(new_rows, 1), origin=origin)
    return Dataset(source, like=total.features, sample=total)


def _union(first: Sample, second: Sample, name: str) -> Sample:
    rows = second.rows if is_sparse(first.rows) == is_sparse(second.rows) else like(first.rows, as_dense(second.rows))
    return replace(
        first,
        rows=stack([first.rows, rows]),
        weights=np.append(first.weights, second.weights),
        features=replace(first.features, marks=first.marks).with_marks(second.marks, name, "merged sample"),
        based_on=first.based_on | second.based_on,
        n_rows=first.n_rows + second.n_rows,
        is_whole=first.is_whole and second.is_whole,
    )
