"""How an array's axes become rows and features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.kernels.rows import float_type
from daskseed.sources.arrays.packing import Packing
from daskseed.sources.plan import Region
from daskseed.sources.source import Loaded, check_not_empty, check_numbers


@dataclass(frozen=True)
class Layout:
    """Which axes of one array are the rows and which the features, and how its values are decoded."""

    row_axes: tuple[int, ...]
    feature_axes: tuple[int, ...]
    feature_shape: tuple[int, ...]
    stored_type: np.dtype
    packing: Packing | None = None

    @property
    def width(self) -> int:
        return math.prod(self.feature_shape)

    @property
    def dtype(self) -> np.dtype:
        """The type after decoding."""
        return self.stored_type if self.packing is None else self.packing.dtype

    def along_rows(self, per_axis: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(per_axis[axis] for axis in self.row_axes)

    def select(self, region: Region) -> Region:
        """The part of the array that holds a region of rows."""
        parts = dict(zip(self.row_axes, region, strict=True))
        parts |= {axis: slice(0, length) for axis, length in zip(self.feature_axes, self.feature_shape, strict=True)}
        return tuple(parts[axis] for axis in range(len(parts)))

    def flatten(self, values: Any) -> np.ndarray:
        """Decode a part of the array, and lay it out as rows × features."""
        values = np.asanyarray(values)
        if self.packing is not None:
            values = self.packing.decode(values)
        return np.asanyarray(values.transpose(self.row_axes + self.feature_axes).reshape(-1, self.width))


def one_axis_error(shape: Sequence[int]) -> DataError:
    # scikit-learn's checks look for this wording.
    return DataError(
        f"the data is {len(shape)}-D, with shape {tuple(shape)}, but must be rows × features. Reshape your data: "
        "X.reshape(1, -1) makes it one row, and X.reshape(-1, 1) makes each value a row."
    )


def plain_layout(shape: Sequence[int], dtype: np.dtype, feature_dims: Sequence[str | int] | None) -> Layout:
    """The layout of an array whose axes have no names."""
    check_numbers(dtype)
    ndim = len(shape)
    if ndim < 2:
        raise one_axis_error(shape)
    if feature_dims is None and ndim > 2:
        raise DataError(
            f"the data is {ndim}-D, with shape {tuple(shape)}; "
            "give daskseed.read the number of the axis that holds the features, as feature_dim=."
        )
    feature_axes = []
    for axis in feature_dims or [-1]:
        if isinstance(axis, str) or not -ndim <= axis < ndim:
            raise ArgumentError(
                f"feature_dim={axis!r}, but this array's axes are numbered 0 to {ndim - 1}; use one of those."
            )
        feature_axes.append(axis % ndim)
    row_axes = tuple(axis for axis in range(ndim) if axis not in feature_axes)
    if not row_axes or len(row_axes) + len(feature_axes) > ndim:
        raise ArgumentError(f"feature_dim={feature_dims!r} repeats an axis, or leaves none for the rows; name fewer.")
    return Layout(row_axes, tuple(feature_axes), tuple(shape[axis] for axis in feature_axes), dtype)


def value_layout(ndim: int, dtype: np.dtype) -> Layout:
    """The layout of an array in which each value is a row."""
    return Layout(tuple(range(ndim)), (), (), dtype)


def joint_format(layouts: Sequence[Layout], shape: Sequence[int]) -> tuple[int, np.dtype]:
    """The width and type of arrays laid side by side."""
    width = sum(layout.width for layout in layouts)
    check_not_empty(math.prod(shape), width)
    if len(layouts) == 1:
        return width, layouts[0].dtype
    return width, np.result_type(*(float_type(layout.dtype) for layout in layouts))


@dataclass(frozen=True)
class JoinArrays:
    """Loads a piece that is already a part of each array."""

    layouts: Sequence[Layout]

    def __call__(self, piece: Sequence[Any], offsets: np.ndarray | None) -> Loaded:
        parts = list(zip(self.layouts, map(np.asanyarray, piece), strict=True))
        columns = [layout.flatten(values) for layout, values in parts]
        if len(columns) > 1:
            masked = any(isinstance(column, np.ma.MaskedArray) for column in columns)
            columns = [(np.ma if masked else np).concatenate(columns, axis=1)]
        marks = frozenset(mark for layout, values in parts if layout.packing for mark in layout.packing.marks(values))
        return Loaded(columns[0], gap_marks=marks).take(offsets)
