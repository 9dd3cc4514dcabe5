"""Reading regions of a Zarr array, without mistaking an absent or damaged chunk for data."""

import json
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest
from zarr.storage import FsspecStore, LocalStore, StorePath, WrapperStore, ZipStore

from daskseed.errors import DaskseedError, StoreError
from daskseed.files.location import Location
from daskseed.kernels import buffers
from daskseed.sources.arrays.packing import PACKING_NAMES
from daskseed.sources.arrays.stored import ABSENT_ADVICE, StoredArray, absent_error
from daskseed.sources.listing import changed
from daskseed.sources.plan import Region, cells, extents, largest_chunk, within

_CODECS = {
    "zstd": numcodecs.Zstd,
    "blosc": numcodecs.Blosc,
    "gzip": numcodecs.GZip,
    "crc32c": lambda: numcodecs.CRC32C(location="end"),
}
_UNWRITTEN = b"daskseed"


def _decode(data: Any, codecs: Sequence[Any], size: int) -> Any:
    """Undo the codecs, into NumPy's memory where that pays: it asks for huge pages, and `bytes` does not."""
    for codec in reversed(codecs[1:]):
        data = codec.decode(data)
    if not codecs:
        return data
    if size >= 2**20 and isinstance(codecs[0], numcodecs.Zstd | numcodecs.Blosc):
        out = buffers.empty(size, np.uint8)
        # The codecs do not complain if they fill only a part of `out`.
        end = out[-len(_UNWRITTEN) :]
        end[:] = list(_UNWRITTEN)
        codecs[0].decode(data, out=out)
        if end.tobytes() != _UNWRITTEN:
            return out
    return codecs[0].decode(data)


def zip_path(store: Any) -> str | None:
    """The file of a ZipStore. A wrapper tells what it wraps only in its text."""
    _, found, path = str(store).partition("zip://")
    return os.path.abspath(path) if found and isinstance(store, ZipStore | WrapperStore) else None


class _NotingStore(WrapperStore[Any]):
    """Notes which keys are absent: Zarr itself puts the fill value there, and says nothing."""

    def __init__(self, store: Any, owner: "ZarrArray") -> None:
        super().__init__(store)
        self.inner = store
        self.owner = owner
        self.absent: set[str] = set()

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        with self.owner.reading(key):
            return self._note(key, byte_range, await self.inner.get(key, prototype, byte_range))

    def get_sync(self, key: str, **options: Any) -> Any:
        """Zarr calls this instead of `get` under its synchronous codec pipeline."""
        with self.owner.reading(key):
            return self._note(key, options.get("byte_range"), self.inner.get_sync(key, **options))

    def _note(self, key: str, byte_range: Any, value: Any) -> Any:
        if value is None:
            self.absent.add(key)
        else:
            self.owner.check_length(key, value.as_numpy_array(), byte_range)
        return value


def _chunk_sizes(array: Any) -> tuple[Any, Any]:
    """The chunks and the shards. From Zarr 3.2 on they may be uneven, and then `chunks` raises."""
    try:
        return array.chunks, array.shards
    except NotImplementedError:
        is_sharded = array.read_chunk_sizes != array.write_chunk_sizes
        return array.read_chunk_sizes, array.write_chunk_sizes if is_sharded else None


class ZarrArray(StoredArray):
    """A Zarr array. `absent` is "raise", "fill" or "skip", and `advice` is the remedy when it raises."""

    def __init__(self, array: zarr.Array, location: Location, absent: str, advice: str = ABSENT_ADVICE) -> None:
        self.shape = array.shape
        self.dtype = array.dtype
        self.chunks, self.shards = _chunk_sizes(array)
        self.remote = location.remote
        self.has_gaps = absent == "skip"
        self._location = location
        self._absent = absent
        self._advice = advice
        self._path = array.path
        self._metadata: Any = array.metadata
        self._fill = array.fill_value or 0
        self._store: Any = array.store
        self._zip = zip_path(array.store)
        self._unit: Any = self.shards or self.chunks
        codecs: Sequence[Any] = array.compressors
        names = [codec.codec_id if array.metadata.zarr_format == 2 else codec.to_dict()["name"] for codec in codecs]
        self._ends_in_blosc = self.shards is None and names[-1:] == ["blosc"]
        self._index_first = self.shards is not None and "'start'" in repr(self._metadata.to_dict().get("codecs"))
        self._codecs: Sequence[Any] | None = None
        self._visible = False
        if type(array.store) is LocalStore:
            self._store = LocalStore(Path(array.store.root).absolute(), read_only=True)
            self._plan_direct_reads(array, names)
        self.read_copies += self._codecs is None  # Zarr itself decodes each chunk, and then copies it

    @property
    def watches(self) -> tuple[Any, ...]:  # type: ignore[override]
        return (self._check_metadata,)

    def _check_metadata(self, new_files_count: bool) -> None:
        """Each read fetches the chunks afresh, so only the metadata can be out of date."""
        store = self._open_store()
        if isinstance(store, FsspecStore):
            store.fs.invalidate_cache()  # a listing that it remembers would hide chunks that are there
        with self._location.reading():
            # Mode "r" would copy the store to make it read-only, which not every store can do.
            mode = "r" if store.read_only else "r+"
            now = zarr.open_array(store, path=self._path, mode=mode, zarr_format=self._metadata.zarr_format).metadata
        if _layout_of(now) != _layout_of(self._metadata):
            raise changed(self._location.name)

    def reading(self, key: str) -> AbstractContextManager[None]:
        return self._location.reading(f"{self._location.name.rstrip('/')}/{key}")

    def _plan_direct_reads(self, array: zarr.Array, names: list[str]) -> None:
        """Local files with common codecs go straight to numcodecs, in the task's own thread.

        Zarr's event loop, and its copy of every chunk, would double the time of a read.
        """
        if self.shards or array.filters or not all(isinstance(size, int) for size in self._unit):
            return
        if array.metadata.zarr_format == 2:
            self._codecs = array.compressors
            self._stored_type = array.dtype
            self._order = array.order
            return
        serializer: Any = array.serializer.to_dict() if array.serializer else {}
        if serializer.get("name") == "bytes" and all(name in _CODECS for name in names):
            big = serializer.get("configuration", {}).get("endian") == "big"
            self._codecs = [_CODECS[name]() for name in names]
            self._stored_type = array.dtype.newbyteorder(">" if big else "<")
            self._order = "C"

    def __getstate__(self) -> dict[str, Any]:
        # A ZipStore is unpickled in the mode that it was opened in, and "w" would empty the archive.
        return {**vars(self), "_visible": False, "_store": None if self._zip else self._store}

    def _open_store(self) -> Any:
        if self._store is None and self._zip:
            if os.path.exists(self._zip) and not zipfile.is_zipfile(self._zip):
                raise StoreError(f"{self._zip} is still being written; close its ZipStore, and open it to read.")
            with self._location.reading():
                self._store = zarr.open_array(ZipStore(self._zip, mode="r"), path=self._path, mode="r").store
        return self._store

    def read(self, region: Region) -> tuple[np.ndarray, list[Region]]:
        values, absent = (
            self._read_with_zarr(region) if self._codecs is None else self._read_files(region, self._codecs)
        )
        if absent:
            self._accept_absent(min(absent))
        gaps = [within(part, region) for key, part, _ in self._cells(region) if key in absent] if self.has_gaps else []
        return values, gaps

    def _cells(self, region: Region) -> Iterator[tuple[str, Region, Region]]:
        """For each stored object in the region: its key, the part that is wanted, and all that it covers."""
        for place, wanted, cover in cells(region, self._unit):
            yield f"{self._path}/{self._metadata.encode_chunk_key(place)}".lstrip("/"), wanted, cover

    def _read_files(self, region: Region, codecs: Sequence[Any]) -> tuple[np.ndarray, set[str]]:
        out = buffers.empty(extents(region), self.dtype)
        absent = set()
        for key, wanted, cover in self._cells(region):
            data = self._read_file(key)
            if data is None:
                out[within(wanted, region)] = self._fill
                absent.add(key)
                continue
            self.check_length(key, data)
            try:
                data = _decode(data, codecs, math.prod(self._unit) * self.dtype.itemsize)
                chunk = np.frombuffer(data, self._stored_type).reshape(self._unit, order=self._order)
            except MemoryError:
                raise
            except Exception as error:
                raise self._damaged(key, error) from error
            if wanted == region:
                return chunk[within(wanted, cover)], absent
            out[within(wanted, region)] = chunk[within(wanted, cover)]
        return out, absent

    def _read_file(self, key: str) -> Any:
        with self.reading(key):
            try:
                with open(f"{self._store.root}/{key}", "rb") as file:
                    data = buffers.empty(os.fstat(file.fileno()).st_size, np.uint8)
                    return data[: file.readinto(data.data)]
            except FileNotFoundError:
                return None

    def _read_with_zarr(self, region: Region) -> tuple[np.ndarray, set[str]]:
        noting = _NotingStore(self._open_store(), self)
        array: Any = zarr.Array(zarr.AsyncArray(self._metadata, StorePath(noting, self._path)))
        try:
            return np.asarray(array[region]), noting.absent
        except (DaskseedError, MemoryError):
            raise
        except Exception as error:
            # Zarr does not say which chunk failed, so try them one at a time.
            keyed = list(self._cells(region))
            if len(keyed) == 1:
                raise self._damaged(keyed[0][0], error) from None
            for _, wanted, _ in keyed:
                self._read_with_zarr(wanted)
            with self._location.reading():
                raise

    def check_length(self, key: str, data: Any, byte_range: Any = None) -> None:
        """Catch the truncations that Zarr and Blosc would read without an error."""
        wanted = 1
        if isinstance(byte_range, RangeByteRequest):
            wanted = byte_range.end - byte_range.start
        elif self._ends_in_blosc:
            wanted = int.from_bytes(bytes(data[12:16]), "little")  # a Blosc frame holds its length here
        elif self._index_first and byte_range is None:
            wanted = self._shard_length(data)
        if len(data) < max(wanted, 1):
            raise self._damaged(key, "it is empty or cut short")

    def _shard_length(self, shard: np.ndarray) -> int:
        """Where a shard's last chunk ends, by the offset and length that its index holds for each."""
        assert self.shards is not None
        assert self.chunks is not None
        size = 16 * math.prod(map(largest_chunk, self.shards)) // math.prod(map(largest_chunk, self.chunks))
        if len(shard) < size or not all(isinstance(length, int) for length in self.shards):
            return 1
        index = np.frombuffer(shard[:size].tobytes(), "<i8").reshape(-1, 2)  # an absent chunk has -1 for both
        return int(index.sum(axis=1).max())

    def _damaged(self, key: str, cause: object) -> StoreError:
        return StoreError(
            f"chunk {key} of {self._location.name} is damaged ({self._location.scrub(str(cause))}); "
            "copy or write it again."
        )

    def _accept_absent(self, key: str) -> None:
        if not self._visible:
            self._check_metadata(False)  # a worker without the store would find every chunk absent
            self._visible = True
        if self._absent == "raise":
            raise absent_error(f"chunk {key}", self._location.name, self._fill, self._advice)


def _layout_of(metadata: Any) -> str:
    """All of an array's metadata, but for the attributes that change no value."""
    packing = {name: value for name, value in sorted(metadata.attributes.items()) if name.lower() in PACKING_NAMES}
    return json.dumps(replace(metadata, attributes=packing).to_dict(), sort_keys=True, default=str)
