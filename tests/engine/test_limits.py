"""Very large data, which here is generated or is only metadata, and work that is too large."""

import json
import pickle
import resource
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Client

import daskseed
from daskseed.engine.job import Job
from daskseed.errors import TooLargeError
from daskseed.kernels.keyed import Randomness
from daskseed.outputs.row_tables import RowNames
from daskseed.search.centers import Centers
from daskseed.sources.plan import plan_blocks
from daskseed.summaries.block import Block
from daskseed.summaries.draws import Clocks, Draws
from tests.conftest import local_cluster
from tests.stores import blobs, write_zarr


def test_row_numbers_past_32_bits_are_gathered():
    def numbered(block_info=None):
        return np.arange(*block_info[None]["array-location"][0], dtype=float)[:, None]

    X = da.map_blocks(numbered, chunks=((2**20,) * 2**13, (1,)), meta=np.empty((0, 0)))
    centers, rows = daskseed.kmc2(X, 6, m=3, random_state=0, return_indices=True)
    assert rows.max() > 2**32
    np.testing.assert_array_equal(centers[:, 0], rows)


def test_row_numbers_past_32_bits_have_their_own_draws():
    def draw(offset):
        read = Draws([Clocks(50, Randomness(0), by_cost=False)], Centers(np.zeros((1, 1)), 0), 0)
        table = read.summarize(Block(np.arange(1000.0)[:, None], offset + np.arange(1000), np.ones(1000))).table
        np.testing.assert_array_equal(table.row_indices, offset + table.rows[:, 0])
        return set(table.row_indices - offset)

    assert len(draw(0) & draw(2**32)) < 15


def test_an_uneven_plan_pickles_whole():
    plan = plan_blocks([30, 10], [[5, 5, 7, 7, 1, 5], 3], row_bytes=2**30)
    assert pickle.loads(pickle.dumps(plan)).chunks == ((5, 5, 7, 7, 1, 5), (3, 3, 3, 1))


def test_the_graph_of_a_huge_store_names_no_block(tmp_path):
    def measure(graph, keys):
        raise InterruptedError(len(pickle.dumps(graph)) / len(graph))

    array = zarr.create_array(tmp_path / "x.zarr", shape=(10**10, 64), chunks=(62_500, 64), dtype="f4")
    with dask.config.set(scheduler=measure), pytest.raises(InterruptedError) as caught:
        daskseed.inertia(array, np.zeros((1, 64)))
    assert caught.value.args[0] < 400  # bytes for a task of 64 blocks


@pytest.mark.parametrize("chunks", [(20_000_000, 64), (20_000_000, 1)])
def test_a_chunk_or_a_band_too_large_for_a_worker(tmp_path, chunks, on_cluster):
    array = zarr.create_array(tmp_path / "x.zarr", shape=(20_000_000, 64), chunks=chunks, dtype="f4")
    for call in (daskseed.seed, daskseed.kmc2):
        with pytest.raises(TooLargeError, match=r"20,000,000 full rows.* GiB.*must fit in .*smaller row chunks"):
            on_cluster(call, array, 5)


# The stores have no chunks, so any read would end in another error.
REFUSALS = """
import json, zarr, daskseed
tall = zarr.create_array({}, shape=(10**10, 64), chunks=(62_500, 64), dtype="f4")
wide = zarr.create_array({}, shape=(1000, 10**8), chunks=(1, 10**6), dtype="f4")
calls = [lambda name=name: getattr(daskseed, name)(tall, 10**9) for name in ("seed", "kmpp", "afkmc2", "kmc2")] + [
    lambda: daskseed.seed(tall, 400_000, metric="manhattan"),
    lambda: daskseed.seed(wide, 10),
    lambda: daskseed.seed(tall, 10, sample_size=10**9, metric="manhattan"),
    lambda: daskseed.afkmc2(tall, 10, m=10**9),
    lambda: daskseed.kmc2([[0], [1]], 2, m=10**12),
    lambda: daskseed.kmeans_parallel(tall, 10, oversampling=1e9),
    lambda: daskseed.kmeans_parallel(tall, 10, oversampling=1e300),
    lambda: daskseed.KMeans(100_000, metric="manhattan").fit(tall),
    lambda: daskseed.elbow(tall, range(1, 5000)),
    lambda: daskseed.elbow(tall, range(1, 10**12)),
]
for call in calls:
    try:
        call()
    except daskseed.errors.TooLargeError as error:
        print(json.dumps(str(error)))
"""


def test_work_past_the_limits_is_refused_before_it_starts():
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    environment = {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves memory
    done = subprocess.run([sys.executable, "-c", REFUSALS], preexec_fn=cap, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    messages = list(map(json.loads, done.stdout.splitlines()))
    assert len(messages) == 14
    assert all("; use " in message for message in messages)


def test_workers_of_one_gigabyte_take_wide_rows_at_a_k_in_the_hundreds(tmp_path):
    X = blobs(120_000, 768, groups=300).astype(np.float32)
    path = write_zarr(tmp_path / "wide.zarr", X, chunks=(4000, 768), compressors=None)
    with local_cluster(memory_limit="1GB") as cluster, Client(cluster) as client:
        workers = set(client.nthreads())
        model = daskseed.KMeans(300, tol=0.01, random_state=0).fit(path)
        assert set(client.nthreads()) == workers
    assert model.inertia_ < 1.01 * X.size  # the noise has variance 1


def test_rows_without_coordinates_are_named_without_a_list_of_them():
    cube = xr.DataArray(da.zeros((10**7, 2), chunks=(10**6, 2)), dims=("row", "feature"))
    names = RowNames.of(Job(daskseed.read(cube, feature_dim="feature").source))
    assert len(pickle.dumps(names)) < 1000
