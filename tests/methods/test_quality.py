"""A quick part of the quality sweep, and the kinds of data on which the solvers have failed."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from scipy.spatial import KDTree

import daskseed
from daskseed.sharded import finishing
from examples.benchmarks.problems import SHAPES, problem
from tests import oracles


def check(p, folder):
    data, options = p.given(folder)
    default, fastest = (p.cost(daskseed.seed(data, p.k, effort=effort, random_state=0, **options)) for effort in (1, 0))
    peer = p.cost(p.reference())
    assert default < 1.02 * peer, p
    assert fastest < 1.5 * peer, p


@pytest.mark.parametrize("shape", SHAPES)
def test_few_centres_cost_no_more_than_scikit_learns(shape, tmp_path):
    check(problem(SHAPES.index(shape), ks=(5, 60), widths=(1, 40), shape=shape), tmp_path)


@pytest.mark.parametrize(("seed", "shape"), [(0, "groups"), (1, "nested"), (2, "near-copies")])
def test_thousands_of_centres_cost_no_more_than_the_true_ones(seed, shape, tmp_path, monkeypatch):
    monkeypatch.setattr(finishing, "_EXACT_WORK", -np.inf)  # the last search is probed, as at a far larger k
    check(problem(seed, ks=(3000, 5000), widths=(3, 24), shape=shape), tmp_path)


@pytest.mark.parametrize("effort", [0, 1])
def test_each_of_thousands_of_plain_groups_gets_a_centre(effort):
    rng = np.random.default_rng(0)
    means = rng.normal(0, 1000, (2000, 8))
    X = (means[rng.integers(2000, size=130_000)] + rng.normal(size=(130_000, 8))).astype(np.float32)
    assert KDTree(daskseed.seed(X, 2000, effort=effort, random_state=0)).query(means)[0].max() < 10


def test_a_second_read_at_a_large_k_finds_where_the_weight_is(caplog):
    """Its anchors are probed."""
    rng = np.random.default_rng(0)
    means = rng.normal(0, 1000, (2100, 4))
    X = means[rng.integers(2100, size=400_000)] + rng.normal(size=(400_000, 4))
    weights = np.where(np.arange(len(X)) < 20_000, 1e4, 1)
    options = {"sample_weight": weights, "sample_size": 100_000, "memory_budget": "6MB", "random_state": 0}
    with caplog.at_level("INFO", "daskseed"):
        centers = daskseed.seed(da.from_array(X, (10_000, -1)), 2100, **options)
    assert "second read" in caplog.text
    ours, true = (weights @ KDTree(own).query(X)[0] ** 2 for own in (centers, means))
    assert ours < 1.02 * true


@pytest.mark.parametrize("effort", [0, 1])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_rows_near_the_mean_of_wide_data_leave_no_cluster_with_one_row(form, effort):
    X = np.random.default_rng(0).standard_normal((4000, 200))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X[:40] = 0
    centers = daskseed.seed(form(X), 24, effort=effort, random_state=1)
    assert np.bincount(oracles.costs(X, centers).argmin(axis=1)).min() > 20


def brightness(n):
    rng = np.random.default_rng(0)
    return rng.gamma(4, 1, (n, 1)) * [1, 1.2, 1.5, 0.3, 1.4, 1.6] + rng.normal(0, 1.2, (n, 6))


@pytest.mark.parametrize("seed", range(3))
def test_a_default_fit_ends_with_its_clusters_settled(seed):
    X = brightness(200_000)
    model = daskseed.KMeans(6, random_state=seed).fit(X)
    further = sklearn.cluster.KMeans(6, init=model.cluster_centers_, max_iter=150, tol=0).fit(X)
    assert (further.labels_ != model.labels_).mean() < 0.005
    assert model.n_reads_ <= 6


def test_a_given_tol_takes_plain_steps_until_the_cost_is_flat():
    X = brightness(20_000)
    costs = [oracles.inertia(X, X[:6])]
    model = daskseed.KMeans(6, init=X[:6], tol=5e-4, callback=lambda _, __, cost: costs.append(cost)).fit(X)
    peer = sklearn.cluster.KMeans(6, init=X[:6], max_iter=model.n_iter_, tol=0).fit(X)
    np.testing.assert_allclose(model.cluster_centers_, peer.cluster_centers_)
    is_flat = -np.diff(costs) <= 5e-4 * np.array(costs[1:])
    assert is_flat.tolist() == [False] * (model.n_iter_ - 1) + [True]


def test_a_single_probe_on_heavy_tails_ends_with_no_empty_cluster():
    X = np.random.default_rng(0).standard_cauchy((10_000, 8)).astype(np.float32)
    model = daskseed.KMeans(600, effort=0.5, n_probe=1, random_state=0).fit(X)
    assert model.cluster_sizes_.all()


@pytest.mark.parametrize("seed", [3065, 3068, 3133])
def test_outliers_get_their_centres_when_a_small_k_outgrows_the_budget(seed, tmp_path):
    check(problem(seed), tmp_path)
