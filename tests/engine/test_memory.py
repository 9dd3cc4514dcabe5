"""The memory that is predicted for a block, against what loading one allocates."""

import tracemalloc

import dask
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr

import daskseed
from daskseed.api.jobs import make_job
from tests.formats import csr, to_anndata
from tests.stores import write_zarr

ROWS, WIDTH = 200_000, 48  # two blocks' worth, which each format holds in one chunk
_POOLS = []  # a pool must outlive its buffers


def parquet(table, path):
    pq.write_table(table, path, row_group_size=ROWS, use_dictionary=False)


def hdf5(X, path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=X, chunks=(ROWS, 8))


def packed_cube(X, path):
    encoding = {"dtype": "i2", "scale_factor": np.float32(0.01), "_FillValue": -1, "chunksizes": (WIDTH, 500, 400)}
    cube = xr.Dataset({"v": (("band", "y", "x"), X.T.reshape(WIDTH, 500, 400))})
    cube.to_netcdf(path, engine="h5netcdf", encoding={"v": encoding})


WRITERS = {
    "zarr": lambda X, path: write_zarr(path, X, chunks=X.shape),
    "sharded.zarr": lambda X, path: write_zarr(path, X, chunks=(ROWS, 8), shards=X.shape),
    "npy": lambda X, path: np.save(path, X),
    "h5": hdf5,
    "nc": packed_cube,
    "columns.parquet": lambda X, path: parquet(pa.table({f"c{j}": X[:, j] for j in range(WIDTH)}), path),
    "lists.parquet": lambda X, path: parquet(
        pa.table({"v": pa.ListArray.from_arrays(np.arange(0, X.size + 1, WIDTH, dtype="i4"), X.ravel())}), path
    ),
    "h5ad": lambda X, path: to_anndata(path, X=csr(X[:100_000])),
    "csv": lambda X, path: pd.DataFrame(X[:20_000]).add_prefix("c").to_csv(path),
}


def peak_of(function):
    _POOLS.append(pa.proxy_memory_pool(usual := pa.default_memory_pool()))
    pa.set_memory_pool(_POOLS[-1])
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] + _POOLS[-1].max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)


@pytest.mark.parametrize("missing", ["raise", "skip"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_block_takes_no_more_than_is_predicted(name, missing, tmp_path):
    X = np.random.default_rng(0).random((ROWS, WIDTH), np.float32)
    X[5, 5] = np.nan
    WRITERS[name](X, path := tmp_path / f"x.{name}")
    loader = make_job(daskseed.read(path, missing=missing, feature_dim="band" if name == "nc" else None)).loader

    def load():
        loader.load(loader.source.plan.region(0), None, *loader.pieces(0))

    load()  # compiling allocates too
    assert 0 < peak_of(load) <= loader.block_bytes


def test_a_step_holds_sums_only_for_the_clusters_that_a_block_touches(small_blocks):
    X = np.random.default_rng(0).random((600, 2000))
    model = daskseed.KMeans(600, init=X)
    with dask.config.set(num_workers=16):
        model.fit(X)
        assert peak_of(lambda: model.fit(X)) < 10 * X.nbytes  # each thread's own k × d sums would be 16 times
