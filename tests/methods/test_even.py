"""`balance` and `max_size`."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.optimize
import scipy.sparse

import daskseed
from daskseed.errors import ArgumentError, DataError
from daskseed.local.prices import EXACT, PointsMarket
from daskseed.methods import capped
from tests import oracles
from tests.stores import write_zarr


def skewed(seed, n, width):
    """Groups whose sizes fall as 1/rank, the largest of them the narrowest."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, 21)
    groups = rng.choice(20, n, p=shares / shares.sum())
    noise = rng.standard_normal((n, width)) * (0.2 + groups[:, None] / 10)
    return (rng.choice([1, 10]) * rng.standard_normal((20, width))[groups] + noise).astype(np.float32)


def imbalance(X, centers, metric="euclidean"):
    sizes = np.bincount(oracles.costs(X, centers, metric).argmin(axis=1), minlength=len(centers))
    return (sizes**2).mean() / sizes.mean() ** 2


@pytest.mark.parametrize(("k", "width", "metric"), [(40, 3, "euclidean"), (100, 40, "cosine"), (600, 16, "euclidean")])
def test_balance_evens_the_sizes_under_plain_labels_and_a_fit_keeps_that(k, width, metric):
    X = skewed(k, 12_000, width)
    plain, even = (imbalance(X, daskseed.seed(X, k, balance=b, metric=metric, random_state=0), metric) for b in (0, 1))
    model = daskseed.KMeans(k, balance=1, metric=metric, random_state=0).fit(X)
    assert even < 1.25 < 1.4 < plain
    assert imbalance(X, model.cluster_centers_, metric) < even + 0.01
    assert not model.prices_.any()


@pytest.mark.parametrize("seed", range(6))
def test_exact_prices_give_the_best_assignment(seed):
    rng = np.random.default_rng(seed)
    k, size = [(5, 30), (40, 10)][seed % 2]
    X = skewed(seed, k * size, 4)
    centers = X[rng.permutation(len(X))[:k]] + np.float32(0.01)
    table = oracles.costs(X, centers)
    sale = PointsMarket(X, np.ones(len(X)), centers, np.zeros(k)).sell(np.full(k, size), EXACT, may_fall=True)
    expected = scipy.optimize.linear_sum_assignment(np.repeat(table, size, axis=1))[1] // size
    np.testing.assert_array_equal((table + sale.prices).argmin(axis=1), expected)


@pytest.mark.parametrize("seed", range(4))
def test_exact_prices_part_the_rows_on_a_crowded_border(seed):
    rng = np.random.default_rng(seed)
    centers = np.array([[-1.0, 0], [1, 0], [0, 3**0.5]])
    crowd = centers.mean(axis=0) + 1e-7 * rng.normal(size=(300, 2))
    X = np.concatenate([crowd, np.repeat(centers, 400, axis=0) + 0.1 * rng.normal(size=(1200, 2))])
    sale = PointsMarket(X, np.ones(len(X)), centers, np.zeros(3)).sell(np.array([450, 500, 550]), EXACT, may_fall=True)
    assert np.bincount((oracles.costs(X, centers) + sale.prices).argmin(axis=1)).tolist() == [450, 500, 550]


@pytest.mark.parametrize("spread", [0.3, 3])
def test_equal_shards_of_wide_rows_take_few_reads_of_a_small_sample(spread):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 41)
    X = spread * rng.standard_normal((40, 200), np.float32)[rng.choice(40, 60_000, p=shares / shares.sum())]
    X += rng.standard_normal(X.shape, np.float32)
    model = daskseed.KMeans(12, max_size="equal", memory_budget="12MB", effort=0, max_iter=2, random_state=0).fit(X)
    assert set(np.bincount(model.labels_)) == {5000}
    assert model.n_reads_ <= 9


@pytest.mark.parametrize("seed", range(16))
def test_no_cluster_exceeds_the_cap(seed, small_blocks, monkeypatch):
    rng = np.random.default_rng(seed)
    k = int(rng.choice([1, 2, 7, 40, 130]))
    X = skewed(seed, int(rng.integers(3000, 6000)), int(rng.choice([2, 12, 40])))
    X[: len(X) // 50] = X[-(len(X) // 50) :]
    weights = [None, None, rng.integers(0, 4, len(X)).astype(float), rng.random(len(X))][seed % 4]
    mean = (len(X) if weights is None else weights.sum()) / k
    max_size = "equal" if seed % 4 == 0 else float(np.ceil(mean * rng.choice([1.15, 1.5])))
    if seed % 3 == 0:  # as for data that is far larger than the sample
        monkeypatch.setattr(capped, "_SETTLING_ROWS", 1500)
        monkeypatch.setattr(capped, "_PRICING_ROWS", 1500)
        monkeypatch.setattr(capped, "_ROWS_PER_CENTER", 1)
    metric = "cosine" if seed % 5 == 4 else "euclidean"
    model = daskseed.KMeans(k, max_size=max_size, metric=metric, effort=0.3, random_state=seed)
    labels = model.fit(X, sample_weight=weights).labels_
    assert np.bincount(labels, weights).max() <= (
        mean + (1 if weights is None else weights.max()) - 1e-9 if max_size == "equal" else max_size
    )
    np.testing.assert_array_equal(labels[: len(X) // 50], labels[-(len(X) // 50) :])
    table = oracles.costs(X, model.cluster_centers_, metric)
    own = table[np.arange(len(X)), labels]
    np.testing.assert_allclose(own + model.prices_[labels], (table + model.prices_).min(axis=1), atol=1e-6)
    assert model.inertia_ == pytest.approx(np.sum(own * (1 if weights is None else weights)), rel=1e-5)
    for _ in range(2):
        np.testing.assert_array_equal(model.predict(X), labels)


def test_a_cap_holds_on_a_cluster_after_saving_and_in_a_folder_for_each(tmp_path, small_blocks, on_cluster, command):
    X = skewed(0, 4000, 8).astype(np.float16) + np.arange(4000)[:, None].astype(np.float16) / 4000
    path = write_zarr(tmp_path / "x.zarr", X, chunks=(500, 8))
    model = daskseed.KMeans(16, max_size="equal", random_state=0, checkpoint=tmp_path / "state")
    labels = on_cluster(model.fit, path).labels_.compute()
    assert set(np.bincount(labels)) == {250}
    np.testing.assert_array_equal(model.fit(path).labels_, labels)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(path), labels)
    distances = model.predict(X, n_nearest=2, return_distance=True)[1]
    np.testing.assert_allclose(distances[:, 0], np.linalg.norm(X - model.cluster_centers_[labels], axis=1), rtol=1e-5)

    assert "250 to 250 rows" in command("fit", "x.zarr", "-k", 16, "--max-size", "equal", "--seed", 0, "-o", "model")
    for _ in range(2):
        command("predict", "x.zarr", "model", "-o", "shards.parquet", "--partitioned", "--features", "--overwrite")
    table = pq.read_table(tmp_path / "shards.parquet").sort_by("row")
    assert table["features"].type.value_type == pa.float16()
    np.testing.assert_array_equal(table["cluster"].to_pylist(), labels)
    np.testing.assert_array_equal(np.stack(table["features"].to_numpy()), X)
    shard = duckdb.execute("select count(*) from read_parquet(?) where cluster = 7", [f"{tmp_path}/shards.parquet/*/*"])
    assert shard.fetchone() == (250,)


@pytest.mark.parametrize("dtype", ["float16", "uint8", "bool", ">i4"])
@pytest.mark.parametrize("name", ["labels.parquet", "labels.csv"])
@pytest.mark.parametrize("in_table", [False, True])
def test_features_are_written_as_they_are_stored(dtype, name, in_table, tmp_path):
    X = np.random.default_rng(0).integers(0, 2, (50, 3)).astype(dtype)
    rows = pa.FixedSizeListArray.from_arrays(X.astype(X.dtype.newbyteorder("=")).ravel(), 3)
    pq.write_table(pa.table({"features": rows}), tmp_path / "table.parquet")
    source = tmp_path / "table.parquet" if in_table else X
    daskseed.KMeans(2, random_state=0).fit(source).write_labels(source, tmp_path / name, features=True)
    if name.endswith("csv"):
        np.testing.assert_array_equal(pd.read_csv(tmp_path / name).iloc[:, -3:], X)
    else:
        found = np.stack(pq.read_table(tmp_path / name)["features"].to_numpy())
        np.testing.assert_array_equal(found, X.astype(X.dtype.newbyteorder("=")), strict=True)


def test_what_cannot_be_even_is_refused(monkeypatch):
    X = skewed(0, 1000, 4)
    for options, data, message in [
        ({"max_size": 99}, X, "max_size >= 100"),
        ({"max_size": 99}, daskseed.read(X, missing="skip"), "max_size >= 100"),
        ({"max_size": "even"}, X, "is not a size"),
        ({"max_size": 200, "n_probe": 1}, X, "exact search"),
        ({"max_size": 200, "metric": "manhattan"}, X, "need means"),
        ({"max_size": 200, "callback": lambda *_: True}, X, "before max_size was met"),
        ({"balance": 1, "metric": "chebyshev"}, X, "chebyshev"),
        ({"balance": 1}, scipy.sparse.csr_array(X), "sparse rows"),
        ({"balance": 1, "init": "kmpp"}, X, "applies to init"),
        ({"balance": 2}, X, "from 0 to 1"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            daskseed.KMeans(10, **options).fit(data)
    with pytest.raises(ArgumentError, match="partial_fit cannot"):
        daskseed.KMeans(10, max_size=200).fit(X).partial_fit(X + 1)
    X[:170] = X[0]
    for size in (capped._SETTLING_ROWS, 500):
        monkeypatch.setattr(capped, "_SETTLING_ROWS", size)
        with pytest.raises(DataError, match="max_size >= 170"):
            daskseed.KMeans(10, max_size=150, random_state=0).fit(X)
    with pytest.raises(DataError, match="max_size >= 6, which was met"):
        daskseed.KMeans(2, max_size=5).fit([[0], [0], [0], [1], [1], [1], [2], [2], [2]])


def test_a_cap_moves_centres_between_tight_distant_groups():
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 31)
    X = rng.normal(0, 1e4, (30, 1))[rng.choice(30, 3000, p=shares / shares.sum())] + rng.normal(size=(3000, 1))
    model = daskseed.KMeans(30, max_size=120, random_state=0).fit(X)
    assert np.bincount(model.predict(X)).max() <= 120
    # Equal runs of the sorted rows meet the cap too.
    assert model.inertia_ < 1.5 * 100 * np.sort(X, axis=0).reshape(30, 100).var(axis=1).sum()


def test_a_resumed_fit_under_a_cap_is_the_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(capped, "_SETTLING_ROWS", 1500)
    monkeypatch.setattr(capped, "_PRICING_ROWS", 1500)
    X = skewed(1, 20_000, 6)
    options = {"n_clusters": 8, "max_size": 2700, "random_state": 0}
    with pytest.raises(ZeroDivisionError):
        daskseed.KMeans(**options, checkpoint=tmp_path / "state", callback=lambda *_: 1 / 0).fit(X)
    resumed = daskseed.KMeans(**options, checkpoint=tmp_path / "state").fit(X)
    np.testing.assert_array_equal(resumed.prices_, daskseed.KMeans(**options).fit(X).prices_)


@pytest.mark.parametrize(("k", "max_size"), [(1, "equal"), (1, 6), (2, 3), (4, "equal")])
def test_a_cap_is_met_though_the_sum_of_the_weights_rounds_up(k, max_size):
    model = daskseed.KMeans(k, max_size=max_size, random_state=0).fit(skewed(0, 60, 2), sample_weight=np.full(60, 0.1))
    assert model.cluster_sizes_.tolist() == [60 // k] * k


@pytest.mark.parametrize("seed", range(6))
def test_equal_clusters_do_not_depend_on_the_unit_of_the_weights(seed):
    rng = np.random.default_rng(seed)
    k = rng.integers(2, 12)
    weights = rng.uniform([1, 0.5, 0][seed % 3], 1, 2000) * 10.0 ** [-4, 3][seed % 2]
    model = daskseed.KMeans(k, max_size="equal", random_state=seed).fit(skewed(seed, 2000, 3), sample_weight=weights)
    assert np.bincount(model.labels_, weights).max() < weights.sum() / k + weights.max()


def test_more_steps_are_not_promised_to_a_fit_that_has_met_its_cap(tmp_path):
    X, options = skewed(0, 500, 2), {"max_size": "equal", "checkpoint": tmp_path / "state"}
    with pytest.warns(UserWarning, match="max_iter"):
        daskseed.KMeans(4, max_iter=1, **options).fit(X)
    with pytest.raises(ValueError, match="max_iter=1, not 300; delete it"):
        daskseed.KMeans(4, **options).fit(X)
