"""Weights that carry names or coordinates are matched by them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import xarray as xr

import daskseed
from daskseed.errors import ArgumentError
from tests import oracles
from tests.formats import BAND, NAMES, cube, frame, to_zarr

pytestmark = pytest.mark.usefixtures("small_blocks")

WEIGHTS = np.random.default_rng(0).integers(3, size=4000).astype(float)


def assert_weighs(data, X, expected, weights=None):
    cost = daskseed.inertia(data, X[:3], sample_weight=weights)
    assert cost == pytest.approx(oracles.inertia(X, X[:3], np.ravel(expected)))


@pytest.mark.parametrize("form", ["memory", "Dask", "Zarr"])
def test_xarray_weights_are_aligned_and_broadcast(X, tmp_path, form):
    image = cube(X)
    data = daskseed.read(
        {"memory": image, "Dask": image.chunk(y=7), "Zarr": to_zarr(image, tmp_path / "c")}[form], **BAND
    )
    full = image.isel(band=0, drop=True).copy(data=WEIGHTS.reshape(4, 25, 40))
    assert_weighs(data, X, WEIGHTS, full.sortby("y").transpose())
    assert_weighs(data, X, WEIGHTS, full.reindex(x=np.arange(-5, 50) * 30.0).chunk(x=9))
    for some in (image.y, full.isel(time=0).transpose(), full.isel(y=0, x=0)):
        assert_weighs(data, X, some.broadcast_like(full).transpose(*full.dims), some)
    assert daskseed.afkmc2(data, 5, sample_weight=image.y > 49.9, return_indices=True)[1].max() % 1000 < 40
    with pytest.raises(ArgumentError, match="other 'y' coordinates"):
        assert_weighs(data, X, WEIGHTS, full.assign_coords(y=full.y + 0.01))
    with pytest.raises(ArgumentError, match="dimensions 'lat'"):
        assert_weighs(data, X, WEIGHTS, full.y.rename(y="lat"))


def test_a_weight_may_be_missing_only_where_its_row_is(X):
    image = cube(X)
    data = daskseed.read(image.where(image.x > 0), **BAND)
    weights = xr.ones_like(image.x)
    assert_weighs(data, X, np.arange(4000) % 40 > 0, weights.where(image.x > 0))
    assert daskseed.seed(data, 3, sample_weight=weights.where(image.x > 0)).shape == (3, 6)
    with pytest.raises(ArgumentError, match=r"is nan at row \d*1;"):
        assert_weighs(data, X, WEIGHTS, weights.where(image.x > 30))


def test_a_series_is_matched_by_its_index(X, tmp_path):
    table = frame(X).set_axis(np.random.default_rng(0).permutation(4000))
    weights = pd.Series(WEIGHTS, table.index)
    for data in (table, dd.from_pandas(table, 3)):
        assert_weighs(data, X, WEIGHTS, weights.sample(frac=1, random_state=0))
    with pytest.raises(ArgumentError, match="another index"):
        assert_weighs(table, X, WEIGHTS, weights.set_axis(table.index + 1))
    table.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ArgumentError, match="cannot be matched"):
        assert_weighs(tmp_path / "t.parquet", X, WEIGHTS, weights)
    assert_weighs(tmp_path / "t.parquet", X, WEIGHTS, weights.to_numpy())


def test_weights_and_labels_stay_with_the_rows_of_a_shuffled_frame(X):
    table = frame(X).assign(w=WEIGHTS, key=np.arange(4000) * 7919 % 4000).set_axis(np.arange(4000) % 500)
    lazy = dd.from_pandas(table, 8, sort=False).shuffle("key")
    assert_weighs(lazy[NAMES], X, WEIGHTS, lazy.w)
    assert_weighs(lazy[NAMES], X, WEIGHTS > 0, lazy.w > 0)
    model = daskseed.KMeans(8, init=X[:8]).fit(X)
    labelled = lazy.assign(cluster=model.predict(lazy[NAMES])).compute()
    np.testing.assert_array_equal(labelled["cluster"], oracles.costs(labelled[NAMES], model.cluster_centers_).argmin(1))


def test_positions_are_unclear_where_files_sort_in_two_ways(X, tmp_path):
    paths = [tmp_path / f"{i}.parquet" for i in range(20)]
    for path, part in zip(paths, np.array_split(np.arange(4000), 20), strict=True):
        frame(X[part]).assign(w=WEIGHTS[part]).to_parquet(path)
    with pytest.raises(ArgumentError, match="sort one way"):
        assert_weighs(daskseed.read(tmp_path, columns=NAMES), X, WEIGHTS, WEIGHTS)
    assert_weighs(daskseed.read(paths, columns=NAMES), X, WEIGHTS, WEIGHTS)


def test_a_column_or_variable_as_the_weight(X, tmp_path):
    table = frame(X).assign(w=WEIGHTS)
    table.to_parquet(tmp_path / "t.parquet", row_group_size=300)
    table.to_csv(tmp_path / "t.csv")
    variables = cube(X).to_dataset().assign(w=(("time", "y", "x"), WEIGHTS.reshape(4, 25, 40)))
    variables.to_netcdf(
        tmp_path / "c.nc", engine="h5netcdf", encoding={"w": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    )
    tables = [table, dd.from_pandas(table, 3), pa.table(table), polars.LazyFrame(table), *tmp_path.glob("t.*")]
    cubes = [variables, tmp_path / "c.nc", to_zarr(variables, tmp_path / "c.zarr")]
    expected = daskseed.afkmc2(X, 5, sample_weight=WEIGHTS, random_state=0)
    for source, options in [*((each, {}) for each in tables), *((each, BAND) for each in cubes)]:
        data = daskseed.read(source, weight="w", **options)
        assert_weighs(data, X, WEIGHTS)
        np.testing.assert_array_equal(daskseed.afkmc2(data, 5, random_state=0), expected)
    with pytest.raises(ArgumentError, match="given too"):
        assert_weighs(data, X, WEIGHTS, WEIGHTS)


def test_an_index_counts_wherever_it_tells_rows_apart(X, tmp_path):
    table, weights = frame(X), pd.Series(WEIGHTS)
    lazy, lazy_weights = dd.from_pandas(table, 4), dd.from_pandas(weights, 3)
    assert_weighs(lazy.shuffle("a"), X, WEIGHTS, weights)
    assert_weighs(table[::-1], X, WEIGHTS, lazy_weights)
    assert_weighs(table[::-1], X, WEIGHTS, weights.to_xarray())
    numbered_in_each_file = lazy.reset_index(drop=True)
    for each in (weights, lazy_weights):
        assert_weighs(numbered_in_each_file, X, WEIGHTS, each)
    with pytest.raises(ArgumentError, match="another index"):
        assert_weighs(numbered_in_each_file.shuffle("a"), X, WEIGHTS, weights)
    table[::-1].set_axis(list(range(3999, -1, -1))).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ArgumentError, match="cannot be matched"):
        assert_weighs(tmp_path / "t.parquet", X, WEIGHTS, weights)


def test_weights_are_unpacked_and_may_have_narrower_coordinates(X, tmp_path):
    image = cube(X)
    packed = image.y.copy(data=np.arange(25, dtype="u2")).assign_attrs(scale_factor=0.5)
    expected = np.tile(np.repeat(np.arange(25) / 2, 40), 4)
    assert_weighs(daskseed.read(image, **BAND), X, expected, packed.assign_coords(y=image.y.astype("f4")))
    image.to_dataset().assign(w=packed.where(packed != 7, 65535)).to_netcdf(tmp_path / "c.nc", engine="h5netcdf")
    with pytest.raises(ArgumentError, match="is nan"):
        assert_weighs(daskseed.read(tmp_path / "c.nc", weight="w", **BAND), X, expected)
