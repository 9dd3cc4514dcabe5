import functools
import pickle
import tracemalloc
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import sklearn.cluster
import zarr
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import daskseed
from daskseed import KMeans
from daskseed.files.archive import write_archive
from daskseed.files.kinds import MODEL
from daskseed.files.output import Output
from daskseed.methods.table import METHODS
from tests import oracles
from tests.formats import frame
from tests.stores import blobs, counted

FOUR_DISTINCT_ROWS = "it fits the default 8 clusters to 4 distinct rows, which daskseed refuses"


@pytest.mark.parametrize(
    ("model", "inapplicable"),
    [(KMeans(3), ()), (KMeans(), ("check_sample_weights_shape", "check_sample_weights_not_overwritten"))],
)
def test_scikit_learns_checks(model, inapplicable):
    check_estimator(model, expected_failed_checks=dict.fromkeys(inapplicable, FOUR_DISTINCT_ROWS), on_skip=None)


def test_in_a_pipeline(X):
    pipeline = make_pipeline(StandardScaler(), KMeans(8, random_state=0)).set_output(transform="pandas").fit(X)
    np.testing.assert_array_equal(pipeline.predict(X), pipeline[-1].labels_)
    assert list(pipeline.transform(X).columns) == [f"kmeans{i}" for i in range(8)]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize("cluster", [False, True])
def test_results_are_in_row_order_over_uneven_blocks(X, metric, cluster, on_cluster, tmp_path):
    run = on_cluster if cluster else lambda function, *args: function(*args)
    lazy = da.from_array(X, ((7, 0, 1200, 493, 1, 2299), (4, 2)))
    model = run(KMeans(30, metric=metric, random_state=0).fit, lazy)
    table = oracles.costs(X, model.cluster_centers_, metric)
    assert isinstance(model.labels_, da.Array)
    np.testing.assert_array_equal(run(model.labels_.compute), table.argmin(1))
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(table.argmin(1)))
    assert model.inertia_ == pytest.approx(table.min(1).sum(), rel=1e-10)
    assert run(model.score, lazy) == pytest.approx(-model.inertia_, rel=1e-12)
    distances = oracles.distances(X, model.cluster_centers_, metric)
    np.testing.assert_allclose(run(model.transform(lazy).compute), distances, atol=1e-12)
    run(model.write_labels, lazy, tmp_path / "labels.zarr")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "labels.zarr")[:], table.argmin(1))
    for result, expected in ((model.predict(X), table.argmin(1)), (model.transform(X), distances)):
        assert type(result) is np.ndarray
        np.testing.assert_allclose(result, expected, atol=1e-12)


def test_a_cluster_gives_the_same_fit_bit_for_bit(store, on_cluster):
    for metric in ("euclidean", "manhattan"):
        here, there = (
            KMeans(12, metric=metric, random_state=0).fit(store),
            on_cluster(KMeans(12, metric=metric, random_state=0).fit, store),
        )
        np.testing.assert_array_equal(here.cluster_centers_, there.cluster_centers_)
        assert (here.inertia_, here.n_iter_) == (there.inertia_, there.n_iter_)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_reads_are_those_reported(store, X, metric):
    array, counts = counted(store)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = KMeans(20, init=X[:20], metric=metric, max_iter=3, tol=0).fit(array)
    assert (model.n_iter_, model.n_reads_, set(counts.values())) == (3, 4, {4})
    counts.clear()
    model = KMeans(8, metric=metric, random_state=0).fit(array)
    labels = model.predict(array)
    assert set(counts.values()) == {model.n_reads_}
    labels.compute()
    assert set(counts.values()) == {model.n_reads_ + 1}


@pytest.mark.parametrize(
    "init",
    [
        *METHODS,
        "k-means++",
        "k-means||",
        daskseed.afkmc2,
        lambda X, k, random_state: X[random_state.permutation(len(X))[:k]],
    ],
)
def test_every_init(X, init):
    first, second = (KMeans(8, init=init, random_state=1).fit(X) for _ in range(2))
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    assert first.inertia_ == pytest.approx(oracles.inertia(X, first.cluster_centers_))
    assert first.cluster_sizes_.all()


@pytest.mark.parametrize("name", ["seed", "kmpp", "kmc2", "afkmc2", "afkmc2_c", "kmeans_parallel"])
def test_a_named_init_is_that_function_with_the_fits_options(X, name):
    options, weights = {"metric": "manhattan", "random_state": 1}, np.arange(len(X)) % 3
    centers = getattr(daskseed, name)(X, 20, sample_weight=weights, **options)
    fits = [
        KMeans(20, init=init, **options).fit(X, sample_weight=weights)
        for init in (name, getattr(daskseed, name), centers)
    ]
    assert fits[0].inertia_ == fits[1].inertia_ == fits[2].inertia_


def test_random_rows_are_distinct():
    X = np.repeat(np.eye(5), [5000, 5000, 1, 1, 1], axis=0)
    model = KMeans(5, init="random", random_state=0).fit(X)
    assert (model.inertia_, model.n_iter_) == (0, 1)


def test_n_init_keeps_the_best_run(X):
    last_costs = []

    def watch(step, centers, cost):
        last_costs[len(last_costs) - (step > 1) :] = [cost]

    model = KMeans(8, init="random", n_init=5, random_state=0, callback=watch).fit(X)
    assert len(set(last_costs)) > 1
    assert (len(last_costs), model.inertia_) == (5, min(last_costs))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters >= 1"),
        ({"init": "best"}, "init='best'.*'seed'"),
        ({"init": np.zeros((3, 6))}, "3 centres, but n_clusters=8"),
        ({"init": np.zeros((8, 5))}, "data has 6 features"),
        ({"init": np.full((8, 6), np.nan)}, "init holds NaN"),
        ({"init": np.zeros((8, 6)), "metric": "cosine"}, "row of zeros"),
        ({"algorithm": "fast"}, "algorithm='fast'"),
        ({"init": "random", "sample_size": 99}, "applies to init"),
        ({"cluster_sample_size": 99}, "medians and modes"),
        ({"center": "middle"}, "center='middle'"),
        ({"center": "mode"}, "discrete data, but column 0 is continuous"),
        ({"tol": -1}, "tol=-1"),
        ({"max_iter": 0}, "max_iter >= 1"),
        ({"callback": 3}, "cannot be called"),
    ],
)
def test_mistakes_are_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**options).fit(X)


def test_a_saved_model_predicts_alike_and_holds_no_pickle(X, tmp_path):
    path, units = tmp_path / "model", np.logspace(-3, 2, 6)
    with pytest.raises(NotFittedError):
        KMeans().save(path)
    model = KMeans(
        np.int64(5),
        init=X[:5] * units,
        metric="manhattan",
        callback=lambda *_: None,
        random_state=np.random.default_rng(0),
    )
    model.fit(daskseed.read(X * units, standardize=True)).save(path)
    with pytest.raises(FileExistsError):
        model.save(path)
    assert not any(array.dtype.hasobject for array in np.load(path, allow_pickle=False).values())
    loaded = KMeans.load(path)
    np.testing.assert_array_equal(loaded.predict(X * units), model.labels_)
    np.testing.assert_array_equal(loaded.init, model.init)
    assert (loaded.inertia_, loaded.n_iter_, loaded.metric) == (model.inertia_, model.n_iter_, "manhattan")


def test_a_file_that_is_no_model_or_is_damaged_or_newer(X, tmp_path):
    path = tmp_path / "model"
    KMeans(3).fit(X).save(path)
    whole = path.read_bytes()
    flipped = whole.replace(KMeans.load(path).cluster_centers_.tobytes()[:8], bytes(8))
    for content in (b"", whole[:200], flipped, pickle.dumps({})):
        path.write_bytes(content)
        with pytest.raises(OSError, match="not a daskseed model"):
            KMeans.load(path)
    path.unlink()
    write_archive(Output(path, replace(MODEL, version=99), overwrite=False), {})
    with pytest.raises(ValueError, match="version 99; upgrade"):
        KMeans.load(path)


def test_a_model_with_lazy_labels_pickles(store):
    model = KMeans(3, random_state=0).fit(store)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).labels_, model.labels_.compute())


def test_a_default_fit_is_as_good_as_scikit_learns():
    X = blobs(60_000, 10, groups=40, spread=2)
    model = KMeans(40, random_state=0).fit(X)
    assert model.n_reads_ <= 10
    assert model.inertia_ <= 1.005 * sklearn.cluster.KMeans(40, random_state=0).fit(X).inertia_


def test_a_partial_of_our_function_gets_the_fits_metric_and_weights(X):
    options, weights = {"metric": "manhattan", "random_state": 1}, np.arange(len(X)) % 3
    centers = daskseed.afkmc2(X, 20, m=5, sample_weight=weights, **options)
    starts = (functools.partial(daskseed.afkmc2, m=5), centers)
    first, second = (KMeans(20, init=init, n_init="auto", **options).fit(X, sample_weight=weights) for init in starts)
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)


def test_pandas_own_column_numbers_count_as_names_where_the_data_has_them(X):
    model = KMeans(8, random_state=0).fit(pd.DataFrame(X))
    for other in (pd.DataFrame(X).iloc[:, ::-1], frame(X), X):
        np.testing.assert_array_equal(model.predict(other), model.labels_)


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table, polars.DataFrame, polars.LazyFrame])
def test_predict_takes_the_models_columns_by_name(X, make):
    model = KMeans(8, random_state=0).fit(frame(X))
    other = make(frame(X).iloc[:, ::-1].assign(customer_id=range(4000), note="x"))
    np.testing.assert_array_equal(model.predict(other), model.labels_)
    renamed = make(frame(X).add_prefix("next year's "))
    with pytest.raises(ValueError, match=r"lacks 'a'.*position"):
        model.predict(renamed)
    np.testing.assert_array_equal(model.predict(daskseed.read(renamed, match="position")), model.labels_)


def test_a_subclass_that_passes_its_keywords_on_is_saved(tmp_path, X):
    class Own(daskseed.KMeans):
        def __init__(self, n_clusters=8, **others):
            super().__init__(n_clusters, **others)

    Own(2).fit(X).save(tmp_path / "model")
    assert daskseed.KMeans.load(tmp_path / "model").n_clusters == 2


@pytest.mark.parametrize("call", [lambda data: daskseed.KMeans(3).fit(data), lambda data: daskseed.kmc2(data, 50)])
def test_a_few_columns_of_a_wide_array_are_not_copied_with_the_rest(call):
    wide = np.random.default_rng(0).random((20_000, 2000), np.float32)
    data = daskseed.read(wide, columns=[0, 1, 2])
    call(data)
    tracemalloc.start()
    call(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < wide.nbytes / 5
