"""Each format: `seed` against a bare scan by the format's own library, and its peak memory."""

import json
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anndata
import dask.array as da
import duckdb
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import scipy.sparse
import xarray as xr
import zarr
from dask.system import CPU_COUNT
from harness import compare, heading, in_new_process, line, need_disk, race, seconds
from inputs import ROWS_A, WIDTH, grouped_rows

import daskseed

PART = 62_500
SEEDING = """
import json, sys, time, daskseed
started = time.perf_counter()
daskseed.seed(daskseed.read(sys.argv[1], **json.loads(sys.argv[2])), int(sys.argv[3]), random_state=0)
print(time.perf_counter() - started)
"""


def as_cube(X):
    return xr.DataArray(X.T.reshape(WIDTH, -1, 2000), dims=("band", "y", "x"), name="image")


def as_frame(X):
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(WIDTH)])


def write_lists(X, path):
    pq.write_table(pa.table({"v": pa.FixedSizeListArray.from_arrays(X.ravel(), WIDTH)}), path, row_group_size=PART)


def write_hdf5(X, path):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", data=X, chunks=(PART // 16, WIDTH))


def write_csv(X, path):
    table = as_frame(X[: len(X) // 8].round(3))
    duckdb.from_df(table).write_csv(str(path))


def sparse_counts(rows, width=30_000, filled=90):
    """Rows of 50 kinds: a third of a row's non-zeros lie among the 100 columns of its kind, and the rest anywhere."""
    rng = np.random.default_rng(0)
    columns = rng.integers(width, size=(rows, filled), dtype=np.int32)
    columns[:, : filled // 3] = columns[:, : filled // 3] % 100 + 100 * rng.integers(50, size=(rows, 1))
    values = 1 + rng.random(columns.size, np.float32)
    matrix = scipy.sparse.csr_array((values, columns.ravel(), np.arange(rows + 1) * filled), (rows, width))
    matrix.sum_duplicates()
    return scipy.sparse.csr_matrix(matrix)


def scan_parquet(path):
    batches = pyarrow.dataset.dataset(path).to_batches()
    columns = (column for batch in batches for column in batch.columns)
    return sum(np.asarray(getattr(column, "values", column)).sum() for column in columns)


def scan_hdf5(path):
    with h5py.File(path) as file:
        return da.from_array(file["X"], (PART, WIDTH)).sum().compute()


def scan_anndata(path):
    matrix = anndata.io.sparse_dataset(zarr.open_group(path, mode="r")["X"])
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return sum(pool.map(lambda start: matrix[start : start + PART].sum(), range(0, matrix.shape[0], PART)))


def scan_cube(path, **options):
    with xr.open_dataset(path, **options) as cube:
        return cube["image"].sum().compute()


BAND, TILE = {"feature_dim": "band"}, (WIDTH, 125, 500)
# The file's name, how to write it, how to scan it, and the options of `read`.
FORMATS = {
    "Cube in Zarr; xarray": (
        "cube.zarr",
        lambda X, path: as_cube(X).to_zarr(path, encoding={"image": {"chunks": TILE}}),
        partial(scan_cube, engine="zarr", chunks={}),
        BAND,
    ),
    "Cube in NetCDF; xarray": (
        "cube.nc",
        lambda X, path: as_cube(X).to_netcdf(path, engine="h5netcdf", encoding={"image": {"chunksizes": TILE}}),
        partial(scan_cube, engine="h5netcdf", chunks={}),
        BAND,
    ),
    "Parquet, a list column; pyarrow": ("lists.parquet", write_lists, scan_parquet, {}),
    "Parquet, 64 columns; pyarrow": (
        "columns.parquet",
        lambda X, path: as_frame(X).to_parquet(path, row_group_size=PART),
        scan_parquet,
        {},
    ),
    "`.npy`; a Dask sum over NumPy's memory map": (
        "x.npy",
        lambda X, path: np.save(path, X),
        lambda path: da.from_array(np.load(path, mmap_mode="r"), (PART, WIDTH), name=False).sum().compute(),
        {},
    ),
    "HDF5; a Dask sum over h5py": ("x.h5", write_hdf5, scan_hdf5, {}),
    "AnnData CSR; anndata": (
        "cells.zarr",
        lambda X, path: anndata.AnnData(sparse_counts(len(X) * WIDTH // 180)).write_zarr(path),
        scan_anndata,
        {},
    ),
    "CSV, 200 MB; DuckDB": (
        "x.csv",
        write_csv,
        lambda path: duckdb.execute("SELECT sum(COLUMNS(*)) FROM read_csv(?)", [str(path)]).fetchall(),
        {},
    ),
}


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def each_format(settings):
    heading("`seed` at k=100 on 1 GB in each format, against a bare scan by the library named")
    need_disk(settings.scratch, 3e9)
    X = grouped_rows(ROWS_A)
    for what, (name, write, scan, options) in FORMATS.items():
        path, peaks = settings.scratch / name, []
        for rows in (ROWS_A // 10, ROWS_A):
            with warnings.catch_warnings(action="ignore"):
                write(X[:rows], path)
            peaks.append(min(in_new_process(SEEDING, path, json.dumps(options), 100)[1] for _ in range(2)))
            if rows < ROWS_A:
                remove(path)
        ours = partial(lambda path, options: daskseed.seed(daskseed.read(path, **options), 100), path, options)
        compare(what, *race(settings.repeats, ours, partial(scan, path)))
        remove(path)
        growth = peaks[1] / peaks[0]
        memory = (f"{peak / 1e6:.0f} MB" for peak in reversed(peaks))
        line("Its peak memory; that at a tenth of the size", *memory, f"{growth:.2f}")


def sparse_memory(settings):
    heading("A CSR matrix of 1M × 30,000 at 0.3% density in AnnData Zarr, k=50")
    need_disk(settings.scratch, 1e9)
    path = settings.scratch / "sparse.zarr"
    with warnings.catch_warnings(action="ignore"):
        anndata.AnnData(sparse_counts(1_000_000)).write_zarr(path)
    took, peak = in_new_process(SEEDING, path, "{}", 50)
    line(f"Peak memory of `seed` ({seconds(took)})", f"{peak / 1e9:.2f} GB")
    remove(path)


BENCHMARKS = (each_format, sparse_memory)
