"""`Dataset.map` runs the user's function inside the read."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import daskseed
from daskseed.errors import ArgumentError, DataError, MismatchError
from tests import oracles
from tests.formats import cube, frame

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize("function", [np.tanh, lambda rows: rows[:, 1:3], lambda rows: np.hstack([rows, rows**2])])
def test_the_result_is_that_of_the_function_on_all_the_rows(function, X, store, on_cluster):
    data = daskseed.read(store).map(function)
    expected = daskseed.afkmc2(function(X), 5, random_state=0)
    np.testing.assert_array_equal(daskseed.afkmc2(data, 5, random_state=0), expected)
    if function is np.tanh:
        np.testing.assert_array_equal(on_cluster(daskseed.afkmc2, data, 5, random_state=0), expected)


def test_fitted_transformers_get_what_they_were_fitted_to(X):
    for transformer, source in ((PCA(2).fit(X), X), (StandardScaler().fit(frame(X)), frame(X))):
        np.testing.assert_allclose(daskseed.read(source).map(transformer).array, transformer.transform(source))


def test_a_function_that_works_in_place_leaves_the_users_array_alone(X):
    own = X.copy()
    np.testing.assert_array_equal(daskseed.read(own).map(lambda rows: np.negative(rows, out=rows)).array, -X)
    np.testing.assert_array_equal(own, X)


@pytest.mark.parametrize("function", [lambda rows: rows.log1p(), lambda rows: np.log1p(rows.toarray())])
def test_sparse_blocks_are_given_as_they_are(function, X):
    counts = np.maximum(X, 0).round()
    data = daskseed.read(scipy.sparse.csr_array(counts)).map(function)
    assert daskseed.inertia(data, X[:3]) == pytest.approx(oracles.inertia(np.log1p(counts), X[:3]))


def test_ids_weights_and_skipped_rows_stay(X, tmp_path):
    table = frame(X).assign(w=np.arange(4000) % 3, key=np.arange(4000)[::-1])
    table.loc[:700, "f"] = np.nan
    data = daskseed.read(table, weight="w", id="key", missing="skip").map(lambda rows: rows[:, :2], ["p", "q"])
    costs = oracles.costs(X[:, :2], X[:4, :2])
    assert data.columns == ("p", "q")
    assert daskseed.inertia(data, X[:4, :2]) == pytest.approx(costs.min(1)[701:] @ table["w"][701:])
    daskseed.KMeans.from_centers(X[:4, :2]).write_labels(data, tmp_path / "labels.parquet")
    written = pd.read_parquet(tmp_path / "labels.parquet")
    np.testing.assert_array_equal(written["key"], table["key"])
    np.testing.assert_array_equal(written["cluster"], np.where(np.arange(4000) <= 700, -1, costs.argmin(1)))


def test_coordinates_stay(X):
    data = daskseed.read(cube(X), feature_dim="band").map(lambda rows: rows[:, :2])
    labels = daskseed.KMeans(3, random_state=0).fit(data).labels_
    assert labels.dims == ("time", "y", "x")
    np.testing.assert_array_equal(labels["y"], cube(X)["y"])


def test_a_model_refuses_rows_that_did_not_go_through_map(X, tmp_path):
    data = daskseed.read(X).map(np.tanh)
    daskseed.KMeans(3, random_state=0).fit(data).save(tmp_path / "model.npz")
    model = daskseed.KMeans.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(model.predict(data), oracles.costs(np.tanh(X), model.cluster_centers_).argmin(1))
    for use in (model.predict, model.partial_fit, model.transform, model.score):
        with pytest.raises(MismatchError, match=r"Dataset\.map"):
            use(X[:10])


def test_a_function_that_breaks_the_rules_is_named(X):
    with pytest.raises(ArgumentError, match="a row for each"):
        daskseed.read(X).map(lambda rows: rows[:1])
    with pytest.raises(ArgumentError, match="another width"):
        daskseed.inertia(daskseed.read(X).map(lambda rows: rows[:, : 1 + (len(rows) > 256)]), [[0]])
    with pytest.raises(DataError, match="NaN"):
        daskseed.inertia(daskseed.read(X).map(lambda rows: np.where(rows > 0, rows, np.nan)), X[:1])


@pytest.mark.parametrize("outer", [{}, {"standardize": True}])
@pytest.mark.parametrize("repeated", [{}, {"standardize": True, "missing": "impute"}])
def test_a_model_remembers_how_the_rows_were_prepared_for_the_function(X, tmp_path, outer, repeated):
    table = frame(X).mask(np.random.default_rng(0).random(X.shape) < 0.05)
    fitted = daskseed.read(table, standardize=True, missing="impute").map(np.tanh)
    model = daskseed.KMeans(5, random_state=0).fit(daskseed.read(fitted, **outer))
    model.save(tmp_path / "model")
    is_one = model.labels_ == 0
    later = daskseed.read(table[is_one].iloc[:, ::-1], **repeated).map(np.tanh)
    assert not daskseed.KMeans.load(tmp_path / "model").predict(daskseed.read(later, **outer)).any()


def test_samples_that_were_scaled_apart_before_the_function_do_not_merge(X):
    first, second = (daskseed.read(part, standardize=True).map(np.tanh) for part in (X, X[:2000] + 1))
    with pytest.raises(MismatchError, match="another scaling"):
        daskseed.seed([daskseed.sample(first, 3), daskseed.sample(second, 3)], 3)
    merged = daskseed.sample([daskseed.sample(first, 3), second], 3)
    expected = np.tanh(StandardScaler().fit(X).transform(np.r_[X, X[:2000] + 1]))
    np.testing.assert_allclose(np.average(merged.rows, 0, merged.weights), expected.mean(axis=0), atol=1e-4)


def test_the_function_gets_its_columns_in_the_order_and_units_that_it_had(X):
    def stretched(table, **options):
        return daskseed.read(table, **options).map(lambda rows: rows * [1, 1, 1, 1, 1, 100])

    model = daskseed.KMeans(5).fit(daskseed.read([stretched(frame(X)), stretched(frame(X))]))
    np.testing.assert_array_equal(model.predict(stretched(frame(X).iloc[:, ::-1])), model.labels_[: len(X)])
    with pytest.raises(ArgumentError, match="not scaled"):
        model.predict(stretched(frame(X), standardize=True))
