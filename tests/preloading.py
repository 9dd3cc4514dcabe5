"""What processes that the tests fork would each load for themselves: the libraries, and the usual kernels."""

import importlib

import numpy as np

import daskseed

for name in ("daskseed.cli.main", "dask.array", "distributed", "pandas", "pyarrow.parquet", "s3fs", "xarray", "zarr"):
    importlib.import_module(name)

# An array this small starts none of Dask's threads.
daskseed.KMeans(8, random_state=0).fit(np.random.default_rng(0).normal(size=(300, 6)))
