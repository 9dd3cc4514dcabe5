"""Distances, several centres, grouped rows and profiles."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr

import daskseed
from daskseed.outputs import grouping
from tests import oracles
from tests.formats import NAMES, csr, cube, frame
from tests.stores import blobs, counted, write_zarr

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs()
CENTERS = X[:9] + 0.1
HOLED = np.where(np.arange(len(X))[:, None] % 500 == 7, np.nan, X)
IS_HOLE = np.isnan(HOLED[:, 0])


def distances(metric="euclidean"):
    return oracles.distances(X, CENTERS, metric)


@pytest.fixture
def model():
    return daskseed.KMeans.from_centers(CENTERS)


@pytest.fixture
def shards(tmp_path):
    table = frame(HOLED).assign(doc=[f"=d{i}" for i in range(len(X))], lang=np.arange(len(X)) % 3)
    (tmp_path / "shards").mkdir()
    for i, start in enumerate(range(0, len(X), 1000)):
        table[start : start + 1000].to_parquet(tmp_path / f"shards/{i}.parquet", row_group_size=300)
    return tmp_path / "shards"


@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize("form", [np.asarray, csr, lambda X: dd.from_pandas(frame(X), 5), cube])
def test_predict_gives_the_nearest_centres_and_their_distances(form, metric):
    model, table = daskseed.KMeans.from_centers(CENTERS, metric), distances(metric)
    data = daskseed.read(form(HOLED), missing="skip", **{"feature_dim": "band"} if form is cube else {})
    for n_nearest in (None, 1, 3):
        labels, found = (np.reshape(np.asarray(own), (len(X), -1)) for own in model.predict(data, n_nearest, True))
        np.testing.assert_array_equal(labels, np.where(IS_HOLE[:, None], -1, np.argsort(table)[:, : n_nearest or 1]))
        np.testing.assert_allclose(
            found, np.where(IS_HOLE[:, None], np.nan, np.sort(table)[:, : n_nearest or 1]), atol=1e-12
        )
    with pytest.raises(ValueError, match="only 9 centres"):
        model.predict(data, n_nearest=10)


def test_labels_and_distances_share_one_read(model, tmp_path):
    array, counts = counted(write_zarr(tmp_path / "x.zarr", X, chunks=(500, 6)))
    labels, found = dask.compute(*model.predict(array, n_nearest=2, return_distance=True))
    assert labels.shape == found.shape == (len(X), 2)
    for reads, name in enumerate(["a.zarr", "a.nc", "a.csv", "a.parquet"], 2):
        model.write_labels(array, tmp_path / name, distances=True, n_nearest=2, grouped=name == "a.parquet")
        assert set(counts.values()) == {reads}
    for name in ("a.zarr", "a.nc"):
        with xr.open_dataset(tmp_path / name) as written:
            np.testing.assert_array_equal(written["cluster"], labels)
            np.testing.assert_array_equal(written["distance"], found)
    model.describe(array)
    assert set(counts.values()) == {6}


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_a_table_has_every_id_and_can_be_replaced(name, model, shards, tmp_path, on_cluster):
    data = daskseed.read(shards, id=["doc", "lang"], missing="skip")
    model.write_labels(data, tmp_path / name)
    on_cluster(model.write_labels, data, tmp_path / name, distances=True, n_nearest=2, features=True, overwrite=True)
    table = (pd.read_csv if "csv" in name else pd.read_parquet)(tmp_path / name)
    assert list(table) == ["doc", "lang", "cluster", "distance", "cluster_2", "distance_2", *NAMES]
    assert table["doc"][5] == "'" * ("csv" in name) + "=d5"
    np.testing.assert_array_equal(table["cluster_2"], np.where(IS_HOLE, -1, np.argsort(distances())[:, 1]))
    np.testing.assert_allclose(table["distance"], np.where(IS_HOLE, np.nan, distances().min(axis=1)))
    np.testing.assert_allclose(table[NAMES], HOLED)


def test_a_users_own_csv_is_never_replaced(model, tmp_path):
    pd.DataFrame({"row": [1], "cluster": [2]}).to_csv(tmp_path / "mine.csv", index=False)
    with pytest.raises(FileExistsError, match="never replaced"):
        model.write_labels(X, tmp_path / "mine.csv", overwrite=True)


def test_rows_without_an_id_name_their_file(model, shards, tmp_path):
    data = daskseed.read(shards, columns=NAMES, filters=[("lang", "==", 1)], missing="skip")
    model.write_labels(data, tmp_path / "out.parquet")
    table, rows = pd.read_parquet(tmp_path / "out.parquet"), np.arange(1, len(X), 3)
    assert table["file"].tolist() == [str(shards / f"{row // 1000}.parquet") for row in rows]
    np.testing.assert_array_equal(table[["row", "row_in_file"]].T, [np.arange(len(rows)), rows % 1000])


@pytest.mark.parametrize("clustered", [False, True])
def test_grouped_rows_are_sorted_and_evenly_cut(clustered, model, tmp_path, monkeypatch, on_cluster):
    monkeypatch.setattr(grouping, "PART_BYTES", 60_000)
    values = np.where(np.arange(len(X))[:, None] % 2, HOLED, X[0])  # half of the rows are one
    pd.DataFrame({"doc": np.arange(len(X)), "v": list(values)}).to_parquet(tmp_path / "v.parquet", row_group_size=400)
    data = daskseed.read(tmp_path / "v.parquet", id="doc", missing="skip")
    call = on_cluster if clustered else lambda function, *arguments, **options: function(*arguments, **options)
    call(model.write_labels, data, tmp_path / "out", grouped=True, features=True)
    parts = [pq.read_table(path).to_pandas() for path in sorted((tmp_path / "out").iterdir())]
    assert len(parts) > 3
    assert max(map(len, parts)) < 2 * len(X) / len(parts)
    table = pd.concat(parts)
    labels, found = model.predict(daskseed.read(values, missing="skip"), return_distance=True)
    np.testing.assert_array_equal(table["doc"], np.lexsort((found, labels)))
    np.testing.assert_array_equal(np.stack(table["v"]), values[table["doc"]])
    one = pd.read_parquet(tmp_path / "out", filters=[("cluster", "==", 3)])
    assert sorted(one["doc"]) == np.flatnonzero(labels == 3).tolist()


def test_any_data_can_be_grouped(model, tmp_path):
    model.write_labels(daskseed.read(cube(X), feature_dim="band"), tmp_path / "cube.csv", grouped=True)
    table = pd.read_csv(tmp_path / "cube.csv")
    assert list(table) == ["time", "y", "x", "row", "cluster", "distance"]
    np.testing.assert_array_equal(table["x"], table["row"] % 40 * 30)
    model.write_labels(csr(np.maximum(X, 0)), tmp_path / "sparse", grouped=True, features=True)
    row = pd.read_parquet(tmp_path / "sparse").iloc[17]
    np.testing.assert_array_equal(X[row["row"], row["feature_indices"]], row["feature_values"])
    with pytest.raises(ValueError, match="Zarr has no place for grouped"):
        model.write_labels(X, tmp_path / "a.zarr", grouped=True)


def test_the_users_names_win_over_ours(tmp_path):
    table = pd.DataFrame({"cluster": list("abc"), "distance": [0.0, 1, 9]})
    data = daskseed.read(table, id="cluster")
    daskseed.KMeans(2, init=[[0], [9]]).fit(data).write_labels(data, tmp_path / "a.csv", True, features=True)
    expected = {"cluster": list("abc"), "cluster_": [0, 0, 1], "distance_": [0.5, 0.5, 0], "distance": [0, 1, 9]}
    assert pd.read_csv(tmp_path / "a.csv").to_dict("list") == expected


@pytest.mark.parametrize("form", [np.asarray, csr])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_describe_agrees_with_pandas(metric, form):
    weights = np.random.default_rng(0).random(len(X))
    model = daskseed.KMeans.from_centers(np.vstack([CENTERS, CENTERS[0]]), metric)
    found, nearest = model.describe(form(X), 3, weights), distances(metric).min(axis=1)
    table = pd.DataFrame({"label": distances(metric).argmin(axis=1), "distance": nearest, "weight": weights})
    for label, rows in table.groupby("label"):
        own, mean = found.loc[label], np.average(X[rows.index], 0, rows["weight"])
        weight, cost = rows["weight"].sum(), oracles.inertia(X[rows.index], CENTERS, rows["weight"], metric)
        np.testing.assert_allclose(
            list(own[:5]), [len(rows), weight, weight / weights.sum(), cost, rows["distance"].max()]
        )
        spread = np.sqrt(np.average((X[rows.index] - mean) ** 2, 0, rows["weight"]))
        np.testing.assert_allclose(list(own[5:-1]), [*mean, *spread], atol=1e-9)
        assert own["examples"] == rows["distance"].nsmallest(3).index.tolist()
    assert (found.loc[9, "size"], found.loc[9, "examples"]) == (0, [])
    assert found.loc[9, ["radius", "mean_0", "std_0"]].isna().all()


def test_describe_names_rows_as_the_data_does(model, shards, on_cluster):
    row = int(np.where(IS_HOLE, np.inf, distances()[:, 2]).argmin())
    named = {
        f"=d{row}": daskseed.read(shards, id="doc", columns=NAMES, missing="skip"),
        (f"=d{row}", row % 3): daskseed.read(shards, id=["doc", "lang"], missing="skip"),
        -row: frame(X).set_axis(-np.arange(len(X))),
        (row // 1000, cube(X).y.item(row // 40 % 25), row % 40 * 30): daskseed.read(cube(X), feature_dim="band"),
    }
    for name, data in named.items():
        assert on_cluster(model.describe, data, 1).loc[2, "examples"] == [name]


def test_centres_keep_their_names_through_a_file(tmp_path):
    for data in (frame(X), daskseed.read(cube(X), feature_dim=("band", "x"))):
        model = daskseed.KMeans(3, random_state=0).fit(data)
        model.save(tmp_path / "model", overwrite=True)
        named = daskseed.KMeans.load(tmp_path / "model").named_centers()
        np.testing.assert_array_equal(np.reshape(np.asarray(named), (3, -1)), model.cluster_centers_)
        np.testing.assert_array_equal(daskseed.KMeans.from_centers(named).predict(data), model.labels_)
    assert named.dims == ("cluster", "band", "x")
    assert (named.band.values.tolist(), named.x.values[1]) == (NAMES, 30)


def test_plain_centres_take_the_datas_scaling():
    data = daskseed.read(X * [1, 1, 1, 1, 1, 1000], standardize=True)
    model = daskseed.KMeans(8, random_state=0).fit(data)
    np.testing.assert_array_equal(daskseed.KMeans.from_centers(model.cluster_centers_).predict(data), model.labels_)


def test_a_model_reads_new_files_as_it_read_the_first(tmp_path):
    table = frame(HOLED).assign(name=[f"é{i}" for i in range(len(X))], w=2.0)
    table.to_csv(tmp_path / "old.csv", sep="|", index=False, encoding="cp1252")
    data = daskseed.read(tmp_path / "old.csv", id="name", weight="w", sep="|", encoding="cp1252", missing="skip")
    daskseed.KMeans(8, random_state=0).fit(data).save(tmp_path / "model")
    model = daskseed.KMeans.load(tmp_path / "model")
    labels = np.where(IS_HOLE, -1, oracles.costs(X, model.cluster_centers_).argmin(axis=1))
    table.to_csv(tmp_path / "utf8.csv", sep="|", index=False)
    table.drop(columns="w").to_csv(tmp_path / "commas.csv", index=False)
    table.to_parquet(tmp_path / "other.parquet")
    for new in (*(tmp_path / name for name in ("old.csv", "utf8.csv", "commas.csv", "other.parquet")), table):
        model.write_labels(new, tmp_path / "out.csv", overwrite=True)
        assert pd.read_csv(tmp_path / "out.csv").to_dict("list") == {
            "name": list(table["name"]),
            "cluster": list(labels),
        }
    assert model.describe(table)["weight"].sum() == 2 * (~IS_HOLE).sum()
    np.testing.assert_array_equal(model.predict(HOLED), labels)
    model.write_labels(table[NAMES], tmp_path / "plain.zarr")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "plain.zarr"), labels)


def test_profiles_are_drawn_with_the_users_text_as_text():
    data = frame(X).rename(columns={"a": r"$\nope$"})
    model = daskseed.KMeans(4, random_state=0).fit(data)
    for ax in (
        daskseed.plot.profiles(model.describe(data)),
        daskseed.plot.profiles(data, model),
        daskseed.plot.profiles(model),
    ):
        ax.figure.canvas.draw()
        assert ax.get_xticklabels()[0].get_text() == r"$\nope$"
    scores = daskseed.plot.profiles(data, model).images[0].get_array()
    np.testing.assert_allclose(scores, (model.cluster_centers_ - X.mean(axis=0)) / X.std(axis=0))


def test_reprs_escape_the_users_text():
    data = daskseed.read(frame(X).rename(columns={"a": "<b>"}))
    assert "'<b>'" in repr(data)
    assert "<b>" not in data._repr_html_()
    curve = daskseed.elbow(X, range(2, 12), random_state=0)
    assert repr(curve).startswith("daskseed.Elbow: best_k=8")
    assert curve._repr_html_().count("<tr>") == 11


def test_csv_labels_with_a_line_break_in_a_name_are_replaced(model, tmp_path):
    table = frame(X).rename(columns={NAMES[0]: "weight\n(kg)"})
    for rows in (table, table[:10]):
        model.write_labels(rows, tmp_path / "out.csv", features=True, overwrite=True)
    assert pd.read_csv(tmp_path / "out.csv")["weight\n(kg)"].tolist() == pytest.approx(X[:10, 0])


IDS = {
    "periods": (pd.period_range("1700-01", periods=len(X), freq="M"), None),
    "intervals": (pd.interval_range(0, len(X)), None),
    "bins": (pd.cut(np.arange(len(X)), 5), None),
    "text after numbers": (np.array([*range(len(X) - 1), "A7"], object), None),
    "signs": (["-1", "+4917012", "-1+cmd", "@bob"] * 1000, ["-1", "+4917012", "'-1+cmd", "@bob"] * 1000),
}


@pytest.mark.parametrize("kind", IDS)
def test_ids_of_any_type_are_shown_as_pandas_shows_them(kind, model, tmp_path):
    ids, guarded = IDS[kind]
    texts = np.array([str(id) for id in ids])
    data = daskseed.read(frame(X).assign(key=ids), id="key")
    model.write_labels(data, tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv", dtype=str)["key"].tolist() == (guarded or texts.tolist())
    model.write_labels(data, tmp_path / "out.parquet")
    assert list(map(str, pd.read_parquet(tmp_path / "out.parquet")["key"])) == texts.tolist()
    examples = model.describe(data, n_examples=1)["examples"]
    assert [str(id) for (id,) in examples] == texts[distances().argmin(axis=0)].tolist()


@pytest.mark.parametrize("offset", [0, 1e8])
def test_transform_keeps_its_digits_for_rows_at_and_near_a_centre(offset):
    rng = np.random.default_rng(0)
    centers = offset + rng.standard_normal((300, 24))
    rows = centers[rng.integers(300, size=2000)] + rng.standard_normal((2000, 24)) * np.logspace(-12, 1, 2000)[:, None]
    expected = np.sqrt(((rows[:, None] - centers) ** 2).sum(axis=2))
    np.testing.assert_allclose(daskseed.KMeans.from_centers(centers).transform(rows), expected, rtol=1e-10)
