"""The solver keeps each point's label and cost up to date. After every kind of move they must equal a fresh search."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from daskseed.kernels.keyed import Randomness
from daskseed.kernels.metrics import METRICS
from daskseed.local.clustering import Clustering
from daskseed.local.solver import solve
from daskseed.local.weighted_sample import WeightedSample
from tests import oracles
from tests.stores import blobs

X = blobs(600, 5, spread=2)
WEIGHTS = np.random.default_rng(0).lognormal(size=600)

MOVES = {
    "add": lambda clustering, random: clustering.add_greedily(3, random),
    "split": lambda clustering, random: clustering.split(3, random),
    "drop": lambda clustering, random: clustering.drop(min(3, len(clustering) - 2)),
    "rough step": lambda clustering, random: clustering.step(2e-3),
    "full step": lambda clustering, random: clustering.step(0.0),
    "copy": lambda clustering, random: clustering.copy().step(0.0),
}


def sample_of(metric, sparse=False):
    space = METRICS[metric]
    return WeightedSample(space.embed(scipy.sparse.csr_array(X) if sparse else X), WEIGHTS, space)


def assert_fresh(clustering, metric):
    table = oracles.costs(X, clustering.centers, metric)
    np.testing.assert_allclose(clustering.costs, table.min(1), rtol=1e-7, atol=1e-12)
    np.testing.assert_allclose(table[np.arange(len(X)), clustering.labels], table.min(1), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("metric", oracles.METRICS)
@given(moves=st.lists(st.sampled_from(list(MOVES)), min_size=1, max_size=12), sparse=st.booleans())
def test_every_move_leaves_labels_and_costs_fresh(metric, moves, sparse):
    sample = sample_of(metric, sparse)
    clustering = Clustering(sample, sample.dense(np.array([0, 0, 1, 2, 3, 4])))  # one cluster starts empty
    for turn, move in enumerate(moves):
        MOVES[move](clustering, Randomness(turn))
        assert_fresh(clustering, metric)


@pytest.mark.parametrize(("metric", "center"), [("euclidean", "mean"), ("cosine", "mean")])
def test_a_full_step_after_other_moves_is_lloyds(metric, center):
    space = METRICS[metric]
    clustering = Clustering(WeightedSample(space.embed(X), np.ones(600), space), space.embed(X[:9]))
    for move in MOVES.values():
        move(clustering, Randomness(0))
        (expected,) = oracles.lloyd(X, clustering.centers, 1, metric, center)
        clustering.step(0.0)
        np.testing.assert_allclose(space.restore(clustering.centers), expected)


@pytest.mark.parametrize("metric", oracles.METRICS)
def test_a_solution_is_fresh_and_has_no_empty_cluster(metric):
    clustering = solve(sample_of(metric), 40, Randomness(0), lambda steps: None)
    assert_fresh(clustering, metric)
    assert len(set(clustering.labels)) == 40
