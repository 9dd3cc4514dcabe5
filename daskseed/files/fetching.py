"""A file at a URL, for a library that reads under one lock, as HDF5 does, and would make one request at a time."""

import bisect
import io
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from typing import Any

from fsspec.utils import merge_offset_ranges

from daskseed.files.location import REQUESTS_AT_ONCE, File

_MOST_RANGE_BYTES = 8 * 2**20
_READ_AHEAD_BYTES = 2**20
_PAGE_BYTES = 2**15
_MOST_PAGES = 1024
_MOST_SCOUTED_PAGES = 768


def fetch_ranges(
    file: File, starts: Sequence[int], stops: Sequence[int], most_gap: int, most_bytes: float = math.inf
) -> dict[tuple[int, int], bytes]:
    """Some ranges of bytes, with all the requests in flight at once; or none, if they would exceed `most_bytes`.

    Ranges up to `most_gap` apart are fetched as one.
    """
    ranges = merge_offset_ranges([file.path] * len(starts), list(starts), list(stops), most_gap, _MOST_RANGE_BYTES)
    if not starts or sum(ranges[2]) - sum(ranges[1]) > most_bytes:
        return {}
    fetched = file.location.fs.cat_ranges(*ranges, on_error="raise")
    if failure := next((data for data in fetched if isinstance(data, Exception)), None):
        raise failure
    return dict(zip(zip(*ranges[1:], strict=True), fetched, strict=True))


@lru_cache(maxsize=_MOST_PAGES)
def _page(file: File, token: str, number: int) -> bytes:
    """Every task reads the same headers and indexes. The token keeps one opening of the data from another."""
    return file.read(number * _PAGE_BYTES, (number + 1) * _PAGE_BYTES)


class FetchedFile(io.RawIOBase):
    """Reads from the ranges that were fetched beforehand, and else from the store."""

    def __init__(self, file: File, fetched: Mapping[tuple[int, int], bytes]) -> None:
        self._file = file
        self._parts = sorted((start, memoryview(data)) for (start, _), data in fetched.items())
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")
        filled = 0
        while filled < len(out) and len(data := self._next(len(out) - filled)):
            out[filled : filled + len(data)] = data
            filled += len(data)
            self._position += len(data)
        return filled

    @cached_property
    def _stream(self) -> Any:
        return self._file.open(block_size=_READ_AHEAD_BYTES)

    def _next(self, most: int) -> memoryview:
        position = self._position
        if before := bisect.bisect(self._parts, position, key=lambda part: part[0]):
            start, data = self._parts[before - 1]
            if position < start + len(data):
                return data[position - start :][:most]
        if most > _PAGE_BYTES:
            self._stream.seek(position)
            return memoryview(self._stream.read(most))
        number, offset = divmod(position, _PAGE_BYTES)
        return memoryview(self._read_page(number))[offset:][:most]

    def _read_page(self, number: int) -> bytes:
        return _page(self._file, self._file.location.token, number)


class ScoutedFile(FetchedFile):
    """Learns which pages a library wants next, by refusing them, so that they can be fetched together."""

    def __init__(self, file: File) -> None:
        super().__init__(file, {})
        self.is_refusing = False
        self._held: set[int] = set()
        self._refused: set[int] = set()

    def _read_page(self, number: int) -> bytes:
        if self.is_refusing and number not in self._held:
            self._refused.add(number)
            raise BlockingIOError
        self._held.add(number)
        return super()._read_page(number)

    def fetch_refused(self) -> bool:
        """Fetch the pages that were refused, while the cache has room. Returns whether there were any."""
        room = max(0, _MOST_SCOUTED_PAGES - len(self._held))
        numbers = sorted(self._refused)[:room]
        self._refused.clear()
        self._held.update(numbers)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return bool(list(pool.map(self._read_page, numbers)))
