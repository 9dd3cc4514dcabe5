"""Numbers that were costly to parse, kept in a temporary file. It has no name, so it cannot outlive the process."""

import tempfile
import threading
import uuid
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskseed.errors import StoreError
from daskseed.sources.arrow import pa
from daskseed.sources.source import Loaded


class Spool:
    """An anonymous temporary file."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, data: Any) -> "Spooled":
        try:
            start = self._file.tell()
            size = self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise StoreError(
                f"cannot keep the table's numbers in {tempfile.gettempdir()} ({error}); point TMPDIR at a larger disk."
            ) from error
        return Spooled(self, start, size)

    def read(self, start: int, size: int) -> np.ndarray:
        data = np.empty(size, np.uint8)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(data.data)
        return data


@dataclass(frozen=True, eq=False)
class Spooled:
    """Some bytes of the spool. It pickles as the bytes themselves, so workers need not see the file."""

    spool: Spool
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
class LoadSpooled:
    width: int
    with_ids: bool = False

    def __call__(self, piece: Sequence[tuple[Any, Any]], offsets: np.ndarray | None) -> Loaded:
        parts = [np.asarray(numbers).view(np.float64).reshape(self.width, -1).T for numbers, _ in piece]
        values = np.concatenate(parts, out=np.empty((sum(map(len, parts)), self.width)))
        if not self.with_ids or piece[0][1] is None:
            return Loaded(values).take(offsets)
        schema = pa.schema({"id": pa.string()})
        return Loaded(
            values,
            ids=pa.chunked_array(
                [pa.ipc.read_record_batch(pa.py_buffer(np.asarray(ids)), schema)[0] for _, ids in piece]
            ),
        )
