"""Files that change under an open source, and folders that hold more than the data."""

import os

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr

import daskseed
from daskseed.errors import DataError, StoreError
from daskseed.sources.arrays import npy
from tests.formats import BAND, STORED, frame, to_zarr
from tests.stores import write_zarr

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.mark.parametrize("name", ["npy", "npz", "Parquet", "HDF5", "NetCDF 4", "NetCDF 3", "CSV", "h5ad CSR"])
def test_a_rewritten_file_is_noticed(X, tmp_path, name):
    path, options = STORED[name](X, tmp_path / "data")
    data = daskseed.read(path, **options)
    labels = daskseed.KMeans(3, init=X[:3]).fit(data).labels_
    os.replace(STORED[name](X[::-1], tmp_path / "other")[0], path)
    with pytest.raises(StoreError, match="has changed since it was opened"):
        daskseed.inertia(data, X[:1])
    if not data.source.shipped:
        with pytest.raises(StoreError, match="has changed"):
            labels.compute()


def test_a_file_that_changes_during_a_fit(X, tmp_path):
    np.save(tmp_path / "x.npy", X)
    model = daskseed.KMeans(8, init=X[:8], callback=lambda *_: np.save(tmp_path / "x.npy", np.asfortranarray(X)))
    with pytest.raises(StoreError, match="has changed"):
        model.fit(tmp_path / "x.npy")


def test_an_added_or_removed_part(X, tmp_path):
    path, _ = STORED["Parquet folder"](X, tmp_path / "data")
    data = daskseed.read(path)
    (path / "notes.txt").touch()
    daskseed.inertia(data, X[:1])
    frame(X).to_parquet(path / "part.99.parquet")
    with pytest.raises(StoreError, match=r"part\.99\.parquet has been added"):
        daskseed.inertia(data, X[:1])
    (path / "part.3.parquet").unlink()
    with pytest.raises(StoreError, match=r"part\.3\.parquet, or it has been removed"):
        daskseed.inertia(data, X[:1])


@pytest.mark.parametrize("version", [2, 3])
def test_a_store_that_has_grown(X, tmp_path, version):
    path = to_zarr(xr.Dataset({"v": (("cell", "band"), X[:1000])}), tmp_path / "c.zarr", zarr_format=version)
    data, group = daskseed.read(path, **BAND), zarr.open_group(path)
    zarr.open_array(path / "v").append(X[1000:])
    with pytest.raises(StoreError, match="has changed"):
        daskseed.inertia(data, X[:1])
    for source in (path, path / "v", group, zarr.open_array(path / "v")):
        np.testing.assert_array_equal(daskseed.read(source, **BAND).array, X)


@pytest.mark.parametrize(
    ("mark", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")]
)
def test_a_table_with_a_log_is_refused(X, tmp_path, mark, name):
    for folder in (mark.partition("/")[0], "data/day=1"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / mark).write_text("{}")
    frame(X).to_parquet(live := tmp_path / "data/day=1/0.parquet")
    for path in (tmp_path, tmp_path / "data/day=1", tmp_path / "data/*/*.parquet"):
        with pytest.raises(DataError, match=f"{name}.* live files"):
            daskseed.read(path)
    assert daskseed.read([live]).shape == X.shape


def test_a_stack_along_another_axis(X, tmp_path):
    da.to_npy_stack(tmp_path / "stack", da.from_array(X, (4000, 3)), axis=1)
    np.testing.assert_array_equal(daskseed.read(tmp_path / "stack").array, X)


def test_a_zipped_store(X, tmp_path, on_cluster):
    with zarr.storage.ZipStore(tmp_path / "x.zarr.zip", mode="w") as store:
        write_zarr(store, X, chunks=(500, 6))
    np.testing.assert_array_equal(on_cluster(daskseed.read(tmp_path / "x.zarr.zip").array.compute), X)


def test_a_blosc_shard_that_is_cut_short(X, tmp_path):
    shards = {"shape": (4000, 6), "index_location": "start"}
    path = write_zarr(tmp_path / "x.zarr", X, chunks=(500, 6), shards=shards, compressors=zarr.codecs.BloscCodec())
    os.truncate(path / "c/0/0", (path / "c/0/0").stat().st_size - 40)
    with pytest.raises(StoreError, match=r"cut short|is damaged"):
        daskseed.inertia(path, X[:1])


def test_a_bug_of_ours_is_not_blamed_on_the_file(X, tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", X)
    monkeypatch.setattr(npy, "bare_layout", None)
    with pytest.raises(TypeError, match="not callable"):
        daskseed.read(tmp_path / "x.npy")


def test_data_files_are_not_passed_over_for_one_of_another_format(X, tmp_path):
    np.savez(tmp_path / "part0.npz", X)
    np.save(tmp_path / "centres.npy", X[:5])
    with pytest.raises(DataError, match=r"both .npy and .npz"):
        daskseed.read(tmp_path)


def test_a_file_that_was_passed_over_does_not_count_as_new(X, tmp_path):
    frame(X).to_csv(tmp_path / "part.csv.gz", index=False)
    (tmp_path / "raw.tar.gz").write_bytes(b"an archive")
    assert daskseed.inertia(daskseed.read(tmp_path), np.zeros((1, 6))) == pytest.approx(np.square(X).sum())
