"""Forgy's start: distinct rows, drawn by weight."""

from daskseed.engine.job import Job
from daskseed.kernels.keyed import first_of_each
from daskseed.methods.by_weight import choose_rows, draw_by_weight
from daskseed.methods.choosing import choosing
from daskseed.methods.kmpp import ExactDraws
from daskseed.methods.table import Seeds

# Draws may repeat a row, so there are more of them than centres.
_DRAWS_PER_CENTER = 8
_SPARE_DRAWS = 32


def random_rows(job: Job, k: int) -> Seeds:
    """Where nearly all rows are equal, k-means++ finds the rest."""
    table, slots = draw_by_weight(job, max(k, min(_DRAWS_PER_CENTER * k + _SPARE_DRAWS, job.rows_in_budget)))
    with choosing(job, k) as chosen:
        distinct = first_of_each(job.space.embed(table.rows[slots]))
        choose_rows(chosen, table, slots[distinct[:k]])
        ExactDraws(job, chosen).draw(chosen.wanted)
    return Seeds(chosen.rows, chosen.row_indices)
