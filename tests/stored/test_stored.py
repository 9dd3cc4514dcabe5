"""Files as each version of the formats wrote them. They are never written again, and must always open."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import daskseed

TABLE = pd.DataFrame({"a": [0.0, 1, 2, 10, 11, 15], "b": [0.0, 0, 0, 100, 100, 100]})
CENTERS = [[1, 0], [12, 100]]


@pytest.fixture(params=sorted(Path(__file__).parent.glob("version-*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_standardised_model(stored):
    model = daskseed.KMeans.load(stored / "model")
    np.testing.assert_allclose(model.cluster_centers_, CENTERS, atol=1e-12)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.score(TABLE) == pytest.approx(-16 / TABLE["a"].var(ddof=0))


def test_a_checkpoint_after_one_step(stored):
    steps = []
    options = {"checkpoint": stored / "checkpoint", "callback": lambda step, *_: steps.append(step)}
    model = daskseed.KMeans(2, init=[[0, 0], [1, 0]], **options).fit(TABLE)
    np.testing.assert_allclose(model.cluster_centers_, CENTERS)
    assert steps[0] == 2


def test_a_cache(stored):
    found = daskseed.proposal(TABLE, cache=stored / "distances.zarr")
    np.testing.assert_array_equal(found.distances, ((TABLE - TABLE.iloc[found.index]) ** 2).sum(axis=1))


def test_converted_data(stored):
    data = daskseed.read(stored / "data.zarr")
    assert data.columns == ("a", "b")
    np.testing.assert_array_equal(data.array, TABLE)


LABELS = [0, 0, -1, 1, 1, 1]


def test_labels_in_each_form(stored):
    assert zarr.open_array(stored / "labels.zarr")[:].tolist() == LABELS
    assert pd.read_parquet(stored / "labels.parquet").to_dict("list") == {"name": list("uvwxyz"), "cluster": LABELS}
    cover = xr.open_zarr(stored / "map.zarr")["cluster"]
    assert (cover.values.ravel().tolist(), cover.y.values.tolist()) == (LABELS, [10, 20])
