import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskseed.kernels.keyed import Randomness
from daskseed.summaries.block import Block
from daskseed.summaries.rings import RingSample
from daskseed.summaries.strata import equal_share
from tests import oracles

RNG = np.random.default_rng(0)
X = RNG.standard_normal((1200, 2)) * RNG.lognormal(0, 1, (1200, 1))
WEIGHTS = RNG.lognormal(0, 1, 1200) * (RNG.random(1200) < 0.9)


def blocks(count):
    return [Block(X[part], part, WEIGHTS[part]) for part in np.array_split(np.arange(len(X)), count)]


def ring_sample(seed, size=160):
    return RingSample(size, 4, X[0], Randomness(seed), 200, 16)


@pytest.mark.parametrize("size", [40, 240])
def test_the_samples_cost_is_an_unbiased_estimate(size):
    centers, estimates = X[5:8], []
    for seed in range(1500):
        read = ring_sample(seed, size)
        table, _ = read.weigh(read.merge([read.summarize(block) for block in blocks(2)]))
        rows, weights = table.rows, table.weights
        estimates.append(
            [
                oracles.inertia(rows, centers, weights) / oracles.inertia(X, centers, WEIGHTS),
                weights.sum() / WEIGHTS.sum(),
            ]
        )
    errors = np.std(estimates, axis=0) / len(estimates) ** 0.5
    assert (errors < 0.01).all()
    assert (np.abs(np.mean(estimates, axis=0) - 1) < 3.5 * errors).all()


@given(count=st.integers(2, 12), shuffle=st.randoms(), seed=st.integers(0, 99))
def test_merging_in_any_order_gives_the_same_sample(count, shuffle, seed):
    # A fresh read for each block prunes by no bound.
    expected = ring_sample(seed).merge([ring_sample(seed).summarize(block) for block in blocks(count)])
    read, waiting, summaries = ring_sample(seed), blocks(count), []
    shuffle.shuffle(waiting)
    while waiting or len(summaries) > 1:
        if waiting and (len(summaries) < 2 or shuffle.random() < 0.5):
            summaries.append(read.summarize(waiting.pop()))
        else:
            shuffle.shuffle(summaries)
            summaries = [read.merge(summaries[:2]), *summaries[2:]]
    found, wanted = read.weigh(summaries[0]), ring_sample(seed).weigh(expected)
    np.testing.assert_equal(vars(found[0]), vars(wanted[0]))
    np.testing.assert_array_equal(found[1], wanted[1])


@given(sizes=st.lists(st.integers(0, 50), min_size=1, max_size=8), quota=st.integers(16, 200))
def test_the_share_is_the_largest_that_fits(sizes, quota):
    assert equal_share(np.array(sizes), quota) == max(
        s for s in range(quota + 1) if np.minimum(sizes, s).sum() <= quota
    )
