"""A list of sources is their rows, one after another."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rasterio
import scipy.sparse
import xarray as xr

import daskseed
from daskseed.errors import ArgumentError, DataError, MismatchError
from tests import oracles
from tests.formats import NAMES, frame, to_geotiff
from tests.stores import write_zarr

pytestmark = pytest.mark.usefixtures("small_blocks")


def saved(write, path):
    write(path)
    return path


FORMS = [
    lambda X, to: X,
    lambda X, to: X.tolist(),
    lambda X, to: da.from_array(X, (70, 4)),
    lambda X, to: scipy.sparse.csr_array(X),
    lambda X, to: frame(X),
    lambda X, to: daskseed.read(X),
    lambda X, to: write_zarr(to.with_suffix(".zarr"), X, chunks=(90, 2)),
    lambda X, to: saved(lambda path: np.save(path, X), to.with_suffix(".npy")),
    lambda X, to: saved(frame(X).to_parquet, to.with_suffix(".parquet")),
    lambda X, to: saved(lambda path: frame(X).to_csv(path, index=False), to.with_suffix(".csv")),
]


@pytest.mark.parametrize("seed", range(20))
def test_any_pieces_are_their_rows_and_get_their_labels_back(seed, X, tmp_path):
    rng = np.random.default_rng(seed)
    parts = np.split(X, np.sort(rng.choice(np.arange(1, len(X)), rng.integers(1, 6), replace=False)))
    data = daskseed.read([FORMS[rng.integers(len(FORMS))](part, tmp_path / f"p{i}") for i, part in enumerate(parts)])
    rows = data.array.compute()
    np.testing.assert_array_equal(rows.toarray() if scipy.sparse.issparse(rows) else rows, X)
    assert [piece.n_rows for piece in data.pieces] == [len(part) for part in parts]
    model = daskseed.KMeans(5, random_state=0).fit(data)
    for labels, part in zip(data.split(model.labels_), parts, strict=True):
        np.testing.assert_array_equal(labels, oracles.costs(part, model.cluster_centers_).argmin(1))


def test_scaling_is_of_all_the_pieces_together(X):
    np.testing.assert_allclose(daskseed.read([X[:99], X[99:]], standardize=True).array, (X - X.mean(0)) / X.std(0))


def test_weights_and_ids_of_each_piece_stay_with_their_rows(X, tmp_path):
    table = frame(X).assign(w=np.arange(4000) % 3, key=[f"k{i}" for i in range(4000)])
    table[1000:].to_parquet(tmp_path / "rest.parquet")
    data = daskseed.read([table[:1000], tmp_path / "rest.parquet"], weight="w", id="key")
    costs = oracles.costs(X, X[:4])
    assert daskseed.inertia(data, X[:4]) == pytest.approx(costs.min(1) @ table["w"])
    daskseed.KMeans.from_centers(X[:4]).write_labels(data, tmp_path / "labels.parquet")
    written = pd.read_parquet(tmp_path / "labels.parquet")
    assert written["key"].tolist() == table["key"].tolist()
    np.testing.assert_array_equal(written["cluster"], costs.argmin(1))


def test_a_sample_beside_new_rows_stands_for_its_own_rows(X):
    sample = daskseed.sample(X[:3000], 500, random_state=0)
    found = daskseed.inertia(daskseed.read([sample, X[3000:]]), X[:4])
    assert found == pytest.approx(daskseed.inertia(sample, X[:4]) + oracles.inertia(X[3000:], X[:4]))


def test_small_pieces_share_their_tasks(X):
    assert daskseed.read(np.split(X, 2000)).array.npartitions < 20


def test_pieces_that_differ_are_refused_by_name(X):
    with pytest.raises(MismatchError, match="piece 1 has 5 features"):
        daskseed.read([X, X[:, :5]])
    with pytest.raises(MismatchError, match="'f'"):
        daskseed.read([frame(X), frame(X).rename(columns={"f": "g"})])
    with pytest.raises(ArgumentError, match="whole list"):
        daskseed.read([daskseed.read(X, standardize=True), daskseed.read(X)])


def write_tiles(X, folder):
    """Two tiles of different widths, side by side."""
    tiles = {"west": X[:1500].T.reshape(6, 50, 30), "east": X[1500:].T.reshape(6, 50, 50)}
    for (name, bands), left in zip(tiles.items(), (0, 300), strict=True):
        to_geotiff(folder / f"{name}.tif", bands, NAMES, transform=rasterio.Affine(10, 0, left, 0, -10, 0))
    return [folder / f"{name}.tif" for name in tiles]


@pytest.mark.parametrize("standardize", [False, True])
def test_adjacent_tiles_get_a_map_each(standardize, X, tmp_path):
    paths = write_tiles(X, tmp_path)
    data = daskseed.read(paths, standardize=standardize)
    model = daskseed.KMeans(4, random_state=0).fit(data)
    scale = X.std(0) if standardize else 1
    expected = np.split(oracles.costs(X / scale, model.cluster_centers_ / scale).argmin(1), [1500])
    model.write_labels(data, tmp_path / "map_*.tif")
    for path, labels, own in zip(paths, expected, data.split(model.labels_), strict=True):
        with rasterio.open(path) as tile, rasterio.open(tmp_path / f"map_{path.name}") as written:
            assert (written.transform, written.shape) == (tile.transform, tile.shape)
            np.testing.assert_array_equal(written.read(1).ravel(), labels)
            np.testing.assert_array_equal(own, labels.reshape(tile.shape))


def test_no_map_is_written_if_one_is_in_the_way(X, tmp_path):
    paths = write_tiles(X, tmp_path)
    (tmp_path / "map_east.tif").write_text("mine")
    with pytest.raises(FileExistsError):
        daskseed.KMeans.from_centers(X[:4]).write_labels(paths, tmp_path / "map.tif")
    assert not (tmp_path / "map_west.tif").exists()


def test_bands_of_one_place_at_two_resolutions_are_not_taken_for_tiles(tmp_path):
    for step in (1, 2):
        transform = rasterio.Affine(10 * step, 0, 0, 0, -10 * step, 0)
        to_geotiff(tmp_path / f"{step}.tif", np.ones((1, 8 // step, 8 // step)), transform=transform)
    with pytest.raises(DataError, match="grid"):
        daskseed.read(tmp_path)


def test_cubes_of_different_shapes_get_their_own_coordinates_back(X):
    cubes = [
        xr.DataArray(part.reshape(-1, width, 6), {"x": np.arange(width)}, ("y", "x", "band")).chunk(y=7, x=9)
        for part, width in ((X[:1000], 20), (X[1000:], 30))
    ]
    data = daskseed.read(cubes, feature_dim="band")
    model = daskseed.KMeans.from_centers(X[:4])
    for labels, cube in zip(data.split(model.predict(data)), cubes, strict=True):
        xr.testing.assert_equal(labels, model.predict(daskseed.read(cube, feature_dim="band")))


@pytest.mark.parametrize("pattern", ["{tile}/B0{band}.tif", "{tile}_B0{band}.tif", "{tile}/scene.tif"])
def test_tiles_name_their_maps_and_add_up_their_areas(pattern, tmp_path):
    for tile, left, width in (("west", 0, 30), ("east", 300, 10)):
        for band in (2, 3):
            (path := tmp_path / "in" / pattern.format(tile=tile, band=band)).parent.mkdir(parents=True, exist_ok=True)
            to_geotiff(path, np.full((1, 20, width), left), transform=rasterio.Affine(10, 0, left, 0, -10, 0))
    data = daskseed.read(sorted(tmp_path.glob("in/**/*.tif")))
    model = daskseed.KMeans.from_centers(np.outer([0, 300], np.ones(data.shape[1])))
    model.write_labels(data, tmp_path / "*.tif")
    assert sorted(path.name for path in tmp_path.glob("*.tif")) == ["east.tif", "west.tif"]
    np.testing.assert_allclose(model.describe(data)["area_km2"], [0.06, 0.02])


def test_predict_names_the_map_of_each_tile_and_counts_their_reads(X, tmp_path, command):
    np.save(tmp_path / "c.npy", X[:4])
    facts = json.loads(command("predict", *write_tiles(X, tmp_path), "c.npy", "-o", "map.tif", "--json"))
    assert facts["output"] == [str(tmp_path / f"map_{name}.tif") for name in ("west", "east")]
    assert (facts["reads"], facts["skipped"]) == (1, 0)


def test_each_cube_gets_its_map_under_a_name_without_an_ending(tmp_path, X):
    cubes = [xr.DataArray(part.reshape(40, 50, 6), dims=("y", "x", "band")) for part in np.split(X, 2)]
    data = daskseed.read(cubes, feature_dim="band")
    model = daskseed.KMeans(3).fit(data)
    model.write_labels(data, tmp_path / "map")
    maps = [xr.open_zarr(path, consolidated=False)["cluster"] for path in sorted(tmp_path.glob("map_*"))]
    np.testing.assert_array_equal(maps, np.reshape(model.labels_, (2, 40, 50)))


def test_npy_files_with_their_features_first_follow_one_another(X, tmp_path):
    paths = [tmp_path / "a.npy", tmp_path / "b.npy"]
    for path, part in zip(paths, np.split(X, [1000]), strict=True):
        np.save(path, part.T)
    np.testing.assert_array_equal(daskseed.read(paths, feature_dim=0).array, X)


def test_positions_are_applied_once_to_tables_of_several_formats(X, tmp_path):
    frame(X).to_csv(tmp_path / "a.csv", index=False)
    frame(X).to_parquet(tmp_path / "b.parquet")
    data = daskseed.read([tmp_path / "a.csv", tmp_path / "b.parquet"], columns=[1, 0])
    np.testing.assert_allclose(data.array, np.r_[X, X][:, [1, 0]])
