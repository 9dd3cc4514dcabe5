"""The same 4000 × 6 numbers in every format, each written by the format's own library."""

import warnings
from importlib import import_module

import anndata
import dask.array as da
import dask.dataframe as dd
import duckdb
import h5py
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import rasterio
import rasterio.shutil
import scipy.sparse
import sparse
import xarray as xr

import daskseed
from tests.stores import write_zarr

NAMES = list("abcdef")


def frame(X):
    return pd.DataFrame(X, columns=NAMES)


def cube(X):
    """Rows in C order over (time, y, x), with the band axis in the middle."""
    coordinates = {"band": NAMES, "y": np.linspace(50, 40, 25), "x": np.arange(40) * 30.0}
    image = xr.DataArray(X.reshape(4, 25, 40, 6), coordinates, ("time", "y", "x", "band"), name="image")
    return image.transpose("time", "band", "y", "x")


def to_zarr(dataset, path, **options):
    with warnings.catch_warnings(action="ignore"):  # about consolidated metadata and text types
        dataset.to_zarr(path, **options)
    return path


def to_anndata(path, **parts):
    with warnings.catch_warnings(action="ignore"):
        data = anndata.AnnData(**parts)
        data.write_h5ad(path) if path.suffix == ".h5ad" else data.write_zarr(path)
    return path


def csr(X, index_type=np.int32):
    matrix = scipy.sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(index_type), matrix.indptr.astype(index_type)
    return matrix


def _written(write, path):
    write(path)
    return path


def _parts(folder, X, write, suffix):
    """Twelve uneven files, so that part.10 sorts before part.2 as text."""
    folder.mkdir()
    for i, part in enumerate(np.split(X, [100, 130, 900, 1000, 1001, 1500, 2000, 2700, 3000, 3300, 3900])):
        write(part, folder / f"part.{i}{suffix}")
    return folder


def _lists(X, path, kind):
    pq.write_table(pa.table({"vector": pa.array(list(X), kind)}), path, row_group_size=333)
    return path


def to_geotiff(path, bands, names=None, mask=None, **profile):
    profile = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6), **profile}
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile) as file:
        file.write(bands)
        file.descriptions = names or file.descriptions
        if mask is not None:
            file.write_mask(mask)
    return path


def _band_files(X, folder):
    folder.mkdir()
    for name, band in zip(NAMES, X.T.reshape(6, 1, 50, 80), strict=True):
        to_geotiff(folder / f"scene_{name}.tif", band)
    return folder


def _yearly(X, folder, engine):
    folder.mkdir()
    whole = cube(X).assign_coords(time=np.arange(4))
    for step in ([0], [1, 2], [3]):
        whole.isel(time=step).to_netcdf(folder / f"{step[0]}.nc", engine=engine)
    return folder


def _ipc(X, path, new_writer):
    table = pa.table(frame(X))
    with new_writer(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=700)
    return path


def _hdf5(X, path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("group/points", data=X, **options)
    return path


def _through_gdal(X, to, driver, suffix):
    to_geotiff(to.with_suffix(".tif"), X.T.reshape(6, 50, 80), NAMES)
    rasterio.shutil.copy(to.with_suffix(".tif"), to.with_suffix(suffix), driver=driver)
    return to.with_suffix(suffix)


def _word2vec(X, path):
    lines = [" ".join([f"w{i}", *map(repr, row)]) for i, row in enumerate(X.tolist())]
    path.write_text("\n".join(["4000 6", *lines]))
    return path


def _mixed_pieces(X, to):
    stored = write_zarr(to, X[1300:3000], chunks=(700, 2))
    return [X[:1], X[1:900], da.from_array(X[900:1300], (150, 4)), stored, daskseed.read(X[3000:])]


class Sliceable:
    """No more than `dask.array.from_array` asks for. It refuses to be read whole."""

    def __init__(self, values):
        self._values, self.shape, self.dtype, self.chunks = values, values.shape, values.dtype, (250, 3)

    def __getitem__(self, key):
        assert len(self._values[key]) < len(self._values)
        return self._values[key]


BAND = {"feature_dim": "band"}
TILES = {"image": {"chunks": (1, 2, 10, 16)}}

# Each takes the numbers and an empty place, and gives the source and the options for `read`.
STORED = {
    "Zarr": lambda X, to: (write_zarr(to, X, chunks=(700, 2)), {}),
    "Zarr, 3-D": lambda X, to: (write_zarr(to, X.T.reshape(6, 50, 80), chunks=(2, 16, 30)), {"feature_dim": 0}),
    "cube in Zarr 3": lambda X, to: (to_zarr(cube(X), to, encoding=TILES), BAND),
    "cube in Zarr 2": lambda X, to: (to_zarr(cube(X), to, encoding=TILES, zarr_format=2), BAND),
    "variables in Zarr": lambda X, to: (to_zarr(cube(X).to_dataset("band"), to), {"columns": NAMES}),
    "NetCDF 4": lambda X, to: (_written(lambda p: cube(X).to_netcdf(p, engine="h5netcdf"), to), BAND),
    "NetCDF 3": lambda X, to: (_written(lambda p: cube(X).to_netcdf(p, engine="scipy"), to), BAND),
    "Parquet": lambda X, to: (_written(lambda p: frame(X).to_parquet(p, row_group_size=450), to), {}),
    "Parquet from Dask": lambda X, to: (_written(dd.from_pandas(frame(X), 12).to_parquet, to), {}),
    "Parquet folder": lambda X, to: (_parts(to, X, lambda x, p: frame(x).to_parquet(p), ".parquet"), {}),
    "Parquet lists": lambda X, to: (_lists(X, to, pa.list_(pa.float64())), {}),
    "Parquet fixed lists": lambda X, to: (_lists(X, to, pa.list_(pa.float64(), 6)), {}),
    "npy": lambda X, to: (_written(lambda p: np.save(p, X), to.with_suffix(".npy")), {}),
    "npy folder": lambda X, to: (_parts(to, X, lambda x, p: np.save(p, x), ".npy"), {}),
    "npz": lambda X, to: (_written(lambda p: np.savez(p, X=X, y=X[0]), to.with_suffix(".npz")), {"component": "X"}),
    "HDF5": lambda X, to: (_hdf5(X, to), {}),
    "HDF5, compressed": lambda X, to: (_hdf5(X, to, chunks=(300, 4), compression="gzip"), {}),
    "AnnData": lambda X, to: (to_anndata(to, X=X), {}),
    "AnnData CSR": lambda X, to: (to_anndata(to, X=csr(X)), {}),
    "AnnData CSR, 64-bit": lambda X, to: (to_anndata(to, X=csr(X, np.int64)), {}),
    "AnnData obsm": lambda X, to: (to_anndata(to, X=X[:, :2], obsm={"X_pca": X}), {"component": "obsm/X_pca"}),
    "h5ad CSR": lambda X, to: (to_anndata(to.with_suffix(".h5ad"), X=csr(X)), {}),
    "GeoTIFF": lambda X, to: (
        to_geotiff(to, X.T.reshape(6, 50, 80), NAMES, tiled=True, blockxsize=16, blockysize=16),
        {},
    ),
    "a GeoTIFF for each band": lambda X, to: (_band_files(X, to), {}),
    "NetCDF 4 files": lambda X, to: (_yearly(X, to, "h5netcdf"), BAND),
    "NetCDF 3 files": lambda X, to: (_yearly(X, to, "scipy"), BAND),
    "Feather": lambda X, to: (_written(lambda p: frame(X).to_feather(p, chunksize=450), to), {}),
    "Arrow files": lambda X, to: (_parts(to, X, lambda x, p: _ipc(x, p, pa.ipc.new_file), ".arrow"), {}),
    "Arrow stream": lambda X, to: (_ipc(X, to.with_suffix(".arrow"), pa.ipc.new_stream), {}),
    "CSV": lambda X, to: (_written(frame(X).to_csv, to.with_suffix(".csv")), {}),
    "TSV": lambda X, to: (_written(lambda p: frame(X).to_csv(p, sep="\t", index=False), to.with_suffix(".tsv")), {}),
    "CSV, gzip": lambda X, to: (_written(frame(X).to_csv, to.with_suffix(".csv.gz")), {}),
    "CSV folder": lambda X, to: (_parts(to, X, lambda x, p: frame(x).to_csv(p), ".csv"), {}),
}
OBJECTS = {
    "NumPy": lambda X, to: (X, {}),
    "Dask array": lambda X, to: (da.from_array(X, (450, 4)), {}),
    "xarray": lambda X, to: (cube(X), BAND),
    "xarray on Dask": lambda X, to: (cube(X).chunk(time=1, band=4, x=16), BAND),
    "xarray variables": lambda X, to: (cube(X).to_dataset("band"), {"columns": NAMES}),
    "xarray, not loaded": lambda X, to: (xr.open_zarr(to_zarr(cube(X), to, encoding=TILES), chunks=None), BAND),
    "npy, Fortran": lambda X, to: (_written(lambda p: np.save(p, np.asfortranarray(X)), to.with_suffix(".npy")), {}),
    "h5py": lambda X, to: (h5py.File(_hdf5(X, to))["group/points"], {}),
    "sparse npz": lambda X, to: (_written(lambda p: scipy.sparse.save_npz(p, csr(X)), to.with_suffix(".npz")), {}),
    "CSR": lambda X, to: (csr(X), {}),
    "CSR, 64-bit": lambda X, to: (csr(X, np.int64), {}),
    "CSC": lambda X, to: (scipy.sparse.csc_matrix(X), {}),
    "Dask of CSR": lambda X, to: (da.from_array(X, (450, 6)).map_blocks(scipy.sparse.csr_matrix), {}),
    "pydata sparse": lambda X, to: (sparse.COO(X), {}),
    "Dask of COO": lambda X, to: (da.from_array(X, (450, 4)).map_blocks(sparse.COO), {}),
    "the user's own": lambda X, to: (Sliceable(X), {}),
    "Arrow": lambda X, to: (pa.table(frame(X)), {}),
    "Polars, lazy": lambda X, to: (polars.LazyFrame(frame(X)), {}),
    "Polars": lambda X, to: (polars.DataFrame(frame(X)), {}),
    "Arrow data set": lambda X, to: (pyarrow.dataset.dataset(_lists(X, to, pa.list_(pa.float64()))), {}),
    "DuckDB": lambda X, to: (duckdb.connect().from_arrow(pa.table(frame(X))), {}),
    "Lance": lambda X, to: (import_module("lance").write_dataset(pa.table(frame(X)), to), {}),
    "Hugging Face": lambda X, to: (import_module("datasets").Dataset.from_dict({"vector": X}), {}),
    "AnnData object": lambda X, to: (anndata.AnnData(csr(X)), {}),
    "AnnData on Dask": lambda X, to: (anndata.AnnData(da.from_array(X, (450, 6))), {}),
    "AnnData, backed": lambda X, to: (anndata.read_h5ad(to_anndata(to.with_suffix(".h5ad"), X=X), backed="r"), {}),
    "pandas": lambda X, to: (frame(X).set_index(np.arange(4000)[::-1]), {}),
    "pandas of vectors": lambda X, to: (pd.DataFrame({"vector": list(X)}), {}),
    "Dask DataFrame": lambda X, to: (dd.from_pandas(frame(X), 9), {}),
    "a column of vectors": lambda X, to: (pd.Series(list(X)), {}),
    "Lance path": lambda X, to: (import_module("lance").write_dataset(pa.table(frame(X)), f"{to}.lance").uri, {}),
    "VRT": lambda X, to: (_through_gdal(X, to, "VRT", ".vrt"), {}),
    "word2vec": lambda X, to: (_word2vec(X, to.with_suffix(".vec")), {"id": "column0"}),
    "pieces": lambda X, to: (_mixed_pieces(X, to), {}),
    "pieces of tables": lambda X, to: ([frame(X[:1500]), pa.table(frame(X[1500:])[NAMES[::-1]])], {}),
    "mapped": lambda X, to: (daskseed.read(write_zarr(to, -X, chunks=(700, 2))).map(np.negative), {}),
}
FORMATS = STORED | OBJECTS
