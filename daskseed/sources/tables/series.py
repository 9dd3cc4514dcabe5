"""A column by itself. If it holds vectors, they are the rows."""

from dataclasses import replace
from typing import Any

from daskseed.extras import require
from daskseed.sources.arrays.layout import one_axis_error
from daskseed.sources.formats import is_a
from daskseed.sources.opening import open_source
from daskseed.sources.options import Options
from daskseed.sources.source import Opened, Source, then

_NAME = "vector"


def open_series(column: Any, options: Options) -> Opened:
    options.allow("a column")
    is_arrow = is_a(column, "pyarrow:ChunkedArray", "pyarrow:Array")
    table = require("pyarrow", "tables").table({_NAME: column}) if is_arrow else column.to_frame(_NAME)

    def without_names(source: Source) -> Source:
        if source.schema.columns == (_NAME,):
            raise one_axis_error((source.n_rows,))
        return replace(source, schema=replace(source.schema, columns=None))

    return then(open_source(table, Options(columns=(_NAME,), nodata=options.nodata)), without_names)
