import logging

import numpy as np
import pytest
from sklearn.cluster import KMeans

import daskseed
from daskseed.errors import TooLargeError
from daskseed.kernels.keyed import Randomness
from daskseed.search import threads
from daskseed.summaries.block import Block
from daskseed.summaries.oversampling import Coins
from tests import hard_cases, oracles
from tests.stores import blobs, counted, write_zarr

AGAINST_SCIKIT_LEARN = [
    "heavy_tails", "islands", "far_from_origin", "tiny_units", "power_law", "mostly_duplicates", "mostly_zero_weights",
    "enormous_weight", "constant_columns", "one_column", "wide",
]  # fmt: skip


@pytest.mark.parametrize("name", AGAINST_SCIKIT_LEARN)
def test_as_good_as_converged_kmeans_in_any_row_order(name):
    X, k, *weights = getattr(hard_cases, name)()
    weights = weights[0] if weights else np.ones(len(X))
    peer = KMeans(k, n_init=1, random_state=0).fit(X.astype(float), sample_weight=weights).cluster_centers_
    limit = 1.02 * oracles.inertia(X, peer, weights)
    for order in (np.arange(len(X)), np.argsort(X[:, -1] + X[:, 0])):
        assert (
            oracles.inertia(X, daskseed.seed(X[order], k, random_state=0, sample_weight=weights[order]), weights)
            <= limit
        )


@pytest.mark.parametrize("seed", range(6))
def test_every_island_gets_a_centre(seed):
    X, k = hard_cases.islands()
    X = np.random.default_rng(seed).permutation(X) if seed % 2 else X
    small = X[np.abs(X[:, 1:]).max(1) > 50]
    assert len(small) == 100
    assert oracles.costs(small, daskseed.seed(X, k, random_state=seed)).min(1).max() < 100


@pytest.mark.parametrize(
    ("uneven", "in_order", "seed"), [(False, False, 0), (True, False, 4), (True, True, 1), (True, True, 5)]
)
def test_tiny_groups_beside_two_hundred_large_ones(uneven, in_order, seed):
    X, k, groups = hard_cases.archipelago(uneven=uneven, seed=seed if in_order else 5)
    centers = daskseed.seed(X[np.argsort(groups)] if in_order else X, k, random_state=seed)
    assert oracles.inertia(X, centers) < 1.02 * X.size


def test_a_second_read_when_the_anchors_cannot_cover_the_groups(tmp_path, caplog):
    X, k, _ = hard_cases.archipelago(n=150_000, groups=400, tiny=30)
    array, counts = counted(write_zarr(tmp_path / "x.zarr", X, chunks=(50_000, 6)))
    with caplog.at_level(logging.INFO, "daskseed"):
        centers = daskseed.seed(array, k, random_state=0, sample_size=40_000)
    assert "second read" in caplog.text
    assert sorted(counts.values()) == [2, 2, 2, 3]
    assert oracles.inertia(X, centers) < 1.03 * X.size


@pytest.mark.parametrize("method", [daskseed.seed, daskseed.kmeans_parallel])
def test_narrow_types(method):
    np.testing.assert_allclose(
        np.sort(method(*hard_cases.half_precision()), axis=0), [[400] * 16, [600] * 16], atol=1.5
    )
    np.testing.assert_allclose(np.sort(method(*hard_cases.pixels()), axis=0), [[10.5] * 3, [250.5] * 3])


@pytest.mark.parametrize("method", ["seed", "kmeans_parallel", "kmpp", "kmc2", "afkmc2", "afkmc2_c"])
def test_barely_distinct(method):
    X, k = hard_cases.barely_distinct()
    np.testing.assert_array_equal(
        np.unique(getattr(daskseed, method)(X, k, random_state=0), axis=0), np.unique(X, axis=0)
    )
    with pytest.raises(ValueError, match="only 10 distinct rows"):
        getattr(daskseed, method)(X, k + 1, random_state=0)


def test_distinct_rows_that_the_sample_lacks_are_found():
    X = np.repeat(np.eye(30), [40_000] + [300] * 29, axis=0)
    assert daskseed.inertia(X, daskseed.seed(X, 30, sample_size=120, random_state=0)) < 1e-20


def test_units_do_not_matter():
    small, large = (daskseed.seed(*hard_cases.tiny_units(unit), random_state=0) / unit for unit in (1e-6, 1.0))
    np.testing.assert_allclose(small, large)


def test_data_that_fits_is_used_whole(X):
    weights = np.arange(len(X)) % 3
    centers = daskseed.seed(X, 8, random_state=0, sample_weight=weights)
    np.testing.assert_allclose(daskseed.seed(np.repeat(X, weights, axis=0), 8, random_state=0), centers)
    np.testing.assert_allclose(oracles.lloyd(np.repeat(X, weights, axis=0), centers, 1)[0], centers)


@pytest.mark.parametrize("metric", oracles.METRICS)
def test_each_metric_is_as_good_as_its_lloyd_from_the_true_groups(metric):
    X = blobs(30_000, groups=6)
    start = KMeans(6, n_init=3, random_state=0).fit(X).cluster_centers_
    best = oracles.lloyd(X, start, 3, metric, "median" if metric == "manhattan" else "mean")[-1]
    found = daskseed.seed(X, 6, metric=metric, random_state=0)
    assert oracles.inertia(X, found, metric=metric) < 1.02 * oracles.inertia(X, best, metric=metric)


@pytest.mark.parametrize(("method", "reads"), [(daskseed.seed, 1), (daskseed.kmeans_parallel, 6)])
def test_reads(tmp_path, method, reads):
    array, counts = counted(write_zarr(tmp_path / "x.zarr", blobs(50_000), chunks=(10_000, 6)))
    method(array, 8, random_state=0)
    assert sorted(counts.values()) == [reads] * 4 + [reads + 1]


def test_the_drivers_cores_do_not_show_in_the_result(monkeypatch):
    X = blobs(30_000, 32, groups=50)
    expected = daskseed.seed(X, 60, random_state=0)
    monkeypatch.setattr(threads, "cores", lambda: 1)
    np.testing.assert_array_equal(daskseed.seed(X, 60, random_state=0), expected)


def test_the_budget_caps_a_sample_that_must_stay_on_the_driver(tmp_path):
    X = blobs(50_000)
    array, counts = counted(write_zarr(tmp_path / "x.zarr", X, chunks=(10_000, 6)))
    with pytest.raises(ValueError, match=r"sample_size=30000 would need 8\.\d+ MiB.*memory_budget is 0\.95 MiB"):
        daskseed.seed(array, 8, metric="manhattan", sample_size=30_000, memory_budget="1MB")
    with pytest.raises(ValueError, match="sample_size >= 32"):
        daskseed.seed(array, 8, sample_size=9)
    assert not counts
    centers = daskseed.seed(array, 8, metric="manhattan", memory_budget="1MB", random_state=0)
    assert oracles.inertia(X, centers) < 1.02 * X.size


def test_kmeans_parallel_picks_each_row_with_the_papers_probability():
    masses, counts = np.array([0.0, 1, 2, 5, 12]), np.zeros(5)
    block = Block(np.zeros((5, 1)), np.arange(5), np.ones(5))
    for seed in range(4000):
        counts[Coins(2, Randomness(seed)).select(block, masses).slots] += 1
    np.testing.assert_allclose(counts / 4000, [0, 0.1, 0.2, 0.5, 1], atol=0.025)


def test_kmeans_parallel_weighs_its_candidates():
    X = np.repeat([[0.0], [1.0], [100.0]], [900, 100, 5], axis=0)
    np.testing.assert_allclose(np.sort(daskseed.kmeans_parallel(X, 2, random_state=0), axis=0), [[0.1], [100]])


def test_a_codebook_is_well_below_a_converged_lloyd():
    X = np.random.default_rng(0).standard_normal((20_000, 8), np.float32)
    converged = KMeans(256, random_state=0, tol=0).fit(X).inertia_
    assert daskseed.inertia(X, daskseed.seed(X, 256, random_state=0)) < 0.988 * converged


def test_the_budget_caps_the_default_size_of_a_sample_to_keep():
    X = np.random.default_rng(0).random((50_000, 128), np.float32)
    assert 10_000 < daskseed.sample(X, 100, memory_budget="30MB", random_state=0).rows.nbytes / 512 < 20_000
    with pytest.raises(TooLargeError, match="sample_size=30000"):
        daskseed.sample(X, 100, sample_size=30_000, memory_budget="30MB")
