"""Where a cube's rows lie on the Earth."""

import re
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, MissingExtraError
from daskseed.extras import require
from daskseed.sources.schema import Grid
from daskseed.sources.source import Source

_Y_NAMES = ("y", "lat", "latitude", "northing", "rlat")
_X_NAMES = ("x", "lon", "longitude", "easting", "rlon")
# Coordinates in float32 are regular only to a part of a pixel.
_REGULAR = 0.05
_EQUAL_AREA = "EPSG:6933"


def map_axes(source: Source) -> tuple[int, int]:
    """The row axes that run down and across a map: by their names, or else the last two."""
    ndim = len(source.plan.shape)
    dims = [str(dim).lower() for dim in source.schema.grid.dims] if source.schema.grid else []
    y, x = ([axis for axis, dim in enumerate(dims) if dim in names] for names in (_Y_NAMES, _X_NAMES))
    return (y[0], x[0]) if y and x else (ndim - 2, ndim - 1)


def georeference(source: Source) -> dict[str, Any]:
    """The CRS and the transform, as far as they are known, as rasterio takes them."""
    grid = source.schema.grid
    if grid is None:
        return {}
    if grid.georeference is not None:
        return dict(grid.georeference)
    rasterio = require("rasterio", "raster")
    y, x = (grid.dims[axis] for axis in map_axes(source))
    mapping = grid.coordinates[grid.crs["grid_mapping"]].attrs if "grid_mapping" in grid.crs else {}
    found = {"crs": _crs(grid, mapping, str(x))}
    stated = None
    if "GeoTransform" in mapping:
        stated = rasterio.Affine.from_gdal(*map(float, str(mapping["GeoTransform"]).split()))
    # A stated transform is stale once the cube has been cut, so coordinates come first.
    if y not in grid.coordinates.indexes or x not in grid.coordinates.indexes:
        return found | ({"transform": stated} if stated else {})
    left, across = _edge_and_step(grid, x, stated.a if stated else 1)
    top, down = _edge_and_step(grid, y, stated.e if stated else -1)
    unit = _unit(grid.coordinates[x], found["crs"])
    return found | {"transform": rasterio.Affine(*(unit * term for term in (across, 0, left, 0, down, top)))}


def pixel_areas(source: Source) -> np.ndarray | None:
    """Each row's area in km², to be broadcast over the rows. None unless they are one map, with a known CRS."""
    shape = source.plan.shape
    if source.schema.grid is None or len(shape) < 2:
        return None
    y, x = map_axes(source)
    try:
        place = georeference(source) if shape[y] * shape[x] == source.n_rows else {}
    except (ArgumentError, MissingExtraError):
        return None
    if not place.get("crs") or "transform" not in place:
        return None
    pyproj = require("pyproj", "raster")
    crs = pyproj.CRS.from_user_input(place["crs"])
    transform = place["transform"]
    if crs.is_projected and not re.search("^(Popular.*)?Mercator", crs.coordinate_operation.method_name):
        return np.array(abs(transform.determinant) * crs.axis_info[0].unit_conversion_factor ** 2 / 1e6)
    if transform.b or transform.d or crs.is_engineering or (crs.is_derived and not crs.is_projected):
        return None
    # In degrees, and on Mercator's projection, pixels shrink towards the poles.
    to_equal_area = pyproj.Transformer.from_crs(crs, _EQUAL_AREA, always_xy=True).transform
    edges = transform.f + transform.e * np.arange(shape[y] + 1)
    heights = np.diff(to_equal_area(0 * edges, np.clip(edges, -90, 90) if crs.is_geographic else edges)[1])
    areas = np.abs(heights * to_equal_area(transform.a, 0)[0]) / 1e6
    return np.expand_dims(areas, tuple(axis for axis in range(len(shape)) if axis != y))


def _unit(coordinate: Any, crs: Any) -> float:
    """The length of a coordinate's unit, in those of a projected CRS."""
    units = str(coordinate.attrs.get("units", "")).lower().strip()
    crs = crs and require("rasterio.crs", "raster").CRS.from_user_input(crs)
    if not (units and crs and crs.is_projected):
        return 1
    name, metres = crs.linear_units_factor
    if re.fullmatch("(k|kilo)?(m|met(er|re)s?)", units):
        return float((1000 if units.startswith("k") else 1) / metres)
    if "foot" in name.lower() and re.search("f(oo|ee)?t", units):
        return 1
    raise ArgumentError(f"the coordinates are in {units!r}, and their CRS in {name}; end the name in .nc or .zarr.")


def _crs(grid: Grid, mapping: dict[str, Any], x: str) -> Any:
    declared = grid.crs.get("_CRS") or grid.crs.get("crs")
    if isinstance(declared, dict):  # as GDAL writes Zarr
        declared = declared.get("wkt") or declared.get("url")
    if text := mapping.get("crs_wkt") or mapping.get("spatial_ref") or declared:
        return str(text)
    if "grid_mapping_name" in mapping:
        return require("pyproj", "raster").CRS.from_cf(mapping).to_wkt()
    return "EPSG:4326" if x.lower() in ("lon", "longitude") else None


def _edge_and_step(grid: Grid, dim: str, otherwise: float) -> tuple[float, float]:
    """Coordinates are at the pixels' centres, and a transform starts at a corner."""
    values = np.asarray(grid.coordinates[dim])
    if values.dtype.kind in "iuf":
        values = values.astype(np.float64)
        step = (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else otherwise
        if np.abs(values - values[0] - step * np.arange(len(values))).max() <= _REGULAR * abs(step):
            return values[0] - step / 2, step
    raise ArgumentError(
        f"a GeoTIFF needs evenly spaced coordinates, and {dim!r} has none; end the name in .nc or .zarr."
    )
