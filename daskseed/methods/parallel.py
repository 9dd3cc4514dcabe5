"""k-means‖ (Bahmani, Moseley, Vattani, Kumar and Vassilvitskii 2012).

1. Draw the first candidate by weight.
2. In each round, pick every row independently, with probability oversampling·k·cost/total cost.
3. Weigh each candidate by the rows nearest to it, and cluster the candidates.
"""

import numpy as np

from daskseed.kernels.keyed import first_of_each, safe_rate
from daskseed.kernels.rows import as_dense
from daskseed.local.clustering import Points
from daskseed.methods.by_weight import choose_first
from daskseed.methods.problem import Problem
from daskseed.methods.seed import cluster
from daskseed.summaries.draws import draws_bytes
from daskseed.summaries.oversampling import Coins, NearestWeights, Oversample


def kmeans_parallel(problem: Problem, k: int, oversampling: float = 2.0, rounds: int = 5) -> np.ndarray:
    scan, source = problem.scan, problem.scan.source
    most = min(int(safe_rate(int(oversampling * k * rounds))), scan.n_rows)
    scan.budget.require(
        most * source.width * source.dtype.itemsize, f"{most:,} candidates", "use a smaller k, or fewer rounds"
    )
    round_bytes = draws_bytes(int(safe_rate(int(oversampling * k))), scan.n_rows, source.row_bytes)
    with problem.choosing(1) as first:
        choose_first(problem, first)
    candidates, done = first.points, 0
    # Where a few rows hold most of the cost, a round picks few; so go on until there are k candidates.
    while done < rounds or len(candidates) < k:
        coins = Coins(oversampling * k, problem.random.child("round", done))
        sample, done = scan.read(Oversample([coins], candidates, round_bytes)), done + 1
        if not sample.selections[0].totals[0]:
            break
        new = scan.space.embed(sample.table.rows)
        candidates = np.concatenate([candidates, as_dense(new[first_of_each(new)])])
    weights = scan.read(NearestWeights(candidates))
    return cluster(problem, Points.merged(candidates, weights, scan.space.metric), k).centers
