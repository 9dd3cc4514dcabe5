"""What every method starts with: a k that the data allows, and a place for the rows that it chooses."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError, DataError
from daskseed.local.chosen_rows import ChosenRows


def check_k(job: Job, k: int) -> None:
    n = job.n_rows
    if k > n:
        raise ArgumentError(f"k={k}, but the data has only {n} rows (n_samples={n}); use k <= {n}.")
    job.budget.require_centers(k, job.source.width)


class TooFewRowsError(DataError):
    distinct = 1


def too_few_rows(job: Job, k: int, distinct: int) -> DataError:
    which = " that are usable and have weight" if job.weights.source is not None or job.report().skipped else ""
    error = TooFewRowsError(
        f"k={k}, but the data has only {distinct} distinct {job.space.row_noun}{which}; use k <= {distinct}."
    )
    error.distinct = distinct
    return error


@contextmanager
def choosing(job: Job, k: int) -> Iterator[ChosenRows]:
    """An empty set of k centres, with a progress bar."""
    with ExitStack() as stack:
        # The bar opens with the second centre, so that it follows the bar of the read.
        bar = cache(lambda: stack.enter_context(job.bar("choosing centres", k - 1)))

        def advance(steps: int) -> None:
            if chosen.count > 1:
                bar()(steps)

        chosen = ChosenRows(k, job.source.width, job.source.dtype, job.space, advance)
        yield chosen
