"""What a stored value means. Each format's own library is the oracle."""

import dask.array as da
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import scipy.sparse
import xarray as xr
import zarr

import daskseed
from daskseed.errors import DataError, StoreError
from tests.formats import BAND, frame, to_zarr

VALUES = np.random.default_rng(0).integers(1, 100, (40, 3)).astype(float)
DIMS = ("cell", "band")


def rows(*arguments, **options):
    return daskseed.read(*arguments, **options).array.compute()


def with_code(code, dtype):
    values = VALUES.astype(dtype)
    values[:5, 1] = code
    return values


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize(
    ("dtype", "code", "attributes"),
    [
        ("f4", netCDF4.default_fillvals["f4"], {}),
        ("i2", netCDF4.default_fillvals["i2"], {"scale_factor": 0.5, "add_offset": 3.0}),
        ("i2", 32765, {"valid_range": np.array([0, 100], "i2"), "scale_factor": np.float32(0.1)}),
        ("f4", -5, {"valid_min": np.float32(0)}),
        ("i2", -8, {"missing_value": np.array([-9, -8], "i2")}),
        ("i1", -1, {"_Unsigned": "true", "missing_value": np.int8(-1)}),
    ],
)
def test_netcdf_is_read_as_netcdf4_reads_it(tmp_path, format, dtype, code, attributes):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=format) as file:
        for name, length in zip(DIMS, VALUES.shape, strict=True):
            file.createDimension(name, length)
        variable = file.createVariable("v", dtype, DIMS)
        variable[:] = with_code(code, dtype)
        variable.setncatts(attributes)
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        expected = np.ma.compress_rows(file["v"][:])
        np.testing.assert_array_equal(rows(file["v"], missing="skip"), expected)
    assert len(expected) == 35
    np.testing.assert_array_equal(rows(tmp_path / "a.nc", **BAND), expected)
    assert len(rows(tmp_path / "a.nc", nodata=False, **BAND)) == 40


def test_a_byte_of_255_is_a_value(tmp_path):
    xr.Dataset({"v": (DIMS, with_code(255, "u1"))}).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        np.testing.assert_array_equal(rows(tmp_path / "a.nc", **BAND), np.ma.compress_rows(file["v"][:]))


def test_netcdf_groups_calendars_and_a_short_file(tmp_path):
    cube = xr.Dataset({"v": (DIMS, VALUES)}, {"band": ("band", [0, 1, 2], {"units": "months since 1960-01-01"})})
    cube.to_netcdf(tmp_path / "a.nc", group="science")
    for component in (None, "science", "science/v"):
        np.testing.assert_array_equal(rows(tmp_path / "a.nc", component=component, **BAND), VALUES)
    cube.to_netcdf(tmp_path / "b.nc", format="NETCDF3_64BIT_DATA", engine="netcdf4")
    (tmp_path / "b.nc").write_bytes((tmp_path / "b.nc").read_bytes()[:-400])
    with pytest.raises(StoreError, match="cut short"):
        rows(tmp_path / "b.nc", **BAND)


@pytest.mark.parametrize("declared", [-9999.9, "-9999.9", np.bytes_(b"-9999.9"), [-9999.9], np.float32(-9999.9)])
@pytest.mark.parametrize("name", ["nodata", "_FillValue", "missing_value", "NoData"])
def test_an_attribute_of_any_type(tmp_path, name, declared):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=with_code(-9999.9, "f4")).attrs.update({name: declared, "scale_factor": "2"})
    np.testing.assert_array_equal(rows(tmp_path / "a.h5", missing="skip"), 2 * VALUES[5:])


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_nodata_beside_a_fill_value(tmp_path, dtype):
    cube = xr.Dataset({"v": (DIMS, with_code(-9999, dtype), {"nodata": -9999, "scale_factor": 0.5})})
    sources = [to_zarr(cube, tmp_path / f"{version}.zarr", zarr_format=version) for version in (2, 3)]
    for engine in ("h5netcdf", "scipy"):
        cube.to_netcdf(tmp_path / engine, engine=engine)
        sources += [tmp_path / engine, xr.open_dataset(tmp_path / engine, engine=engine)]
    for source in sources:
        np.testing.assert_array_equal(rows(source, **BAND), VALUES[5:] / 2)


def test_a_float_object_is_not_scaled_again():
    packed = xr.DataArray(VALUES.astype("i2"), dims=DIMS, attrs={"scale_factor": 0.25, "valid_max": 1000})
    with xr.set_options(keep_attrs=True):
        for cube in (packed, packed * 0.25):
            np.testing.assert_array_equal(rows(cube, **BAND), VALUES / 4)


@pytest.mark.usefixtures("small_blocks")
def test_nan_beside_a_declared_value_is_ambiguous_in_any_blocks(X):
    values = X.copy()
    values[0] = np.nan
    values[-1] = 0
    cube = xr.DataArray(values, dims=DIMS, attrs={"_FillValue": 0})
    for data in (cube, cube.chunk(cell=500)):
        with pytest.raises(DataError, match=r"both NaN and .* nodata=False"):
            daskseed.seed(daskseed.read(data, **BAND), 2)
        assert [len(rows(data, nodata=nodata, **BAND)) for nodata in (False, 0)] == [3999, 3998]


def test_nodata_applies_to_every_kind_of_data(tmp_path):
    values = with_code(-9999.9, "f4")
    table = pd.DataFrame(values, columns=list("abc")).astype({"a": float})
    table.to_parquet(tmp_path / "t.parquet")
    table.to_csv(tmp_path / "t.csv")
    np.save(tmp_path / "t.npy", values)
    objects = [
        values,
        da.from_array(values, 7),
        scipy.sparse.csr_array(values),
        zarr.array(values),
        table,
        pa.table(table),
    ]
    for source in [*objects, *tmp_path.iterdir()]:
        np.testing.assert_array_equal(rows(source, nodata=-9999.9, missing="skip"), VALUES[5:])
        with pytest.raises(DataError, match=r"row 0, column .* missing value"):
            rows(source, nodata=-9999.9)


def test_a_mask_is_kept():
    masked = np.ma.masked_equal(with_code(-1, "i4"), -1)
    for source in (masked, list(masked), da.from_array(masked, (7, 2))):
        np.testing.assert_array_equal(rows(source, missing="skip"), VALUES[5:])
    with pytest.raises(ValueError, match="centers holds NaN"):
        daskseed.inertia(VALUES, masked)


def write_scene(path, order=(0, 1, 2), **more):
    image = with_code(0, "u1").T.reshape(3, 5, 8)[list(order)]
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 0, 0, -10, 50), "width": 8, "height": 5}
    with rasterio.open(path, "w", driver="GTiff", count=len(order), dtype="uint8", nodata=0, **grid) as file:
        file.write(image)
        file.descriptions = [["red", "green", "blue"][i] for i in order]
        for name, value in more.items():
            setattr(file, name, value)
    return path


def test_bands_go_by_their_descriptions_and_keep_their_scales(tmp_path):
    scene = rioxarray.open_rasterio(write_scene(tmp_path / "a.tif", scales=(1, 2, 3)))
    np.testing.assert_array_equal(rows(scene, **BAND), VALUES[5:] * [1, 2, 3])
    np.testing.assert_array_equal(rows(scene.sel(band=[3, 2]), **BAND), VALUES[5:, [2, 1]] * [3, 2])
    np.testing.assert_array_equal(rows(zarr.array(VALUES, attributes={"scales": [1, 2, 3]})), VALUES)
    scene = rioxarray.open_rasterio(write_scene(tmp_path / "b.tif"))
    model = daskseed.KMeans(4, random_state=0).fit(daskseed.read(scene, **BAND))
    assert model.feature_names_in_.tolist() == ["red", "green", "blue"]
    for other in (rioxarray.open_rasterio(write_scene(tmp_path / "c.tif", (2, 0, 1))), scene.sel(band=[3, 1, 2])):
        np.testing.assert_array_equal(model.predict(daskseed.read(other, **BAND)), model.labels_)
    by_number = daskseed.KMeans(4, random_state=0).fit(daskseed.read(scene.drop_attrs().where(scene > 0), **BAND))
    np.testing.assert_array_equal(by_number.predict(daskseed.read(scene, **BAND)), model.labels_)


def test_a_map_keeps_the_crs_and_declares_its_no_data(tmp_path):
    scene = rioxarray.open_rasterio(write_scene(tmp_path / "a.tif")).drop_vars("spatial_ref").drop_encoding()
    scene.to_dataset(name="v").rio.write_crs(32633, grid_mapping_name="crs").drop_attrs(deep=False).to_netcdf(
        tmp_path / "a.nc"
    )
    for number, source in enumerate([tmp_path / "a.nc", xr.open_dataset(tmp_path / "a.nc")]):
        data = daskseed.read(source, **BAND)
        model = daskseed.KMeans(3).fit(data)
        model.write_labels(data, tmp_path / f"{number}.zarr")
        for labels in (model.labels_, xr.open_zarr(tmp_path / f"{number}.zarr")["cluster"]):
            labels.rio.to_raster(tmp_path / "map.tif")
            with rasterio.open(tmp_path / "map.tif") as file:
                assert (file.crs.to_epsg(), file.nodata, file.read(masked=True).mask.sum()) == (32633, -1, 5)


@pytest.mark.parametrize("version", ["ZARR_V2", "ZARR_V3"])
def test_a_store_that_gdal_wrote(tmp_path, version):
    scene = write_scene(tmp_path / "a.tif", order=[1])
    rasterio.shutil.copy(scene, tmp_path / "a.zarr", driver="Zarr", FORMAT=version, ARRAY_NAME="V")
    data = daskseed.read(tmp_path / "a.zarr", columns="V")
    np.testing.assert_array_equal(data.array, VALUES[5:, [1]])
    assert "_CRS" in daskseed.KMeans(2).fit(data).labels_.attrs


def cloudy():
    rng = np.random.default_rng(0)
    values = rng.random((3, 50, 50))
    values[1, rng.random((50, 50)) < 0.8] = np.nan
    return xr.DataArray(values, {"band": ["red", "green", "blue"]}, ("band", "y", "x"))


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: daskseed.KMeans(3).fit(data),
        lambda data: daskseed.seed(data, 3),
        lambda data: daskseed.kmc2(data, 3),
        lambda data: data.array,
    ],
)
def test_a_fit_to_a_minority_of_a_cube_stops(fit):
    with pytest.raises(DataError, match=r"\d\d% of the rows.* 'green' \(\d\d%\); .*skip"):
        fit(daskseed.read(cloudy(), **BAND))
    fit(daskseed.read(cloudy(), missing="skip", **BAND))
    fit(daskseed.read(cloudy().where(cloudy().notnull().all("band")), **BAND))  # such as a scene of mostly sea


def test_predicting_has_no_such_rule():
    model = daskseed.KMeans(3).fit(VALUES)
    np.testing.assert_array_equal(model.predict(daskseed.read(cloudy(), **BAND)) == -1, cloudy().isnull().any("band"))
    assert model.predict(daskseed.read(np.full((2, 3), np.nan), missing="skip")).tolist() == [-1, -1]


def test_nothing_left_names_the_feature(X):
    with pytest.raises(DataError, match=r"nothing is left.* 'c' \(100%\)"):
        daskseed.seed(daskseed.read(frame(X).assign(c=np.nan), missing="skip"), 2)
