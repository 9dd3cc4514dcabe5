"""`read`, which holds every option about the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from daskseed.api.arguments import check_centers, check_choice
from daskseed.engine.scan import Scan
from daskseed.engine.scheduler import await_workers
from daskseed.errors import ArgumentError, MismatchError
from daskseed.kernels.metrics import Scaling, Space
from daskseed.sources.opening import open_source
from daskseed.sources.source import Options, Source, listing, same_names
from daskseed.summaries.moments import ColumnMoments

if TYPE_CHECKING:
    import dask.array


class Dataset:
    """Data, and how to read it. `read` makes one, and every function accepts one as ``X``.

    Attributes
    ----------
    shape : tuple of int
        Rows, skipped ones included, and features.
    dtype : numpy.dtype
        The float type of the centres.
    columns : tuple of str or None
        The features' names, where the data has them.
    """

    def __init__(self, source: Source, skip_missing: bool, standardize: bool) -> None:
        self.source, self.skip_missing, self.standardize = source, skip_missing, standardize
        self.shape, self.dtype, self.columns = (source.plan.n_rows, source.width), source.dtype, source.columns
        self._scaling: Scaling | None = None
        self._array: dask.array.Array | None = None

    def __repr__(self) -> str:
        where = self.source.name or self.source.kind
        return f"<daskseed.Dataset: {self.shape[0]:,} × {self.shape[1]:,} {self.dtype} from {where}>"

    @property
    def array(self) -> "dask.array.Array":
        """The rows as a float Dask array in full-width blocks, which dask-ml accepts as it is.

        It is scaled if ``standardize`` was asked for, and omits skipped rows. Where rows may be
        skipped, the first use reads the data once to learn the length of each block.
        """
        from daskseed.engine.arrays import usable_rows

        if self._array is None or not self.skip_missing:
            self._array = usable_rows(self.scan())
        return self._array

    def transform(self, centers: Any) -> np.ndarray:
        """Scale centres as `array` is scaled, to serve as its ``init``.

        Parameters
        ----------
        centers : array-like of shape (k, d)
            In the data's own units, as every daskseed function returns them.

        Returns
        -------
        numpy.ndarray of shape (k, d)
        """
        rows = check_centers("centers", centers, self.source)
        return np.asarray(self.scan().space.scale(rows), self.dtype)

    def scan(self, space: Space | None = None, progress: bool = False) -> Scan:
        """A fresh scan. Standardising reads the data the first time, unless `space` brings a scaling."""
        scan = Scan(self.source, skip_missing=self.skip_missing, progress=progress)
        space = space or Space()
        sparse = self.source.nonzeros is not None
        if self.standardize and space.scaling is None:
            if sparse and space.metric.spherical:
                raise ArgumentError(
                    'standardize=True with metric="cosine" would make sparse rows dense; leave out one of the two.'
                )
            if self._scaling is None:
                count, mean, squares = scan.read(ColumnMoments())
                spread = np.sqrt(squares / count)
                self._scaling = Scaling(mean, np.where(spread > 1e-13 * np.abs(mean), spread, 1.0))
            space = replace(space, scaling=self._scaling)
        if sparse and space.scaling is not None:
            if space.metric.spherical:
                raise ArgumentError(
                    "this model centres rows before taking the cosine, so it needs dense data; pass X.toarray()."
                )
            # Moving all rows and centres alike changes no distance, and would fill sparse rows in.
            space = replace(space, scaling=Scaling(np.zeros(self.shape[1]), space.scaling.scale))
        scan.space = space
        return scan


def check_columns(data: Dataset, names: Sequence[str], width: int) -> None:
    """Refuse data whose features are not those of a model."""
    if names and data.columns and not same_names(names, data.columns):
        pairs = {"lacks": (names, set(data.columns)), "adds": (data.columns, set(names))}
        differences = {verb: [name for name in some if name not in others] for verb, (some, others) in pairs.items()}
        cause = " and ".join(f"{verb} {listing(some)}" for verb, some in differences.items() if some)
        remedy = "use columns= to name" if data.source.is_table else "select and order its features as"
        raise MismatchError(
            f"the data's columns differ from the model's: it {cause or 'has them in another order'}; "
            f"{remedy} {listing(names)}."
        )
    if data.shape[1] != width:
        raise MismatchError(f"X has {data.shape[1]} features, but KMeans is expecting {width} features as input.")


def read(
    source: Any,
    *,
    component: str | None = None,
    columns: str | Sequence[str] | None = None,
    id: str | None = None,
    feature_dim: str | int | None = None,
    missing: str | None = None,
    absent_chunks: str = "raise",
    standardize: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Say how to read some data. The result is accepted wherever ``X`` is.

    Only metadata is read here, except that data of unknown length (CSV, a Dask DataFrame, a Dask
    array with unknown chunks) is read once to count it.

    Parameters
    ----------
    source : path, URL, array, matrix, frame or xarray object
        Zarr, NetCDF, HDF5, Parquet, CSV, ``.npy`` or AnnData Zarr by path or fsspec URL; or a Zarr
        array or group, a Dask or NumPy array, nested lists, a SciPy sparse matrix, a pandas or Dask
        DataFrame, or an xarray object.
    component : str, optional
        The array to use, in a group or file that holds several.
    columns : str or list of str, optional
        The columns of a table, or the variables of a cube, that are the features.
    id : str, optional
        A table's column that is no feature, and is written beside the labels.
    feature_dim : str or int, optional
        The axis that holds the features; all the other axes are the rows.
    missing : {"raise", "skip"}, optional
        What to do with a row that holds NaN, infinity or a declared no-data value. Skipped rows
        keep their row numbers, never become centres, and get the label -1. Cubes skip by default;
        everything else raises.
    absent_chunks : {"raise", "fill", "skip"}, default "raise"
        What to do with a Zarr chunk that is not in the store: stop, read it as the fill value, or
        skip its rows.
    standardize : bool, default False
        Give each feature mean 0 and variance 1, for one more read. Centres stay in the original
        units, and costs are in the scaled ones.
    storage_options : dict, optional
        Passed to fsspec, for a URL.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> import daskseed
    >>> daskseed.read([[1, 2], [3, float("nan")], [5, 6]], missing="skip").array.shape
    (2, 2)
    """
    check_choice("absent_chunks", absent_chunks, ("raise", "fill", "skip"))
    if missing is not None:
        check_choice("missing", missing, ("raise", "skip"))
    if isinstance(source, Dataset):
        given = (component, columns, id, feature_dim, missing, storage_options)
        if any(option is not None for option in given) or standardize or absent_chunks != "raise":
            raise ArgumentError(
                "this data has been through daskseed.read already; give all the options in that one call."
            )
        return source
    names = None if columns is None else (columns,) if isinstance(columns, str) else tuple(map(str, columns))
    if names is not None and (not names or len(set(names)) < len(names)):
        raise ArgumentError(f"columns={list(names)!r} is empty or repeats a name; name each feature once.")
    options = Options(component, names, id, feature_dim, absent_chunks, missing == "skip", await_workers)
    opened = open_source(source, options, storage_options)
    return Dataset(opened, opened.declares_missing if missing is None else missing == "skip", standardize)
