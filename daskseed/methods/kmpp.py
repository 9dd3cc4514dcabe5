"""k-means++ (Arthur and Vassilvitskii 2007): each centre is a row drawn in proportion to its cost.

The textbook reads the data once for each centre. Here a read draws a pool of rows, and rejection
turns the pool into exact draws for as long as it lasts.
"""

from dataclasses import replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.kernels.rows import Rows
from daskseed.local.chosen_rows import ChosenRows
from daskseed.local.rejection import Pool
from daskseed.methods.by_weight import choose_first, choose_rows
from daskseed.methods.choosing import choosing, too_few_rows
from daskseed.methods.table import Seeds
from daskseed.search.threads import nearest_in_threads
from daskseed.summaries.draws import Clocks, Draws, draws_bytes, in_tick_order
from daskseed.summaries.table import RowTable

_POOL_ROWS_PER_CENTER = 200
_LEAST_POOL_ROWS = 20_000


def kmpp(job: Job, k: int) -> Seeds:
    with choosing(job, k) as chosen:
        exact = ExactDraws(job, chosen)
        exact.first()
        exact.draw(k - 1)
    return Seeds(chosen.rows, chosen.row_indices)


def pool_rows(k: int) -> int:
    """Enough for one to three reads on most data."""
    return max(_POOL_ROWS_PER_CENTER * k, _LEAST_POOL_ROWS)


class ExactDraws:
    """Adds k-means++ draws to `chosen`, whatever else is added to it in between."""

    def __init__(self, job: Job, chosen: ChosenRows) -> None:
        self._job = job
        self._chosen = chosen
        self._size = max(1, min(pool_rows(chosen.k), job.rows_in_budget))
        self._pool: Pool | None = None
        # Data no larger than a pool is read once and kept.
        self._fits = job.n_rows <= self._size
        self._table: RowTable | None = None
        self._centers_seen = 0

    def first(self) -> None:
        if self._fits:
            table = self._whole()
            choose_rows(self._chosen, table, self._job.random.child("by weight").choice(table.weights, 1))
        else:
            choose_first(self._job, self._chosen)

    def draw(self, count: int) -> None:
        chosen = self._chosen
        goal = chosen.count + count
        while chosen.count < goal:
            if self._pool is None:
                self._pool = self._fill()
            self._pool.accept(goal)
            if chosen.count < goal:
                self._pool = None

    def _whole(self) -> RowTable:
        if self._table is None:
            table = self._job.collect()
            self._table = replace(table, costs=np.full(len(table), np.inf))
            self._points: Rows = self._job.space.embed(table.rows)
        return self._table

    def _fill(self) -> Pool:
        job = self._job
        chosen = self._chosen
        random = self._job.random.child("pool", chosen.count)
        if self._fits:
            table = self._whole()
            points = self._points
            newer = nearest_in_threads(points, chosen.points[self._centers_seen :], chosen.norm).costs
            np.minimum(table.costs, newer, out=table.costs)
            self._centers_seen = chosen.count
            masses = table.costs * table.weights
            # The rows are here, so a short pool will do: a new one costs no read.
            slots = random.child("rows").choice(masses, 8 * chosen.wanted + 64 if masses.any() else 0)
        else:
            size = draws_bytes(self._size, job.n_rows, job.source.row_bytes)
            sample = job.read(Draws([Clocks(self._size, random.child("rows"), by_cost=True)], chosen.centers, size))
            table = sample.table
            slots = in_tick_order(sample.selections[0])
            points = job.space.embed(table.rows)
        if not len(slots):
            raise too_few_rows(self._job, chosen.k, chosen.count)
        return Pool(chosen, table, points, slots, random.child("accept"))
