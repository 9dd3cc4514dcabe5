"""Task names, progress, coloured maps, areas, and tables that fit."""

import re

import numpy as np
import pyproj
import pytest
import rasterio
from dask.callbacks import Callback
from dask.utils import key_split

import daskseed
from tests import oracles
from tests.formats import frame, to_geotiff


def test_tasks_are_named_for_daskseed_and_their_phase(store):
    names = set()
    with Callback(pretask=lambda key, *_: names.add(key_split(key))):
        daskseed.KMeans(4, sample_size=500, random_state=0).fit(store)
    assert {"daskseed-sampling", "daskseed-step", "daskseed-merge-step"} <= names


def test_progress_shows_rows_their_rate_and_the_cost(store, X, capsys):
    daskseed.KMeans(4, init=X[:4], progress=True).fit(store)
    cost = re.escape(f"{oracles.inertia(X, X[:4]):.5g}")
    assert re.search(rf"step 2 \(cost {cost}\).*4\.00k rows, [\d.]+[kM]?/s", capsys.readouterr().err)


@pytest.mark.parametrize("k", [3, 200])
def test_a_map_has_overviews_of_real_labels_and_with_few_clusters_colours(k, tmp_path):
    bands = np.random.default_rng(0).integers(k + 1, size=(1, 700, 600), dtype=np.uint8)
    scene = to_geotiff(tmp_path / "scene.tif", bands, nodata=0)
    daskseed.KMeans.from_centers(np.arange(1.0, k + 1)[:, None]).write_labels(scene, tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as file:
        np.testing.assert_array_equal(file.read(), bands.astype(int) - 1)
        assert (file.nodata, file.overviews(1), len(file.files)) == (-1, [2, 4], 1)
        assert set(file.read(1, out_shape=(175, 150)).ravel()) == set(range(-1, k))
        if k == 3:
            assert len({file.colormap(1)[number] for number in range(4)}) == 4


@pytest.mark.parametrize(
    ("crs", "step", "top"), [("EPSG:32633", 30, 4e6), ("EPSG:4326", 1, 70), ("EPSG:3857", 1e5, 9e6)]
)
def test_describe_gives_each_class_its_area_on_the_ground(crs, step, top, tmp_path):
    bands = np.repeat([0.0, 1], [100, 300]).reshape(1, 40, 10)
    scene = to_geotiff(
        tmp_path / "a.tif", bands, crs=crs, transform=rasterio.Affine(step, 0, 5e5 * (step == 30), 0, -step, top)
    )
    table = daskseed.KMeans.from_centers([[0], [1]]).describe(scene)
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    for cluster, rows in enumerate([(0, 10), (10, 40)]):
        across = 5e5 * (step == 30) + step * np.linspace(0, 10, 200)
        outline = to_degrees(np.r_[across, across[::-1]], np.repeat(top - step * np.array(rows), 200))
        area = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*outline)[0]) / 1e6
        assert table["area_km2"][cluster] == pytest.approx(area, rel=2e-3)
    assert table["share"].tolist() == [0.25, 0.75]


def test_the_table_of_describe_fits_a_terminal(X, command, tmp_path):
    frame(X).add_prefix("a_long_name_").to_csv(tmp_path / "a.csv", index=False)
    np.save(tmp_path / "centers.npy", X[:3])
    printed = command("describe", "a.csv", "centers.npy")
    assert "mean_a_long_name_a" in printed
    assert max(map(len, printed.splitlines())) <= 80


def test_clusters_are_numbered_and_an_outlier_does_not_squeeze_them(X):
    ax = daskseed.plot.clusters(np.vstack([X, np.full(6, 1e6)]), X[:3])
    assert [text.get_text() for text in ax.texts] == ["0", "1", "2"]
    assert np.ptp(ax.get_xlim()) < 3 * np.ptp(X) > np.ptp(ax.get_ylim())


def test_the_elbow_has_its_silhouettes(X):
    curve = daskseed.elbow(X, range(2, 6), random_state=0)
    np.testing.assert_array_equal(daskseed.plot.elbow(curve).figure.axes[1].lines[0].get_ydata(), curve.silhouettes)
