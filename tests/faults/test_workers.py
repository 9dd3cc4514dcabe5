"""Workers that die, join, leave or never come."""

import os
import signal
import subprocess
import sys
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client

import daskseed
from daskseed.api.conversion import convert
from daskseed.errors import ClusterError, TooLargeError
from tests.conftest import local_cluster
from tests.stores import TrapStore, blobs, write_zarr

pytestmark = pytest.mark.usefixtures("small_blocks")

START = blobs(40_000, 3)[:10]


def fitted(X, **options):
    model = daskseed.KMeans(10, init=START, tol=0.01, **options).fit(X)
    return np.append(model.cluster_centers_, model.inertia_)


def stored(write, path):
    write(path)
    return zarr.open_array(path)[:]


READS = {
    "sample": lambda X, out: daskseed.seed(X, 10, random_state=0),
    "proposals": lambda X, out: daskseed.afkmc2(X, 10, random_state=0),
    "pool": lambda X, out: daskseed.kmpp(X, 10, random_state=0),
    "gather": lambda X, out: daskseed.kmc2(X, 10, random_state=0),
    "oversampling": lambda X, out: daskseed.kmeans_parallel(X, 10, random_state=0, rounds=2),
    "cost": lambda X, out: daskseed.inertia(X, START),
    "moments": lambda X, out: daskseed.read(X, standardize=True).transform(START),
    "means": lambda X, out: fitted(X),
    "medians": lambda X, out: fitted(X, metric="manhattan", cluster_sample_size=100, random_state=0),
    "cache": lambda X, out: stored(lambda path: daskseed.afkmc2_c(X, 10, cache=path, random_state=0), out),
    "labels": lambda X, out: stored(lambda p: daskseed.KMeans(10, init=START).fit(START).write_labels(X, p), out),
    "conversion": lambda X, out: stored(lambda path: convert(X, path, overwrite=False, progress=False), out),
}


@pytest.fixture(scope="module")
def client():
    # A cluster would give up on a worker that happens to be restarting 15 s after an earlier death.
    patient = {"distributed.deploy.lost-worker-timeout": "1h"}
    with dask.config.set(patient), local_cluster() as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def path(tmp_path):
    return write_zarr(tmp_path / "x.zarr", blobs(40_000, 3), chunks=(1000, 3))


@pytest.mark.parametrize("read", READS)
def test_a_killed_worker_changes_no_bit(read, client, path, tmp_path):
    trap = TrapStore(path, "c/25/0", tmp_path / "armed", "die")
    client.wait_for_workers(2)
    before = set(client.nthreads())
    found = READS[read](zarr.open_array(trap, mode="r"), tmp_path / "found.zarr")
    assert before - set(client.nthreads())
    with dask.config.set(scheduler="threads"):
        np.testing.assert_array_equal(found, READS[read](path, tmp_path / "expected.zarr"))


def test_a_worker_joins_and_another_leaves(client, path, tmp_path):
    client.wait_for_workers(2)
    trap, before = TrapStore(path, "c/25/0", tmp_path / "armed", "wait"), set(client.nthreads())

    def change_workers():
        trap.until_sprung()
        client.cluster.scale(3)
        client.wait_for_workers(3)
        busy = {address for address, tasks in client.processing().items() if tasks}
        client.retire_workers([min(before, key=busy.__contains__)], close_workers=True)
        trap.release()

    (thread := threading.Thread(target=change_workers)).start()
    found = READS["sample"](zarr.open_array(trap, mode="r"), None)
    thread.join()
    assert before - set(client.nthreads())
    assert set(client.nthreads()) - before
    np.testing.assert_array_equal(found, READS["sample"](path, None))


def test_a_cluster_without_workers(path, caplog):
    with local_cluster(0) as cluster, Client(cluster), dask.config.set({"daskseed.worker-timeout": "3.5s"}):
        for data in (path, da.from_zarr(path)[da.from_zarr(path)[:, 0] > 0]):
            with pytest.raises(ClusterError, match=r"no workers for 3\.5 s"):
                daskseed.seed(data, 3)
    assert "no workers; waiting" in caplog.text


SLOW_READ = """
import pathlib, signal, sys, time, dask.array as da, daskseed, distributed
signal.signal(signal.SIGINT, signal.default_int_handler)
folder = pathlib.Path(sys.argv[1])
client = sys.argv[2:] and distributed.Client(sys.argv[2])

def slow(block, block_id=None):
    (folder / str(block_id[0])).touch()
    time.sleep(0.2)
    return block

try:
    daskseed.inertia(da.ones((10**9, 2), chunks=(10**6, 2)).map_blocks(slow, dtype=float), [[0, 0]])
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()  # the client stays, as in a notebook
"""


@pytest.mark.parametrize("clustered", [False, True])
def test_ctrl_c_leaves_no_work(clustered, client, tmp_path):
    arguments = [sys.executable, "-c", SLOW_READ, tmp_path, *[client.scheduler.address] * clustered]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
        while len(os.listdir(tmp_path)) < 4:
            assert driver.poll() is None
            time.sleep(0.05)
        driver.send_signal(signal.SIGINT)
        assert driver.stdout.readline() == "interrupted\n"
        while client.cluster.scheduler.tasks:
            time.sleep(0.05)
        time.sleep(1)
        assert len(os.listdir(tmp_path)) < 100  # of 1,000 blocks


def test_a_call_inside_a_task_of_a_busy_cluster(client, path):
    futures = [client.submit(daskseed.inertia, path, START, pure=False) for _ in range(4)]
    assert client.gather(futures) == [daskseed.inertia(path, START)] * 4


def test_a_lost_scheduler_is_one_line(path, tmp_path):
    with local_cluster(0) as cluster:
        arguments = ["seed", path, "-k", "2", "-o", tmp_path / "c.npy", "--scheduler", cluster.scheduler_address]
        driver = subprocess.Popen([sys.executable, "-m", "daskseed", *arguments], stderr=subprocess.PIPE, text=True)
        while not cluster.scheduler.tasks:
            assert driver.poll() is None
            time.sleep(0.02)
    (line,) = (line for line in driver.communicate()[1].splitlines() if "no workers; waiting" not in line)
    assert "scheduler was lost" in line


def test_workers_that_die_while_rows_are_counted_are_reported():
    rows = da.from_delayed(dask.delayed(os._exit)(1), (np.nan, 2), float)
    no_retry = dask.config.set({"distributed.scheduler.allowed-failures": 0})
    with no_retry, local_cluster(1) as cluster, Client(cluster), pytest.raises(TooLargeError, match="every worker"):
        daskseed.read(rows)
