"""Starting centres by name."""

from collections.abc import Callable

import numpy as np

from daskseed.kernels.keyed import first_of_each
from daskseed.methods.afkmc2 import afkmc2
from daskseed.methods.by_weight import add_rows, draw_by_weight
from daskseed.methods.kmc2 import kmc2
from daskseed.methods.kmpp import ExactDraws, kmpp
from daskseed.methods.parallel import kmeans_parallel
from daskseed.methods.problem import Problem
from daskseed.methods.seed import seed

_CHAIN_LENGTH = 200


def random_rows(problem: Problem, k: int) -> np.ndarray:
    """Distinct rows, drawn by weight. Where nearly all rows are equal, k-means++ finds the rest."""
    table, slots = draw_by_weight(problem, max(k, min(8 * k + 32, problem.scan.rows_in_budget)))
    with problem.choosing(k) as chosen:
        add_rows(chosen, table, slots[first_of_each(chosen.space.embed(table.rows[slots]))[:k]])
        ExactDraws(problem, chosen).draw(chosen.wanted)
    return chosen.rows


def _seed(problem: Problem, k: int, sample_size: int | None = None) -> np.ndarray:
    return problem.scan.space.restore(seed(problem, k, sample_size).centers)


def _parallel(problem: Problem, k: int) -> np.ndarray:
    return problem.scan.space.restore(kmeans_parallel(problem, k))


STARTS: dict[str, Callable[..., np.ndarray]] = {
    "seed": _seed,
    "afkmc2": lambda problem, k: afkmc2(problem, k, _CHAIN_LENGTH).rows,
    "afkmc2_c": lambda problem, k: afkmc2(problem, k, _CHAIN_LENGTH, remember=True).rows,
    "kmc2": lambda problem, k: kmc2(problem, k, _CHAIN_LENGTH).rows,
    **dict.fromkeys(("kmpp", "k-means++"), lambda problem, k: kmpp(problem, k).rows),
    **dict.fromkeys(("kmeans_parallel", "k-means||"), _parallel),
    "random": random_rows,
}
"""Each gives k centres in the data's units."""
