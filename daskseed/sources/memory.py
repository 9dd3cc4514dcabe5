"""NumPy arrays, memory maps and nested lists."""

from typing import Any

import numpy as np

from daskseed.errors import ArgumentTypeError, DataError
from daskseed.sources.arrays import held_source, plain_layout
from daskseed.sources.source import Options, Source, check_not_empty


def as_array(values: Any, what: str = "the data") -> np.ndarray:
    """An array of whatever NumPy can make numbers of, without copying one that is."""
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    except ValueError as error:
        raise DataError(f"the rows of {what} differ in length; give each the same number of values.") from error
    if array.dtype != object:
        return array
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"{what} is not numeric ({error}); convert it to numbers.") from error


def open_memory(values: Any, options: Options) -> Source:
    options.allow("an array", "feature_dim")
    array = as_array(values)
    if array.shape == (0,):
        check_not_empty(0, 0)
    return held_source("array", [array], [plain_layout(array.shape, array.dtype, options.feature_dim)])
