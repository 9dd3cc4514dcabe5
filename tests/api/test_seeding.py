import pickle
import tracemalloc

import dask
import dask.array as da
import dask_ml.cluster
import numpy as np
import pytest
import sklearn.cluster
import zarr

import daskseed
from daskseed.methods.table import METHODS as TABLE
from tests import oracles
from tests.stores import LAYOUTS, blobs, write_zarr

PICKERS = [daskseed.kmpp, daskseed.kmc2, daskseed.afkmc2, daskseed.afkmc2_c]
METHODS = [getattr(daskseed, name) for name, method in TABLE.items() if method.is_public]


@pytest.mark.parametrize("method", PICKERS)
def test_code_written_for_the_afkmc2_package(method):
    X = np.array([[1, 2], [1, 4], [1, 0], [4, 2], [4, 4], [4, 0]])
    seeds = method(X, 2)
    assert type(seeds) is np.ndarray
    assert seeds.dtype == np.float64
    assert len({*map(tuple, seeds)} & {*map(tuple, X)}) == 2


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("method", PICKERS)
def test_chunking_does_not_change_the_centres(tmp_path, X, method):
    np.save(tmp_path / "x.npy", X)
    group = zarr.create_group(tmp_path / "group.zarr")
    group.create_array("deep/x", data=X, chunks=(900, 6))
    lazy = da.from_array(X, (333, 4))
    forms = [
        *(write_zarr(tmp_path / f"{i}.zarr", X, **layout) for i, layout in enumerate(LAYOUTS.values())),
        group,
        group["deep/x"],
        str(tmp_path / "group.zarr"),
        zarr.array(X),
        lazy,
        lazy[lazy[:, 0] < np.inf],
        da.from_array(X, ((0, 1000, 0, 3000, 0), (6,))),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        np.asfortranarray(X),
        X.astype(">f8"),
        np.repeat(X, 2, axis=0)[::2],
        X.tolist(),
    ]
    centers, rows = method(X, 30, random_state=5, return_indices=True)
    np.testing.assert_array_equal(centers, X[rows])
    for form in forms:
        np.testing.assert_array_equal(method(form, 30, random_state=5), centers)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("method", PICKERS)
def test_weights_in_any_form_give_the_same_centres(tmp_path, method):
    X = blobs(21_000, 2)
    weights = np.random.default_rng(0).integers(3, size=len(X))
    centers, rows = method(X, 12, random_state=1, sample_weight=weights, return_indices=True)
    assert weights[rows].all()
    stored = write_zarr(tmp_path / "w.zarr", weights, chunks=(3100,))
    data = write_zarr(tmp_path / "x.zarr", X, chunks=(4000, 2))
    for form in (weights.tolist(), weights * 1e-9, da.from_array(weights, 2777), stored, zarr.open_array(stored)):
        np.testing.assert_array_equal(method(data, 12, random_state=1, sample_weight=form), centers)
    np.testing.assert_array_equal(
        method(X, 12, random_state=1, sample_weight=np.ones(len(X))), method(X, 12, random_state=1)
    )


@pytest.mark.parametrize(("n", "k", "m"), [(300, 250, 40), (20_000, 300, 10)])
def test_remembering_distances_changes_nothing(n, k, m):
    X = blobs(n)
    np.testing.assert_array_equal(daskseed.afkmc2_c(X, k, m, random_state=2), daskseed.afkmc2(X, k, m, random_state=2))


@pytest.mark.parametrize("method", [daskseed.kmc2, daskseed.afkmc2, daskseed.afkmc2_c])
def test_candidates_beyond_the_budget_are_streamed_to_the_same_centres(tmp_path, method):
    path = write_zarr(tmp_path / "x.zarr", blobs(5000, 64), chunks=(500, 64))
    np.testing.assert_array_equal(
        method(path, 50, 40, random_state=0, memory_budget="600kB"), method(path, 50, 40, random_state=0)
    )


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [("?", "f4"), ("u1", "f4"), (">i2", "f4"), ("f2", "f4"), ("f4", "f4"), ("i4", "f8"), ("u8", "f8"), ("g", "f8")],
)
@pytest.mark.parametrize("method", METHODS)
def test_type_of_the_centres(method, stored, wanted):
    centers = method(np.eye(3).astype(stored), 3)
    assert centers.dtype == wanted
    assert sorted(centers.tolist(), reverse=True) == np.eye(3).tolist()


@pytest.mark.parametrize("method", METHODS)
def test_random_states(X, method):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    for make in (np.random.RandomState, np.random.default_rng, np.int64):
        np.testing.assert_array_equal(method(X, 30, random_state=make(1)), method(X, 30, random_state=make(1)))
    shared = np.random.default_rng(0)
    assert not np.array_equal(method(X, 30, random_state=shared), method(X, 30, random_state=shared))
    assert not np.array_equal(method(X, 30), method(X, 30))
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def with_value(value):
    X = blobs(50, 3)
    X[17, 2] = value
    return X


GOOD = blobs(50, 3)
MISTAKES = [
    (with_value(np.nan), 9, {}, "row 17, column 2 holds NaN"),
    (with_value(-np.inf), 9, {"metric": "chebyshev"}, "row 17, column 2 holds infinity"),
    (with_value(np.nan), 9, {"metric": "cosine"}, "row 17, column 2 holds NaN"),
    (np.ma.masked_equal(with_value(7), 7), 9, {}, "row 17, column 2 holds NaN"),
    (with_value(1e200), 9, {}, "overflows"),
    (GOOD * (np.arange(50) != 4)[:, None], 9, {"metric": "cosine"}, "row 4 is all zeros"),
    (GOOD, 0, {}, "k=0.*k >= 1"),
    (GOOD, 2.5, {}, "k=2.5 is not a whole number"),
    (GOOD, 51, {}, "only 50 rows.*k <= 50"),
    (np.tile(GOOD[:10], (9, 1)), 12, {}, "k=12, but the data has only 10 distinct rows; use k <= 10"),
    (np.ones((9, 2)), 2, {}, "only 1 distinct"),
    (GOOD, 3, {"sample_weight": np.arange(50) < 2}, "only 2 distinct rows that are usable and have weight"),
    (np.empty((0, 3)), 1, {}, "empty"),
    (np.empty((3, 0)), 1, {}, "empty"),
    ([], 1, {}, "empty"),
    ([["a", "b"]], 1, {}, "not numeric"),
    (GOOD + 1j, 1, {}, "Complex"),
    ([[1, 2], [3]], 1, {}, "differ in length"),
    (np.arange(5), 1, {}, "1-D.*reshape"),
    (np.ones((2, 2, 2)), 1, {}, "3-D.*feature_dim"),
    (GOOD, 2, {"sample_weight": np.ones(49)}, r"shape \(49,\).*50 rows"),
    (GOOD, 2, {"sample_weight": np.arange(50) - 1}, "sample_weight is -1.0 at row 0"),
    (GOOD, 2, {"sample_weight": da.from_array(with_value(np.nan)[:, 2] ** 2, 9)}, "sample_weight is nan at row 17"),
    (GOOD, 2, {"sample_weight": np.zeros(50)}, "weight must be positive"),
    (GOOD, 2, {"metric": "l7"}, "metric='l7'.*'euclidean'"),
    (GOOD, 2, {"random_state": "x"}, "random_state='x'"),
    (GOOD, 2, {"memory_budget": "lots"}, "memory_budget='lots'"),
    (GOOD, 9, {"memory_budget": 100}, "would need.*memory_budget is 100 B"),
]


@pytest.mark.parametrize(("data", "k", "options", "message"), MISTAKES, ids=[mistake[3] for mistake in MISTAKES])
@pytest.mark.parametrize("method", METHODS)
def test_mistakes_are_named(method, data, k, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        method(data, k, **{"random_state": 0, **options})
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("method", PICKERS[1:])
def test_chain_length_is_checked(method):
    with pytest.raises(ValueError, match=r"m=0.*m >= 1"):
        method(GOOD, 2, 0)
    with pytest.raises(ValueError, match=r"would need.*smaller m"):
        method(GOOD, 2, 10**12)


@pytest.mark.parametrize("metric", oracles.METRICS)
def test_inertia(store, X, metric):
    weights = np.linspace(0, 3, len(X))
    found = daskseed.inertia(store, X[:9], sample_weight=da.from_array(weights, 999), metric=metric)
    assert found == pytest.approx(oracles.inertia(X, X[:9], weights, metric), rel=1e-12)


def test_inertia_does_not_round_the_centres_to_the_datas_type():
    assert daskseed.inertia(np.float32([[4e6]]), [[4e6 + 0.0625]]) == 0.0625**2


@pytest.mark.parametrize("method", METHODS)
def test_progress_is_shown_only_when_asked_for(store, method, capsys):
    method(store, 5)
    assert capsys.readouterr().err == ""
    method(store, 5, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("method", METHODS)
def test_memory_does_not_grow_with_the_rows(tmp_path, monkeypatch, method):
    monkeypatch.setattr("daskseed.sources.plan.BLOCK_BYTES", 2**20)
    peaks = []
    for n in (300_000, 300_000, 3_000_000):  # the first call may compile
        X = np.lib.format.open_memmap(tmp_path / f"{len(peaks)}.npy", "w+", np.int16, (n, 4))
        X[:] = np.random.default_rng(0).integers(999, size=(n, 4), dtype=np.int16)
        tracemalloc.start()
        with dask.config.set(scheduler="sync"):
            method(X, 5, random_state=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2_700_000  # one byte for each extra row


@pytest.mark.parametrize("dtype", ["u1", "f2", "f8"])
def test_dask_ml_takes_the_centres_and_the_array(tmp_path, X, dtype, small_blocks, on_cluster):
    X = (X + 100).astype(dtype)
    path = write_zarr(tmp_path / "x.zarr", X, chunks=(700, 2))
    centers = daskseed.afkmc2(path, 8, random_state=0)
    model = on_cluster(dask_ml.cluster.KMeans(8, init=centers, max_iter=3, tol=0).fit, daskseed.read(path).array)
    assert oracles.inertia(X, model.cluster_centers_) == pytest.approx(
        oracles.inertia(X, oracles.lloyd(X, centers, 3)[-1]), rel=1e-3
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("estimator", [sklearn.cluster.KMeans, sklearn.cluster.MiniBatchKMeans])
def test_scikit_learn_takes_the_centres_or_the_function(estimator, method):
    X = blobs(spread=1000)
    for init in (method(X, 8, random_state=0), method):
        assert estimator(8, init=init, n_init=1, random_state=0).fit(X).inertia_ < 1.1 * X.size


def test_the_main_job_on_public_data(public_data):
    path = public_data / "kdd04_bio.zarr"
    centers = daskseed.afkmc2(path, 200, random_state=0)
    model = dask_ml.cluster.KMeans(200, init=centers, max_iter=2).fit(daskseed.read(path).array)
    X = zarr.open_array(path, mode="r")[:]
    assert oracles.inertia(X, centers) == pytest.approx(1.97e11, rel=0.05)
    assert oracles.inertia(X, model.cluster_centers_) < 1.6e11
