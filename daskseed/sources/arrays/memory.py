"""NumPy arrays, memory maps and nested lists."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.errors import ArgumentTypeError, DataError
from daskseed.sources.arrays.held import held_source
from daskseed.sources.arrays.layout import Layout, plain_layout
from daskseed.sources.arrays.packing import packing_of
from daskseed.sources.options import Options
from daskseed.sources.source import SKIP_BY_DEFAULT, Source, check_not_empty


def as_array(values: Any, what: str = "the data") -> np.ndarray:
    """An array of whatever NumPy can make numbers of, without copying one that is, and without losing a mask."""
    try:
        if isinstance(values, list | tuple) and any(isinstance(row, np.ma.MaskedArray) for row in values):
            values = np.ma.stack(values)
        elif hasattr(values, "unmasked"):  # astropy's masked arrays are not NumPy's
            values = np.ma.array(np.asarray(values.unmasked), mask=values.mask)
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    except ValueError as error:
        raise DataError(f"the rows of {what} differ in length; give each the same number of values.") from error
    if array.dtype != object:
        return array
    try:
        holds_vectors = array.ndim == 1 and len(array) and np.ndim(array[0])
        return np.stack(list(array)) if holds_vectors else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"{what} is not numeric ({error}); convert it to numbers.") from error


def declared_layout(array: Any, options: Options, attributes: Mapping[str, Any]) -> Layout:
    """The layout of an array whose axes have no names, with the packing that its attributes declare."""
    shape = array.shape or ()
    layout = plain_layout(shape, np.dtype(array.dtype), options.feature_dim)
    band_shape = tuple(size if (axis,) == layout.feature_axes else 1 for axis, size in enumerate(shape))
    return replace(layout, packing=packing_of(attributes, layout.stored_type, options.nodata, band_shape))


def bare_layout(array: Any, options: Options) -> Layout:
    """The layout of an array that declares nothing, so that only `nodata=` marks missing values."""
    if options.nodata is None:
        return plain_layout(array.shape, np.dtype(array.dtype), options.feature_dim)
    return declared_layout(array, options, {})


def as_cube(source: Source, layout: Layout, has_no_data: bool = False) -> Source:
    """An array of more than two axes that has a no-data value is a cube, and so skips by default."""
    has_no_data = has_no_data or (layout.packing is not None and layout.packing.has_no_data)
    is_cube = has_no_data and len(layout.row_axes + layout.feature_axes) > 2
    return replace(source, missing=SKIP_BY_DEFAULT) if is_cube else source


def open_memory(values: Any, options: Options) -> Source:
    options.allow("an array", "feature_dim")
    array = as_array(values)
    if array.shape == (0,):
        check_not_empty(0, 0)
    layout = bare_layout(array, options)
    return as_cube(held_source([array], [layout]), layout)
