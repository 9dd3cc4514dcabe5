"""Label files that would be cut short, misplaced, or in the way of the user's own work."""

import resource
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
import rasterio
import xarray as xr

import daskseed
from daskseed.errors import ArgumentError, TooLargeError
from tests.processes import run_command

VALUES = np.random.default_rng(0).normal(size=(600, 600, 2)).astype(np.float32)
MODEL = daskseed.KMeans.from_centers(VALUES[0, :30])


def test_a_geotiff_that_is_cut_short_is_not_committed(tmp_path, command):
    daskseed.KMeans.from_centers(VALUES[0, :30]).save(tmp_path / "model")
    xr.DataArray(VALUES, dims=("y", "x", "band"), name="v").chunk(y=100).to_zarr(
        tmp_path / "a.zarr", consolidated=False
    )
    arguments = ["predict", "a.zarr", "model", "--feature-dim", "band", "-o", "map.tif", "--overwrite", "--distances"]
    command(*arguments)
    before = (tmp_path / "map.tif").read_bytes()
    limit = int(0.97 * len(before))
    no_room = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    _, _, said = run_command(arguments, tmp_path, preexec_fn=no_room)
    assert "as on a full disk; it has been left as it was" in said
    assert (tmp_path / "map.tif").read_bytes() == before


def test_overviews_of_an_earlier_map_stop_its_replacement(tmp_path):
    data = daskseed.read(VALUES[:20], feature_dim=-1)
    (tmp_path / "map.tif.aux.xml").write_text("<PAMDataset><Metadata/></PAMDataset>")
    MODEL.write_labels(data, tmp_path / "map.tif")
    (tmp_path / "map.tif.ovr").write_bytes(b"II")
    with pytest.raises(FileExistsError, match=r"map\.tif\.ovr belongs to an earlier map"):
        MODEL.write_labels(data, tmp_path / "map.tif", overwrite=True)


def cube(mapping, units):
    along = {dim: (dim, 1000 + np.arange(4.0), {"units": units}) for dim in "yx"}
    values = xr.DataArray(VALUES[:4, :4], along | {"crs": ((), 0, mapping)}, ("y", "x", "band"))
    return daskseed.read(values, feature_dim="band")


@pytest.mark.parametrize(("units", "metres"), [("m", 1), ("km", 1000)])
def test_a_map_lies_where_its_coordinates_say(units, metres, tmp_path):
    MODEL.write_labels(cube({"crs_wkt": rasterio.CRS.from_epsg(3857).to_wkt()}, units), tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as file:
        assert file.xy(1, 2) == (1002 * metres, 1001 * metres)


def test_a_crs_that_tiff_cannot_hold_is_refused(tmp_path):
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    with pytest.raises(ArgumentError, match="cannot hold"):
        MODEL.write_labels(cube(pole | {"grid_mapping_name": "rotated_latitude_longitude"}, ""), tmp_path / "map.tif")


def test_csv_labels_with_a_column_of_the_users_are_not_replaced(tmp_path):
    path = tmp_path / "labels.csv"
    for features in (True, False):
        MODEL.write_labels(VALUES[0], path, distances=True, n_nearest=2, features=features, overwrite=True)
    pyarrow.csv.write_csv(pyarrow.csv.read_csv(path).append_column("notes", pa.array(["seen"] * 600)), path)
    with pytest.raises(FileExistsError, match="never replaced"):
        MODEL.write_labels(VALUES[0], path, overwrite=True)


def test_only_ids_that_could_call_something_are_changed_in_csv(tmp_path, caplog):
    harmless = ["-a_B-9", "@name", "+44 20 7946 0000"]
    table = pd.DataFrame(VALUES[0, :5]).assign(key=[*harmless, "-A1+1", "=B2"])
    MODEL.write_labels(daskseed.read(table, id="key"), tmp_path / "labels.csv")
    assert pd.read_csv(tmp_path / "labels.csv")["key"].tolist() == [*harmless, "'-A1+1", "'=B2"]
    assert "2 ids" in caplog.text


def test_n_nearest_keeps_to_the_budget(tmp_path):
    np.save(tmp_path / "x.npy", VALUES.reshape(-1, 2))
    model = daskseed.KMeans.from_centers(VALUES[0, :30], memory_budget="50MB")
    with pytest.raises(TooLargeError, match="n_nearest=30"):
        model.write_labels(tmp_path / "x.npy", tmp_path / "labels.zarr", n_nearest=30)
