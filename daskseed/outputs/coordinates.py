"""A cube's coordinates, in forms that any output can hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from daskseed.sources.schema import Grid
from daskseed.sources.source import Source


def coordinates_of(source: Source, grid: Grid, fields: Sequence[str]) -> Any:
    """A cube's coordinates as a loaded Dataset. One with the name of a field to be written gets an underscore."""
    with source.origin.reading():
        cube = grid.coordinates.to_dataset().drop_encoding().compute()
    stacked = [dim for dim in grid.dims if dim in cube.xindexes and cube.xindexes.is_multi(dim)]
    taken = {name: f"{name}_" for name in fields if name in cube.coords}
    cube = cube.reset_index(stacked).drop_indexes(list(taken), errors="ignore").rename_vars(taken)
    for name, values in list(cube.coords.items()):
        # Intervals, categories and times with a zone are pandas' own, so they are written as text.
        is_plain = isinstance(values.dtype, np.dtype) and (
            values.dtype != object or hasattr(values.values.flat[0], "calendar")
        )
        attributes = {key: _plain(value) for key, value in values.attrs.items()}
        cube = cube.assign_coords(
            {name: (values.dims, values.values if is_plain else values.values.astype(str).astype(object), attributes)}
        )
    return cube.reset_coords()


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def axis_labels(source: Source) -> dict[str, np.ndarray | range]:
    """For a table: the coordinate along each of a cube's row dimensions, or else the positions."""
    grid = source.schema.grid
    if grid is None:
        return {}
    indexes = grid.coordinates.indexes
    return {
        str(dim): _as_labels(np.asarray(indexes[dim])) if dim in indexes else range(length)
        for dim, length in zip(grid.dims, source.plan.shape, strict=True)
    }


def _as_labels(values: np.ndarray) -> np.ndarray:
    return np.array(list(map(str, values))) if values.dtype == object else values
