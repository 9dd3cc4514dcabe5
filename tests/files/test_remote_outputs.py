"""Outputs in an object store."""

import json
import subprocess
import sys
import time
import traceback
import uuid
from contextlib import nullcontext, suppress

import numpy as np
import pandas as pd
import pytest
import rasterio
import s3fs
import scipy.sparse
import xarray as xr
import zarr

import daskseed
from daskseed.api.conversion import convert
from daskseed.errors import StoreError
from tests import oracles
from tests.formats import cube, frame
from tests.s3 import KEY, SECRET
from tests.stores import blobs, write_zarr

X = blobs()
OLD, NEW = (daskseed.KMeans.from_centers(X[start : start + 4]) for start in (0, 9))
OLD_LABELS, NEW_LABELS = (oracles.costs(X, model.cluster_centers_).argmin(axis=1).tolist() for model in (OLD, NEW))


@pytest.fixture
def keys(server):
    return server[1]


@pytest.fixture
def fs(keys):
    return s3fs.S3FileSystem(**keys, use_listings_cache=False)


@pytest.fixture
def bucket(fs, gate):
    fs.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


@pytest.fixture
def labels_at(keys, fs):
    def read(url):
        if url.endswith("map.zarr"):
            return xr.open_zarr(url, storage_options=keys)["cluster"].values.ravel().tolist()
        if url.endswith(".zarr"):
            return zarr.open_array(url, mode="r", storage_options=keys)[:].tolist()
        if url.endswith(".parquet"):
            return pd.read_parquet(url.removeprefix("s3://"), filesystem=fs).sort_values("row")["cluster"].tolist()
        with fs.open(url) as file:
            if url.endswith(".tif"):
                return rasterio.open(file).read().ravel().tolist()
            return np.ravel((pd.read_csv if url.endswith(".csv") else xr.load_dataset)(file)["cluster"]).tolist()

    return read


def data_for(name):
    return daskseed.read(cube(X), feature_dim="band") if name.startswith("map") else X


@pytest.mark.parametrize("name", ["a.zarr", "a.parquet", "grouped.parquet", "a.csv", "map.zarr", "map.nc", "map.tif"])
def test_workers_write_labels_and_replace_them(name, bucket, keys, fs, labels_at, on_cluster, small_blocks):
    url, options = f"{bucket}/out/{name}", {"storage_options": keys, "grouped": name.startswith("grouped")}
    on_cluster(OLD.write_labels, data_for(name), url, **options)
    files = fs.find(bucket)
    with pytest.raises(FileExistsError):
        NEW.write_labels(data_for(name), url, **options)
    assert labels_at(url) == OLD_LABELS
    for model, labels in ((NEW, NEW_LABELS), (OLD, OLD_LABELS)):
        model.write_labels(data_for(name), url, overwrite=True, **options)
        assert labels_at(url) == labels
        assert len(fs.find(bucket)) == len(files)
    assert all(file.startswith(url[5:]) for file in files)


def test_inputs_and_other_files_are_safe(bucket, keys, fs):
    fs.pipe(f"{bucket}/notes/mine.txt", b"mine")
    with pytest.raises(FileExistsError, match="never replaced"):
        OLD.write_labels(X, f"{bucket}/notes", overwrite=True, storage_options=keys)
    data = daskseed.read(write_zarr(f"{bucket}/x.zarr", X, storage_options=keys), storage_options=keys)
    with pytest.raises(ValueError, match="would replace or change the input"):
        OLD.write_labels(data, f"{bucket}/x.zarr/labels", overwrite=True)
    with pytest.raises(StoreError, match="cannot write"):
        OLD.write_labels(X, "s3://no-such-bucket/a.zarr", storage_options=keys)


def test_every_other_output(bucket, keys, fs, command, tmp_path):
    data = daskseed.read(write_zarr(f"{bucket}/x.zarr", X, storage_options=keys), storage_options=keys)
    for _ in range(2):
        found = daskseed.afkmc2_c(data, 5, cache=f"{bucket}/cache.zarr", random_state=0)
        np.testing.assert_array_equal(found, daskseed.afkmc2(X, 5, random_state=0))
        model = daskseed.KMeans(8, checkpoint=f"{bucket}/state").fit(data)
    assert model.n_reads_ == 1
    model.save(f"{bucket}/model", storage_options=keys)
    assert daskseed.KMeans.load(f"{bucket}/model", storage_options=keys).inertia_ == model.inertia_
    frame(X).to_csv(tmp_path / "x.csv", index=False)
    for arguments in (
        ("convert", "x.csv", f"{bucket}/copy.zarr"),
        ("sample", f"{bucket}/copy.zarr", "-k", 8, "-o", f"{bucket}/kept.sample"),
        ("seed", f"{bucket}/kept.sample", "-k", 8, "-o", f"{bucket}/c.npy"),
        ("describe", "x.csv", f"{bucket}/c.npy", "-o", f"{bucket}/p.csv", "--plot", f"{bucket}/p.png"),
    ):
        command(*arguments, "--storage-options", json.dumps(keys))
    assert pd.read_csv(fs.open(f"{bucket}/p.csv"))["size"].sum() == len(X)
    assert not [file for file in fs.find(bucket) if SECRET.encode() in fs.cat(file)]


@pytest.mark.parametrize("name", ["a.zarr", "a.parquet", "map.zarr"])
def test_a_store_that_fails_from_any_request_on_leaves_one_whole_output(name, bucket, keys, fs, gate, labels_at):
    """As when the driver is killed, nothing can be cleaned up; the next write does that."""
    url, options = f"{bucket}/{name}", {"storage_options": keys, "overwrite": True}
    for _ in range(2):
        gate.reset()
        OLD.write_labels(data_for(name), url, **options)
    changes = [i + 1 for i, (method, path) in enumerate(gate.requests) if method not in ("GET", "HEAD")]
    seen = set()
    for first_failure in changes[:: 1 + len(changes) // 12]:
        gate.reset()
        gate.before = lambda number, first=first_failure: number >= first
        try:
            NEW.write_labels(data_for(name), url, **options)
            failure = ""
        except StoreError:
            failure = traceback.format_exc()
        gate.reset()
        assert KEY not in failure
        assert labels_at(url) in ([OLD_LABELS, NEW_LABELS] if failure else [NEW_LABELS])
        seen.add(labels_at(url) == NEW_LABELS)
        OLD.write_labels(data_for(name), url, **options)
        assert labels_at(url) == OLD_LABELS
    assert seen == {False, True}


DRIVER = """
import json, sys, numpy, daskseed
X = numpy.arange(3e6).reshape(-1, 1)
daskseed.KMeans.from_centers(X[:2]).write_labels(X, sys.argv[1], storage_options=json.loads(sys.argv[2]))
"""


def test_a_driver_is_killed_as_it_commits(bucket, keys, fs, gate):
    url = f"{bucket}/a.zarr"
    with subprocess.Popen([sys.executable, "-c", DRIVER, url, json.dumps(keys)]) as driver:
        gate.before = lambda number: gate.requests[number - 1] == ("PUT", f"{url[4:]}/zarr.json") and not driver.kill()
    gate.reset()
    assert fs.find(url)
    with pytest.raises(FileNotFoundError):
        zarr.open_array(url, mode="r", storage_options=keys)
    OLD.write_labels(X, url, storage_options=keys)
    assert fs.find(bucket) == [f"{url[5:]}/c/0", f"{url[5:]}/zarr.json"]


@pytest.mark.parametrize("path", ["run[1].parquet", "try[1]/a.csv", "try[1]/a.zarr"])
def test_brackets_in_an_outputs_path_are_no_pattern(path, bucket, keys, fs, labels_at):
    neighbour = f"{bucket}/{path.replace('[1]', '1')}"
    OLD.write_labels(X, neighbour, storage_options=keys)
    before = labels_at(neighbour)
    for model in (OLD, NEW):
        model.write_labels(X, f"{bucket}/{path}", storage_options=keys, overwrite=True)
    assert not [file for file in fs.find(bucket) if "/." in file]
    assert labels_at(f"{bucket}/{path}") == NEW.predict(X).tolist()
    assert labels_at(neighbour) == before


def test_a_sample_is_not_saved_where_it_would_not_be_found(bucket, keys, fs):
    with pytest.raises(ValueError, match=r"monday in \.sample"):
        daskseed.sample(X, 3).save(f"{bucket}/monday", storage_options=keys)
    assert not fs.find(bucket)


@pytest.mark.parametrize("seed", range(12))
def test_two_writers_with_failures_and_kills_leave_one_whole_output(seed, bucket, keys, fs, gate, labels_at):
    """The second writer runs inside one of the first's requests. From a kill on, all of a writer's requests fail."""
    rng = np.random.default_rng(seed)
    name = ["a.zarr", "a.zarr", "a.parquet", "a.csv"][seed % 4]
    url, options = f"{bucket}/out/{name}", {"storage_options": keys, "overwrite": True}
    theirs = [f"{bucket[5:]}/out/{other}" for other in ("20240131.csv.partial", "7.partial/a", f".{name}.9.partial")]
    fs.pipe(dict.fromkeys(theirs, b"mine"))
    models = [OLD, NEW, daskseed.KMeans.from_centers(X[20:24])]
    labels = [model.predict(X).tolist() for model in models]
    for _ in range(2):
        gate.reset()
        OLD.write_labels(X, url, **options)
    total = len(gate.requests)
    meeting = rng.integers(total // 2, total)
    faults = {writer: (rng.choice(["none", "one", "kill"]), rng.integers(total // 2, total)) for writer in (1, 2)}
    counts, running, succeeded = {1: 0, 2: 0}, [], []

    def write(writer):
        running.append(writer)
        with suppress(StoreError):
            models[writer].write_labels(X, url, **options)
            succeeded.append(writer)
        running.pop()

    def before(_):
        writer = running[-1]
        counts[writer] += 1
        count = counts[writer]
        if (writer, count) == (1, meeting):
            write(2)
        kind, first = faults[writer]
        return (kind == "one" and count == first) or (kind == "kill" and count >= first)

    gate.before = before
    write(1)
    gate.reset()
    # A writer that has failed may still have replaced the output; but the old one is gone once any has succeeded.
    assert labels_at(url) in (labels[1:] if succeeded else labels)
    if faults[1][0] == faults[2][0] == "none":
        assert labels_at(url) in [labels[writer] for writer in succeeded]
    OLD.write_labels(X, url, **options)
    assert labels_at(url) == OLD_LABELS
    assert fs.cat(theirs) == dict.fromkeys(theirs, b"mine")


@pytest.mark.parametrize("seconds_left", [-1, 100])
def test_a_claim_from_another_machine_holds_until_it_lapses(seconds_left, bucket, keys, fs, labels_at):
    claim = {"owner": "elsewhere.1.0123abcd", "until": time.time() + seconds_left, "journal": {}}
    fs.pipe(f"{bucket}/.a.zarr.commit", json.dumps(claim).encode())
    with pytest.raises(FileExistsError, match="another job") if seconds_left > 0 else nullcontext():
        OLD.write_labels(X, f"{bucket}/a.zarr", storage_options=keys)
    assert fs.exists(f"{bucket}/a.zarr") != fs.exists(f"{bucket}/.a.zarr.commit") == (seconds_left > 0)


def test_keys_that_may_not_delete_still_save_a_model(bucket, keys, gate):
    gate.before = lambda number: gate.requests[number - 1][0] in ("DELETE", "POST")
    for model in (OLD, NEW):
        model.save(f"{bucket}/model", overwrite=True, storage_options=keys)
    found = daskseed.KMeans.load(f"{bucket}/model", storage_options=keys)
    np.testing.assert_array_equal(found.cluster_centers_, NEW.cluster_centers_)


@pytest.mark.parametrize("is_remote", [False, True])
def test_an_update_does_not_replace_one_that_came_between(is_remote, bucket, keys, tmp_path):
    path, options = (f"{bucket}/model", {"storage_options": keys}) if is_remote else (tmp_path / "model", {})
    daskseed.KMeans(2).fit(X[:100]).save(path, **options)
    first, second = (daskseed.KMeans.load(path, **options).partial_fit(X[:count]) for count in (10, 20))
    first.save(path, overwrite=True, **options)
    first.partial_fit(X[:5]).save(path, overwrite=True, **options)
    with pytest.raises(FileExistsError, match="changed since it was loaded"):
        second.save(path, overwrite=True, **options)
    assert daskseed.KMeans.load(path, **options).cluster_sizes_.sum() == 115


def test_a_failed_overwrite_keeps_a_store_whose_root_would_not_change(monkeypatch):
    url = f"memory://{uuid.uuid4().hex}/copy.zarr"
    old, new = (scipy.sparse.random_array((100, 5), density=0.5, format="csr", rng=seed) for seed in (0, 1))
    convert(daskseed.read(old), url, False, False)

    def fail(*_):
        raise OSError("the network is down")

    with monkeypatch.context() as patch:
        patch.setattr("daskseed.files.remote.Remote._copy", fail)
        with pytest.raises(StoreError):
            convert(daskseed.read(new), url, True, False)
    np.testing.assert_array_equal(zarr.open_array(f"{url}/data"), old.data)
    convert(daskseed.read(new), url, True, False)
    np.testing.assert_array_equal(zarr.open_array(f"{url}/data"), new.data)
