"""Each row's most similar earlier row, among those that share a *cell* with it. A row is in its few nearest cells.

The read leaves each block's points in scratch. One shuffle brings each cell's points together to be compared, and a
second takes the results back to the rows' own order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskseed.engine.job import Job
from daskseed.files.draft import Place
from daskseed.files.kinds import DUPLICATES
from daskseed.kernels.keyed import row_digests
from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import as_dense
from daskseed.kernels.totals import members_of
from daskseed.outputs.parquet_parts import pa, part_name, write_part
from daskseed.outputs.row_tables import RowNames, with_columns
from daskseed.outputs.shuffle import PART_BYTES, Pieces, fetch, run_stages, stash
from daskseed.search.centers import Centers
from daskseed.search.earlier import nearest_earlier
from daskseed.summaries.block import Block, SumReduction

# A row is in its two nearest cells, and in the third if that costs it at most so many times the first.
_CELLS_PER_ROW = 3
_THIRD_FACTOR = 1.2
# A row is paired with so many of its nearest witnesses.
_WITNESSES_PER_ROW = 4
_LINES_PER_PART = 2**19


@dataclass(frozen=True, eq=False)
class Cells:
    """A centre's rows are one cell, unless they are too many for a task. Then they are dealt out among several."""

    centers: Centers
    counts: np.ndarray  # of each centre's cells

    def of(self, points: np.ndarray, digests: np.ndarray) -> np.ndarray:
        """Each row's cells. One that has no third has its first again."""
        nearest, costs = self.centers.several(points, min(_CELLS_PER_ROW, len(self.centers)))
        nearest[:, 2:] = np.where(costs[:, 2:] <= _THIRD_FACTOR * costs[:, :1], nearest[:, 2:], nearest[:, :1])
        return np.asarray((np.cumsum(self.counts) - self.counts)[nearest] + digests[:, None] % self.counts[nearest])


class Witnesses(NamedTuple):
    """Random rows, which are searched for exactly, to see how many similar pairs share no cell."""

    points: Centers
    row_indices: np.ndarray
    cells: np.ndarray


class Counts(NamedTuple):
    """For each of some thresholds."""

    dropped: np.ndarray
    pairs: np.ndarray  # of a witness and another row
    missed: np.ndarray


@dataclass(frozen=True)
class Thresholds:
    """The first of the `values` decides which rows are kept."""

    values: Sequence[float]
    space: Space

    def measure(self, costs: np.ndarray, dtype: np.dtype) -> np.ndarray:
        costs = np.where(costs <= self.space.rounding_cost(dtype), 0, costs)
        return 1 - costs if self.space.on_sphere else self.space.distance(costs)

    def are_met(self, measures: np.ndarray) -> np.ndarray:
        return (np.less_equal if self.space.on_sphere else np.greater_equal).outer(self.values, measures)


@dataclass
class _Stash(SumReduction):
    """Counts the rows of each cell, and then the witnesses' pairs and the missed ones."""

    scratch: Place
    names: RowNames
    cells: Cells
    witnesses: Witnesses
    thresholds: Thresholds
    title = "finding each row's cells"

    def summarize(self, block: Block) -> np.ndarray:
        block.check()
        first = block.region[0].start
        own, made = self.names(block)
        lines = self.names.joined(own, made)
        keys = pa.table(own if self.names.has_ids else {"row": made["row"]})
        ids = keys.to_struct_array() if keys.num_columns > 1 else keys[0]

        # Only the first of a block's equal rows goes on, so that no number of copies can crowd a cell.
        points = as_dense(block.points)
        digests = row_digests(points)
        _, firsts, twins = np.unique(digests, return_index=True, return_inverse=True)
        originals = block.row_indices[firsts[twins]]
        is_copy = originals != block.row_indices
        rows = block.row_indices[~is_copy]
        points = points[~is_copy] if is_copy.any() else points
        cells = self.cells.of(points, digests[~is_copy])

        copies = originals[is_copy]
        found = _results(block.row_indices[is_copy], np.zeros(len(copies)), copies, ids.take(copies - first))
        is_skipped = block.fill_out(np.zeros(len(is_copy), bool), True)
        stash(self.scratch / f"copies-{first}", found)
        stash(self.scratch / f"lines-{first}", with_columns(lines, {"skipped": is_skipped}))
        columns = {"row": rows, "id": ids.take(rows - first), "cells": _lists(cells), "point": _lists(points)}
        stash(self.scratch / f"points-{first}", pa.table(columns))
        distinct = np.append(cells[:, 0], cells[:, 1:][cells[:, 1:] != cells[:, :1]])
        sizes = np.bincount(distinct, minlength=self.cells.counts.sum())
        return np.concatenate([sizes, *self._pairs(points, rows, cells)])

    def _pairs(self, points: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        witnesses = self.witnesses
        nearest, costs = witnesses.points.several(points, min(_WITNESSES_PER_ROW, len(witnesses.points)))
        is_pair = self.thresholds.are_met(self.thresholds.measure(costs, points.dtype))
        is_pair &= witnesses.row_indices[nearest] != rows[:, None]
        is_compared = (witnesses.cells[nearest][..., None] == cells[:, None, None]).any(axis=(2, 3))
        return is_pair.sum(axis=(1, 2)), (is_pair & ~is_compared).sum(axis=(1, 2))


def _lists(values: np.ndarray) -> Any:
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def _matrix(column: Any) -> np.ndarray:
    return np.asarray(column.combine_chunks().flatten()).reshape(len(column), column.type.list_size)


def _results(rows: np.ndarray, costs: np.ndarray, earlier_rows: np.ndarray, earlier_ids: Any) -> Any:
    return pa.table({"row": rows, "cost": costs, "earlier_row": earlier_rows, "earlier_id": earlier_ids})


def _cut(scratch: Place, parts: np.ndarray, first: int) -> Pieces:
    """A row goes to the part of each of its cells, once."""
    table = fetch(scratch / f"points-{first}")
    wanted = parts[_matrix(table["cells"])]
    for part, entries in members_of(wanted.ravel()):
        yield part, table.take(np.unique(entries // wanted.shape[1]))


def _compare(norm: int, parts: np.ndarray, edges: np.ndarray, part: int, pieces: list[Any]) -> Pieces:
    if not pieces:
        return
    table = pa.concat_tables(sorted(pieces, key=lambda piece: piece["row"][0].as_py()))
    rows = table["row"].to_numpy()
    cells = _matrix(table["cells"])
    points = _matrix(table["point"])
    earlier = np.zeros(len(rows), np.int64)
    costs = np.full(len(rows), np.inf)
    for cell, entries in members_of(cells.ravel()):
        if parts[cell] == part:
            own = np.unique(entries // cells.shape[1])
            places, found = nearest_earlier(points[own], norm)
            wins = (found < costs[own]) | ((found == costs[own]) & (own[places] < earlier[own]))
            earlier[own[wins]] = own[places[wins]]
            costs[own[wins]] = found[wins]
    has_result = np.flatnonzero(costs < np.inf)
    for home, entries in members_of(edges.searchsorted(rows[has_result], "right") - 1):
        own = has_result[entries]
        yield home, _results(rows[own], costs[own], rows[earlier[own]], table["id"].take(earlier[own]))


def _write(
    folder: Place,
    scratch: Place,
    thresholds: Thresholds,
    dtype: np.dtype,
    firsts: Sequence[Sequence[int]],
    part: int,
    pieces: list[Any],
) -> np.ndarray:
    """Write the lines of some blocks, and count the rows that each threshold would drop."""
    lines = pa.concat_tables(fetch(scratch / f"lines-{first}") for first in firsts[part])
    found = pa.concat_tables([*pieces, *(fetch(scratch / f"copies-{first}") for first in firsts[part])])
    rows, costs, earlier_rows = (found[name].to_numpy() for name in ("row", "cost", "earlier_row"))
    order = np.lexsort((earlier_rows, costs, rows))
    best = order[np.unique(rows[order], return_index=True)[1]]
    places = np.full(len(lines), -1)
    places[rows[best] - firsts[part][0]] = best
    measures = np.full(len(lines), np.nan)
    measures[places >= 0] = thresholds.measure(costs[best], dtype)
    are_met = thresholds.are_met(measures)
    columns = {
        "keep": ~are_met[0],
        "duplicate_of": found["earlier_id"].take(pa.array(places, mask=places < 0)),
        "similarity" if thresholds.space.on_sphere else "distance": pa.array(measures, mask=places < 0),
        "skipped": lines.columns[-1],
    }
    table = with_columns(lines.remove_column(lines.num_columns - 1), columns)
    write_part(folder / part_name(firsts[part][0]), table, DUPLICATES)
    return np.asarray(are_met.sum(axis=1))


def write_duplicates(
    job: Job, cells: Cells, witnesses: Witnesses, thresholds: Thresholds, folder: Place, scratch: Place
) -> tuple[list[Place], Counts]:
    """Write the table's parts, and list them in order."""
    source = job.source
    totals = job.read(_Stash(scratch, RowNames.of(job), cells, witnesses, thresholds))
    sizes, pairs, missed = np.split(totals, [-2 * len(thresholds.values), -len(thresholds.values)])
    parts = np.unique((np.cumsum(sizes) - sizes) * source.row_bytes // PART_BYTES, return_inverse=True)[1]
    starts = source.plan.edges[0][:-1]
    firsts = [starts[own].tolist() for _, own in members_of(starts // _LINES_PER_PART)]
    edges = np.array([own[0] for own in firsts])
    with job.bar("comparing", 1):
        dropped = run_stages(
            scratch,
            starts.tolist(),
            partial(_cut, scratch, parts),
            (int(parts[-1]) + 1, partial(_compare, job.space.norm, parts, edges)),
            (len(firsts), partial(_write, folder, scratch, thresholds, source.dtype, firsts)),
        )
    return [folder / part_name(first) for first in edges.tolist()], Counts(np.sum(dropped, axis=0), pairs, missed)
