"""One file of a Parquet folder of ours."""

from typing import Any

from daskseed.extras import require
from daskseed.files.draft import Place
from daskseed.files.kinds import LABELS, Kind

pa = require("pyarrow", "tables")
parquet = require("pyarrow.parquet", "tables")

# A reader that wants one cluster skips the other row groups by their statistics.
_GROUP_BYTES = 8 * 2**20


def part_name(number: int) -> str:
    """Every reader takes these names in the order of their numbers."""
    return f"part-{number:020d}.parquet"


def write_part(place: Place, table: Any, kind: Kind = LABELS) -> None:
    marks = {"format": kind.format, "version": str(kind.version), "columns": str(table.num_columns)}
    # Floats do not repeat or compress, and trying takes most of the time.
    others = [
        field.name for field in table.schema if not pa.types.is_floating(getattr(field.type, "value_type", field.type))
    ]
    with place.replacing() as file:
        parquet.write_table(
            table.replace_schema_metadata(marks),
            file,
            row_group_size=max(1, len(table) * _GROUP_BYTES // max(table.nbytes, 1)),
            use_dictionary=others,
            compression=dict.fromkeys(others, "snappy"),
            write_statistics=[field.name for field in table.schema if not pa.types.is_nested(field.type)],
            write_page_checksum=True,
        )
