"""Test data, and stores that count what is read from them."""

import os
import signal
import sys
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import zarr
from zarr.storage import LocalStore, WrapperStore

METADATA = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")

LAYOUTS = {
    "rows": {"chunks": (500, 6)},
    "column-split": {"chunks": (700, 2)},
    "ragged": {"chunks": (1777, 4)},
    "tiny": {"chunks": (20, 6)},
    "one chunk": {"chunks": (4000, 6)},
    "sharded": {"chunks": (100, 3), "shards": (500, 6)},
    "uncompressed": {"chunks": (500, 6), "compressors": None},
    "checksum": {"chunks": (500, 6), "compressors": [zarr.codecs.GzipCodec(), zarr.codecs.Crc32cCodec()]},
    "transposed": {"chunks": (500, 4), "filters": [zarr.codecs.TransposeCodec(order=(1, 0))]},
    "big-endian": {"chunks": (500, 6), "serializer": zarr.codecs.BytesCodec(endian="big")},
    "version 2": {"chunks": (500, 4), "zarr_format": 2},
    "version 2, big-endian, Fortran": {"chunks": (600, 4), "zarr_format": 2, "order": "F", "dtype": ">f8"},
}


def blobs(n=4000, d=6, groups=8, seed=0, spread=10.0):
    rng = np.random.default_rng(seed)
    return spread * rng.standard_normal((groups, d))[rng.integers(groups, size=n)] + rng.standard_normal((n, d))


def write_zarr(path, X, **options):
    options.setdefault("dtype", X.dtype)
    zarr.create_array(path, shape=X.shape, **options)[...] = X
    return path


class CountingStore(WrapperStore):
    """Counts the requests for each chunk, or for each range of a shard."""

    def __init__(self, store):
        super().__init__(store)
        self.counts = Counter()

    async def get(self, key, prototype, byte_range=None):
        if not key.endswith(METADATA):
            self.counts[key, repr(byte_range)] += 1
        return await super().get(key, prototype, byte_range)


class TrapStore(WrapperStore):
    """The first process that asks for one chunk dies, or waits to be released. A file says whether it has."""

    def __init__(self, path, key, flag, action):
        super().__init__(LocalStore(path, read_only=True))
        self.key, self.flag, self.sprung, self.action = key, flag, flag.with_suffix(".sprung"), action
        flag.touch()

    async def get(self, key, prototype, byte_range=None):
        if key == self.key and self.flag.exists():
            self.flag.rename(self.sprung)
            if self.action == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            while self.sprung.exists():
                time.sleep(0.02)
        return await super().get(key, prototype, byte_range)

    def until_sprung(self):
        while not self.sprung.exists():
            time.sleep(0.02)

    def release(self):
        self.sprung.unlink()


def counted(path):
    """An array whose reads are counted, and the counts."""
    store = CountingStore(LocalStore(path, read_only=True))
    return zarr.open_array(store, mode="r"), store.counts


_watchers = []


def _audit(event, arguments):
    if event == "open":
        for folder, counts in _watchers:
            path = str(arguments[0])
            if path.startswith(folder) and not path.endswith(METADATA):
                counts[path.removeprefix(folder)] += 1


sys.addaudithook(_audit)


@contextmanager
def opened_files(folder):
    """Count how often this process opens each chunk file below a folder."""
    _watchers.append((f"{folder}/", Counter()))
    try:
        yield _watchers[-1][1]
    finally:
        _watchers.pop()
