"""The table of formats. A format is one line here, and one module that is imported only when it is met."""

import pkgutil
import sys
from dataclasses import dataclass
from typing import Any

from daskseed.sources.options import Options
from daskseed.sources.source import Opened


@dataclass(frozen=True)
class Format:
    """How to recognise a format, and the function ``opener(data, options)`` that opens it.

    For a stored format, `data` is a list of `File`. For any other, it is the user's object.
    """

    name: str
    opener: str  # "module:function", below this package
    types: tuple[str, ...] = ()  # of objects, as "module:Class"
    attributes: tuple[str, ...] = ()  # that an object of any other type must have
    signatures: tuple[bytes, ...] = ()  # a file's first bytes
    suffixes: tuple[str, ...] = ()
    joins_files: bool = False

    def takes(self, data: object) -> bool:
        has_attributes = bool(self.attributes) and all(hasattr(data, name) for name in self.attributes)
        return has_attributes or is_a(data, *self.types)

    def open(self, data: Any, options: Options) -> Opened:
        options = options if self.opener.endswith("open_csv") else options.for_numbers()
        opened: Opened = pkgutil.resolve_name(f"{__package__}.{self.opener}")(data, options)
        return opened


def is_a(value: object, *types: str) -> bool:
    """Test for types named "module:Class" without importing them: if there is an instance, its library is imported."""
    pairs = (name.split(":") for name in types)
    return any(isinstance(value, getattr(sys.modules.get(module), kind, ())) for module, kind in pairs)


_CSV_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_TEXT_SUFFIXES = tuple(suffix + end for suffix in (".txt", ".vec", ".data", ".dat", ".tab") for end in ("", ".gz"))
_SERIES_TYPES = ("pandas:Series", "polars:Series", "pyarrow:ChunkedArray", "pyarrow:Array", "dask.dataframe:Series")
_HDF5_SUFFIXES = (".h5", ".hdf5", ".he5", ".h5ad", ".h5mu", ".mat")
_VECTOR_SUFFIXES = (".fvecs", ".ivecs", ".bvecs", ".fbin", ".ibin", ".u8bin", ".i8bin", ".f16bin")
_ARROW_TYPES = ("pyarrow.dataset:Dataset", "polars:LazyFrame", "datasets:Dataset", "datasets:IterableDataset")

# The first line that fits is taken.
# fmt: off
FORMATS = (
    Format("Parquet", "tables.parquet:open_parquet", signatures=(b"PAR1",), suffixes=(".parquet", ".parq", ".pq"), joins_files=True),  # noqa: E501
    Format("CSV", "tables.csv:open_csv", suffixes=_CSV_SUFFIXES, joins_files=True),
    Format("text", "tables.csv:open_csv", suffixes=_TEXT_SUFFIXES),
    Format(".npy", "arrays.npy:open_npy", signatures=(b"\x93NUMPY",), suffixes=(".npy",), joins_files=True),
    Format(".npz", "arrays.npy:open_npz", suffixes=(".npz",)),
    Format("NetCDF", "arrays.netcdf:open_netcdf", signatures=(b"CDF\x01", b"CDF\x02", b"CDF\x05"), suffixes=(".nc", ".nc4"), joins_files=True),  # noqa: E501
    Format("HDF5", "arrays.hdf5:open_hdf5", signatures=(b"\x89HDF",), suffixes=_HDF5_SUFFIXES),
    Format("GeoTIFF", "arrays.geotiff:open_geotiff", signatures=(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), suffixes=(".tif", ".tiff", ".jp2", ".vrt"), joins_files=True),  # noqa: E501
    Format("Arrow IPC", "tables.ipc:open_ipc", signatures=(b"ARROW1",), suffixes=(".arrow", ".arrows", ".feather", ".ipc"), joins_files=True),  # noqa: E501
    Format("vector", "arrays.vectors:open_vectors", suffixes=_VECTOR_SUFFIXES, joins_files=True),
    Format("zipped Zarr", "arrays.zarr_store:open_zipped_zarr", suffixes=(".zip",)),
    Format("NumPy", "arrays.memory:open_memory", types=("numpy:ndarray", "builtins:list", "builtins:tuple")),
    Format("SciPy sparse", "sparse.matrices:open_sparse", types=("scipy.sparse:sparray", "scipy.sparse:spmatrix", "sparse:SparseArray")),  # noqa: E501
    Format("Zarr", "arrays.zarr_store:open_zarr_object", types=("zarr:Array", "zarr:Group")),
    Format("Dask array", "arrays.dask_array:open_dask_array", types=("dask.array:Array",)),
    Format("pandas", "tables.frames:open_pandas", types=("pandas:DataFrame",)),
    Format("Dask DataFrame", "tables.dask_frames:open_dask_frame", types=("dask.dataframe:DataFrame",)),
    Format("xarray", "arrays.cubes:open_xarray", types=("xarray:DataArray", "xarray:Dataset")),
    Format("h5py", "arrays.hdf5:open_h5py", types=("h5py:Dataset", "h5py:Group")),
    Format("AnnData", "sparse.anndata:open_anndata_object", types=("anndata:AnnData", "anndata.abc:CSRDataset", "anndata.abc:CSCDataset")),  # noqa: E501
    Format("column", "tables.series:open_series", types=_SERIES_TYPES),
    Format("Arrow", "tables.streams:open_arrow", types=_ARROW_TYPES, attributes=("__arrow_c_stream__",)),
    Format("tensor", "arrays.memory:open_memory", attributes=("__dlpack__",)),
    Format("sliceable", "arrays.sliceable:open_sliceable", attributes=("shape", "dtype", "__getitem__")),
    Format("array-like", "arrays.memory:open_memory", types=("builtins:object",)),
)
# fmt: on
