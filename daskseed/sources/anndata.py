"""AnnData stores. A CSR matrix in one is three 1-D arrays, which Zarr or h5py decodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from daskseed.errors import ArgumentError, DataError, StoreError
from daskseed.kernels.rows import float_type
from daskseed.sources.arrays import StoredArray, plain_layout, stored_source
from daskseed.sources.plan import Region
from daskseed.sources.source import Loaded, Options, Source, check_not_empty, check_numbers, listing
from daskseed.sources.sparse import POINTERS_AT_ONCE, plan_by_nonzeros

# Blocks end between rows, not between chunks, so two of them share a chunk. This bounds that waste.
_CHUNKS_PER_BLOCK = 6


@dataclass(frozen=True)
class _ReadCsr:
    data: StoredArray
    indices: StoredArray
    pointers: StoredArray
    width: int

    def __call__(self, region: Region, offsets: np.ndarray | None) -> Loaded:
        start, stop = region[0].start, region[0].stop
        if offsets is not None:
            start, stop, offsets = start + int(offsets[0]), start + int(offsets[-1]) + 1, offsets - offsets[0]
        pointers = _read_pointers(self.pointers, start, stop + 1)
        filled, pointers = (slice(int(pointers[0]), int(pointers[-1])),), pointers - pointers[0]
        if not pointers[-1]:
            return Loaded(scipy.sparse.csr_array((stop - start, self.width), dtype=np.float32)).take(offsets)
        (data, lost_data), (indices, lost_indices) = self.data.read(filled), self.indices.read(filled)
        # Kernels trust the indices.
        if indices.min() < 0 or indices.max() >= self.width:
            raise StoreError(
                f"the sparse matrix has a column index out of range in rows {start} to {stop}; write it again."
            )
        absent = np.zeros(stop - start, bool)
        for (gap,) in lost_data + lost_indices:
            absent |= (pointers[1:] > gap.start) & (pointers[:-1] < gap.stop)
        values = data.astype(float_type(data.dtype), copy=False)
        return Loaded(scipy.sparse.csr_array((values, indices, pointers), (stop - start, self.width)), absent).take(
            offsets
        )


def _read_pointers(array: StoredArray, start: int, stop: int) -> np.ndarray:
    pointers, gaps = array.read((slice(start, min(stop, array.shape[0])),))
    if gaps or (pointers[1:] < pointers[:-1]).any():
        raise StoreError(f"the sparse matrix's indptr is incomplete or damaged near row {start}; write it again.")
    return pointers


def open_matrix(item: Any, name: str, store: Callable[[Any], StoredArray]) -> Source:
    """One of AnnData's matrices. `store` wraps an array of the store for reading."""
    if hasattr(item, "dtype"):
        return stored_source("AnnData", [store(item)], [plain_layout(item.shape, item.dtype, None)])
    encoding = item.attrs.get("encoding-type")
    if encoding == "csc_matrix":
        raise DataError(
            f"{name} is stored as CSC, by columns, and cannot be read by rows; write it again after .tocsr()."
        )
    if encoding != "csr_matrix":
        raise DataError(f"{name} is of type {encoding!r}, not a matrix; choose another with component=.")
    n_rows, width = map(int, item.attrs["shape"])
    check_not_empty(n_rows, width)
    check_numbers(item["data"].dtype, name)
    data, indices, pointers = (store(item[part]) for part in ("data", "indices", "indptr"))
    step = max(POINTERS_AT_ONCE, *pointers.chunks or (0,))
    parts = (_read_pointers(pointers, start, start + step) for start in range(0, n_rows + 1, step))
    plan, counts = plan_by_nonzeros(parts, data.dtype, least=_CHUNKS_PER_BLOCK * (data.chunks or (0,))[0])
    if plan.n_rows != n_rows or not counts[-1] == data.shape[0] == indices.shape[0]:
        raise StoreError(f"the data, indices and indptr of {name} disagree in length; write it again.")
    return Source(
        "AnnData CSR",
        plan,
        width,
        data.dtype,
        plan.region,
        _ReadCsr(data, indices, pointers, width),
        nonzeros=counts[-1] / n_rows,
        remote=data.remote,
        has_gaps=data.has_gaps,
    )


def open_anndata(root: Any, options: Options, store: Callable[[Any], StoredArray]) -> Source:
    options.allow("an AnnData store", "component")
    name = (options.component or "X").strip("/")
    if name not in root:
        names = [path for path in ("X", "raw/X") if path in root]
        names += [f"{group}/{key}" for group in ("obsm", "layers") if group in root for key in root[group]]
        raise ArgumentError(f"the AnnData store has no {name!r}; choose one of {listing(names)} with component=.")
    source = open_matrix(root[name], name, store)
    table = "raw/var" if name == "raw/X" else "var" if name == "X" or name.startswith("layers/") else None
    if table and table in root:
        genes = root[table][root[table].attrs["_index"]]
        labels = (genes if hasattr(genes, "dtype") else genes["values"])[:].tolist()
        source.columns = tuple(label.decode() if isinstance(label, bytes) else str(label) for label in labels)
    return source
