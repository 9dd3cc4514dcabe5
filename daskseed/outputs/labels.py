"""Labels as a file, in the shape of the user's data. Each format is one line in the table here."""

import pkgutil
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.files.kinds import LABELS, beside
from daskseed.files.location import Location
from daskseed.files.output import Output
from daskseed.sources.source import Source
from daskseed.summaries.assignments import Assign


@dataclass(frozen=True)
class Request:
    """What is to be written for each row."""

    assign: Assign
    grouped: bool = False
    features: bool = False
    partitioned: bool = False


@dataclass(frozen=True)
class LabelFormat:
    name: str
    writer: str  # "module:function", below this package, which takes the job, the request and the draft
    is_table: bool  # it has a place for ids and features, and none for a cube's shape


_GEOTIFF = LabelFormat("GeoTIFF", "label_geotiff:write_geotiff", is_table=False)
LABEL_FORMATS = {
    ".zarr": LabelFormat("Zarr", "label_arrays:write_zarr", is_table=False),
    ".nc": LabelFormat("NetCDF", "label_netcdf:write_netcdf", is_table=False),
    ".tif": _GEOTIFF,
    ".tiff": _GEOTIFF,
    ".parquet": LabelFormat("Parquet", "label_tables:write_parquet", is_table=True),
    ".csv": LabelFormat("CSV", "label_tables:write_csv", is_table=True),
}


def _format_for(job: Job, request: Request, suffix: str) -> LabelFormat:
    schema = job.source.schema
    needs_table = request.grouped or request.features
    format = LABEL_FORMATS.get(suffix or (".parquet" if schema.is_table or needs_table else ".zarr"))
    if format is None:
        raise ArgumentError(f"labels are not written as {suffix}; end the name in one of {', '.join(LABEL_FORMATS)}.")
    if format.is_table and sum(length > 1 for length in job.source.plan.shape) > 1 and not request.grouped:
        raise ArgumentError("a cube's labels are a map, not a table; end the output's name in .zarr, .nc or .tif.")
    if not format.is_table and (needs_table or (schema.id_names and not schema.ids_are_optional)):
        what = "grouped=True" if request.grouped else "features=True" if needs_table else f"id={schema.id_names[0]!r}"
        raise ArgumentError(f"{format.name} has no place for {what}; end the output's name in .parquet or .csv.")
    if format.is_table and not request.features:
        check_rows_are_known(job)
    return format


def check_rows_are_known(job: Job) -> None:
    """Rows are numbered after a filter. Only those of a file keep their place in it as well."""
    schema = job.source.schema
    if schema.has_lost_places and not schema.id_names:
        raise ArgumentError(
            "nothing would tell which rows of the table met filters=; name a column or the index with id=."
        )


def map_for_each_piece(
    job: Job, location: Location, overwrite: bool, needs_table: bool
) -> list[tuple[Source, Location]]:
    """For pieces that are cubes, and a format of maps: each piece, and its own output. Else nothing.

    A piece's name replaces a * in the output's name, or else goes before its ending.
    """
    schema = job.source.schema
    stem, suffix = posixpath.splitext(location.url)
    format = LABEL_FORMATS.get(suffix.lower() or (".parquet" if needs_table else ".zarr"))
    if not format or format.is_table or not any(len(source.plan.shape) > 1 for source in schema.piece_sources):
        return []
    names = _short_names([PurePath(piece.name) for piece in schema.pieces])
    before, star, after = stem.rpartition("*")
    pattern = (before, after) if star else (f"{stem}_", "")
    outputs = [Location(name.join(pattern) + suffix, location.options or None) for name in names]
    for output in outputs:  # none is written if one cannot be
        Output(output, LABELS, overwrite, job.source.origin.inputs)
    return list(zip(schema.piece_sources, outputs, strict=True))


def _short_names(paths: Sequence[PurePath]) -> list[str]:
    """Distinct names for some pieces: their own, or their folders', or else numbered."""
    for words in ([path.stem for path in paths], [path.parent.name for path in paths]):
        names = [re.sub(r"[^\w-]", "_", word) for word in words]
        if len(set(names)) == len(names) and all(names):
            return names
    return list(map(str, range(len(paths))))


def write_labels(job: Job, request: Request, location: Location, overwrite: bool) -> None:
    schema = job.source.schema
    columns = {*schema.id_names, *(schema.columns or ()), *map(str, schema.grid.dims if schema.grid else ())}
    output = Output(location, beside(LABELS, columns), overwrite, job.source.origin.inputs)
    if request.partitioned and (location.remote or output.suffix not in ("", ".parquet")):
        raise ArgumentError(
            "partitioned=True writes many Parquet files, which only a disk can put in place at once; "
            "name a local path that ends in .parquet, or use grouped=True."
        )
    writer = pkgutil.resolve_name(f"{__package__}.{_format_for(job, request, output.suffix).writer}")
    with output.drafting() as draft:
        writer(job, request, draft)
        output.commit(draft)
