"""Climate fields and image series: joined files, land, feature weights and clouds. scikit-learn is the oracle."""

from functools import partial

import dask_ml.cluster
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

import daskseed
from tests import oracles
from tests.formats import NAMES, csr, cube, frame
from tests.stores import blobs

pytestmark = pytest.mark.usefixtures("small_blocks")

LAT, FIELD = np.float32([90, 60, 30, 0]), {"feature_dim": ("lat", "lon")}
IS_SEA = np.arange(20).reshape(4, 5) % 7 != 3
DAYS = pd.date_range("2001-01-01", "2003-12-31")
SST = xr.DataArray(
    blobs(len(DAYS), 20, 4, spread=1.0).reshape(-1, 4, 5), {"time": DAYS, "lat": LAT, "lon": range(5)}, name="sst"
)
SST = SST.where(IS_SEA)


@pytest.fixture
def years(tmp_path):
    """Each file is packed by a scale of its own, as reanalyses are."""
    for year, part in SST.groupby("time.year"):
        packing = {"dtype": "i2", "scale_factor": (year - 2000) * 1e-3, "add_offset": year % 2, "_FillValue": -32768}
        part.to_dataset().assign(w=part.time.dt.month).to_netcdf(tmp_path / f"sst.{year}.nc", encoding={"sst": packing})
    return tmp_path / "sst.*.nc"


def test_weather_regimes(years, tmp_path, on_cluster):
    field = xr.concat([xr.load_dataset(path) for path in sorted(tmp_path.glob(years.name))], "time")
    factors = np.sqrt(np.cos(np.deg2rad(LAT)).clip(0))[:, None]
    rows = field["sst"].values[:, IS_SEA]
    data = daskseed.read(years, **FIELD, weight="w", feature_weight="cos(lat)")
    model = on_cluster(daskseed.KMeans(4, init=rows[:4], tol=0).fit, data)
    scaled = (field["sst"].values * factors)[:, IS_SEA]
    peer = KMeans(4, init=scaled[:4], tol=0).fit(scaled, sample_weight=field["w"])
    assert model.inertia_ == pytest.approx(peer.inertia_)
    model.save(tmp_path / "model")
    model = daskseed.KMeans.load(tmp_path / "model")
    regimes = xr.DataArray(peer.labels_, {"time": DAYS}, name="cluster")
    means = (field["sst"] * field["w"]).groupby(regimes).sum(skipna=False) / field["w"].groupby(regimes).sum()
    xr.testing.assert_allclose(model.named_centers(), means)
    xr.testing.assert_equal(model.predict(years), regimes)
    xr.testing.assert_equal(model.predict(SST.fillna(0).sortby("lat")).drop_attrs(), model.predict(SST))
    model.write_labels(years, tmp_path / "regimes.csv")
    table = pd.read_csv(tmp_path / "regimes.csv", parse_dates=["time"])
    assert table.iloc[400].tolist() == [DAYS[400], 400, str(tmp_path / "sst.2002.nc"), 35, peer.labels_[400]]


def test_land_costs_no_read():
    assert (
        daskseed.KMeans(4, init=SST.values[:4, IS_SEA], max_iter=50, tol=1).fit(daskseed.read(SST, **FIELD)).n_reads_
        == 2
    )


@pytest.mark.parametrize("standardize", [False, True])
def test_a_band_that_is_empty_is_left_out(standardize):
    X = np.where(np.arange(6) == 2, np.nan, blobs())
    data = daskseed.read(cube(X), feature_dim="band", standardize=standardize)
    model = daskseed.KMeans(8, random_state=0).fit(data)
    expected = daskseed.KMeans(8, random_state=0).fit(daskseed.read(np.delete(X, 2, 1), standardize=standardize))
    np.testing.assert_allclose(model.named_centers(), np.insert(expected.cluster_centers_, 2, np.nan, 1))
    assert model.n_reads_ == expected.n_reads_ + 1
    assert daskseed.read(cube(X), feature_dim="band").array.shape == (4000, 5)


def test_a_feature_that_is_only_nearly_empty_is_never_dropped():
    values = SST.copy()
    values[1001, 0, 3] = 5
    with pytest.raises(ValueError, match=r"'90\.0:3' is missing in most rows.*impute"):
        daskseed.seed(daskseed.read(values, **FIELD), 4)
    assert daskseed.seed(daskseed.read(values, **FIELD, missing="impute"), 4).shape == (4, IS_SEA.sum() + 1)


def test_files_that_do_not_join_say_why(years, tmp_path):
    first = tmp_path / "sst.2001.nc"
    others = {
        "differs from .* in 'time', 'lat'": SST[400:410]
        .assign_coords(lat=LAT + 1)
        .to_dataset()
        .assign(w=SST.time.dt.day[400:410]),
        "has the variables 't2m'": SST[400:410].to_dataset(name="t2m"),
        "more than one file has time 2001-12-31": SST[364:370].to_dataset().assign(w=SST.time.dt.day[364:370]),
        "units 'K'": SST[400:410].assign_attrs(units="K").to_dataset().assign(w=SST.time.dt.day[400:410]),
    }
    for cause, other in others.items():
        other.to_netcdf(tmp_path / "other.nc")
        with pytest.raises(ValueError, match=cause):
            daskseed.read([first, tmp_path / "other.nc"], component="sst", **FIELD)


@pytest.mark.parametrize("metric", oracles.METRICS)
def test_feature_weights_in_every_form(metric):
    X, weights = blobs(), np.array([4, 1, 0, 1, 0.5, 1])
    factors = weights ** (1 / oracles.DEGREES[metric])
    expected = oracles.inertia(X * factors, X[:5] * factors, metric=metric)
    named = pd.Series(weights, NAMES)[::-1]
    for data, given, options in (
        (csr(X), weights, {}),
        (frame(X), {"A": 4, "c": 0, "e": 0.5}, {}),
        (frame(X), named, {}),
        (cube(X), named.rename_axis("band").to_xarray(), {"feature_dim": "band"}),
    ):
        assert daskseed.inertia(
            daskseed.read(data, feature_weight=given, **options), X[:5], metric=metric
        ) == pytest.approx(expected)
    for wrong in ([1, 2], -weights, {"z": 1}, "cos(lat)"):
        with pytest.raises(ValueError, match="feature_weight"):
            daskseed.read(frame(X), feature_weight=wrong)


@pytest.mark.parametrize("form", [np.asarray, csr])
@pytest.mark.parametrize("standardize", [False, True])
def test_gaps_take_the_means_of_the_fitted_data(standardize, form, tmp_path):
    X = np.where(np.random.default_rng(0).random((4000, 6)) < 0.2, np.nan, blobs())
    X = X[~np.isnan(X).all(axis=1)]
    imputer = SimpleImputer().fit(X)
    scaler = StandardScaler(with_std=standardize).fit(imputer.transform(X))
    start, rows = imputer.transform(X[:8]), scaler.transform(imputer.transform(X))
    model = daskseed.KMeans(8, init=start, tol=0).fit(daskseed.read(form(X), missing="impute", standardize=standardize))
    peer = KMeans(8, init=rows[:8], tol=0, max_iter=1000).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, scaler.inverse_transform(peer.cluster_centers_))
    assert model.n_reads_ == model.n_iter_ + 1
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(daskseed.KMeans.load(tmp_path / "model").predict(X[:9]), peer.labels_[:9])
    assert model.predict(np.full((1, 6), np.nan)) == [-1]


def test_next_years_dates_need_the_users_word():
    series = cube(blobs()).assign_coords(time=pd.date_range("2024-04-01", periods=4, freq="MS"))
    model = daskseed.KMeans(3, random_state=0).fit(daskseed.read(series, feature_dim=("time", "band")))
    later = series.assign_coords(time=series.time + pd.Timedelta(days=364))
    with pytest.raises(ValueError, match='match="position"'):
        model.predict(later)
    found = model.predict(daskseed.read(later, feature_dim=("time", "band"), match="position"))
    xr.testing.assert_equal(found, model.labels_)


def test_dask_mls_labels_go_back_to_a_map_or_beside_the_ids():
    X = np.where(np.arange(4000)[:, None] // 100 % 7 == 0, np.nan, blobs())
    table = frame(X).assign(who=np.arange(4000)[::-1])
    for data in (daskseed.read(cube(X), feature_dim="band"), daskseed.read(table, id="who", missing="skip")):
        peer = dask_ml.cluster.KMeans(8, init=daskseed.seed(data, 8, random_state=0)).fit(data.array)
        back = data.put_back(peer.labels_).compute()
        expected = daskseed.KMeans.from_centers(peer.cluster_centers_).predict(data)
        if isinstance(back, xr.DataArray):
            xr.testing.assert_identical(back, expected)
        else:
            assert back.to_dict("list") == {"who": list(table["who"]), "cluster": list(expected)}
    with pytest.raises(ValueError, match="give one for each"):
        data.put_back(np.zeros(4000))


def small_field():
    grid = {"time": pd.date_range("2025-01-01", periods=12), "lat": [10.0, 20], "lon": [0.0, 1, 2]}
    return xr.DataArray(np.random.default_rng(0).random((12, 2, 3)), grid, name="z")


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_files_of_one_day_each(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    field = small_field()
    for day in range(12):
        field[day].to_dataset().assign(w=day + 1.0).to_netcdf(f"day{day}.nc", engine=engine)
    days = daskseed.read("day*.nc", feature_dim=("lat", "lon"), weight="w")
    model = daskseed.KMeans(1).fit(days)
    np.testing.assert_allclose(model.named_centers()[0], np.average(field, axis=0, weights=range(1, 13)))
    model.write_labels(days, "labels.csv")
    labels = pd.read_csv("labels.csv", parse_dates=["time"])
    assert labels["time"].tolist() == field.indexes["time"].tolist()
    assert labels["file"].tolist() == [f"day{day}.nc" for day in range(12)]


def test_stacked_dimensions(tmp_path):
    field = small_field().stack(point=("lat", "lon"))
    daskseed.KMeans(1).fit(daskseed.read(field, feature_dim="point")).save(tmp_path / "model")
    centers = daskseed.KMeans.load(tmp_path / "model").named_centers()
    np.testing.assert_allclose(centers[0], field.mean("time"))
    assert centers["lon"].values.tolist() == [0, 1, 2] * 2
    points = daskseed.read(field, feature_dim="time")
    model = daskseed.KMeans(2).fit(points)
    model.write_labels(points, tmp_path / "points.zarr")
    model.write_labels(points, tmp_path / "points.csv")
    assert xr.open_zarr(tmp_path / "points.zarr")["lat"].values.tolist() == [10] * 3 + [20] * 3
    assert pd.read_csv(tmp_path / "points.csv")["cluster"].tolist() == model.labels_.values.tolist()


@pytest.mark.parametrize("standardize", [False, True])
def test_centres_without_an_empty_feature_fit_the_data_when_it_is_opened_again(standardize):
    rows = blobs(500, 3)
    data = partial(daskseed.read, np.insert(rows, 2, np.nan, axis=1), missing="skip", standardize=standardize)
    centers = daskseed.seed(data(), 3, random_state=0)
    scale = rows.std(axis=0) if standardize else 1
    cost = oracles.inertia(rows / scale, centers / scale)
    for given in (centers, np.insert(centers, 2, np.nan, axis=1)):
        assert daskseed.inertia(data(), given) == pytest.approx(cost)
        assert daskseed.KMeans(3, init=given).fit(data()).inertia_ == pytest.approx(cost, rel=1e-3)
        assert data().transform(given).shape == (3, 3)
    assert daskseed.proposal(data()).center.shape == (3,)
    with pytest.raises(ValueError, match=r"has shape \(3, 2\)"):
        daskseed.inertia(data(), centers[:, :2])


@pytest.mark.parametrize("distances", [False, True])
@pytest.mark.parametrize("name", ["labels.zarr", "labels.nc"])
def test_a_coordinate_called_distance_is_kept(tmp_path, name, distances):
    along = {"distance": ("x", np.arange(5) * 2.5)}
    data = daskseed.read(xr.DataArray(blobs(30, 3).reshape(6, 5, 3), along, ("time", "x", "band")), feature_dim="band")
    daskseed.KMeans(2).fit(data).write_labels(data, tmp_path / name, distances=distances)
    with xr.open_dataset(tmp_path / name, engine="zarr" if "zarr" in name else "h5netcdf") as written:
        np.testing.assert_array_equal(written["distance_" if distances else "distance"], along["distance"][1])


@pytest.mark.parametrize("is_scalar", [True, False])
def test_daily_files_whose_field_lacks_their_time(tmp_path, is_scalar):
    days = np.random.default_rng(0).random((3, 40, 50))
    for day, field in enumerate(days):
        time = day if is_scalar else [day]
        xr.Dataset({"sst": (("y", "x"), field)}, {"time": time}).to_netcdf(tmp_path / f"{day}.nc")
    np.testing.assert_array_equal(daskseed.read(tmp_path / "*.nc", columns=["sst"]).array, days.reshape(-1, 1))
    pixels = daskseed.read(tmp_path / "*.nc", feature_dim="time")
    np.testing.assert_array_equal(pixels.array, days.reshape(3, -1).T)
    assert pixels.source.plan.n_blocks > 1


def test_a_field_without_the_time_that_others_have_is_not_taken_from_one_file(tmp_path):
    for day in range(2):
        fields = {"sst": (("y", "x"), np.full((4, 5), day)), "wind": (("time", "y", "x"), np.ones((1, 4, 5)))}
        xr.Dataset(fields, {"time": [day]}).to_netcdf(tmp_path / f"{day}.nc")
    with pytest.raises(ValueError, match="differ in 'time', which 'sst' lacks"):
        daskseed.read(tmp_path / "*.nc", columns=["sst"])
