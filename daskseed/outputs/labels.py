"""Labels as a file, in the shape of the user's data. Each format is one line in the table here."""

import os
import pkgutil
from dataclasses import dataclass

from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.files.kinds import LABELS
from daskseed.files.output import Output
from daskseed.kernels.centers import Centers


@dataclass(frozen=True)
class LabelFormat:
    name: str
    writer: str  # "module:function", below this package, which takes the job, the centres and the draft
    is_table: bool  # it has a place for ids, and none for a cube's shape


LABEL_FORMATS = {
    ".zarr": LabelFormat("Zarr", "label_arrays:write_zarr", is_table=False),
    ".parquet": LabelFormat("Parquet", "label_tables:write_parquet", is_table=True),
}


def _format_for(job: Job, suffix: str) -> LabelFormat:
    schema = job.source.schema
    format = LABEL_FORMATS.get(suffix or (".parquet" if schema.is_table else ".zarr"))
    if format is None:
        raise ArgumentError(f"labels are not written as {suffix}; end the name in one of {', '.join(LABEL_FORMATS)}.")
    if format.is_table and len(job.source.plan.shape) > 1:
        raise ArgumentError("a cube's labels are a map, not a table; end the output's name in .zarr.")
    if schema.id_names and not format.is_table:
        raise ArgumentError(
            f"{format.name} has no place for id={schema.id_names[0]!r}; end the output's name in .parquet."
        )
    return format


def write_labels(job: Job, centers: Centers, path: str | os.PathLike[str], overwrite: bool) -> None:
    output = Output(path, LABELS, overwrite, job.source.origin.inputs)
    writer = pkgutil.resolve_name(f"{__package__}.{_format_for(job, output.suffix).writer}")
    with output.drafting() as draft:
        writer(job, centers, draft)
        output.commit(draft)
