"""K-MC² (Bachem, Lucic, Hassani and Krause, AAAI 2016): chains whose proposals are drawn by weight."""

from dataclasses import replace

import numpy as np

from daskseed.engine.job import Job
from daskseed.kernels.costs import costs_to
from daskseed.local.chains import Proposals, run_chains
from daskseed.methods.by_weight import choose_rows, draw_by_weight
from daskseed.methods.candidates import chains_at_once
from daskseed.methods.choosing import choosing
from daskseed.methods.kmpp import ExactDraws
from daskseed.methods.table import CHAIN_LENGTH, Seeds


def kmc2(job: Job, k: int, m: int = CHAIN_LENGTH) -> Seeds:
    step = chains_at_once(job, k, m)
    with choosing(job, k) as chosen:
        exact = ExactDraws(job, chosen)
        drawn = 0
        while chosen.wanted:
            # The first centre is gathered with the first proposals, so that no chunk is read twice.
            first = int(not chosen.count)
            chains = min(step, chosen.wanted - first)
            table, slots = draw_by_weight(job, first + chains * m, start=drawn)
            drawn += len(slots)
            if first:
                choose_rows(chosen, table, slots[:1])
            table = replace(table, costs=costs_to(chosen.space.embed(table.rows), chosen.points[0], chosen.norm))
            proposals = Proposals(table, slots[first:].reshape(chains, m), odds=np.ones(len(table)))
            run_chains(chosen, proposals, job.random.child("chains"), exact.draw)
    return Seeds(chosen.rows, chosen.row_indices)
