import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster

from daskseed import KMeans
from tests import hard_cases, oracles
from tests.stores import blobs, write_zarr

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
DISCRETE = np.round(blobs(3000, 4, groups=5, spread=2)) + 0.5
UPDATES = [(metric, center) for metric in oracles.METRICS for center in ("mean", "median", "mode")]


def path_of(model, X, **options):
    """Fit, and return each step's centres and cost."""
    steps = []
    model.set_params(callback=lambda *step: steps.append(step)).fit(X, **options)
    assert [step[0] for step in steps] == list(range(1, model.n_iter_ + 1))
    return [step[1] for step in steps], [step[2] for step in steps]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("steps", [1, 4, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_same_steps_as_scikit_learn(tmp_path, X, steps, weighted, on_cluster):
    weights = np.random.default_rng(0).random(len(X)) if weighted else None
    peer = sklearn.cluster.KMeans(10, init=X[:10], max_iter=steps, tol=0).fit(X, sample_weight=weights)
    model = KMeans(10, init=X[:10], max_iter=steps, tol=0)
    if steps == 4:
        on_cluster(model.fit, write_zarr(tmp_path / "x.zarr", X, chunks=(700, 2)), sample_weight=weights)
    else:
        model.fit(X, sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_, peer.cluster_centers_, atol=1e-10)
    np.testing.assert_array_equal(model.labels_, peer.labels_)
    assert (model.n_iter_, model.inertia_) == (peer.n_iter_, pytest.approx(peer.inertia_))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("metric", "center"), UPDATES)
def test_the_same_steps_as_the_oracle_and_the_best_is_kept(metric, center, on_cluster):
    start = DISCRETE[:4] + np.random.default_rng(0).normal(0, 0.01, (4, 4))
    model = KMeans(4, init=start, metric=metric, center=center, max_iter=4, tol=0)
    centers, costs = on_cluster(path_of, model, DISCRETE)
    np.testing.assert_allclose(centers, oracles.lloyd(DISCRETE, start, len(centers), metric, center), atol=1e-12)
    np.testing.assert_allclose(costs, [oracles.inertia(DISCRETE, each, metric=metric) for each in centers])
    assert model.inertia_ == pytest.approx(min(*costs, oracles.inertia(DISCRETE, start, metric=metric)))
    assert model.inertia_ == pytest.approx(oracles.inertia(DISCRETE, model.cluster_centers_, metric=metric))


@pytest.mark.parametrize(("metric", "center"), UPDATES)
def test_weights_equal_repeated_rows_and_sparse_equals_dense(metric, center):
    X = np.where(np.abs(DISCRETE) < 2, 0, DISCRETE)
    X = X[X.any(axis=1)]
    weights, start = np.arange(len(X)) % 4, X[:4] + np.random.default_rng(0).normal(0, 0.01, (4, 4))
    model = KMeans(4, init=start, metric=metric, center=center, max_iter=2)
    expected = path_of(model, np.repeat(X, weights, axis=0))
    for data in (X, scipy.sparse.csr_array(X)):
        for found, wanted in zip(path_of(model, data, sample_weight=weights), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.usefixtures("small_blocks")
def test_a_sampled_median_is_within_the_documented_rank_error():
    X = np.sort(np.random.default_rng(0).lognormal(size=(20_000, 40)), axis=0)
    median = KMeans(1, init=X[:1], metric="manhattan", cluster_sample_size=400, random_state=0).fit(X).cluster_centers_
    ranks = np.mean(median > X, axis=0)
    assert 0 < np.abs(ranks - 0.5).max() < 1.63 / 400**0.5


def test_a_sampled_mode_finds_a_value_that_leads_by_the_documented_margin():
    X = np.random.default_rng(0).choice(3, (20_000, 30), p=[0.25, 0.46, 0.29])  # 0.17 > 3.3/√400
    model = KMeans(
        1, init=np.zeros((1, 30)), metric="manhattan", center="mode", cluster_sample_size=400, random_state=0
    )
    np.testing.assert_array_equal(model.fit(X).cluster_centers_, 1)


def test_empty_clusters_move_to_the_costliest_distinct_rows():
    X = np.array([[0.0], [1], [2], [50], [90], [90]])
    model = KMeans(3, init=[[1], [-1000], [-2000]])
    np.testing.assert_array_equal(path_of(model, X)[0][0][1:], [[90], [50]])
    assert model.inertia_ == 2


def test_more_empty_clusters_than_a_read_keeps_rows_for(X):
    assert KMeans(100, init=np.zeros((100, 6))).fit(X).cluster_sizes_.all()


def test_the_callback_can_stop_the_fit_with_the_exact_cost(X):
    model = KMeans(10, init=X[:10], tol=0, callback=lambda step, *_: step == 2).fit(X)
    assert (model.n_iter_, model.n_reads_) == (2, 3)
    assert model.inertia_ == pytest.approx(oracles.inertia(X, oracles.lloyd(X, X[:10], 2)[-1]))


@pytest.mark.parametrize("name", ["heavy_tails", "islands", "far_from_origin"])
def test_hard_cases_get_float64s_labels_and_scikit_learns_cost(name):
    X, k = getattr(hard_cases, name)()
    model = KMeans(k, random_state=0).fit(X)
    peer = sklearn.cluster.KMeans(k, n_init=1, random_state=0).fit(X.astype(float))
    assert model.inertia_ == pytest.approx(oracles.inertia(X, model.cluster_centers_))
    assert model.inertia_ <= oracles.inertia(X, peer.cluster_centers_) * (1.02 if name == "far_from_origin" else 1)
    np.testing.assert_array_equal(model.labels_[:20_000], oracles.costs(X[:20_000], model.cluster_centers_).argmin(1))


@pytest.mark.parametrize("init", ["seed", "random"])
def test_units_change_neither_labels_nor_steps(init):
    small, large = (KMeans(12, init=init, random_state=0).fit(hard_cases.tiny_units(unit)[0]) for unit in (1e-6, 1))
    np.testing.assert_array_equal(small.labels_, large.labels_)
    assert small.n_iter_ == large.n_iter_


@pytest.mark.parametrize("init", ["seed", "kmpp"])
def test_narrow_types_and_few_distinct_rows(init):
    def centers(X, k):
        return np.sort(KMeans(k, init=init, random_state=0).fit(X).cluster_centers_, axis=0)

    np.testing.assert_allclose(centers(*hard_cases.half_precision()), [[400] * 16, [600] * 16], atol=0.2)
    np.testing.assert_array_equal(centers(*hard_cases.pixels()), [[10.5] * 3, [250.5] * 3])
    X, k = hard_cases.barely_distinct()
    assert KMeans(k, init=init).fit(X).inertia_ == 0
    for start in (init, np.arange(44.0).reshape(11, 4)):
        with pytest.raises(ValueError, match="only 10 distinct rows"):
            KMeans(11, init=start).fit(X)


def test_copies_of_a_row_whose_mean_rounds_are_one_cluster():
    X = np.repeat([[0.1], [0.2], [0.8]], 1000, axis=0)
    with pytest.raises(ValueError, match="only 3 distinct rows"):
        KMeans(4, init=[[0], [1], [2], [9]]).fit(X)
    assert KMeans(3).fit(X).inertia_ == 0
    with pytest.raises(ValueError, match="only 2 distinct directions"):
        KMeans(3, metric="cosine", init=np.eye(3)).fit(np.vstack([X * [1, 3, 7], X * [3, 1, 1]]))


def test_thousands_of_empty_clusters_are_filled_in_few_reads():
    X = np.random.default_rng(0).random((20_000, 6))
    assert KMeans(2000, init=np.zeros((2000, 6)), max_iter=40, tol=0.01).fit(X).cluster_sizes_.all()
