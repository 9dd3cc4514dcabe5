"""What every source must do. A new format joins `FORMATS`."""

import dask_ml.cluster
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import daskseed
from daskseed.api.conversion import convert
from daskseed.api.seeding import run_method
from tests import oracles
from tests.formats import FORMATS
from tests.stores import blobs

pytestmark = pytest.mark.usefixtures("small_blocks")

# Small values become zeros, for the sparse formats.
VALUES = np.where(np.abs(blobs()) < 3, 0, blobs())
HOLES = [0, 1234, *range(2000, 3000), 3999]
USABLE = np.delete(np.arange(4000), HOLES)


@pytest.fixture(params=FORMATS)
def opened(request, tmp_path):
    def read(values=VALUES, **more):
        source, options = FORMATS[request.param](values, tmp_path / f"data{len(list(tmp_path.iterdir()))}")
        return daskseed.read(source, **options, **more)

    return read


def with_holes():
    values = VALUES.copy()
    values[HOLES, 2] = np.nan
    return values


def written_labels(model, data, path):
    model.write_labels(data, path)
    if data.source.schema.is_table:
        return pd.read_parquet(path)["cluster"].to_numpy()
    return np.ravel(xr.open_zarr(path)["cluster"] if data.source.schema.grid else zarr.open_array(path))


def test_the_same_rows_centres_and_labels(opened, tmp_path):
    data = opened()
    weights = None if data.source.origin.order_is_unclear else np.arange(4000) % 3
    assert data.shape == (4000, 6)
    np.testing.assert_array_equal(data.array, VALUES)
    for method in (daskseed.afkmc2, daskseed.kmc2, daskseed.kmpp):
        centers, rows = method(data, 8, random_state=1, sample_weight=weights, return_indices=True)
        np.testing.assert_array_equal(centers, method(VALUES, 8, random_state=1, sample_weight=weights))
        np.testing.assert_array_equal(centers, VALUES[rows])
    np.testing.assert_allclose(daskseed.seed(data, 8, random_state=0), daskseed.seed(VALUES, 8, random_state=0))

    model = daskseed.KMeans(8, init=centers, tol=0).fit(data)
    np.testing.assert_allclose(model.cluster_centers_, oracles.lloyd(VALUES, centers, model.n_iter_)[-1], atol=1e-9)
    costs = oracles.costs(VALUES, model.cluster_centers_)
    np.testing.assert_array_equal(np.ravel(model.labels_), costs.argmin(1))
    np.testing.assert_array_equal(written_labels(model, data, tmp_path / "labels"), costs.argmin(1))
    np.testing.assert_allclose(np.asarray(model.transform(data)).reshape(-1, 8), np.sqrt(costs))


def test_the_sampler_finds_every_group(opened):
    data = opened()
    best = oracles.inertia(VALUES, daskseed.seed(VALUES, 8, random_state=0))
    centers, _, report = run_method("seed", {"X": data, "k": 8, "sample_size": 800, "random_state": 0})
    assert report.reads - data.source.opening_reads in (1, 2)
    assert best < oracles.inertia(VALUES, centers.centers) < 1.05 * best


def test_on_a_cluster_and_through_a_cache(opened, on_cluster, tmp_path):
    data, expected = opened(), daskseed.afkmc2(VALUES, 8, random_state=1)
    for _ in range(2):
        found = on_cluster(daskseed.afkmc2_c, data, 8, random_state=1, cache=tmp_path / "cache.zarr")
        np.testing.assert_array_equal(found, expected)


def test_missing_values_are_named_or_skipped(opened, tmp_path):
    with pytest.raises(ValueError, match=r"row \d+, column (2|'c'|'2'|'column3'|'vector\[2\]') holds NaN.*skip"):
        daskseed.inertia(opened(with_holes(), missing="raise"), VALUES[:1])
    data = opened(with_holes(), missing="skip")
    centers, rows = daskseed.afkmc2(data, 8, random_state=1, return_indices=True)
    assert np.isin(rows, USABLE).all()
    np.testing.assert_array_equal(
        centers, daskseed.afkmc2(daskseed.read(with_holes(), missing="skip"), 8, random_state=1)
    )
    model = daskseed.KMeans(8, init=centers).fit(data)
    labels = oracles.costs(VALUES, model.cluster_centers_).argmin(1)
    labels[HOLES] = -1
    assert model.n_skipped_ == len(HOLES)
    np.testing.assert_array_equal(np.ravel(model.labels_), labels)
    np.testing.assert_array_equal(written_labels(model, data, tmp_path / "labels"), labels)

    convert(data, tmp_path / "copy.zarr", overwrite=False, progress=False)
    copy = daskseed.read(tmp_path / "copy.zarr")
    assert copy.columns == data.columns
    np.testing.assert_array_equal(model.predict(copy.map(np.array) if data.source.schema.is_mapped else copy), labels)


def test_dask_ml_takes_skipped_and_scaled_rows(opened):
    data, kept = opened(with_holes(), missing="skip", standardize=True), VALUES[USABLE]
    scaled = (kept - kept.mean(0)) / kept.std(0)
    centers = daskseed.seed(data, 8, random_state=0)
    start = (centers - kept.mean(0)) / kept.std(0)
    assert daskseed.inertia(data, centers) == pytest.approx(oracles.inertia(scaled, start))
    # Sparse data is scaled but not centred, which moves every row and centre alike.
    shift = data.transform(kept[:1]) - scaled[0]
    model = dask_ml.cluster.KMeans(8, init=data.transform(centers), max_iter=1).fit(data.array)
    np.testing.assert_allclose(model.cluster_centers_ - shift, oracles.lloyd(scaled, start, 1)[0], atol=1e-9)
