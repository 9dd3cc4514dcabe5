"""K-MC² (Bachem, Lucic, Hassani and Krause, AAAI 2016): chains whose proposals are drawn by weight."""

from dataclasses import replace

import numpy as np

from daskseed.kernels.distances import costs_to
from daskseed.local.chains import Proposals, run_chains
from daskseed.local.chosen import Chosen
from daskseed.methods.by_weight import add_rows, draw_by_weight
from daskseed.methods.candidates import chains_at_once
from daskseed.methods.kmpp import ExactDraws
from daskseed.methods.problem import Problem


def kmc2(problem: Problem, k: int, m: int) -> Chosen:
    step = chains_at_once(problem.scan, k, m)
    with problem.choosing(k) as chosen:
        exact, drawn = ExactDraws(problem, chosen), 0
        while chosen.wanted:
            # The first centre is gathered with the first proposals, so that no chunk is read twice.
            first = int(not chosen.count)
            chains = min(step, chosen.wanted - first)
            table, slots = draw_by_weight(problem, first + chains * m, start=drawn)
            drawn += len(slots)
            if first:
                add_rows(chosen, table, slots[:1])
            table = replace(table, costs=costs_to(chosen.space.embed(table.rows), chosen.points[0], chosen.norm))
            proposals = Proposals(table, slots[first:].reshape(chains, m), odds=np.ones(len(table)))
            run_chains(chosen, proposals, problem.random.child("chains"), exact.draw, remember=False)
    return chosen
