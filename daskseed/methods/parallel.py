"""k-means‖ (Bahmani, Moseley, Vattani, Kumar and Vassilvitskii 2012).

1. Draw the first candidate by weight.
2. In each round, pick every row independently, with probability oversampling·k·cost/total cost.
3. Weigh each candidate by the rows nearest to it, and cluster the candidates.
"""

import numpy as np

from daskseed.engine.job import Job
from daskseed.kernels.keyed import first_of_each, safe_rate
from daskseed.kernels.rows import as_dense
from daskseed.local.weighted_sample import WeightedSample
from daskseed.methods.by_weight import choose_first
from daskseed.methods.choosing import choosing
from daskseed.methods.samples import Goal, solve
from daskseed.methods.table import Seeds
from daskseed.search.centers import Centers
from daskseed.summaries.draws import Draws, draws_bytes
from daskseed.summaries.oversampling import Coins, NearestWeights


def kmeans_parallel(job: Job, k: int, oversampling: float = 2.0, rounds: int = 5) -> Seeds:
    source = job.source
    most = min(int(safe_rate(int(oversampling * k * rounds))), job.n_rows)
    job.budget.require(
        most * source.width * source.dtype.itemsize, f"{most:,} candidates", "use a smaller k, or fewer rounds"
    )
    round_bytes = draws_bytes(int(safe_rate(int(oversampling * k))), job.n_rows, source.row_bytes)
    with choosing(job, 1) as first:
        choose_first(job, first)
    candidates = first.points
    done = 0
    # Where a few rows hold most of the cost, a round picks few; so go on until there are k candidates.
    while done < rounds or len(candidates) < k:
        coins = Coins(oversampling * k, job.random.child("round", done))
        sample = job.read(Draws([coins], Centers(candidates, job.space.norm), round_bytes, title="oversampling"))
        done = done + 1
        if not sample.selections[0].totals[0]:
            break
        new = job.space.embed(sample.table.rows)
        candidates = np.concatenate([candidates, as_dense(new[first_of_each(new)])])
    weights = job.read(NearestWeights(Centers(candidates, job.space.norm)))
    return Seeds(solve(job, WeightedSample.merged(candidates, weights, job.space), k, Goal()).centers)
