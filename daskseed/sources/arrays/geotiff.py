"""GeoTIFF, JPEG 2000 and VRT through rasterio. Files on one grid are its bands, and those apart are tiles."""

import itertools
import logging
import posixpath
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.extras import require
from daskseed.files.location import File, for_each
from daskseed.kernels import buffers
from daskseed.sources.arrays import gdal_files
from daskseed.sources.arrays.layout import Layout
from daskseed.sources.arrays.packing import packing_of
from daskseed.sources.arrays.stored import StoredArray, absent_error, absent_rule, stored_source
from daskseed.sources.names import listing, positions
from daskseed.sources.options import Options
from daskseed.sources.pieces import concatenated, named
from daskseed.sources.plan import Region, cells, extents, within
from daskseed.sources.schema import Grid, Schema
from daskseed.sources.source import SKIP_BY_DEFAULT, Source, check_not_empty, check_numbers

rasterio = require("rasterio", "raster")
xarray = require("xarray", "raster")

logger = logging.getLogger("daskseed")

# Each tile is read once, so GDAL's cache, 5% of the machine's memory by default, would only grow.
# It would also show one tall strip as many short ones, which seem absent and are each decoded from the top.
_GDAL_OPTIONS = {"GDAL_CACHEMAX": 32 * 2**20, "GDAL_ENABLE_TIFF_SPLIT": False}
_DRIVERS = {".jp2": "JP2OpenJPEG", ".vrt": "VRT"}
# Files that share more than this of their area are no tiles of a mosaic.
_MOST_OVERLAP = 0.5
_SAME_PLACE = 1e-3  # of a pixel


# Warning filters belong to the process, so threads that changed them at once would restore each other's.
_filters_lock = threading.Lock()


@contextmanager
def _without_place_warning() -> Iterator[None]:
    with _filters_lock, warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        yield


def _driver(file: File) -> str:
    driver = _DRIVERS.get(posixpath.splitext(file.name)[1].lower(), "GTiff")
    if driver == "VRT" and file.remote:
        raise DataError(f"{file.name} is a VRT at a URL, whose own files cannot be followed; pass those files.")
    return driver


@contextmanager
def _opened(file: File, sidecars: Mapping[str, File], is_placed: bool = False) -> Iterator[Any]:
    served = gdal_files.serving(file, sidecars) if file.remote else nullcontext()
    with file.reading(), served as opener, rasterio.Env(**_GDAL_OPTIONS):
        with nullcontext() if is_placed else _without_place_warning():
            raster = rasterio.open(gdal_files.NAME if opener else file.path, driver=_driver(file), opener=opener)
        with raster:
            yield raster


class _Bands(StoredArray):
    """Some bands of a file, as bands × y × x."""

    def __init__(
        self, file: File, sidecars: Mapping[str, File], raster: Any, bands: Sequence[int], options: Options
    ) -> None:
        self._file = file
        self._sidecars = sidecars
        self._bands = list(bands)
        self.shape = (len(bands), *raster.shape)
        self.dtype = np.dtype(raster.dtypes[bands[0] - 1].replace("_int16", "64"))
        self.chunks = (len(bands), *raster.block_shapes[0])
        self.remote = file.remote
        self._is_placed = not raster.transform.is_identity
        check_numbers(self.dtype, file.name)
        # GDAL has one mask for a file: a mask band or else its no-data value, and only failing those its alpha.
        flags = raster.mask_flag_enums[bands[0] - 1]
        self._has_mask = rasterio.enums.MaskFlags.per_dataset in flags and rasterio.enums.MaskFlags.alpha not in flags
        self._alphas = [band for band in _alphas(raster) if band not in bands]
        nodata = raster.nodatavals[bands[0] - 1]
        declared = {
            "nodata": nodata,
            "scale_factor": _factors(raster.scales, bands, self.dtype),
            "add_offset": _factors(raster.offsets, bands, self.dtype),
        }
        packing = packing_of(declared, self.dtype, options.nodata, (len(bands), 1, 1))
        self.layout = Layout((1, 2), (0,), (len(bands),), self.dtype, packing)
        self._fill = nodata or 0
        self._absent_rule = (
            absent_rule(options, self._fill, self.dtype, packing) if raster.driver == "GTiff" else "fill"
        )
        self.has_gaps = self._absent_rule == "skip"

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        window = rasterio.windows.Window.from_slices(*region[1:])
        # A pixel's bands go side by side, as rows need them and as most files hold them.
        values = buffers.empty((*extents(region[1:]), len(self._bands)), self.dtype).transpose(2, 0, 1)
        with _opened(self._file, self._sidecars, self._is_placed) as raster:
            raster.read(self._bands, window=window, out=values)
            masks = [raster.read(band, window=window) for band in self._alphas]
            masks += [raster.read_masks(self._bands[0], window=window)] if self._has_mask else []
            gaps = [] if self._absent_rule == "fill" else list(self._unwritten(raster, region))
        if all(mask.all() for mask in masks):
            return values, gaps
        return np.ma.array(values, mask=np.broadcast_to(~np.logical_and.reduce(masks), values.shape)), gaps

    def _unwritten(self, raster: Any, region: Region) -> Iterator[Region]:
        """The parts of a region whose tiles a sparse file lacks."""
        for (y, x), part, _ in cells(region[1:], raster.block_shapes[0]):
            if not all(raster.get_tag_item(f"BLOCK_OFFSET_{x}_{y}", "TIFF", bidx=band) for band in self._bands):
                if self._absent_rule == "raise":
                    raise absent_error(f"tile {y}, {x}", self._file.name, self._fill)
                yield (slice(0, len(self._bands)), *within(part, region[1:]))


def _factors(all_bands: Sequence[float], bands: Sequence[int], stored: np.dtype) -> np.ndarray:
    """GDAL keeps scales in float64, which would double the size of bands that float32 holds."""
    return np.array([all_bands[band - 1] for band in bands], np.float32 if stored.itemsize <= 2 else np.float64)


def _alphas(raster: Any) -> list[int]:
    """GDAL marks the fourth of four bands of bytes as alpha unless it is told not to; one with a name is data."""
    return [
        band
        for band, kind, name in zip(raster.indexes, raster.colorinterp, raster.descriptions, strict=True)
        if kind == rasterio.enums.ColorInterp.alpha and (name or "alpha").lower() in ("alpha", "mask")
    ]


def _control(gcps: Any, rpcs: Any) -> tuple[Any, ...]:
    points, crs = gcps
    return [(point.row, point.col, point.x, point.y) for point in points], crs, rpcs


def _check_same_grid(file: File, raster: Any, first_file: File, first: dict[str, Any]) -> None:
    corners = np.array([[0, raster.width, 0], [0, 0, raster.height], [1, 1, 1]])
    own, firsts = (np.reshape(tuple(transform), (3, 3)) for transform in (raster.transform, first["transform"]))
    shifts = np.linalg.solve(firsts, own @ corners) - corners
    if raster.crs != first["crs"]:
        difference = f"the CRS {raster.crs}, not {first['crs']}"
    elif raster.shape != (first["height"], first["width"]):
        sizes = [(*raster.shape, raster.res[0]), (first["height"], first["width"], first["res"][0])]
        difference = ", not ".join("{} × {} pixels of size {:g}".format(*each) for each in sizes)
    elif _control(raster.gcps, raster.rpcs) != _control(first["gcps"], first["rpcs"]):
        difference = "other control points or RPCs"
    elif np.abs(shifts).max() > _SAME_PLACE:
        difference = f"the transform {tuple(raster.transform)[:6]}, not {tuple(first['transform'])[:6]}"
    else:
        return
    raise DataError(
        f"{file.name} is on another grid than {first_file.name}: it has {difference}; "
        "resample the files to one grid, such as with gdalwarp, to have them as bands; "
        "or pass a list of what daskseed.read gives for each, to have their pixels one after another."
    )


def _band_names(files: Sequence[File], described: Sequence[tuple[int, int, str | None]]) -> list[str]:
    """The descriptions if they tell the bands apart; or else numbers, or what differs in the files' names."""
    descriptions = [name or "" for _, _, name in described]
    if all(descriptions) and len(set(descriptions)) == len(descriptions):
        return descriptions
    if len(files) == 1:
        return [str(band) for _, band, _ in described]
    stems = [posixpath.splitext(file.name)[0] for file in files]
    shared = posixpath.commonprefix(stems)
    # The scene's name goes, so that a model finds its bands in another scene.
    stems = [stem[max(map(shared.rfind, "/_-.")) + 1 :] for stem in stems]
    if len(described) == len(files):
        return stems
    return [f"{stems[number]}:{name or band}" for number, band, name in described]


def _places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The places of some bands among all. A band's number from 1 names it too."""
    numbers = [str(j + 1) for j in range(len(names))]
    places = []
    for name, *found in zip(wanted, positions(wanted, names), positions(wanted, numbers), strict=True):
        if found == [None, None]:
            raise ArgumentError(f"the raster has no band {name!r}; choose from {listing(names)}, or give its number.")
        places.append(next(place for place in found if place is not None))
    return places


def _grid(profile: dict[str, Any], names: Sequence[str]) -> Grid:
    transform = profile["transform"]
    coordinates: dict[str, Any] = {}
    if not (transform.b or transform.d):
        coordinates["y"] = transform.f + transform.e * (np.arange(profile["height"]) + 0.5)
        coordinates["x"] = transform.c + transform.a * (np.arange(profile["width"]) + 0.5)
    # As rioxarray and GDAL expect it in other formats.
    mapping = {"GeoTransform": " ".join(map(str, transform.to_gdal()))}
    mapping |= dict.fromkeys(("crs_wkt", "spatial_ref"), profile["crs"].to_wkt()) if profile["crs"] else {}
    coordinates["spatial_ref"] = ((), 0, mapping)
    one_row = xarray.DataArray(np.zeros(len(names)), {"band": list(names)}, ["band"])
    placed = {name: profile[name] for name in ("crs", "transform")}
    if profile["gcps"][0]:
        placed = dict(zip(("gcps", "crs"), profile["gcps"], strict=True))
    placed |= {"rpcs": profile["rpcs"]} if profile["rpcs"] else {}
    return Grid(("y", "x"), xarray.Coordinates(coordinates), {"grid_mapping": "spatial_ref"}, one_row, placed)


def _tiles(files: Sequence[File], sidecars: Mapping[File, Mapping[str, File]]) -> list[list[File]]:
    """The files by the ground that they cover. Those of a tile must then be on one grid."""
    places: list[tuple[Any, np.ndarray]] = []
    tiles: list[list[File]] = []
    for file in files:
        with _opened(file, sidecars[file]) as raster:
            crs, box = raster.crs, np.sort(np.reshape(raster.bounds, (2, 2)), axis=0)
            # One band in another projection may well cover the same ground.
            is_unclear = raster.count == 1
        for (other_crs, other), tile in zip(places, tiles, strict=True):
            shared = np.maximum(np.minimum(box[1], other[1]) - np.maximum(box[0], other[0]), 0).prod()
            overlaps = shared > _MOST_OVERLAP * min(np.ptp(box, axis=0).prod(), np.ptp(other, axis=0).prod())
            if overlaps if crs == other_crs else is_unclear:
                tile.append(file)
                break
        else:
            places.append((crs, box))
            tiles.append([file])
    return tiles


def open_geotiff(files: Sequence[File], options: Options) -> Source:
    options.allow("a GeoTIFF", "columns", "feature_dim", "weight")
    if options.feature_dim not in (None, ("band",), (0,)):
        raise ArgumentError(
            f"feature_dim={options.feature_dim!r}, but a GeoTIFF's features are its bands; leave it out."
        )
    sidecars = dict(
        zip(files, for_each(lambda file: gdal_files.sidecars_of(file) if file.remote else {}, files), strict=True)
    )
    if len(files) > 1 and len(tiles := _tiles(files, sidecars)) > 1:
        return concatenated([named(open_geotiff(tile, options), tile) for tile in tiles])
    described = []
    kinds = []
    inputs: list[str] = []
    profile: dict[str, Any] = {}
    for number, file in enumerate(files):
        with _opened(file, sidecars[file]) as raster:
            if raster.subdatasets:
                raise DataError(
                    f"{file.name} has {len(raster.subdatasets)} pages; save them as bands, or as a file for each."
                )
            profile = profile or raster.meta | {"res": raster.res, "gcps": raster.gcps, "rpcs": raster.rpcs}
            _check_same_grid(file, raster, files[0], profile)
            inputs += raster.files if raster.driver == "VRT" else []
            asked = options.columns or () if len(files) == 1 else ()
            alphas = [band for band in _alphas(raster) if str(band) not in asked]
            if alphas and not asked:
                logger.info("Band %d of %s is marked as alpha, so it is a mask and no feature.", alphas[0], file.name)
            bands = [band for band in raster.indexes if band not in alphas]
            described += [(number, band, raster.descriptions[band - 1]) for band in bands]
            kinds += [(number, raster.dtypes[band - 1], str(raster.nodatavals[band - 1])) for band in bands]
    names = _band_names(files, described)

    def source_of(places: Sequence[int]) -> Source:
        check_not_empty(1, len(places))
        arrays = []
        # Consecutive bands of one file are read together, unless a VRT gives them other types or no-data.
        for _, alike in itertools.groupby(places, kinds.__getitem__):
            run = list(alike)
            file = files[described[run[0]][0]]
            with _opened(file, sidecars[file]) as raster:
                arrays.append(_Bands(file, sidecars[file], raster, [described[j][1] for j in run], options))
        return stored_source("GeoTIFF", arrays, [array.layout for array in arrays])

    weight = _places([str(options.weight)], names) if options.is_asked("weight", names) else []
    others = [j for j in range(len(names)) if j not in weight]
    places = others if options.columns is None else _places(options.columns, names)
    source = source_of(places)
    weights = source_of(weight) if weight else None
    own = tuple(names[j] for j in places)
    schema = Schema(own, other_names=tuple(str(j + 1) for j in places), grid=_grid(profile, own))
    origin = replace(source.origin, inputs=tuple(inputs))
    return replace(source, schema=schema, origin=origin, weights=weights, missing=SKIP_BY_DEFAULT)
