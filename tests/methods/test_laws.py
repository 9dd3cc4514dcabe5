"""The rows chosen follow each method's exact law."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

import daskseed
from daskseed.methods import kmpp
from tests import oracles

X = np.array([[1.0, 0.5], [2, 0], [1, 3], [5, 4], [-2, 1]])
WEIGHTS = np.array([3.0, 1, 0.5, 2, 0])
RUNS = 2500


def assert_follows(law, draw):
    counts = Counter(tuple(draw(seed).tolist()) for seed in range(RUNS))
    assert all(law[rows] > 0 for rows in counts)
    common = [rows for rows, p in law.items() if p * RUNS >= 5]
    observed, expected = [counts[rows] for rows in common], [law[rows] * RUNS for rows in common]
    if RUNS - sum(expected) > 1e-6:
        observed.append(RUNS - sum(observed))
        expected.append(RUNS - sum(expected))
    assert chisquare(observed, expected).pvalue > 1e-3


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("method", "m"), [("kmpp", None), ("kmc2", 1), ("kmc2", 3), ("afkmc2", 1), ("afkmc2", 3)])
def test_law(method, m, weights):
    law = oracles.seeding_law(X, 3, np.ones(5) if weights is None else weights, method, m)
    options = {"sample_weight": weights, "return_indices": True} | ({"m": m} if m else {})
    assert_follows(law, lambda seed: getattr(daskseed, method)(X, 3, random_state=seed, **options)[1])


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine"])
def test_law_of_other_metrics(metric):
    law = oracles.seeding_law(X, 3, np.ones(5), "afkmc2", 2, metric)
    assert_follows(law, lambda seed: daskseed.afkmc2(X, 3, 2, random_state=seed, metric=metric, return_indices=True)[1])


def test_kmpp_is_exact_when_its_pools_come_from_reads_and_run_out(monkeypatch):
    monkeypatch.setattr(kmpp, "pool_rows", lambda k: 3)
    law = oracles.seeding_law(X, 3, WEIGHTS, "kmpp")
    assert_follows(
        law, lambda seed: daskseed.kmpp(X, 3, random_state=seed, sample_weight=WEIGHTS, return_indices=True)[1]
    )


@pytest.mark.parametrize("gaps", [3, 300])
def test_skipped_rows_do_not_change_the_law(gaps):
    data = daskseed.read(np.vstack([X, np.full((gaps, 2), np.nan)]), missing="skip")
    law = oracles.seeding_law(X, 2, np.ones(5), "kmc2", 2)
    assert_follows(law, lambda seed: daskseed.kmc2(data, 2, 2, random_state=seed, return_indices=True)[1])
