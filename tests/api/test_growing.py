"""Samples that are kept and merged, and `partial_fit`."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from dask_ml.wrappers import Incremental
from sklearn.metrics import silhouette_score

import daskseed
from daskseed.engine.job import Purpose
from daskseed.errors import MismatchError, StoreError
from tests import oracles
from tests.formats import csr, frame
from tests.stores import blobs, counted, write_zarr

X = blobs(60_000, 6, groups=30, spread=3.0)


@pytest.mark.parametrize("form", [np.asarray, csr])
def test_a_saved_sample_gives_the_centres_of_seed(form, tmp_path):
    daskseed.sample(form(X), 20, random_state=0).save(tmp_path / "kept")
    expected = daskseed.seed(form(X), 20, random_state=0)
    np.testing.assert_array_equal(daskseed.seed(tmp_path / "kept", 20, random_state=0), expected)


def test_a_sample_needs_no_further_read(tmp_path):
    array, counts = counted(write_zarr(tmp_path / "x.zarr", X, chunks=(5000, 6)))
    sample = daskseed.sample(array, 40, metric="cosine", random_state=0)
    assert sorted(counts.values())[-2:] == [1, 2]
    counts.clear()
    centers = daskseed.seed(sample, 10, metric="cosine")
    curve = daskseed.elbow(sample, [10, 40], metric="cosine")
    daskseed.plot.seeds(sample, centers)
    daskseed.plot.clusters(sample, centers)
    model = daskseed.KMeans(10, metric="cosine").fit(sample)
    assert (not counts, model.n_reads_, curve.estimated) == (True, 0, True)
    assert curve.costs[1] == pytest.approx(oracles.inertia(X, curve.centers[40], metric="cosine"), rel=0.05)


def test_many_merges_cost_little_and_do_not_grow(tmp_path):
    first, *days = np.array_split(X[np.argsort(X[:, 0])], 20)
    daskseed.sample(first, 10, sample_size=3000, random_state=0).save(tmp_path / "s")
    for day in days:
        sample = daskseed.sample([tmp_path / "s", day], 10, sample_size=3000, random_state=0)
        sample.save(tmp_path / "s", overwrite=True)
    assert len(sample) <= 3000
    assert (sample.n_rows, sample.weights.sum()) == (len(X), pytest.approx(len(X), rel=0.05))
    costs = [oracles.inertia(X, daskseed.seed(data, 10, random_state=0)) for data in (sample, X)]
    assert costs[0] < 1.04 * costs[1]


def test_new_data_is_matched_by_name_and_scaled_as_the_sample():
    sample = daskseed.sample(daskseed.read(frame(X[:500]), standardize=True), 5)
    both = daskseed.sample([frame(X[500:900]).iloc[:, ::-1], sample], 5)
    np.testing.assert_array_equal(both.rows, X[:900])
    scaled = (X[:900] - X[:500].mean(axis=0)) / X[:500].std(axis=0)
    assert daskseed.inertia(both, X[:1]) == pytest.approx(oracles.inertia(scaled, scaled[:1]))


def test_what_a_sample_refuses():
    sample = daskseed.sample(frame(X[:500]), 5)
    with pytest.raises(ValueError, match="drawn for up to 5"):
        daskseed.seed([sample, daskseed.sample(frame(X[500:900]), 9)], 6)
    for call in (
        daskseed.sample,
        lambda data, k: daskseed.elbow(data, [k]),
        lambda data, k: daskseed.KMeans(k).fit(data),
    ):
        with pytest.raises(ValueError, match="drawn for up to 5"):
            call(sample, 6)
    with pytest.raises(MismatchError, match="metric"):
        daskseed.seed(sample, 5, metric="cosine")
    others = {
        "other columns": daskseed.sample(frame(X[:500]).rename(columns={"a": "z"}), 5),
        "lacks 'a'": frame(X[:500]).rename(columns={"a": "z"}),
        "metrics": daskseed.sample(frame(X[:500]), 5, metric="cosine"),
        "another scaling": daskseed.sample(daskseed.read(frame(X[:500]), standardize=True), 5),
        "not scaled": daskseed.read(frame(X[:500]), standardize=True),
    }
    for cause, other in others.items():
        with pytest.raises(ValueError, match=cause):
            daskseed.sample([sample, other], 5)


def test_damage_to_a_sample_is_noticed(tmp_path):
    sample = daskseed.sample(X[:50], 5)
    sample.save(path := tmp_path / "kept.sample")
    whole = path.read_bytes()
    for place in range(0, len(whole), 13):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            found = daskseed.sample(path, 5)
        except StoreError:
            continue
        np.testing.assert_array_equal(np.c_[found.rows, found.weights], np.c_[sample.rows, sample.weights])


@pytest.mark.parametrize("form", [np.asarray, csr])
def test_partial_fit_keeps_running_means_across_files(form, tmp_path):
    values, weights = blobs(3000), np.random.default_rng(0).random(3000)
    model = daskseed.KMeans(8, random_state=0).partial_fit(form(values[:1000]), sample_weight=weights[:1000])
    labels = model.predict(values)
    for rows in (slice(1000, 1003), slice(1003, 3000)):
        model.save(tmp_path / "model", overwrite=True)
        before = model.cluster_centers_
        model = daskseed.KMeans.load(tmp_path / "model").partial_fit(form(values[rows]), sample_weight=weights[rows])
        np.testing.assert_array_equal(model.labels_, labels[rows])
        np.testing.assert_allclose(model.center_shifts_, np.linalg.norm(model.cluster_centers_ - before, axis=1))
        assert model.inertia_ == pytest.approx(oracles.inertia(values[rows], model.cluster_centers_, weights[rows]))
    means = [np.average(values[labels == c], 0, weights[labels == c]) for c in range(8)]
    np.testing.assert_allclose(model.cluster_centers_, means)
    np.testing.assert_allclose(model.cluster_weights_, np.bincount(labels, weights))
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(labels))


@pytest.mark.parametrize("metric", oracles.METRICS)
def test_partial_fit_is_about_as_good_as_a_refit(metric):
    old, *shards = np.split(X[:16_000], range(12_000, 16_000, 800))
    model = daskseed.KMeans(20, metric=metric, random_state=0).fit(old)
    labels = model.labels_
    refit = daskseed.KMeans(20, metric=metric, init=model.cluster_centers_).fit(X[:16_000])
    for shard in shards:
        model.partial_fit(shard)
    assert (model.predict(old) == labels).mean() > 0.97
    assert -model.score(X[:16_000]) < 1.01 * refit.inertia_


def test_a_failed_update_changes_nothing():
    model = daskseed.KMeans(3, random_state=0).fit(X[:100])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X[:100] * np.nan)
    assert model.cluster_sizes_.sum() == 100


def test_dask_mls_incremental(on_cluster):
    lazy = da.from_array(blobs(), chunks=(500, 6))
    wrapped = on_cluster(Incremental(daskseed.KMeans(8, random_state=0), shuffle_blocks=False).fit, lazy)
    assert wrapped.cluster_sizes_.sum() == len(lazy)
    np.testing.assert_array_equal(
        wrapped.predict(lazy), oracles.costs(blobs(), wrapped.cluster_centers_).argmin(axis=1)
    )


@pytest.mark.parametrize("metric", oracles.METRICS)
def test_the_silhouette_is_scikit_learns(metric):
    for values, tolerance in ((np.vstack([X[:700], X[:50]]), 1e-6), (X[:6000], 0.02)):
        curve = daskseed.elbow(values, [1, 5, 30], metric=metric, random_state=0)
        labels = [oracles.costs(values, curve.centers[k], metric).argmin(axis=1) for k in (5, 30)]
        table = oracles.distances(values, values, metric)
        np.fill_diagonal(table, 0)
        expected = [np.nan, *(silhouette_score(table, own, metric="precomputed") for own in labels)]
        np.testing.assert_allclose(curve.silhouettes, expected, atol=tolerance)


@pytest.mark.parametrize("width", [2, 5, 50])
@pytest.mark.parametrize("ks", [range(1, 12), range(2, 30), range(10, 100, 10), [3, 4]])
def test_data_without_groups_has_no_best_k(width, ks):
    curve = daskseed.elbow(np.random.default_rng(0).standard_normal((3000, width)), ks, random_state=0)
    assert curve.best_k is None
    assert [line.get_label() for line in daskseed.plot.elbow(curve).lines] == ["cost"]


def test_rows_without_weights_do_not_join_weighted_ones():
    table = frame(X[:300]).assign(w=10.0)
    weighted = daskseed.read(table, weight="w")
    model = daskseed.KMeans(3).fit(weighted)
    for new in (daskseed.read(frame(X[:300])), table.rename(columns={"w": "other"}), X[:300]):
        with pytest.raises(MismatchError, match="weight='w', but the new rows have no weights"):
            model.partial_fit(new)
        with pytest.raises(MismatchError, match="no weights"):
            daskseed.sample([daskseed.sample(weighted, 3), new], 3)
    assert model.partial_fit(table).partial_fit(X[:5], sample_weight=[2] * 5).cluster_weights_.sum() == 6010


def test_a_pattern_of_samples_is_merged(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for day in range(3):
        daskseed.sample(X[day::100], 3).save(f"day{day}.sample")
    command("sample", "day*.sample", "-k", 3, "-o", "all.sample")
    assert daskseed.sample("day*.sample", 3).n_rows == daskseed.sample("all.sample", 3).n_rows == 1800


@pytest.mark.parametrize("header", [0, True])
def test_a_remembered_header_takes_no_row_of_another_file(header, tmp_path):
    frame(X[:300]).to_csv(tmp_path / "named.csv", index=False)
    frame(X[:300]).to_csv(tmp_path / "bare.csv", index=False, header=False)
    model = daskseed.KMeans(3).fit(daskseed.read(tmp_path / "named.csv", header=header))
    np.testing.assert_array_equal(
        model._model.open(tmp_path / "bare.csv", Purpose.LABEL, match="position").shape, (300, 6)
    )


def test_a_pattern_of_samples_keeps_the_keys_in_its_url(tmp_path):
    folder = f"memory://me:password@host/{tmp_path.name}"
    for day in range(3):
        daskseed.sample(X[day * 100 :][:100], 3).save(f"{folder}/day{day}.sample")
    assert daskseed.sample(f"{folder}/day*.sample", 3).n_rows == 300


def in_batches(X, tmp_path, **params):
    """A model that has taken the rows in 40 batches, and was saved and loaded on the way."""
    model = daskseed.KMeans(1, **params)
    for number, rows in enumerate(np.array_split(np.arange(X.shape[0]), 40)):
        model.partial_fit(X[rows])
        if number == 9:
            model.save(tmp_path / "model")
            model = daskseed.KMeans.load(tmp_path / "model")
    return model


@pytest.mark.parametrize("lean", [1.5, 7])
def test_batches_give_the_mean_direction_of_all_the_rows(lean, tmp_path):
    X = np.random.default_rng(0).normal(size=(4000, 50))
    X[:2000, 0] += lean
    X[2000:, 1] += lean
    total = (X / np.linalg.norm(X, axis=1, keepdims=True)).sum(axis=0)
    (center,) = in_batches(X, tmp_path, metric="cosine").cluster_centers_
    np.testing.assert_allclose(center, total / np.linalg.norm(total), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_batches_give_the_median_of_all_the_rows_within_two_percentiles(form, tmp_path):
    rng = np.random.default_rng(0)
    drift = np.linspace(0, 1, 20_000)
    columns = [rng.normal(5 * drift), rng.standard_cauchy(20_000) + 9 * (drift > 0.3), rng.exponential(1 + 9 * drift)]
    X = np.column_stack([*columns, rng.random(20_000) * (rng.random(20_000) < 0.2 + drift)])
    (center,) = in_batches(form(X), tmp_path, metric="manhattan").cluster_centers_
    np.testing.assert_allclose((center > X).mean(axis=0), 0.5, atol=0.02)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_batches_give_the_mode_of_all_the_rows(form, tmp_path):
    X = np.random.default_rng(0).poisson(np.linspace([0, 9, 0.1], [9, 0, 0.2], 20_000) ** 0.5).astype(float)
    (center,) = in_batches(form(X), tmp_path, metric="manhattan", center="mode").cluster_centers_
    assert center.tolist() == [np.bincount(column).argmax() for column in X.T.astype(int)]


def test_rows_are_known_again_in_a_list_of_stores_and_after_a_function(tmp_path):
    stores = [write_zarr(tmp_path / f"{day}.zarr", X[day:1000:2], chunks=(100, 6)) for day in (0, 1)]
    model = daskseed.KMeans(2).fit(X[-100:]).partial_fit(stores)
    with pytest.raises(MismatchError, match="already"):
        model.partial_fit(stores[1])

    frame(X[:100]).assign(day=["a", "b"] * 50).to_parquet(tmp_path / "days.parquet")
    days = [daskseed.read(tmp_path / "days.parquet", filters=[("day", "==", day)]).map(np.tanh) for day in "ab"]
    model = daskseed.KMeans(2).fit(days[0]).partial_fit(days[1])
    assert model.cluster_sizes_.sum() == 100
    with pytest.raises(MismatchError, match="already"):
        model.partial_fit(days[1])


@pytest.mark.parametrize("cause", ["Dataset.map", "no weights"])
def test_a_sample_is_held_to_the_same_rules_as_its_data(cause):
    rows = X[:100]
    first = (
        daskseed.sample(daskseed.read(rows).map(np.tanh), 3)
        if cause == "Dataset.map"
        else daskseed.sample(rows, 3, sample_weight=np.full(100, 1e3))
    )
    plain = daskseed.sample(rows + 1, 3)
    with pytest.raises(MismatchError, match=cause):
        daskseed.seed([first, plain], 3)
    with pytest.raises(MismatchError, match=cause):
        daskseed.KMeans(3).fit(first).partial_fit(plain)


def test_modes_take_in_a_single_row():
    model = daskseed.KMeans(2, center="mode").fit(np.random.default_rng(0).integers(1, 10, (500, 2)) / 2)
    assert model.partial_fit([[0.5, 1.5]]).cluster_sizes_.sum() == 501
