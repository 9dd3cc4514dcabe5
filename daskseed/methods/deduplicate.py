"""Finding near-copies, as SemDeDup does (Abbas et al. 2023): only rows that fall near the same centres are compared.

A random sample comes first. It shows which clusters are crowded, and those get more centres, since a cluster's time
grows as the square of its size. Some of its rows are then searched for exactly, which shows how many pairs are missed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError, DataError
from daskseed.files.draft import Place
from daskseed.files.output import Output
from daskseed.kernels.keyed import first_of_each, row_digests
from daskseed.kernels.rows import as_dense
from daskseed.local.weighted_sample import WeightedSample
from daskseed.methods.samples import Goal, solve
from daskseed.outputs.duplicates import Cells, Counts, Thresholds, Witnesses, write_duplicates
from daskseed.outputs.label_tables import write_table
from daskseed.outputs.shuffle import PART_BYTES
from daskseed.search.centers import Centers
from daskseed.search.probing import probed
from daskseed.search.threads import search_in_threads


class _Cut(NamedTuple):
    rows: int  # in a cell, on average
    balance: float


# A cluster with more rows than this is cut up. The least cost keeps similar rows together, so it is tried first.
_CROWDED_ROWS = 10_000
_CUTS = (_Cut(1000, 0), _Cut(5000, 1))
_LEAST_SAMPLE = 20_000
_SAMPLED_PER_CELL = 64
_LEAST_SAMPLED_PER_CELL = 8
# With fewer sampled rows than this in a cell, the centres that have the most draw in far more than their share of rows.
_THIN_SAMPLE = 32
_THIN_BALANCE = 0.3
_WITNESSES = 1024
# An exact search of more cells than this would take longer than comparing their rows.
_MOST_EXACT_CELLS = 4096
_PROBES = 8
_EFFORT = 0.2


def deduplicate(
    job: Job, centers: np.ndarray | None, n_probe: int | None, thresholds: Thresholds, output: Output
) -> Counts:
    """Write the table. `centers` are points of the job's space; without any, all the rows are one crowded cluster."""
    if job.source.nonzeros is not None:
        raise ArgumentError("deduplicate needs dense rows; reduce sparse ones first, as with TruncatedSVD.")
    size = min(max(_LEAST_SAMPLE, job.n_rows * _SAMPLED_PER_CELL // _CUTS[0].rows), job.rows_in_budget // 2)
    drawn = np.arange(job.n_rows) if size >= job.n_rows else job.weights.draw(job.random.uniforms(size), job.n_rows)
    drawn = np.unique(drawn)
    table = job.gather(drawn)
    if not len(table):
        raise DataError("no row of a random sample is usable, so there is nothing to compare; check the data.")
    distinct = np.sort(first_of_each(job.space.embed(table.rows)))
    points = as_dense(job.space.embed(table.rows[distinct]))
    cells = _cells(job, points[:1] if centers is None else centers, n_probe, points, job.n_rows / len(drawn))

    some = np.argsort(job.random.child("witnesses").uniforms(len(points)))[:_WITNESSES]
    own_cells = cells.of(points[some], row_digests(points[some]))
    witnesses = Witnesses(Centers(points[some], job.space.norm), table.row_indices[distinct[some]], own_cells)
    del table, points
    counts = []

    def write_parts(folder: Place, scratch: Place) -> list[Place]:
        parts, found = write_duplicates(job, cells, witnesses, thresholds, folder, scratch)
        counts.append(found)
        return parts

    write_table(output, write_parts)
    return counts[0]


def _cells(job: Job, centers: np.ndarray, n_probe: int | None, points: np.ndarray, rows_per_point: float) -> Cells:
    """The centres, with those of crowded clusters replaced by several. Each sampled point stands for so many rows."""
    unscaled = replace(job, space=replace(job.space, scaling=None), progress=False)
    for cut in (*_CUTS, None):
        search = probed(centers, job.space.norm, n_probe or (_PROBES if len(centers) > _MOST_EXACT_CELLS else None))
        labels = search_in_threads(points, search).labels
        sizes = np.bincount(labels, minlength=len(centers))
        is_crowded = sizes * rows_per_point > _CROWDED_ROWS
        own = np.flatnonzero(is_crowded[labels])
        count = cut and int(len(own) / max(cut.rows / rows_per_point, _LEAST_SAMPLED_PER_CELL))
        if not cut or not count or count <= is_crowded.sum():
            break
        sample = WeightedSample(points[own], np.ones(len(own)), unscaled.space)
        balance = max(cut.balance, _THIN_BALANCE if len(own) < _THIN_SAMPLE * count else 0)
        finer = solve(unscaled, sample, count, Goal(_EFFORT, balance)).centers
        centers = np.concatenate([centers[~is_crowded], unscaled.space.embed(finer).astype(centers.dtype)])
    most = max(PART_BYTES / job.source.row_bytes / rows_per_point, _LEAST_SAMPLED_PER_CELL)
    return Cells(search, np.maximum(np.ceil(sizes / most), 1).astype(np.int64))
