"""What a model or a sample knows of its rows' meaning, whatever form the next rows come in."""

import datetime
import pickle

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr

import daskseed
from daskseed.errors import ArgumentError, DataError, MismatchError
from tests.stores import blobs

X = blobs(60, 3)
TABLE = pd.DataFrame(X, columns=list("abc"))
HOLED = TABLE.assign(a=np.where(np.arange(60) < 7, -999, X[:, 0]))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reloaded(model):
    model.save("model", overwrite=True)
    return pickle.loads(pickle.dumps(daskseed.KMeans.load("model")))


def test_no_data_applies_to_every_form_unless_it_is_overridden():
    HOLED.to_csv("first.csv", sep=";", index=False)
    HOLED.to_csv("commas.csv", index=False)
    model = reloaded(daskseed.KMeans(2).fit(daskseed.read("first.csv", sep=";", nodata=-999, missing="skip")))
    forms = ["first.csv", "commas.csv", HOLED, HOLED.to_numpy(), daskseed.read("commas.csv"), daskseed.read(HOLED)]
    assert [int((np.asarray(model.predict(form)) < 0).sum()) for form in forms] == [7] * len(forms)
    assert model.predict(daskseed.read(HOLED, nodata=False)).min() == 0
    with pytest.raises(ArgumentError, match="stream cannot be opened again"):
        model.predict(daskseed.read(pa.table(HOLED).to_reader()))


def test_the_fitted_layer_is_never_swapped_for_another():
    cells = anndata.AnnData(np.exp(X / 9), layers={"log": X})
    model = daskseed.KMeans(3).fit(daskseed.read(cells, component="layers/log"))
    np.testing.assert_array_equal(model.predict(daskseed.read(cells)), model.labels_)
    with pytest.raises(ArgumentError, match="layers/log"):
        model.predict(anndata.AnnData(np.exp(X / 9)))


@pytest.mark.parametrize("values", [("real", "test"), (b"\xff", b"\0"), (datetime.date(2025, 1, 2), datetime.date.min)])
def test_filters_apply_to_learning_and_not_to_labelling(values):
    table = TABLE.assign(kind=[values[0]] * 20 + [values[1]] * 40)
    data = daskseed.read(table, columns=list("abc"), filters=[("kind", "in", values[:1])])
    model = reloaded(daskseed.KMeans(2).fit(data))
    assert model.partial_fit(table).cluster_sizes_.sum() == 40
    assert len(model.predict(table)) == 60
    assert daskseed.sample([daskseed.sample(data, 2), table.assign(a=0.5)], 2).n_rows == 40
    with pytest.raises(ArgumentError, match=r"filters=\[\]"):
        model.partial_fit(X)
    assert model.partial_fit(daskseed.read(X, filters=[])).cluster_sizes_.sum() == 100


def test_rows_without_weights_do_not_join_weighted_ones():
    weights = np.full(60, 9.0)
    with pytest.raises(MismatchError, match="sample_weight"):
        reloaded(daskseed.KMeans(2).fit(X, sample_weight=weights)).partial_fit(X)
    with pytest.raises(MismatchError, match="sample_weight"):
        daskseed.sample([daskseed.sample(X, 2, sample_weight=weights), X + 1], 2)


def test_no_stored_row_counts_twice(tmp_path):
    (tmp_path / "days").mkdir()
    for day in range(3):
        (TABLE + day).to_csv(f"days/{day}.csv", index=False)
    store = zarr.create_array("x.zarr", data=X)
    model = reloaded(daskseed.KMeans(2).fit("days/0.csv").partial_fit("days/1.csv").partial_fit("x.zarr"))
    for again in ("days/0.csv", "days/*.csv", "x.zarr"):
        with pytest.raises(MismatchError, match="count twice"):
            model.partial_fit(again)
    store[:] = X + 1
    assert model.partial_fit("x.zarr").partial_fit("days/2.csv").cluster_sizes_.sum() == 300
    daskseed.sample("days/0.csv", 2).save("0.sample")
    held = daskseed.sample(X, 2)
    for items in (["0.sample", "0.sample"], ["0.sample", "days/1.csv", "days/1.csv"], [held, held]):
        with pytest.raises(MismatchError, match="count twice"):
            daskseed.sample(items, 2)
    (tmp_path / "days/latest.csv").symlink_to("2.csv")
    with pytest.raises(DataError, match="same file as"):
        daskseed.read("days")


def test_named_and_written_centres_bring_their_scaling(command):
    table = TABLE * [1, 1, 1000]
    table.to_csv("t.csv", index=False)
    data = daskseed.read(table, standardize=True)
    model = daskseed.KMeans(5, random_state=0).fit(data)
    assert (daskseed.KMeans.from_centers(model.cluster_centers_).predict(table) != model.labels_).any()
    np.testing.assert_array_equal(daskseed.KMeans.from_centers(model.named_centers()).predict(table), model.labels_)
    for name in ("c.csv", "c.npy"):
        command("seed", "t.csv", "--standardize", "-k", 5, "--seed", 0, "-o", name)
        found = daskseed.KMeans.from_centers(name)
        expected = daskseed.KMeans.from_centers(found.cluster_centers_).predict(data)
        np.testing.assert_array_equal(found.predict(table), expected)


def test_a_rewritten_store_is_scaled_afresh():
    store = zarr.create_array("x.zarr", data=X)
    data = daskseed.read("x.zarr", standardize=True)
    daskseed.seed(data, 2)
    store[:] = X * [1, 50, 1]
    np.testing.assert_allclose(data.array.std(axis=0).compute(), 1)


@pytest.mark.parametrize("option", sorted(set(daskseed.read.__kwdefaults__) - {"columns", "id"}))
def test_every_option_refuses_a_value_of_another_kind(option):
    with pytest.raises((ValueError, TypeError), match=option):
        daskseed.read(TABLE, **{option: object()})


@pytest.mark.parametrize("value", ["robust", "no", ["a"], 2])
def test_standardize_is_true_or_false(value):
    with pytest.raises(ArgumentError, match="not True or False"):
        daskseed.read(TABLE, standardize=value)


def test_columns_that_were_only_put_in_another_order_are_not_guessed():
    np.save("x.npy", X)
    model = daskseed.KMeans(3).fit(daskseed.read(X, columns=[2, 0, 1]))
    for data, columns in ((X, [2, 0, 1]), (X[:, [2, 0, 1]], [0, 1, 2])):
        np.testing.assert_array_equal(model.predict(daskseed.read(data, columns=columns)), model.labels_)
    for data in (X, "x.npy"):
        with pytest.raises(MismatchError, match="either order"):
            model.predict(data)


def test_features_without_names_keep_their_numbers_beside_an_empty_one():
    data = daskseed.read(pd.DataFrame(X * [1, np.nan, 1]), missing="impute")
    sample = daskseed.sample(data, 3)
    model = daskseed.KMeans(3).fit(sample)
    np.testing.assert_array_equal(model.predict(sample), model.labels_)
    np.testing.assert_allclose(model.describe(data)["mean_2"], model.named_centers()[2], atol=1e-4)
