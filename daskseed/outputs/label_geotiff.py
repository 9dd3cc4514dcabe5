"""Labels as a tiled GeoTIFF. It has one writer, so the tasks write Zarr, which the driver copies in strips of tiles."""

import itertools
import warnings
from typing import Any

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.extras import require
from daskseed.files.draft import Draft
from daskseed.outputs.coordinates import axis_labels
from daskseed.outputs.label_arrays import marks, write_fields
from daskseed.outputs.labels import Request
from daskseed.sources.arrays.georeference import georeference, map_axes
from daskseed.summaries.assignments import DISTANCE, flat_columns

rasterio = require("rasterio", "raster")

_TILE = 512
_WINDOW_VALUES = 2**23


def write_geotiff(job: Job, request: Request, draft: Draft) -> None:
    """The bands are the columns that a table would have, for each step of any third row axis."""
    assign = request.assign
    source = job.source
    shape = source.plan.shape
    if len(shape) < 2:
        raise ArgumentError("a GeoTIFF is a map, but these rows have one axis; end the name in .zarr, .nc or .parquet.")
    y, x = map_axes(source)
    height, width = shape[y], shape[x]
    others = [axis for axis in range(len(shape)) if axis not in (y, x)]
    layers = list(itertools.product(*(range(shape[axis]) for axis in others)))
    labels = list(axis_labels(source).values()) or list(map(np.arange, shape))
    names = list(flat_columns(assign.fill))
    # All the bands of a file have one type and one no-data value.
    dtype = np.float32 if DISTANCE in names else np.int16 if len(assign.centers) < 2**15 else np.int32
    profile: dict[str, Any] = {
        "width": width,
        "height": height,
        "count": len(layers) * len(names),
        "dtype": dtype,
        "nodata": -1,
    }
    profile |= {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "interleave": "band", "bigtiff": "if_safer"}
    profile |= {"compress": "deflate", "zlevel": 1, "num_threads": "all_cpus", **georeference(source)}

    arrays = write_fields(job, assign, [draft.scratch / name for name in assign.fields])
    step = max(1, _WINDOW_VALUES // (_TILE * _TILE * len(names))) * _TILE
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        file = rasterio.open(draft.path, "w", driver="GTiff", **profile)
    with file:
        file.update_tags(**marks(assign))
        for number, layer in enumerate(layers):
            bands = [number * len(names) + i + 1 for i in range(len(names))]
            steps = [str(labels[axis][i]) for axis, i in zip(others, layer, strict=True)]
            for band, name in zip(bands, names, strict=True):
                file.set_band_description(band, " ".join([name, *steps]))
            for top, left in itertools.product(range(0, height, _TILE), range(0, width, step)):
                spans = {y: slice(top, min(top + _TILE, height)), x: slice(left, min(left + step, width))}
                region = dict(zip(others, layer, strict=True)) | spans
                fields = [array[tuple(region[axis] for axis in range(len(shape)))] for array in arrays]
                window = rasterio.windows.Window.from_slices(spans[y], spans[x])
                file.write(_bands(fields, x < y).astype(dtype), bands, window)


def _bands(fields: list[Any], is_transposed: bool) -> np.ndarray:
    """Bands × y × x, with the fields of the nearest centre first."""
    stacked = np.stack(
        [np.atleast_3d(field if field.dtype.kind == "i" else np.nan_to_num(field, nan=-1)) for field in fields], axis=-1
    )
    return stacked.reshape(*stacked.shape[:2], -1).transpose((2, 1, 0) if is_transposed else (2, 0, 1))
