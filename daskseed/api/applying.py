"""Opening data for a model or a sample: with its features, and read as its own data was."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from daskseed.api.dataset import Dataset
from daskseed.api.features import Features
from daskseed.api.reading import open_dataset
from daskseed.engine.job import Purpose
from daskseed.errors import ArgumentError, MismatchError
from daskseed.sources.formats import is_a
from daskseed.sources.opening import is_path
from daskseed.sources.selection import match_features

# These say how to get at the numbers, which a bare array has no need of.
_FINDING = ("component", "columns", "feature_dim")
# These change what the numbers mean, or which rows count.
_MEANING = ("component", "columns", "nodata", "missing", "weight", "filters")


def open_like(
    X: Any, features: Features, given: Mapping[str, Any], what: str = "model", purpose: Purpose = Purpose.FIT
) -> Dataset:
    """`given` are options of `read`, and override those that are remembered. So do those of a `Dataset`."""
    # Filters choose the rows to learn from, and not those to measure or label.
    unused = {"filters"} if purpose is not Purpose.FIT else set()
    unused |= {"weight"} if purpose is Purpose.LABEL else set()
    if not isinstance(X, Dataset):
        unused = unused - {"weight"} | set(_FINDING if _is_bare(X) else ())
        return _matched(open_dataset(X, given, features.without_options(unused)), features, what)
    X = open_dataset(X, given)
    if features.before_map and X.source.schema.is_mapped and X.reopen:
        X = X.reopen(features.without_options(unused))
    unused |= set(features.reading).difference(_MEANING)
    unused |= {"component", "columns"} if X.options.given & {"component", "columns"} else set()
    unused |= {"missing"} if features.reading.get("missing") == "raise" == X.source.missing else set()
    lacking = set(features.reading) - unused - X.options.given - X.options.remembered
    if lacking and X.sample is None and not X.source.schema.is_mapped:
        if X.reopen is None:
            name = min(lacking)
            raise ArgumentError(
                f"the {what} was made with {name}={features.reading[name]!r}, and a stream cannot be opened again "
                f"with that; pass {name}= to daskseed.read."
            )
        X = X.reopen(features.without_options(unused))
    return _matched(X, features, what)


def _is_bare(X: Any) -> bool:
    is_named = is_path(X) or (isinstance(X, list | tuple) and bool(X) and is_path(X[0]))
    if isinstance(X, list | tuple) and X and hasattr(X[0], "shape"):
        return not isinstance(X[0], Dataset) and (len(X[0].shape) < 2 or _is_bare(X[0]))
    is_matrix = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 2 and not hasattr(X, "columns"))
    return is_matrix and not is_named and not is_a(X, "xarray:DataArray")


def _matched(data: Dataset, features: Features, what: str) -> Dataset:
    if features.is_mapped and not (data.source.schema if data.sample is None else data.sample.features).is_mapped:
        raise MismatchError(
            f"the {what} was made from rows that went through Dataset.map, and holds no code; "
            "pass daskseed.read(...).map(f), with the same function."
        )
    _check_order_is_known(data, features, what)
    options = data.options
    weights = data.feature_weights
    by_name = options.match == "name"
    if features.is_known and features.scaling is None and (options.standardize or weights is not None):
        option = "standardize=True" if options.standardize else "feature_weight="
        raise ArgumentError(
            f"the {what} was made from data that was not scaled, and has no other scaling; leave out {option}."
        )
    if data.sample is not None:
        names = features.of_kept(features.names) if by_name else None
        source = match_features(data.source, names, features.width if features.kept is None else len(features.kept))
        return Dataset(source, options, weights, features if features.is_known else data.sample.features, data.sample)
    like: Features | None = features
    source = data.source
    if not features.is_known and source.width != features.width and not features.names and features.kept is None:
        like = None  # empty features may make up the difference
    else:
        source = match_features(source, features.names if by_name else None, features.width, what)
    if weights is not None and source.schema.columns != data.columns:
        own = dict(zip(data.columns or (), weights, strict=True))
        weights = np.array([own[name] for name in source.schema.columns or ()])
    matched = Dataset(source, options, weights, like)
    matched.reopen = data.reopen
    matched.before_map = data.before_map
    return matched


def _check_order_is_known(data: Dataset, features: Features, what: str) -> None:
    """Where positions only change the order of the columns, nothing tells the data as it was from the result."""
    picks = features.reading.get("columns", ())
    width = data.source.stored_width or data.source.width
    if features.names or data.sample is not None or "columns" in data.options.given or len(picks) != width:
        return
    in_order = list(range(width))
    if all(type(pick) is int and -width <= pick < width for pick in picks) and [p % width for p in picks] != in_order:
        raise MismatchError(
            f"the {what} was made with columns={picks}, and this data could be in either order; "
            f"pass that to daskseed.read again, or columns={in_order} if it is in the {what}'s order already."
        )
