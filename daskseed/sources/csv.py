"""CSV and TSV, which DuckDB splits into cells.

Text has no random access, and its length is unknown until it has been read. So the counting read
keeps the numbers in a temporary file, and no later read parses text again. The file has no name,
so it cannot outlive the process.
"""

import glob
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskseed.errors import DataError, StoreError
from daskseed.extras import require
from daskseed.kernels.rows import stack
from daskseed.sources.arrow import pa
from daskseed.sources.columns import HEAD_ROWS, Features, choose_features
from daskseed.sources.csv_cells import MISSING, Heading, find_heading
from daskseed.sources.location import Location
from daskseed.sources.plan import block_rows, plan_blocks
from daskseed.sources.source import Loaded, Options, Source, check_not_empty, same_name

duckdb = require("duckdb", "tables")


class _Spool:
    """An anonymous temporary file."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, data: Any) -> "_Spooled":
        try:
            start = self._file.tell()
            size = self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise StoreError(
                f"cannot keep the table's numbers in {tempfile.gettempdir()} ({error}); point TMPDIR at a larger disk."
            ) from error
        return _Spooled(self, start, size)

    def read(self, start: int, size: int) -> np.ndarray:
        data = np.empty(size, np.uint8)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(data.data)
        return data


@dataclass(frozen=True, eq=False)
class _Spooled:
    """Some bytes of the spool. It pickles as the bytes themselves, so workers need not see the file."""

    spool: _Spool
    start: int
    size: int

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self.spool.read(self.start, self.size)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)


@dataclass(frozen=True)
class _LoadSpooled:
    width: int
    with_ids: bool = False

    def __call__(self, piece: Sequence[tuple[Any, Any]], offsets: np.ndarray | None) -> Loaded:
        values = stack([np.asarray(numbers).view(np.float64).reshape(-1, self.width) for numbers, _ in piece])
        if not self.with_ids or piece[0][1] is None:
            return Loaded(values).take(offsets)
        schema = pa.schema({"id": pa.string()})
        return Loaded(
            values,
            ids=pa.chunked_array(
                [pa.ipc.read_record_batch(pa.py_buffer(np.asarray(ids)), schema)[0] for _, ids in piece]
            ),
        )


class _File:
    """One file's cells, as text, in columns that DuckDB names. No name from the file enters a query."""

    def __init__(self, connection: Any, location: Location, path: str) -> None:
        self.name = location.describe(path)
        url = location.fs.unstrip_protocol(path) if location.remote else path
        self._cells = connection.read_csv(
            glob.escape(url), header=False, all_varchar=True, comment="", hive_partitioning=False
        )
        self._names = self._cells.columns
        # Spreadsheets save a blank row as separators alone.
        self._cells = self._cells.filter(" OR ".join(f"trim({name}) <> ''" for name in self._names))
        skipped = connection.execute(
            "SELECT SkipRows FROM sniff_csv(?, header=false, all_varchar=true, comment='')", [glob.escape(url)]
        )
        self._skipped = skipped.fetchall()[0][0]

    def heading(self, options: Options) -> Heading:
        heading = find_heading(self._cells.limit(10 * HEAD_ROWS).fetchall(), options, self.name)
        if self._skipped and not heading.rows:
            with_header = "give every line the same number, or put a header above the data"
            raise DataError(
                f"line {self._skipped + 1} of {self.name} has another number of cells than those above; {with_header}."
            )
        return heading

    def batches(self, heading: Heading, features: Features) -> Iterator[tuple[np.ndarray, Any]]:
        """The features' numbers, and the ids, a part at a time."""
        cells = [self._names[heading.place(name)] for name in features.names]
        texts = [heading.as_number(name, cell) for name, cell in zip(features.names, cells, strict=True)]
        missing = ", ".join(f"'{word}'" for word in MISSING)
        # A cell that is no number becomes NaN if it says "missing", and else NULL, to be reported.
        numbers = [
            f"coalesce(try_cast({text} AS DOUBLE), "
            f"CASE WHEN lower(trim(coalesce({cell}, ''))) IN ({missing}) THEN 'nan'::DOUBLE END)"
            for text, cell in zip(texts, cells, strict=True)
        ]
        ids = [] if features.id_name is None else [self._names[heading.place(features.id_name)]]
        query = self._cells.project(", ".join(f"{value} AS v{i}" for i, value in enumerate(numbers + ids)))
        row = -heading.rows
        for batch in query.to_arrow_reader(max(1, block_rows(8 * features.width) // 4)):
            first, row = max(row, 0), row + len(batch)
            if row <= first:
                continue
            batch = batch.slice(len(batch) - (row - first))
            for name, cell, values in zip(features.names, cells, batch.columns, strict=False):
                if values.null_count:
                    bad = first + int(np.argmax(values.is_null().to_numpy(zero_copy_only=False)))
                    ((text,),) = self._cells.project(cell).limit(1, bad + heading.rows).fetchall()
                    raise DataError(
                        f"row {bad}, column {name!r} of {self.name} holds {text!r}, which is not a number; correct it."
                    )
            yield (
                np.column_stack([values.to_numpy() for values in batch.columns[: len(cells)]]),
                batch.columns[-1] if ids else None,
            )


def open_csv(location: Location, paths: Sequence[str], options: Options) -> Source:
    spool, parts, lengths = _Spool(), [], []
    features: Features | None = None
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    with duckdb.connect(config=settings) as connection:
        if location.remote:
            connection.register_filesystem(location.fs)
        for path in paths:
            with location.reading(path):
                file = _File(connection, location, path)
                heading = file.heading(options)
                own = choose_features(heading.columns, options, heading.head)
                own = replace(own, columns=tuple(replace(column, dtype=np.dtype(np.float64)) for column in own.columns))
                features = features or own
                if len(own.names) != len(features.names) or not all(map(same_name, own.names, features.names)):
                    raise DataError(f"{file.name} has other columns than the first file; make the files agree.")
                for numbers, ids in file.batches(heading, own):
                    spooled_ids = None if ids is None else spool.append(pa.record_batch({"id": ids}).serialize())
                    parts.append((spool.append(numbers.data), spooled_ids))
                    lengths.append(len(numbers))
    assert features is not None
    check_not_empty(sum(lengths), features.width)
    plan = plan_blocks([sum(lengths)], [lengths], 8 * features.width)
    firsts, load = np.searchsorted(np.cumsum([0, *lengths]), plan.edges[0]), _LoadSpooled(features.width)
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
