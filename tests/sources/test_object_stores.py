"""Reading from an object store."""

import json
import logging
import traceback
import uuid

import dask
import fsspec
import h5py
import numpy as np
import pytest
import s3fs
import xarray as xr
import zarr
from fsspec.implementations.memory import MemoryFileSystem

import daskseed
from daskseed.sources import plan
from tests import oracles
from tests.formats import BAND, STORED, cube, to_zarr
from tests.s3 import KEY, SECRET
from tests.stores import blobs, write_zarr

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def upload(server):
    """Copies a file or folder to a new bucket, and opens it there."""

    def read(path, **options):
        fs, bucket = s3fs.S3FileSystem(**server[1]), uuid.uuid4().hex
        fs.mkdir(bucket)
        fs.put(str(path), f"{bucket}/{path.name}", recursive=path.is_dir())
        return daskseed.read(f"s3://{bucket}/{path.name}", storage_options=server[1], **options)

    return read


@pytest.mark.parametrize("name", STORED)
def test_every_stored_format(X, tmp_path, upload, name):
    path, options = STORED[name](X, tmp_path / "data")
    found = daskseed.afkmc2(upload(path, **options), 8, random_state=0)
    np.testing.assert_array_equal(found, daskseed.afkmc2(X, 8, random_state=0))


def test_requests_overlap_beyond_the_threads(X, store, upload, gate):
    data, gate.delay = upload(store), 0.2
    with dask.config.set(scheduler="sync"):
        daskseed.inertia(data, X[:1])
    assert gate.most_active >= 3


@pytest.mark.parametrize("bands_first", [False, True])
@pytest.mark.parametrize("layout", [{}, {"chunks": True}, {"chunks": True, "compression": "lzf", "fletcher32": True}])
def test_hdf5s_lock_holds_up_no_request(layout, bands_first, tmp_path, upload, gate, monkeypatch):
    monkeypatch.setattr(plan, "BLOCK_BYTES", 3_000_000)
    X = blobs(120_000)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("X", data=X.T.reshape(6, -1, 100) if bands_first else X, **layout)
    data = upload(tmp_path / "x.h5", **({"feature_dim": 0} if bands_first else {}))
    gate.reset()
    gate.delay = 0.2
    assert daskseed.inertia(data, X[:3]) == pytest.approx(oracles.inertia(X, X[:3]))
    assert gate.most_active >= 3
    assert len(gate.requests) < 40


@pytest.mark.parametrize(("libver", "most_rows"), [("earliest", 120_000), ("latest", 120_000), ("latest", None)])
def test_the_chunks_of_hdf5_are_listed_whole_by_overlapping_requests(libver, most_rows, tmp_path, upload, gate):
    X = blobs(120_000)
    with h5py.File(tmp_path / "x.h5", "w", libver=libver) as file:
        stored = file.create_dataset("X", X.shape, X.dtype, chunks=(100, 6), maxshape=(most_rows, 6))
        stored[:70_000], stored[70_100:] = X[:70_000], X[70_100:]
    url = upload(tmp_path / "x.h5").source.origin.location
    gate.reset()
    gate.delay = 0.1
    data = daskseed.read(url.url, storage_options=url.options, absent_chunks="skip")
    assert libver == "latest" or gate.most_active >= 8  # the later kinds of index have few nodes
    gate.delay = 0
    written = np.delete(X, np.s_[70_000:70_100], axis=0)
    assert daskseed.inertia(data, X[:3]) == pytest.approx(oracles.inertia(written, X[:3]))


def test_an_hdf5_file_that_is_rewritten_at_its_url_is_read_afresh(X, tmp_path, upload, server):
    url = None
    for name, values in (("a", X), ("b", X[::-1] + 1)):
        with h5py.File(tmp_path / "x.h5", "w") as file:
            file[name] = values
        url = url or upload(tmp_path / "x.h5").source.origin.name
        s3fs.S3FileSystem(**server[1]).put(str(tmp_path / "x.h5"), url)
        np.testing.assert_array_equal(daskseed.read(url, storage_options=server[1]).array, values)


def test_a_failed_request_is_retried_or_raised_and_never_absent(X, store, upload, gate, on_cluster):
    data = upload(store, absent_chunks="fill")
    gate.failures["c/3/0"] = [("503 Service Unavailable", "SlowDown")] * 2
    assert daskseed.inertia(data, X[:3]) == pytest.approx(oracles.inertia(X, X[:3]))
    gate.failures["c/3/0"] = [("403 Forbidden", "AccessDenied")] * 100
    for call in (daskseed.inertia, lambda *arguments: on_cluster(daskseed.inertia, *arguments)):
        with pytest.raises(OSError, match=r"cannot read s3://.*c/3/0: PermissionError") as caught:
            call(data, X[:3])
        assert KEY not in "".join(traceback.format_exception(caught.value))


def test_an_absent_chunk_and_an_absent_store(X, store, upload, server):
    (store / "c/3/0").unlink()
    with pytest.raises(OSError, match=r"chunk c/3/0 of s3://.* is absent"):
        daskseed.inertia(data := upload(store), X[:3])
    with pytest.raises(FileNotFoundError, match="does not exist"):
        daskseed.read(data.source.origin.name + "-typo", storage_options=server[1])


def test_keys_reach_no_log_and_no_file(X, tmp_path, upload, caplog, on_cluster):
    data, out = upload(write_zarr(tmp_path / "x.zarr", X, chunks=(500, 6), compressors=None)), tmp_path / "out"
    out.mkdir()
    with caplog.at_level(logging.DEBUG, "daskseed"):
        on_cluster(daskseed.afkmc2_c, data, 8, cache=out / "cache.zarr")
        model = daskseed.KMeans(8, checkpoint=out / "state").fit(data)
        model.save(out / "model")
        model.write_labels(data, out / "labels.zarr")
    texts = [caplog.text, repr(data), repr(data.source), repr(dict(model.labels_.dask))]
    texts += [file.read_bytes().replace(b"\0", b"").decode("latin-1") for file in out.rglob("*") if file.is_file()]
    assert len(texts) > 10
    assert not [text for text in texts if KEY in text or SECRET in text]


def test_the_command_takes_keys_from_the_environment(store, upload, server, command, monkeypatch):
    url = upload(store).source.origin.name
    monkeypatch.setenv("DASKSEED_STORAGE_OPTIONS", json.dumps(server[1]))
    assert "4,000" in command("seed", url, "-k", 3, "-o", "centres.npy")


def test_a_chunk_is_one_request_and_no_listing_is_believed(X, store, upload, server, gate):
    chunk = (store / "c/3/0").read_bytes()
    (store / "c/3/0").unlink()
    url = upload(store).source.origin.name
    assert zarr.open_array(url, mode="r", storage_options=server[1]).nchunks_initialized == 7
    s3fs.S3FileSystem(**server[1], skip_instance_cache=True).pipe(f"{url}/c/3/0", chunk)
    data = daskseed.read(url, storage_options=server[1], absent_chunks="fill")
    gate.requests.clear()
    assert daskseed.inertia(data, X[:3]) == pytest.approx(oracles.inertia(X, X[:3]))
    assert [method for method, path in gate.requests if "/c/" in path] == ["GET"] * 8


def test_markers_and_doubled_slashes_hide_no_file(X, tmp_path, upload, server):
    path, _ = STORED["Parquet folder"](X, tmp_path / "data")
    url, fs = upload(path).source.origin.name, s3fs.S3FileSystem(**server[1])
    fs.pipe(url, b"")
    fs.pipe(f"{url}/z//more.parquet", (path / "part.0.parquet").read_bytes())
    assert daskseed.read(url, storage_options=server[1]).array.compute().shape == (4100, 6)


def test_a_failed_probe_is_not_taken_for_another_format(store, upload, server, gate):
    url = upload(store).source.origin.name
    gate.failures["zarr.json"] = [("400 Bad Request", "InvalidRequest")] * 100
    with pytest.raises(OSError, match="cannot read"):
        daskseed.read(url, storage_options=server[1])


def test_coordinates_are_fetched_for_a_map_and_blamed_when_that_fails(X, tmp_path, upload, gate):
    image = cube(X).assign_coords(height=(("y", "x"), np.ones((25, 40))))
    image.to_netcdf(tmp_path / "c.nc", engine="h5netcdf")
    model = daskseed.KMeans(2).fit(X)
    model.write_labels(upload(tmp_path / "c.nc", **BAND), tmp_path / "map.zarr")
    assert xr.open_zarr(tmp_path / "map.zarr")["height"].sum() == 1000
    data = upload(to_zarr(image, tmp_path / "c.zarr"), **BAND)
    gate.failures["height/c/0/0"] = [("403 Forbidden", "AccessDenied")] * 100
    with pytest.raises(OSError, match="cannot read s3://") as caught:
        model.write_labels(data, tmp_path / "other.zarr")
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("shape", [(6, 4000), (6, 50, 80)])
def test_an_array_with_its_features_first_is_not_fetched_whole_for_each_block(X, monkeypatch, shape):
    url = f"memory://{uuid.uuid4().hex}/x.npy"
    with fsspec.open(url, "wb") as file:
        np.save(file, np.ascontiguousarray(X.T).reshape(shape))
    data, sizes, fetch = daskseed.read(url, feature_dim=0), [], MemoryFileSystem.cat_file

    def counting(*arguments, **options):
        sizes.append(len(found := fetch(*arguments, **options)))
        return found

    monkeypatch.setattr(MemoryFileSystem, "cat_file", counting)
    np.testing.assert_array_equal(data.array.compute(), X)
    assert sum(sizes) == X.nbytes
