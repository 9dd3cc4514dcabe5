"""`read`, which holds every option about the data."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from daskseed.api.dataset import Dataset
from daskseed.api.features import Features
from daskseed.api.read_options import check_options
from daskseed.api.sampled import is_sample, open_sample
from daskseed.engine.scheduler import with_known_length
from daskseed.errors import ArgumentError
from daskseed.sources.feature_weights import open_feature_weights
from daskseed.sources.opening import is_path, open_source
from daskseed.sources.options import Options
from daskseed.sources.pieces import concatenated
from daskseed.sources.selection import picked
from daskseed.sources.source import Source


def read(
    source: Any,
    *,
    component: str | None = None,
    columns: Any = None,
    id: str | Sequence[str] | None = None,
    weight: str | None = None,
    filters: Sequence[Any] | None = None,
    feature_dim: str | int | Sequence[str | int] | None = None,
    feature_weight: Any = None,
    missing: str | None = None,
    nodata: float | str | Literal[False] | None = None,
    absent_chunks: str = "raise",
    standardize: bool = False,
    match: str = "name",
    header: bool | int | Literal["infer"] | None = "infer",
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Say how to read some data. The result is accepted wherever ``X`` is.

    Only metadata is read here, except that data of unknown length (CSV, a lazy table, a Dask array
    with unknown chunks) is read once to count it.

    Parameters
    ----------
    source : path, URL, pattern, list of paths, array, matrix, table or xarray object
        Zarr, NetCDF, HDF5, GeoTIFF, Parquet, Arrow IPC, CSV, ``.npy``, ``.fvecs``, ``.fbin`` or AnnData
        by path or fsspec URL; or a Zarr, Dask, NumPy or sparse array, nested lists, a pandas, Dask,
        Polars, Arrow, DuckDB, Lance or Hugging Face table, an xarray or AnnData object, or any object
        with ``shape``, ``dtype`` and NumPy slicing. A list of any of these is their rows, one after another.
    component : str, optional
        The array to use, in a group or file that holds several.
    columns : str, or list of str, int or bool, optional
        The columns, variables, bands or genes that are the features: their names, their positions, or a mask.
    id : str or list of str, optional
        A table's columns that are no features, and are written beside the labels.
    weight : str, optional
        The column or variable that holds each row's weight.
    filters : list, optional
        Conditions such as ``[("lang", "==", "en")]``, as in pandas and pyarrow. A row of a table
        must meet all of them, or all of any one list in a list of lists, to be a part of the data.
    feature_dim : str, int or tuple of these, optional
        The axes that hold the features; all the other axes are the rows.
    feature_weight : array, DataArray, dict or str, optional
        Multiplies each feature's share of the cost; centres stay in the data's units. It is matched
        by coordinates or names where it has them. ``"cos(lat)"`` is the cosine of that coordinate, in degrees.
    missing : {"raise", "skip", "impute"}, optional
        What to do with a row that holds NaN, infinity or a no-data value. Skipped rows keep their
        row numbers, never become centres, and get the label -1. Cubes skip by default, as long as
        most of their rows remain; everything else raises. Where an array skips, features that are
        missing in every row are left out. "impute" gives a gap its feature's mean, for one more read.
    nodata : number, str or False, optional
        The stored value, or in CSV the text, that means no data; or False for none. It
        overrides what the data declares.
    absent_chunks : {"raise", "fill", "skip"}, default "raise"
        What to do with a Zarr or HDF5 chunk that was never written: stop, read it as the fill
        value, or skip its rows.
    standardize : bool, default False
        Give each feature mean 0 and variance 1, for one more read. Centres stay in the original
        units, and costs are in the scaled ones.
    match : {"name", "position"}, default "name"
        How a fitted model finds its features in this data.
    header : bool, int or None, default "infer"
        For CSV: whether there is a header, or its number among the lines that are not empty, from 0.
        None is False, as in pandas.
    sep, decimal, encoding : str, optional
        For CSV: the separator, the decimal mark, and the encoding if it is not UTF-8.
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
    named: dict[str, Any] = {"component": component, "columns": columns, "id": id, "weight": weight, "filters": filters}
    named |= {"feature_dim": feature_dim, "feature_weight": feature_weight, "missing": missing, "nodata": nodata}
    named |= {"absent_chunks": absent_chunks, "standardize": standardize, "match": match, "header": header}
    named |= {"sep": sep, "decimal": decimal, "encoding": encoding, "storage_options": storage_options}
    return open_dataset(source, named)


def open_dataset(data: Any, given: Mapping[str, Any], like: Features | None = None) -> Dataset:
    """`read`, with its keywords in a mapping.

    Data that is opened `like` a model's need hold only its features, and takes the options that the model remembers.
    """
    given = {name: value for name, value in given.items() if not _is_default(value, _DEFAULTS[name])}
    storage_options = given.pop("storage_options", None)
    if not isinstance(storage_options, Mapping | None):
        raise ArgumentError("storage_options must be a dict; parse JSON text with json.loads.")
    is_mapped = isinstance(data, Dataset) and data.source.schema.is_mapped
    if (isinstance(data, Dataset) or is_sample(data, storage_options)) and not (is_mapped and given):
        if given:
            raise _read_already()
        return open_sample(data, storage_options)
    if is_mapped or _lists_pieces(data, given):
        return _open_pieces([data] if is_mapped else data, given, storage_options, like)

    mask: Any = given.get("columns")
    if np.ndim(mask) == 1 and np.asarray(mask).dtype == bool and len(getattr(data, "columns", ())) == len(mask):
        given["columns"] = list(itertools.compress(data.columns, mask))
    remembered = {name: value for name, value in (like.reading if like else {}).items() if name not in given}
    options = Options(**check_options(remembered | given), given=frozenset(given), remembered=frozenset(remembered))
    if like:
        options = replace(options, model_names=like.names or () if options.match == "name" else ())
    source = _with_missing(picked(with_known_length(open_source(data, options, storage_options)), options), options)
    weights = None if options.feature_weight is None else open_feature_weights(options.feature_weight, source)
    dataset = Dataset(source, options, weights)
    if not hasattr(data, "__next__") and not hasattr(data, "read_next_batch"):
        dataset.reopen = partial(open_dataset, data, given | {"storage_options": storage_options})
    return dataset


def _read_already() -> ArgumentError:
    return ArgumentError("this data has been through daskseed.read already; give all the options in that one call.")


def _with_missing(source: Source, options: Options) -> Source:
    if options.missing is None:
        return source
    return replace(source, missing="raise" if options.missing == "raise" else "skip")


def _lists_pieces(data: Any, given: Mapping[str, Any]) -> bool:
    """Whether this is a list of sources, and not of paths, of rows, or of the planes of one array."""
    if not isinstance(data, list | tuple) or not data:
        return False
    first = data[0]
    if is_path(first):
        return not all(map(is_path, data)) or any(os.fspath(path).lower().endswith(".sample") for path in data)
    if is_sample(first):
        return True
    if isinstance(first, list | tuple):
        # A row of text is a mistake, and no list of files.
        names_files = bool(first) and is_path(first[0]) and bool(re.search(r"\.[A-Za-z]\w*$|/", os.fspath(first[0])))
        return names_files or (bool(first) and np.ndim(first[0]) > 0 and "feature_dim" not in given)
    if type(first) is np.ndarray and "feature_dim" in given:
        return first.ndim > 2 or any(getattr(item, "shape", None) != first.shape for item in data)
    is_table = hasattr(first, "columns") or hasattr(first, "schema") or hasattr(first, "data_vars")
    return is_table or len(getattr(first, "shape", ())) > 1


def _open_pieces(
    items: Sequence[Any], given: Mapping[str, Any], storage_options: Any, like: Features | None
) -> Dataset:
    """The options of scaling are for all the pieces together, and the others are for each."""
    whole = {name: value for name, value in given.items() if name in _OF_THE_WHOLE}
    each = {name: value for name, value in given.items() if name not in whole or name == "missing"}
    pieces = []
    for item in items:
        if is_sample(item, storage_options):
            pieces.append(open_sample(item, storage_options))
        elif isinstance(item, Dataset):
            if set(each) - {"missing"}:
                raise _read_already()
            pieces.append(item.reopen(like) if like and (like.reading or like.before_map) and item.reopen else item)
        else:
            is_stored = is_path(item) or isinstance(item, list)
            pieces.append(open_dataset(item, each | {"storage_options": storage_options if is_stored else None}, like))
    if any(piece.sample is not None for piece in pieces):
        pieces = list(map(_beside_a_sample, pieces))
    first = pieces[0]
    for piece in pieces[1:]:
        scalings = [(own.options.standardize, own.options.missing == "impute") for own in (first, piece)]
        if scalings[0] != scalings[1] or not np.array_equal(first.feature_weights, piece.feature_weights):  # type: ignore[arg-type]
            raise ArgumentError(
                "the pieces are scaled or filled in differently; give those options for the whole list."
            )
    options = replace(first.options, **check_options(whole), given=first.options.given | set(whole))
    sources = [_with_missing(piece.source, options) if "missing" in whole else piece.source for piece in pieces]
    source = sources[0] if len(sources) == 1 and isinstance(items[0], Dataset) else concatenated(sources)
    weights = open_feature_weights(whole["feature_weight"], sources[0]) if "feature_weight" in whole else None
    dataset = Dataset(source, options, first.feature_weights if weights is None else weights)
    dataset.before_map = _shared_before_map(pieces)
    dataset.reopen = partial(_open_pieces, items, given, storage_options)
    return dataset


def _shared_before_map(pieces: Sequence[Dataset]) -> Features | None:
    """Pieces that were each scaled by themselves, or had other features, leave nothing for a model to remember."""
    first, *others = (piece.before_map for piece in pieces)
    if first is None or not others:
        return first
    are_alike = all(own and (own.width, own.names) == (first.width, first.names) for own in others)
    return first if are_alike and not first.is_prepared else None


def _beside_a_sample(piece: Dataset) -> Dataset:
    """A sample's rows keep their weights, so every other row needs one too."""
    if piece.sample is not None:
        features = piece.sample.features
        if features.is_prepared:
            raise ArgumentError(
                "the sample was scaled or filled in for its own data; join the two with daskseed.sample([old, new])."
            )
        return Dataset(replace(piece.source, schema=replace(piece.source.schema, is_mapped=features.is_mapped)))
    weights = np.broadcast_to(1.0, piece.source.n_rows) if piece.source.weights is None else piece.source.weights
    return Dataset(replace(piece.source, weights=weights), piece.options, piece.feature_weights)


_OF_THE_WHOLE = ("standardize", "feature_weight", "missing", "match")
_DEFAULTS: dict[str, Any] = dict(read.__kwdefaults__ or {})


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str) and value == default)
