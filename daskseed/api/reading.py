"""`read`, which holds every option about the data."""

import codecs
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from daskseed.api.arguments import check_choice, check_count
from daskseed.api.dataset import Dataset, Treatment
from daskseed.api.sampled import is_sample, open_sample
from daskseed.engine.scheduler import with_known_length
from daskseed.errors import ArgumentError
from daskseed.sources.feature_weights import open_feature_weights
from daskseed.sources.opening import open_source
from daskseed.sources.options import CSV_OPTIONS, ORDER_OPERATORS, SET_OPERATORS, Condition, ModelFeatures, Options

_OPERATORS = ("==", "=", "!=", *ORDER_OPERATORS, *SET_OPERATORS)


def read(
    source: Any,
    *,
    component: str | None = None,
    columns: str | Sequence[str] | None = None,
    id: str | Sequence[str] | None = None,
    weight: str | None = None,
    filters: Sequence[Any] | None = None,
    feature_dim: str | int | Sequence[str | int] | None = None,
    feature_weight: Any = None,
    missing: str | None = None,
    nodata: float | Literal[False] | None = None,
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
        with ``shape``, ``dtype`` and NumPy slicing.
    component : str, optional
        The array to use, in a group or file that holds several.
    columns : str or list of str, optional
        The columns, variables, bands or genes that are the features.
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
    nodata : number or False, optional
        The stored value that means no data, or False for none. It overrides what the data declares.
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
    given = {name: value for name, value in locals().items() if name != "source"}
    return open_dataset(source, given)


def open_dataset(
    data: Any, given: Mapping[str, Any], model: ModelFeatures | None = None, remembered: Mapping[str, Any] | None = None
) -> Dataset:
    """`read`, with its keywords in a mapping.

    Data that is opened for a model need hold only its features, and takes the `remembered` keywords where they apply.
    """
    given = {name: value for name, value in given.items() if not _is_default(value, _DEFAULTS[name])}
    settings = _DEFAULTS | dict(remembered or {}) | given
    storage_options = settings["storage_options"]
    if not isinstance(storage_options, Mapping | None):
        raise ArgumentError("storage_options must be a dict; parse JSON text with json.loads.")
    if isinstance(data, Dataset) or is_sample(data, storage_options):
        if set(given) - {"storage_options"}:
            raise ArgumentError(
                "this data has been through daskseed.read already; give all the options in that one call."
            )
        return open_sample(data, storage_options)
    by_position = check_choice("match", settings["match"], ("name", "position")) == "position"
    missing = settings["missing"]
    missing = None if missing is None else check_choice("missing", missing, ("raise", "skip", "impute"))
    options = _checked_options(settings, ModelFeatures(None) if model and by_position else model)
    options = replace(
        options, missing="skip" if missing == "impute" else missing, remembered=frozenset(remembered or ())
    )
    source = with_known_length(open_source(data, options, storage_options))
    if options.missing is not None:
        source = replace(source, missing=options.missing)
    weights = None if settings["feature_weight"] is None else open_feature_weights(settings["feature_weight"], source)
    reading = {name: getattr(options, name) for name in _REMEMBERED if name in given} | (
        {"missing": missing} if missing else {}
    )
    if source.schema.grid is None:  # the model's own names find the columns
        reading.pop("columns", None)
    return Dataset(source, Treatment(bool(settings["standardize"]), missing, weights, by_position, reading))


# What a model keeps. Filters choose the rows to learn from, and not those to label; storage options hold keys.
_REMEMBERED = ("component", "columns", "id", "weight", "feature_dim", "nodata", "absent_chunks", *CSV_OPTIONS)
_DEFAULTS: dict[str, Any] = dict(read.__kwdefaults__ or {})


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str) and value == default)


def _checked_options(settings: Mapping[str, Any], model: ModelFeatures | None) -> Options:
    return Options(
        component=_text("component", settings["component"]),
        columns=_names("columns", settings["columns"]),
        id=_names("id", settings["id"]),
        weight=None if settings["weight"] is None else _one_name("weight", settings["weight"]),
        filters=_filters(settings["filters"]),
        feature_dim=_dims(settings["feature_dim"]),
        header=_header(settings["header"]),
        sep=_mark("sep", settings["sep"], r"\s+", r"\t"),
        decimal=_mark("decimal", settings["decimal"]),
        encoding=_encoding(settings["encoding"]),
        nodata=_no_data(settings["nodata"]),
        absent_chunks=check_choice("absent_chunks", settings["absent_chunks"], ("raise", "fill", "skip")),
        model=model,
    )


def _text(option: str, value: Any) -> str | None:
    if not isinstance(value, str | None):
        raise ArgumentError(f"{option}={value!r} is not text; give one name.")
    return value


def _one_name(option: str, value: Any) -> str:
    if not isinstance(value, str | numbers.Integral):
        raise ArgumentError(f"{option}= takes the name of a column or variable; pass values as sample_weight.")
    return str(value)


def _several(value: Any) -> list[Any]:
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def _names(option: str, value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None
    names = tuple(map(str, _several(value)))
    if not names or len(set(names)) < len(names):
        raise ArgumentError(f"{option}={list(names)!r} is empty or repeats a name; name each column once.")
    return names


def _dims(value: Any) -> tuple[str | int, ...] | None:
    if value is None:
        return None
    dims = _several(value)
    if not dims or not all(isinstance(dim, str | numbers.Integral) for dim in dims):
        raise ArgumentError(f"feature_dim={value!r} names no axis; give a name or a number, or several.")
    return tuple(dim if isinstance(dim, str) else int(dim) for dim in dims)


def _condition(condition: Any) -> Condition:
    is_triple = isinstance(condition, list | tuple) and len(condition) == 3 and isinstance(condition[1], str)
    if not is_triple or condition[1].lower() not in _OPERATORS:
        raise ArgumentError(
            f"filters= holds {condition!r}, which is not a column, an operator and a value, such as "
            f'("lang", "==", "en"); the operators are {", ".join(_OPERATORS)}.'
        )
    name, operator, value = condition
    takes_several = operator.lower() in SET_OPERATORS
    if takes_several != (np.iterable(value) and not isinstance(value, str | bytes)):
        raise ArgumentError(f"in filters=, {operator!r} takes {'a list of values' if takes_several else 'one value'}.")
    return str(name), operator.lower(), tuple(value) if takes_several else value


def _filters(value: Any) -> tuple[tuple[Condition, ...], ...] | None:
    if value is None:
        return None

    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if isinstance(item, list | tuple) and item else 0

    if isinstance(value, list | tuple) and not value:
        return None
    groups = value if depth(value) > 2 else [value] if depth(value) == 2 else [[value]]
    return tuple(tuple(map(_condition, _several(group))) for group in groups)


def _header(value: Any) -> bool | int | None:
    if isinstance(value, str) and value == "infer":
        return None
    if value is None or isinstance(value, bool | np.bool_):
        return bool(value)
    return check_count("header", value, least=0)


def _mark(option: str, value: Any, *others: str) -> str | None:
    is_character = isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n'
    if value is not None and not is_character and value not in others:
        raise ArgumentError(f'{option}={value!r} is not one plain character; use one such as ",".')
    return value


def _encoding(value: Any) -> str | None:
    try:
        name = None if value is None else codecs.lookup(value).name
        "".encode(name or "utf-8")
    except (LookupError, TypeError):
        raise ArgumentError(f'encoding={value!r} is not known; use one such as "utf-8" or "cp1252".') from None
    return name


def _no_data(value: Any) -> float | Literal[False] | None:
    if value is None or value is False:
        return value
    if value is True or not isinstance(value, numbers.Real):
        raise ArgumentError(f"nodata={value!r} is not a number; give the value that means no data, or False for none.")
    return int(value) if isinstance(value, numbers.Integral) else float(value)
