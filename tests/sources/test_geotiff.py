"""GeoTIFF in and out, with rasterio as the oracle."""

import warnings

import dask
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from sklearn.cluster import KMeans

import daskseed
from tests.formats import to_geotiff
from tests.stores import blobs

pytestmark = pytest.mark.usefixtures("small_blocks")

BANDS = (blobs(4000, 3).T.reshape(3, 50, 80) * 50 + 3000).astype(np.uint16)
COLOURS = ["red", "green", "nir"]
TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}
IS_LAND = np.add.outer(np.arange(50), np.arange(80)) > 20


def scene(path, kind):
    if kind == "no-data":
        return to_geotiff(path, BANDS * IS_LAND, COLOURS, nodata=0, **TILED)
    if kind == "mask":
        return to_geotiff(path, BANDS, COLOURS, mask=IS_LAND)
    alpha = IS_LAND[None] * np.uint16(65535)
    return to_geotiff(path, np.concatenate([BANDS, alpha]), [*COLOURS, None], photometric="rgb", alpha="yes")


@pytest.mark.parametrize("kind", ["no-data", "mask", "alpha"])
def test_a_scene_becomes_a_map(kind, tmp_path, on_cluster):
    path = scene(tmp_path / "scene.tif", kind)
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = [1e-4, 2e-4, 1e-3, 1][: file.count], [0, -0.1, 0, 0][: file.count]
        rows = file.read([1, 2, 3], masked=True).reshape(3, -1).T * file.scales[:3] + file.offsets[:3]
        place = file.crs, file.transform
    rows = np.ma.compress_rows(rows)
    model = daskseed.KMeans(5, init=rows[:5], tol=0).fit(path)
    peer = KMeans(5, init=rows[:5], tol=0).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, peer.cluster_centers_, rtol=1e-5)
    assert model.named_centers().band.values.tolist() == COLOURS

    model.write_labels(path, tmp_path / "map.tif")
    on_cluster(model.write_labels, path, tmp_path / "map.tif", overwrite=True)
    with rasterio.open(tmp_path / "map.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (*place, -1)
        assert (file.profile["compress"], file.block_shapes) == ("deflate", [(512, 512)])
        labels = file.read(1, masked=True)
    np.testing.assert_array_equal(labels.mask, ~IS_LAND)
    np.testing.assert_array_equal(labels.compressed(), peer.labels_)
    for name in ("map.nc", "map.zarr"):
        model.write_labels(path, tmp_path / name)
        with xr.open_dataset(tmp_path / name, decode_coords="all") as cube:
            assert (cube["cluster"].rio.crs, cube["cluster"].rio.transform()) == place
            np.testing.assert_array_equal(cube["cluster"], labels.data)
    drawn = [daskseed.plot.map(tmp_path / f"map.{end}", max_pixels=40) for end in ("tif", "nc", "zarr")]
    for ax in (*drawn, daskseed.plot.map(path, model, max_pixels=40), daskseed.plot.map(model.labels_, max_pixels=40)):
        np.testing.assert_array_equal(ax.images[0].get_array().filled(-1), labels.data[::2, ::2])
        assert ax.images[0].get_extent() == [5e5, 5e5 + 800, 4e6 - 500, 4e6]


def test_a_scene_is_never_replaced_by_a_map(tmp_path):
    other = to_geotiff(tmp_path / "other.tif", BANDS)
    model = daskseed.KMeans(2).fit(path := to_geotiff(tmp_path / "scene.tif", BANDS))
    with pytest.raises(FileExistsError, match="never replaced"):
        model.write_labels(path, other, overwrite=True)


def test_a_fourth_band_with_a_name_is_no_alpha(tmp_path):
    bands = np.concatenate([BANDS, BANDS[:1] * IS_LAND]).astype(np.uint8)
    data = daskseed.read(to_geotiff(tmp_path / "naip.tif", bands, ["red", "green", "blue", "nir"]))
    np.testing.assert_array_equal(data.array, bands.reshape(4, -1).T)


def test_a_file_for_each_band_and_the_next_scene(tmp_path):
    for date in ("2024", "2025"):
        for name, band in zip(("B02", "B03", "B8A"), BANDS, strict=True):
            to_geotiff(tmp_path / f"T33_{date}_{name}.tif", band[None])
    model = daskseed.KMeans(4, random_state=0).fit(tmp_path / "T33_2024_*.tif")
    assert model.feature_names_in_.tolist() == ["B02", "B03", "B8A"]
    reordered = sorted(tmp_path.glob("T33_2025_*"), reverse=True)
    np.testing.assert_array_equal(model.predict(reordered), model.labels_)
    np.testing.assert_array_equal(daskseed.read(reordered, columns=["b03", 1]).array, BANDS[1:].reshape(2, -1).T)
    with pytest.raises(ValueError, match=r"no band 'B04'; choose from 'B8A'"):
        daskseed.read(reordered, columns="B04")


def test_a_band_of_weights(tmp_path):
    path = to_geotiff(tmp_path / "scene.tif", BANDS, COLOURS, **TILED)
    center = daskseed.seed(daskseed.read(path, weight="nir"), 1)
    np.testing.assert_allclose(center[0], np.average(BANDS[:2].reshape(2, -1), 1, BANDS[2].ravel()), rtol=1e-6)
    assert daskseed.afkmc2(daskseed.read(path, weight="nir"), 3).shape == (3, 2)


@pytest.mark.parametrize(
    ("bands", "profile", "difference"),
    [
        (
            BANDS[:, ::2, ::2],
            {"transform": rasterio.Affine(20, 0, 5e5, 0, -20, 4e6)},
            "25 × 40 pixels of size 20, not 50",
        ),
        (BANDS[:1], {"crs": "EPSG:32634"}, "EPSG:32634, not EPSG:32633"),
        (BANDS, {"transform": rasterio.Affine(10, 0, 5e5 + 5, 0, -10, 4e6)}, "500005"),
    ],
)
def test_another_grid_is_refused(bands, profile, difference, tmp_path):
    with pytest.raises(ValueError, match=f"b.tif is on another grid.*{difference}"):
        daskseed.read([to_geotiff(tmp_path / "a.tif", BANDS), to_geotiff(tmp_path / "b.tif", bands, **profile)])


def test_a_cut_and_turned_cube_is_placed_by_its_coordinates(tmp_path):
    image = rioxarray.open_rasterio(to_geotiff(tmp_path / "scene.tif", BANDS))[:, 10:, 4::2].transpose("x", "band", "y")
    data = daskseed.read(image, feature_dim="band")
    model = daskseed.KMeans(4, random_state=0).fit(data)
    model.write_labels(data, tmp_path / "map.tif", distances=True, n_nearest=2)
    written = rioxarray.open_rasterio(tmp_path / "map.tif")
    labels, distances = model.predict(data, 2, return_distance=True)
    assert (written.rio.crs, written.long_name) == (image.rio.crs, ("cluster", "distance", "cluster_2", "distance_2"))
    np.testing.assert_array_equal(np.r_[written.x, written.y], np.r_[image.x, image.y])
    np.testing.assert_array_equal(written[0::2], labels.T)
    np.testing.assert_array_equal(written[1::2], distances.T)
    with pytest.raises(ValueError, match="evenly spaced"):
        model.write_labels(daskseed.read(image.isel(x=[0, 1, 5]), feature_dim="band"), tmp_path / "uneven.tif")


@pytest.mark.parametrize("place", [{}, {"crs": None, "transform": None}])
def test_threads_give_no_warning_and_leave_the_warning_filters_alone(place, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        path = to_geotiff(tmp_path / "scene.tif", np.tile(BANDS, (1, 6, 6)), **TILED, **place)
    data = daskseed.read(path)
    daskseed.inertia(data, BANDS[:, 0, :3].T)  # imports may add filters
    with warnings.catch_warnings(action="error"), dask.config.set(num_workers=8):
        before = list(warnings.filters)
        daskseed.inertia(data, BANDS[:, 0, :3].T)
        assert warnings.filters == before


@pytest.mark.parametrize("weight", ["nir", "NIR", "3"])
def test_the_weights_band_is_no_feature_however_it_is_named(weight, tmp_path):
    assert daskseed.read(to_geotiff(tmp_path / "a.tif", BANDS, COLOURS), weight=weight).columns == ("red", "green")


def test_each_band_of_a_vrt_has_its_own_type_and_no_data(tmp_path):
    bands = [np.uint16([[[0, 1, 2, 3]]]), np.float32([[[5, 0, -9999, 0.5]]])]
    text = '<VRTDataset rasterXSize="4" rasterYSize="1"><GeoTransform>0, 10, 0, 0, 0, -10</GeoTransform>'
    for number, (values, kind, gap) in enumerate(zip(bands, ("UInt16", "Float32"), (0, -9999), strict=True), 1):
        path = to_geotiff(tmp_path / f"{number}.tif", values)
        text += f'<VRTRasterBand dataType="{kind}" band="{number}"><NoDataValue>{gap}</NoDataValue>'
        text += f"<SimpleSource><SourceFilename>{path}</SourceFilename></SimpleSource></VRTRasterBand>"
    (tmp_path / "both.vrt").write_text(text + "</VRTDataset>")
    assert daskseed.read(tmp_path / "both.vrt").array.compute().tolist() == [[1, 0], [3, 0.5]]


def test_an_image_in_one_tall_strip(tmp_path):
    image = np.random.default_rng(0).integers(0, 255, (3, 2100, 5), np.uint8)
    path = to_geotiff(tmp_path / "strip.tif", image, COLOURS, compress="lzw", blockysize=2100)
    np.testing.assert_array_equal(daskseed.read(path).array, image.reshape(3, -1).T)


def test_a_fourth_band_of_bytes_is_a_feature_if_it_is_asked_for(tmp_path):
    image = np.random.default_rng(0).integers(0, 9, (4, 20, 30), np.uint8)
    path = to_geotiff(tmp_path / "four.tif", image, [None] * 4)
    assert daskseed.read(path).shape[1] == 3
    data = daskseed.read(path, columns=[1, 2, 3, 4])
    np.testing.assert_array_equal(data.array, image.reshape(4, -1).T)
    assert daskseed.KMeans(2).fit(data).predict(path).min() == 0
