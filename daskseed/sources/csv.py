"""CSV and TSV, which DuckDB splits into cells.

Text has no random access, and its length is unknown until it has been read. So the counting read
spools the numbers, and no later read parses text again.
"""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.errors import DataError
from daskseed.extras import require
from daskseed.sources.arrow import pa
from daskseed.sources.columns import HEAD_ROWS, Features, choose_features
from daskseed.sources.csv_cells import MISSING, Heading, find_heading, share_of_values
from daskseed.sources.location import Location
from daskseed.sources.plan import block_rows, plan_blocks
from daskseed.sources.source import Options, Source, check_not_empty, same_names
from daskseed.sources.spool import LoadSpooled, Spool

duckdb = require("duckdb", "tables")

# Short lines are padded, so that a title or a line of spaces is a row like any other.
_DIALECT = {"header": False, "all_varchar": True, "comment": "", "quotechar": '"', "null_padding": True}
_FIRST_ROWS = 10 * HEAD_ROWS


def _filled(line: Sequence[str | None]) -> bool:
    return any((cell or "").strip(" ") for cell in line)


class _File:
    """One file's cells, as text, in columns that DuckDB names. No name from the file enters a query."""

    def __init__(self, connection: Any, location: Location, path: str) -> None:
        self.name, self._connection = location.describe(path), connection
        self._url = glob.escape(location.fs.unstrip_protocol(path) if location.remote else path)
        self._dialect = _DIALECT
        self._first_lines = self._split(self._dialect).limit(_FIRST_ROWS).fetchall()
        # DuckDB takes the separator that gives the most cells, and decimal commas can outnumber the real one.
        for separator in ";\t|":
            if any(separator in (cell or "") for row in self.first_rows[-1:] for cell in row):
                dialect = _DIALECT | {"sep": separator}
                lines = self._split(dialect).limit(_FIRST_ROWS).fetchall()
                if share_of_values(list(filter(_filled, lines))) > share_of_values(self.first_rows):
                    self._dialect, self._first_lines = dialect, lines

    @property
    def first_rows(self) -> list[Any]:
        return list(filter(_filled, self._first_lines))

    def _split(self, dialect: dict[str, Any], parallel: bool = False) -> Any:
        return self._connection.read_csv(
            self._url, **dialect, parallel=parallel, sample_size=2 * _FIRST_ROWS, hive_partitioning=False
        )

    def batches(self, heading: Heading, features: Features, keep_blank: bool) -> Iterator[tuple[np.ndarray, Any]]:
        """The features' numbers, as features × rows, and the ids, a part at a time."""
        # DuckDB's threads cannot pad lines where a quoted cell may hold a line end.
        text = any(column.dtype is None for column in heading.columns)
        table = self._split(self._dialect, not text and not any("\n" in (c or "") for r in self.first_rows for c in r))
        # A row of separators alone is blank to a spreadsheet, and to pandas a row of missing values.
        above = heading.rows
        if keep_blank:
            above = [0, *(i + 1 for i, line in enumerate(self._first_lines) if _filled(line))][above]
        else:
            tests = " ".join(f"WHEN trim({name}) <> '' THEN true" for name in table.columns)
            table = table.filter(f"CASE {tests} END")
        cells = [table.columns[heading.place(name)] for name in features.names]
        texts = [heading.as_number(name, cell) for name, cell in zip(features.names, cells, strict=True)]
        missing = ", ".join(f"'{word}'" for word in MISSING)
        # A cell that is no number becomes NaN if it says "missing", and else NULL, to be reported.
        numbers = [
            f"coalesce(try_cast({text} AS DOUBLE), "
            f"CASE WHEN lower(trim(coalesce({cell}, ''))) IN ({missing}) THEN 'nan'::DOUBLE END)"
            for text, cell in zip(texts, cells, strict=True)
        ]
        ids = [] if features.id_name is None else [table.columns[heading.place(features.id_name)]]
        query = table.project(", ".join(f"{value} AS v{i}" for i, value in enumerate(numbers + ids)))
        row, reader = -above, query.to_arrow_reader(max(1, block_rows(8 * features.width) // 4))
        for batch in reader:
            first, row = max(row, 0), row + len(batch)
            if row <= first:
                continue
            batch = batch.slice(len(batch) - (row - first))
            for name, cell, values in zip(features.names, cells, batch.columns, strict=False):
                if values.null_count:
                    reader.close()
                    bad = first + int(np.argmax(values.is_null().to_numpy(zero_copy_only=False)))
                    ((word,),) = table.project(cell).limit(1, bad + above).fetchall()
                    raise DataError(
                        f"row {bad}, column {name!r} of {self.name} holds {word!r}, which is not a number; correct it."
                    )
            yield np.array(batch.columns[: len(cells)]), batch.columns[-1] if ids else None


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    """DuckDB's messages run to a page, and recommend options of its own."""
    try:
        yield
    except (duckdb.InvalidInputException, duckdb.ConversionException, OSError) as error:
        text = str(error)
        if "when sniffing" in text:
            cause = "it has mixed line ends, or a quote that is not closed"
        elif place := re.search(r"CSV Error on Line: (\d+)", text):
            cause = f"line {place[1]}: {text.partition('Possible')[0].strip().splitlines()[-1].rstrip('.')}"
        else:
            raise
        raise DataError(
            f"cannot split {name} into cells ({cause}); correct it, or save it again as UTF-8 CSV."
        ) from None


def _check_for_totals(last: np.ndarray, sums: np.ndarray, count: int, name: str) -> None:
    """A spreadsheet's row of totals would be a far outlier, and take a centre."""
    if count > 5 and last.any() and np.allclose(sums - last, last, rtol=1e-4, atol=0):
        raise DataError(f"the last row of {name} holds the totals of the rows above it; remove it.")


def open_csv(location: Location, paths: Sequence[str], options: Options) -> Source:
    spool, parts, lengths = Spool(), [], []
    features: Features | None = None
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    with duckdb.connect(config=settings) as connection:
        if location.remote:
            connection.register_filesystem(location.fs)
        for path in paths:
            with location.reading(path), _parsing(location.describe(path)), np.errstate(all="ignore"):
                file = _File(connection, location, path)
                heading = find_heading(file.first_rows, options, file.name)
                own = choose_features(heading.columns, options, heading.head)
                own = replace(own, columns=tuple(replace(column, dtype=np.dtype(np.float64)) for column in own.columns))
                features = features or own
                if not same_names(own.names, features.names):
                    raise DataError(f"{file.name} has other columns than the first file; make the files agree.")
                sums, last, count = np.zeros(own.width), np.zeros(own.width), 0
                for columns, ids in file.batches(heading, own, options.skip_missing):
                    spooled_ids = None if ids is None else spool.append(pa.record_batch({"id": ids}).serialize())
                    parts.append((spool.append(columns.data), spooled_ids))
                    lengths.append(columns.shape[1])
                    sums, count = sums + columns.sum(axis=1, where=~np.isnan(columns)), count + lengths[-1]
                    filled = np.flatnonzero(~np.isnan(columns[0]))
                    last = columns[:, filled[-1]] if len(filled) else last
                _check_for_totals(last, sums, count, file.name)
    assert features is not None
    check_not_empty(sum(lengths), features.width)
    plan = plan_blocks([sum(lengths)], [lengths], 8 * features.width)
    firsts, load = np.searchsorted(np.cumsum([0, *lengths]), plan.edges[0]), LoadSpooled(features.width)
    source = Source(
        "CSV",
        plan,
        features.width,
        features.dtype,
        lambda block: parts[firsts[block] : firsts[block + 1]],
        load,
        shipped=True,
        opening_reads=1,
    )
    return features.describe(source, replace(load, with_ids=True))
