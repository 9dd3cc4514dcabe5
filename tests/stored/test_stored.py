"""Files as each version of the formats wrote them. They are never written again, and must always open."""

import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
import zarr

import daskseed

TABLE = pd.DataFrame({"a": [0.0, 1, 2, 10, 11, 15], "b": [0.0, 0, 0, 100, 100, 100]})
CENTERS = [[1, 0], [12, 100]]


FIRST, SECOND, THIRD = (Path(__file__).parent / f"version-{number}" for number in (1, 2, 3))


@pytest.fixture(params=[FIRST, SECOND], ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_standardised_model(stored):
    model = daskseed.KMeans.load(stored / "model")
    np.testing.assert_allclose(model.cluster_centers_, CENTERS, atol=1e-12)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.score(TABLE) == pytest.approx(-16 / TABLE["a"].var(ddof=0))


def test_a_model_takes_in_new_rows(stored):
    model = daskseed.KMeans.load(stored / "model").partial_fit(pd.DataFrame({"a": [5.0], "b": [0.0]}))
    np.testing.assert_allclose(model.cluster_centers_, [[2, 0], [12, 100]], atol=1e-12)


def test_a_model_remembers_its_id(tmp_path):
    daskseed.KMeans.load(SECOND / "model").write_labels(TABLE.assign(name=list("uvwxyz")), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["name"].tolist() == list("uvwxyz")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pickled_cube_model():
    model = pickle.loads((SECOND / "cube.pickle").read_bytes())
    assert model.named_centers().sel(band="b").values.tolist() == [0, 100]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_that_an_earlier_release_pickled(stored):
    model = pickle.loads((stored / "model.pickle").read_bytes())
    assert model.labels_.tolist() == model.predict(TABLE[["b", "a"]]).tolist() == [0, 0, 0, 1, 1, 1]
    assert model.score(TABLE) == pytest.approx(-16 / TABLE["a"].var(ddof=0))


def test_a_weighted_sample():
    centers = daskseed.seed(FIRST / "sample", 2)
    np.testing.assert_allclose(sorted(centers.tolist()), [[1, 0], [12.75, 100]], atol=1e-12)


def test_a_checkpoint_after_one_step(stored):
    steps = []
    options = {"checkpoint": stored / "checkpoint", "callback": lambda step, *_: steps.append(step)}
    model = daskseed.KMeans(2, init=[[0, 0], [1, 0]], **options).fit(TABLE)
    np.testing.assert_allclose(model.cluster_centers_, CENTERS)
    assert steps[0] == 2


def test_a_cache():
    found = daskseed.proposal(TABLE, cache=FIRST / "distances.zarr")
    np.testing.assert_array_equal(found.distances, ((TABLE - TABLE.iloc[found.index]) ** 2).sum(axis=1))


def test_converted_data():
    data = daskseed.read(FIRST / "data.zarr")
    assert data.columns == ("a", "b")
    np.testing.assert_array_equal(data.array, TABLE)


LABELS = [0, 0, -1, 1, 1, 1]


def test_labels_in_each_form(stored):
    assert zarr.open_array(stored / "labels.zarr")[:].tolist() == LABELS
    assert pd.read_parquet(stored / "labels.parquet").to_dict("list") == {"name": list("uvwxyz"), "cluster": LABELS}
    cover = xr.open_zarr(stored / "map.zarr")["cluster"]
    assert (cover.values.ravel().tolist(), cover.y.values.tolist()) == (LABELS, [10, 20])


def test_labels_with_distances_and_as_a_geotiff():
    with xr.open_dataset(SECOND / "map.nc") as cover, rasterio.open(SECOND / "map.tif") as raster:
        assert cover["cluster"].values.ravel().tolist() == raster.read().ravel().tolist() == LABELS
        np.testing.assert_array_equal(cover["distance"].values.ravel(), [1, 0, np.nan, 2, 1, 3])
    grouped = pd.read_parquet(SECOND / "grouped.parquet")
    assert list(grouped) == ["name", "cluster", "distance", "cluster_2", "distance_2", "a", "b"]
    assert grouped["name"].tolist() == list("wvuyxz")


@pytest.mark.parametrize("name", ["model", "labels.zarr", "labels.parquet", "map.zarr"])
def test_an_earlier_output_is_still_ours_to_overwrite(stored, name):
    model = daskseed.KMeans.load(stored / "model")
    if name == "model":
        model.set_params(max_iter=7).save(stored / name, overwrite=True)
        assert daskseed.KMeans.load(stored / name).max_iter == 7
        return
    model.write_labels(TABLE[3:], stored / name, overwrite=True)
    found = pd.read_parquet(stored / name)["cluster"] if "parquet" in name else zarr.open_array(stored / name)[:]
    assert found.tolist() == [1, 1, 1]


def test_a_model_with_prices():
    model = daskseed.KMeans.load(THIRD / "capped.model")
    assert model.predict(TABLE).tolist() == [0, 0, 1, 1, 2, 2]
    assert daskseed.KMeans.from_centers(model.cluster_centers_).predict(TABLE).tolist() == [0, 0, 0, 2, 2, 2]


def test_a_model_of_medians_takes_in_new_rows():
    model = daskseed.KMeans.load(THIRD / "medians.model").partial_fit(pd.DataFrame({"a": [5.0, 6], "b": 0.0}))
    np.testing.assert_allclose(model.cluster_centers_, [[2, 0], [11, 100]], atol=0.01)


def test_the_third_checkpoint_and_the_second_sample(tmp_path):
    model = daskseed.KMeans(2, init=[[0, 0], [1, 0]], checkpoint=shutil.copy(THIRD / "checkpoint", tmp_path))
    np.testing.assert_allclose(model.fit(TABLE).cluster_centers_, CENTERS)
    np.testing.assert_allclose(sorted(daskseed.seed(THIRD / "sample", 2).tolist()), [[1, 0], [12.75, 100]], atol=1e-12)


def test_centres_with_their_scaling():
    model = daskseed.KMeans.from_centers(THIRD / "centers.npy")
    assert model.score(TABLE) == pytest.approx(-16 / TABLE["a"].var(ddof=0))


def test_tables_of_duplicates_and_of_a_subset(tmp_path):
    assert pd.read_parquet(THIRD / "keep.parquet")["keep"].tolist() == [True, False, False, True, False, True]
    assert sorted(pd.read_parquet(THIRD / "subset.parquet")["cluster"]) == [0, 0, 1, 1]
    model = daskseed.KMeans.from_centers(CENTERS)
    with pytest.raises(ValueError, match="only 3 rows"):
        model.subset(TABLE, tmp_path / "new.parquet", 4, keep=THIRD / "keep.parquet")


def test_the_first_sample_does_not_say_whether_it_had_weights_and_so_joins_weighted_rows():
    old = THIRD.parent / "version-1" / "sample"
    weighted = daskseed.sample([old], 2)
    weighted = replace(weighted, rows=weighted.rows + 1, features=replace(weighted.features, is_weighted=True))
    assert daskseed.sample([weighted, old], 2).n_rows == 2 * weighted.n_rows
