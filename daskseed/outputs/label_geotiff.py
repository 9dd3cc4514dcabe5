"""Labels as a tiled GeoTIFF. It has one writer, so the tasks write Zarr, which the driver copies in strips of tiles."""

import itertools
import math
import re
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError, OutputExistsError
from daskseed.extras import require
from daskseed.files.draft import Draft
from daskseed.files.location import Location
from daskseed.outputs.colors import palette
from daskseed.outputs.coordinates import axis_labels
from daskseed.outputs.label_arrays import marks, write_fields
from daskseed.outputs.labels import Request
from daskseed.sources.arrays.georeference import georeference, map_axes
from daskseed.summaries.assignments import DISTANCE, flat_columns

rasterio = require("rasterio", "raster")

_TILE = 512
_SMALLEST_OVERVIEW = 256
_SIGNED = 2  # TIFF's code
_WINDOW_VALUES = 2**23
_CACHE_BYTES = 2**25
# Overviews, a mask, and metadata that is more than statistics.
_SIDECARS = {".ovr": None, ".msk": None, ".aux.xml": rb"<(SRS|GeoTransform|GCPList|NoDataValue|CategoryNames)"}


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
    labels = list(axis_labels(source).values()) or list(map(range, shape))
    names = list(flat_columns(assign.fill))
    # All the bands of a file have one type and one no-data value.
    dtype = np.float32 if DISTANCE in names else np.int16 if len(assign.centers) < 2**15 else np.int32
    profile: dict[str, Any] = {"width": width, "height": height, "count": len(layers) * len(names)}
    has_colors = profile["count"] == 1 and len(assign.centers) < 2**7
    profile |= {"dtype": np.uint8, "nodata": 255} if has_colors else {"dtype": dtype, "nodata": -1}
    profile |= {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "interleave": "band", "bigtiff": "if_safer"}
    profile |= {"compress": "deflate", "zlevel": 1, "num_threads": "all_cpus", **georeference(source)}
    _check_sidecars(draft.folder.location)
    _check_crs(profile.get("crs"))

    arrays = write_fields(job, assign, [draft.scratch / name for name in assign.fields])
    step = max(1, _WINDOW_VALUES // (_TILE * _TILE * len(names))) * _TILE
    written = []
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), _opened(draft.path, "w", driver="GTiff", **profile) as file:
        file.update_tags(**marks(assign))
        if has_colors:
            file.write_colormap(1, dict(enumerate(np.rint(255 * palette(len(assign.centers))).astype(int).tolist())))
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
                values = np.ascontiguousarray(_bands(fields, x < y), profile["dtype"])
                file.write(values, bands, window)
                written.append((bands, window, zlib.crc32(values.data)))
        # Labels cannot be averaged, so an overview takes one of the pixels.
        halvings = range(1, math.ceil(math.log2(max(shape[y], shape[x]) / _SMALLEST_OVERVIEW)) + 1)
        with suppress(rasterio.errors.RasterioError):  # the check below says why
            file.build_overviews([2**count for count in halvings], rasterio.enums.Resampling.nearest)
    if not _is_whole(draft.path, written, len(halvings)):
        raise OSError("some of its tiles were not written, as on a full disk")
    if has_colors:
        _declare_signed(draft.path)


def _is_whole(path: Any, written: Sequence[tuple[Any, Any, int]], n_overviews: int) -> bool:
    """rasterio raises nothing when GDAL fails to write a tile, so the file is read back."""
    with suppress(OSError, rasterio.errors.RasterioError), rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        for level in range(n_overviews):
            with _opened(path, overview_level=level) as file:
                for place, window in file.block_windows(1):
                    file.block_size(file.count, *place)  # a tile that is absent would read as no-data
                    file.read(window=window)
        with _opened(path, num_threads="all_cpus") as file:
            return all(zlib.crc32(file.read(bands, window=window).data) == crc for bands, window, crc in written)
    return False


def _declare_signed(path: Any) -> None:
    """GDAL writes colours only for unsigned values, but reads them for any. So 255 becomes −1 afterwards."""
    with require("tifffile", "raster").TiffFile(path, mode="r+b") as file:
        for page in file.pages:
            page.tags["SampleFormat"].overwrite(_SIGNED)
            page.tags["GDAL_NODATA"].overwrite("-1")


def _opened(*arguments: Any, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(*arguments, **options)


def _check_sidecars(output: Location) -> None:
    """Readers would apply what a GIS has saved beside an earlier map to the new one. It is not ours to remove."""
    for suffix, mark in _SIDECARS.items():
        path = output.path + suffix
        if output.has(path) and (mark is None or re.search(mark, output.fs.cat_file(path))):
            raise OutputExistsError(f"{output.name}{suffix} belongs to an earlier map; remove it, and write again.")


def _check_crs(crs: Any) -> None:
    """GDAL would put a CRS that TIFF has no codes for in a second file."""
    if not crs:
        return
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
        _opened(memory.name, "w", driver="GTiff", width=1, height=1, count=1, dtype="uint8", crs=crs).close()
        with _opened(memory.name) as probe:
            if not probe.crs:
                raise ArgumentError("a GeoTIFF cannot hold this cube's CRS; end the name in .nc or .zarr.")


def _bands(fields: list[Any], is_transposed: bool) -> np.ndarray:
    """Bands × y × x, with the fields of the nearest centre first."""
    stacked = np.stack(
        [np.atleast_3d(field if field.dtype.kind == "i" else np.nan_to_num(field, nan=-1)) for field in fields], axis=-1
    )
    return stacked.reshape(*stacked.shape[:2], -1).transpose((2, 1, 0) if is_transposed else (2, 0, 1))
