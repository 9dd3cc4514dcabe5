import numpy as np
import pytest
import xarray as xr

import daskseed
from tests import oracles
from tests.formats import BAND, NAMES, TILES, cube, to_zarr
from tests.stores import opened_files

pytestmark = pytest.mark.usefixtures("small_blocks")

PACKED = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 5.0, "_FillValue": -9999}


def write(image, path, kind, **encoding):
    if kind.startswith("Zarr"):
        return to_zarr(image, path, encoding={"image": TILES["image"] | encoding}, zarr_format=int(kind[-1]))
    image.to_netcdf(path, engine=kind, encoding={"image": encoding})
    return path


def rows_of(image):
    return image.transpose(..., "band").values.reshape(-1, 6)


@pytest.mark.parametrize("kind", ["Zarr 2", "Zarr 3", "h5netcdf", "scipy"])
@pytest.mark.parametrize("encoding", [PACKED, {"dtype": "float32", "_FillValue": -9999.0}])
def test_scale_offset_and_no_data_are_decoded(X, tmp_path, kind, encoding):
    image = cube(X).copy()
    image[0, :, :10, :16] = image[2, 3, 20, 5] = np.nan  # a whole tile, and one band of one pixel
    path = write(image, tmp_path / "cube", kind, **encoding)
    engine = "zarr" if kind.startswith("Zarr") else kind
    rows = rows_of(xr.open_dataset(path, engine=engine)["image"])
    sources = [path, xr.open_dataset(path, engine=engine), xr.open_dataset(path, engine=engine, mask_and_scale=False)]
    for source in sources + [path / "image"] * (engine == "zarr"):
        data = daskseed.read(source, **BAND)
        assert data.columns == tuple(NAMES)
        np.testing.assert_array_equal(data.array, rows[~np.isnan(rows).any(1)])
        assert len(data.array) == 4000 - 161


def test_each_chunk_is_read_once(X, tmp_path):
    data = daskseed.read(write(cube(X), tmp_path / "cube", "Zarr 3"), **BAND)
    with opened_files(tmp_path / "cube" / "image") as counts:
        daskseed.seed(data, 8)
    assert len(counts) == 4 * 3 * 3 * 3
    assert set(counts.values()) == {1}


def test_a_lost_chunk_is_not_read_as_zeros(X, tmp_path):
    path = write(cube(X).round().astype("int16"), tmp_path / "cube", "Zarr 3")
    (path / "image/c/1/1/1/1").unlink()
    with pytest.raises(OSError, match=r"chunk image/c/1/1/1/1 .* is absent"):
        daskseed.seed(daskseed.read(path, **BAND), 8)


def test_the_label_map_has_the_cubes_coordinates(X, tmp_path, command):
    image = cube(X).assign_coords(
        time=np.arange("2020-01", "2020-05", dtype="datetime64[M]").astype("datetime64[ns]"),
        height=(("y", "x"), np.arange(1000.0).reshape(25, 40)),
        spatial_ref=xr.DataArray(0, attrs={"crs_wkt": "a projection"}),
    )
    image = image.where(image.x != 60)
    path = write(image, tmp_path / "cube", "Zarr 3")
    assert "time 4 × y 25 × x 40" in command("info", path, "--feature-dim", "band")
    assert "100 skipped" in command("fit", path, "--feature-dim", "band", "-k", 8, "-o", "model")
    command("predict", path, "model", "--feature-dim", "band", "-o", "map.zarr")

    model = daskseed.KMeans.load(tmp_path / "model")
    labels = oracles.costs(X, model.cluster_centers_).argmin(1).reshape(4, 25, 40)
    labels[:, :, 2] = -1
    expected = image.isel(band=0, drop=True).copy(data=labels)
    found = xr.open_zarr(tmp_path / "map.zarr")["cluster"]
    xr.testing.assert_equal(found, expected)
    assert found.attrs["grid_mapping"] == "spatial_ref"
    xr.testing.assert_equal(model.predict(daskseed.read(image, **BAND)), expected)


def test_variables_in_any_axis_order_and_weights_by_name(X):
    variables = cube(X).to_dataset("band")
    variables["c"] = variables["c"].transpose("x", "time", "y")
    weights = np.arange(4000.0)
    named = variables["a"].copy(data=weights.reshape(4, 25, 40)).transpose("y", "x", "time")
    found = daskseed.inertia(daskseed.read(variables, columns=["c", "a"]), [[0, 1]], sample_weight=named)
    assert found == pytest.approx(oracles.inertia(X[:, [2, 0]], [[0, 1]], weights))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "several variables: 'image', 'mask'"),
        ({"component": "image"}, "'time', 'band', 'y', 'x'.*feature_dim="),
        ({"component": "image", "feature_dim": "colour"}, "not a dimension"),
        ({"columns": ["image", "cloud"]}, "no variable 'cloud'"),
        ({"columns": ["image", "mask"], **BAND}, "'mask' has dimensions 'y', 'x'"),
        ({"id": "x"}, "does not apply to a cube"),
    ],
)
def test_what_is_unclear_is_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        daskseed.read(cube(X).to_dataset().assign(mask=(("y", "x"), np.ones((25, 40)))), **options)


def test_a_cube_with_nothing_left(X):
    with pytest.raises(ValueError, match="nothing is left"):
        daskseed.afkmc2(daskseed.read(cube(X * np.nan), **BAND), 2)


def test_the_labels_of_a_stacked_cube(X, tmp_path):
    data = daskseed.read(cube(X).stack(pixel=("y", "x")), **BAND)
    model = daskseed.KMeans(8).fit(data)
    model.write_labels(data, tmp_path / "map.zarr")
    found = xr.open_zarr(tmp_path / "map.zarr")["cluster"].compute().set_index(pixel=["y", "x"])
    xr.testing.assert_equal(found.unstack().sortby("y"), model.labels_.unstack().sortby("y"))


def test_a_lazy_transform_holds_a_part_of_a_blocks_distances(X):
    model = daskseed.KMeans(200, init=X[:200], tol=1).fit(X)
    data = daskseed.read(cube(X).where(cube(X).x != 60).chunk(), **BAND)
    distances = model.transform(data)
    assert np.prod(distances.chunksize) * 8 <= 48_000 < data.source.plan.largest * 200 * 8
    expected = np.sqrt(oracles.costs(X, model.cluster_centers_)).reshape(4, 25, 40, 200)
    expected[:, :, 2] = np.nan
    np.testing.assert_allclose(distances, expected, atol=1e-9)


def test_variables_in_unlike_chunks_do_not_make_one_block_of_the_grid(tmp_path):
    values = np.random.default_rng(0).random((2, 100, 100))
    chunks = {"a": {"chunks": (10, 10)}, "b": {"chunks": (11, 11)}}
    cube = xr.Dataset({name: (("y", "x"), own) for name, own in zip("ab", values, strict=True)})
    cube.to_zarr(tmp_path / "c.zarr", encoding=chunks, consolidated=False)
    data = daskseed.read(tmp_path / "c.zarr", columns=["a", "b"])
    assert data.source.plan.largest < 1000
    np.testing.assert_array_equal(data.array, values.reshape(2, -1).T)
