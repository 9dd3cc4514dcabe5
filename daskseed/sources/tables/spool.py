"""A table that can be read only from its start, kept in a temporary file as it goes by.

The file has no name, so it cannot outlive the process.
"""

import tempfile
import threading
import uuid
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from daskseed.errors import StoreError
from daskseed.sources.plan import block_rows, plan_parts
from daskseed.sources.schema import RowIds, pieces_of
from daskseed.sources.source import Loaded, Source, bytes_per_row, check_not_empty
from daskseed.sources.tables.arrow import pa
from daskseed.sources.tables.columns import Roles
from daskseed.sources.tables.filters import check_some_match


class Batch(NamedTuple):
    """Some consecutive rows of a table."""

    values: np.ndarray
    ids: dict[str, Any]
    weights: np.ndarray | None
    file: str | None = None
    rows_in_file: np.ndarray | None = None


class _Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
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
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self.spool.read(self.start, self.size)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)


@dataclass(frozen=True)
class _Part:
    values: Any
    ids: Any  # an Arrow stream of the id columns and, for a file, of the rows' places in it
    file: str | None


@dataclass(frozen=True)
class _LoadSpooled:
    width: int
    dtype: np.dtype
    id_names: tuple[str, ...] = ()

    def __call__(self, piece: Sequence[_Part], offsets: np.ndarray | None) -> Loaded:
        parts = [np.asarray(part.values).view(self.dtype).reshape(-1, self.width) for part in piece]
        return Loaded(parts[0] if len(parts) == 1 else np.concatenate(parts)).take(offsets)

    def ids(self, piece: Sequence[_Part]) -> RowIds:
        tables = [pa.ipc.open_stream(pa.py_buffer(np.asarray(part.ids))).read_all() for part in piece]
        table = pa.concat_tables(tables)
        columns = dict(zip(self.id_names, table.columns, strict=False))
        if piece[0].file is None:
            return RowIds(columns)
        files = np.repeat(np.array([part.file for part in piece], object), list(map(len, tables)))
        return RowIds(columns, files, table.columns[-1].to_numpy())


def serialized(table: Any) -> Any:
    """An Arrow table as bytes, without the rest of any buffer that it is a slice of."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return sink.getvalue()


def batch_rows(roles: Roles) -> int:
    """A length for batches at which blocks come out nearly full."""
    return max(1, block_rows(bytes_per_row(roles.dtype, roles.width)) // 4)


def spooled_source(kind: str, batches: Iterable[Batch], roles: Roles) -> Source:
    """Read all the batches once, and give a source over their copy."""
    spool = _Spool()
    step = batch_rows(roles)
    parts = []
    weights = []
    lengths = []
    for batch in batches:
        columns = [*batch.ids.values(), *([] if batch.file is None else [batch.rows_in_file])]
        ids = pa.table(columns, names=list(map(str, range(len(columns)))))
        for start in range(0, len(batch.values), step):
            values = np.ascontiguousarray(batch.values[start : start + step], roles.dtype)
            parts.append(_Part(spool.append(values.data), spool.append(serialized(ids.slice(start, step))), batch.file))
            lengths.append(len(values))
            if batch.weights is not None:
                own = np.ascontiguousarray(batch.weights[start : start + step], np.float64)
                weights.append(_Part(spool.append(own.data), None, None))
    check_some_match(sum(lengths), roles.filters)
    check_not_empty(sum(lengths), roles.width)
    plan, spans = plan_parts(lengths, bytes_per_row(roles.dtype, roles.width))

    def source_of(own: Sequence[_Part], load: _LoadSpooled) -> Source:
        return Source(kind, plan, load.width, load.dtype, load, lambda block: own[spans[block]], shipped=True)

    load = _LoadSpooled(roles.width, roles.dtype, roles.ids)
    return replace(
        source_of(parts, load),
        load_ids=load.ids if roles.ids or parts[0].file else None,
        weights=source_of(weights, _LoadSpooled(1, np.dtype(np.float64))) if weights else None,
        schema=roles.schema(pieces=pieces_of((part.file for part in parts), lengths)),
        opening_reads=1,
    )
