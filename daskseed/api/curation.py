"""Checking the arguments of `deduplicate` and `subset`, for the estimator and the commands."""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.api.arguments import check_count, check_number
from daskseed.api.jobs import finish
from daskseed.api.reading import open_dataset
from daskseed.engine.job import Job, Report
from daskseed.engine.scheduler import with_known_length
from daskseed.engine.weights import Weights
from daskseed.errors import ArgumentError, ArgumentTypeError, MismatchError
from daskseed.extras import require
from daskseed.files.kinds import DUPLICATES, SUBSET
from daskseed.files.location import Location, input_names
from daskseed.methods import deduplicate as deduplication
from daskseed.methods import subset as subsetting
from daskseed.outputs.duplicates import Thresholds
from daskseed.outputs.label_tables import table_output
from daskseed.search.centers import Centers
from daskseed.sources.opening import is_path
from daskseed.sources.weights import open_weights

_SIMILARITY = 0.95
_OTHER_SIMILARITIES = (0.8, 0.9, 0.95, 0.99)


def deduplicate(
    job: Job, centers: np.ndarray | None, n_probe: int | None, location: Location, threshold: Any, overwrite: bool
) -> tuple[Any, Report]:
    """Write the table, and report on some thresholds."""
    if job.space.on_sphere:
        threshold = _SIMILARITY if threshold is None else check_number("threshold", threshold, least=-1, most=1)
        others: Sequence[float] = _OTHER_SIMILARITIES
    elif threshold is None:
        raise ArgumentError(
            f'with metric="{job.space.metric}" no threshold suits all data; give a distance as threshold=.'
        )
    else:
        threshold = check_number("threshold", threshold, least=0)
        others = (0, threshold / 2, threshold * 2)
    values = list(dict.fromkeys([threshold, *others]))
    output = table_output(job, location, DUPLICATES, overwrite)
    dropped, pairs, missed = deduplication.deduplicate(job, centers, n_probe, Thresholds(values, job.space), output)
    columns = {"dropped": dropped, "share": dropped / job.n_rows, "sampled_pairs": pairs}
    columns["missed"] = missed / np.where(pairs > 0, pairs, np.nan)
    table = require("pandas", "tables").DataFrame(columns, values).rename_axis("threshold").sort_index()
    return table, finish("deduplicate", job)


def subset(
    job: Job,
    k: int,
    find_centers: Callable[[], Centers],
    location: Location,
    size: Any,
    levels: Any,
    keep: Any,
    overwrite: bool,
) -> tuple[int, Report]:
    """Finding the k centres may take long, so all else is checked first. Returns their number too."""
    if check_count("size", size) > job.n_rows:
        raise ArgumentError(f"size={size}, but the data has only {job.n_rows:,} rows; use size <= {job.n_rows}.")
    output = table_output(job, location, SUBSET, overwrite)
    output.protect(input_names(keep))
    _checked_levels(levels, k)
    kept = _kept(job, keep)
    centers = find_centers()
    subsetting.subset(replace(job, weights=kept), centers, int(size), _checked_levels(levels, len(centers)), output)
    return len(centers), finish("subset", job)


def _checked_levels(levels: Any, k: int) -> list[int]:
    if levels is None:
        levels = subsetting.default_levels(k)
    if np.ndim(levels) != 1 or not len(levels):
        raise ArgumentTypeError(f"levels={levels!r} is not a list of numbers of clusters; use one such as [300, 45].")
    counts = [check_count("levels", count) for count in levels]
    if any(below < above for below, above in itertools.pairwise([k, *counts])):
        raise ArgumentError(f"levels={counts} must fall from the model's {k:,} clusters on; use smaller ones.")
    return counts


def _kept(job: Job, keep: Any) -> Weights:
    """The rows that may be drawn, as weights of 1 and 0."""
    if keep is None:
        return Weights()
    if not is_path(keep):
        return Weights(with_known_length(open_weights(keep, job.source)))
    # Our column gives way to an id of its name.
    name = next(name for count in itertools.count() if (name := "keep" + "_" * count) not in job.source.schema.id_names)
    options = job.source.origin.beside(os.fspath(keep)).options
    flags = open_dataset(keep, {"columns": name, "storage_options": options or None}).source
    if flags.n_rows != job.n_rows:
        raise MismatchError(
            f"{flags.origin.name} has {flags.n_rows:,} lines, but the data has {job.n_rows:,} rows; "
            "pass the table that deduplicate wrote for this data."
        )
    return Weights(flags)
