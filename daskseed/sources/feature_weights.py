"""A weight for each feature, matched by name or coordinate where it has one."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError
from daskseed.sources.arrays.memory import as_array
from daskseed.sources.formats import is_a
from daskseed.sources.names import listing, positions
from daskseed.sources.source import Source, check_numbers
from daskseed.sources.weights import aligned

_NAME = "feature_weight"
# In float32, the cosine of 90° is a little below 0.
_ROUNDING = 1e-6


def open_feature_weights(given: Any, source: Source) -> np.ndarray:
    one_row = None if source.schema.grid is None else source.schema.grid.features
    if isinstance(given, str):
        given = _cosine(given, one_row)
    if is_a(given, "xarray:DataArray") and one_row is not None:
        given = _on_axes(given, one_row)
    elif is_a(given, "xarray:DataArray") and given.ndim == 1:
        given = given.to_series()
    if is_a(given, "pandas:Series") and not is_a(given.index, "pandas:RangeIndex"):
        given = given.to_dict()
    if isinstance(given, Mapping):
        given = _by_name(given, source)
    weights = as_array(given, _NAME)
    check_numbers(weights.dtype, _NAME)
    shapes = [(source.width,), *([] if one_row is None else [one_row.shape])]
    if weights.shape not in shapes:
        raise ArgumentError(f"{_NAME} has shape {weights.shape}, but the features have {shapes[-1]}; use that shape.")
    weights = np.ma.filled(weights.astype(np.float64), np.nan).ravel()
    # A weight may be missing where its feature is, as over land; that is checked once those features are known.
    largest = np.nanmax(weights, initial=0)
    if not 0 < largest < np.inf or (weights < -_ROUNDING * largest).any():
        raise ArgumentError(f"{_NAME} must be finite, not negative and not all 0; a cosine takes radians.")
    return np.asarray(np.maximum(weights, 0))


def _cosine(text: str, one_row: Any) -> Any:
    names = [] if one_row is None else [str(name) for name, values in one_row.coords.items() if values.ndim]
    match = re.fullmatch(r"cos\((.+)\)", text.strip())
    if match is None or match[1] not in names:
        raise ArgumentError(
            f'{_NAME}={text!r} is not "cos(name)" for a coordinate of the features: {listing(names) or "none"}.'
        )
    return np.cos(np.deg2rad(one_row[match[1]].astype(np.float64)))


def _on_axes(weights: Any, one_row: Any) -> np.ndarray:
    weights = weights.squeeze([dim for dim, size in weights.sizes.items() if size == 1 and dim not in one_row.dims])
    if not set(weights.dims) <= set(one_row.dims):
        raise ArgumentError(
            f"{_NAME} has dimensions {listing(weights.dims)}, but the features have {listing(one_row.dims)}; "
            "rename them, or weigh rows with sample_weight."
        )
    weights = aligned(weights, one_row.indexes, dict(one_row.sizes), _NAME)
    return np.asarray(weights.variable.set_dims(dict(one_row.sizes)).transpose(*one_row.dims))


def _by_name(weights: Mapping[Any, Any], source: Source) -> list[Any]:
    """A feature that is not named has the weight 1."""
    names = source.schema.columns or tuple(map(str, range(source.width)))
    found: list[Any] = [1.0] * source.width
    for (name, weight), place in zip(weights.items(), positions(list(map(str, weights)), names), strict=True):
        if place is None:
            raise ArgumentError(f"{_NAME} names {name!r}, which is no feature; choose from {listing(names)}.")
        found[place] = weight
    return found
