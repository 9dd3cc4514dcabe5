"""Rows drawn in proportion to their weight: first centres, and K-MC²'s proposals."""

import numpy as np

from daskseed.engine.job import Job
from daskseed.local.chosen_rows import ChosenRows
from daskseed.search.centers import Centers
from daskseed.summaries.draws import Clocks, Draws, draws_bytes, in_tick_order
from daskseed.summaries.table import RowTable

# Rows that turn out to be skipped are drawn again, in up to this many gathers.
_GATHERS = 3


def draw_by_weight(job: Job, count: int, start: int = 0) -> tuple[RowTable, np.ndarray]:
    """Draws `start` onward of an endless sequence: the rows, and each draw's slot among them.

    The weights alone say which rows to gather. A draw that meets a skipped row is made again, and
    data that is nearly all skipped costs a full read.
    """
    random = job.random.child("by weight")
    tables: list[RowTable] = []
    drawn = np.empty(0, np.int64)
    tried = 0
    for attempt in range(_GATHERS):
        lacking = count - len(drawn)
        batch = _retry_size(lacking, len(drawn), tried, count) if attempt else count
        stream = random.child(start, attempt) if attempt else random
        row_indices = job.weights.draw(stream.uniforms(batch, start), job.n_rows)
        distinct, slots = np.unique(row_indices, return_inverse=True)
        table = job.gather(distinct, is_spot_check=count == 1)
        if not attempt and len(table) == len(distinct):
            return table, slots
        usable = row_indices[np.isin(row_indices, table.row_indices)][:lacking]
        tables.append(table.take(np.flatnonzero(np.isin(table.row_indices, usable))))
        drawn = np.concatenate([drawn, usable])
        tried = tried + batch
        if len(drawn) == count:
            table = RowTable.join(tables)
            firsts = np.unique(table.row_indices, return_index=True)[1]
            table = table.take(firsts)
            return table, np.searchsorted(table.row_indices, drawn)
    clocks = Clocks(count, random.child(start, "read"), by_cost=False)
    origin = Centers(np.zeros((1, job.source.width), job.source.dtype), job.space.norm)
    sample = job.read(Draws([clocks], origin, draws_bytes(count, job.n_rows, job.source.row_bytes)))
    return sample.table, in_tick_order(sample.selections[0])


def _retry_size(lacking: int, usable: int, tried: int, count: int) -> int:
    """A fifth more draws than the share of usable rows so far calls for, but no more than a few times `count`."""
    return min(int(1.2 * lacking * (tried + 1) / (usable + 1)) + 2, 4 * count + 12)


def choose_rows(chosen: ChosenRows, table: RowTable, slots: np.ndarray) -> None:
    """Add a few of a table's rows as centres."""
    few = table.take(slots)
    chosen.add(few, chosen.space.embed(few.rows), np.arange(len(slots)))


def choose_first(job: Job, chosen: ChosenRows) -> None:
    choose_rows(chosen, *draw_by_weight(job, 1))
