"""AnnData stores. A CSR matrix in one is three 1-D arrays, which Zarr or h5py decodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from daskseed.errors import ArgumentError, ArgumentTypeError, DataError, StoreError
from daskseed.kernels.rows import float_type
from daskseed.sources.arrays.memory import bare_layout
from daskseed.sources.arrays.packing import Packing
from daskseed.sources.arrays.stored import StoredArray, stored_source
from daskseed.sources.names import listing
from daskseed.sources.options import Options
from daskseed.sources.plan import Region, largest_chunk
from daskseed.sources.schema import Origin, Schema
from daskseed.sources.source import Loaded, Source, check_not_empty, check_numbers
from daskseed.sources.sparse.matrices import POINTERS_AT_ONCE, plan_by_nonzeros, sparse_packing, without_no_data

Store: TypeAlias = Callable[..., StoredArray]
"""Wraps an array of the store, and optionally its packing, for reading."""

# Blocks end between rows, not between chunks, so two of them share a chunk. This bounds that waste.
_CHUNKS_PER_BLOCK = 6


@dataclass(frozen=True)
class _ReadCsr:
    data: StoredArray
    indices: StoredArray
    pointers: StoredArray
    width: int
    packing: Packing | None

    def __call__(self, region: Region, offsets: np.ndarray | None) -> Loaded:
        start = region[0].start
        stop = region[0].stop
        if offsets is not None:
            stop = start + int(offsets[-1]) + 1
            start += int(offsets[0])
            offsets = offsets - offsets[0]
        shape = (stop - start, self.width)
        pointers = _read_pointers(self.pointers, start, stop + 1)
        filled = (slice(int(pointers[0]), int(pointers[-1])),)
        pointers = pointers - pointers[0]
        if not pointers[-1]:
            return Loaded(scipy.sparse.csr_array(shape, dtype=np.float32)).take(offsets)
        data, lost_data = self.data.read(filled)
        indices, lost_indices = self.indices.read(filled)
        # Kernels trust the indices.
        if indices.min() < 0 or indices.max() >= self.width:
            raise StoreError(
                f"the sparse matrix has a column index out of range in rows {start} to {stop}; write it again."
            )
        absent = np.zeros(stop - start, bool)
        for (gap,) in lost_data + lost_indices:
            absent |= (pointers[1:] > gap.start) & (pointers[:-1] < gap.stop)
        rows = scipy.sparse.csr_array((data.astype(float_type(data.dtype), copy=False), indices, pointers), shape)
        return Loaded(without_no_data(rows, self.packing), absent).take(offsets)


def _read_pointers(array: StoredArray, start: int, stop: int) -> np.ndarray:
    pointers, gaps = array.read((slice(start, min(stop, array.shape[0])),))
    if gaps or (pointers[1:] < pointers[:-1]).any():
        raise StoreError(f"the sparse matrix's indptr is incomplete or damaged near row {start}; write it again.")
    return pointers


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _chunk_length(array: StoredArray) -> int:
    return largest_chunk(array.chunks[0]) if array.chunks else 0


def open_matrix(item: Any, name: str, options: Options, store: Store) -> Source:
    """One of AnnData's matrices."""
    if hasattr(item, "dtype"):
        layout = bare_layout(item, options)
        return stored_source("AnnData", [store(item, layout.packing)], [layout])
    encoding = _text(item.attrs.get("encoding-type"))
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
    step = max(POINTERS_AT_ONCE, _chunk_length(pointers))
    parts = (_read_pointers(pointers, start, start + step) for start in range(0, n_rows + 1, step))
    plan, counts = plan_by_nonzeros(parts, data.dtype, least=_CHUNKS_PER_BLOCK * _chunk_length(data))
    if plan.n_rows != n_rows or not counts[-1] == data.shape[0] == indices.shape[0]:
        raise StoreError(f"the data, indices and indptr of {name} disagree in length; write it again.")
    return Source(
        "AnnData CSR",
        plan,
        width,
        data.dtype,
        _ReadCsr(data, indices, pointers, width, sparse_packing(data.dtype, options)),
        origin=Origin(watches=data.watches + pointers.watches),
        nonzeros=counts[-1] / n_rows,
        remote=data.remote,
        has_gaps=data.has_gaps,
    )


def is_anndata(group: Any) -> bool:
    """anndata 0.7 marked its tables, but not the file."""
    if "encoding-type" in group.attrs:
        return _text(group.attrs["encoding-type"]) == "anndata"
    return all(name in group and "_index" in group[name].attrs for name in ("obs", "var"))


def _index(table: Any) -> Any:
    """The array that holds the names of a table's rows."""
    names = table[_text(table.attrs["_index"])]
    return names if hasattr(names, "dtype") else names["values"]


def open_anndata(root: Any, options: Options, store: Store) -> Source:
    options.allow("an AnnData store", "component")
    name = (options.component or "X").strip("/")
    if name not in root:
        names = [path for path in ("X", "raw/X") if path in root]
        names += [f"{group}/{key}" for group in ("obsm", "layers") if group in root for key in root[group]]
        raise ArgumentError(f"the AnnData store has no {name!r}; choose one of {listing(names)} with component=.")
    source = open_matrix(root[name], name, options, store)
    table = "raw/var" if name == "raw/X" else "var" if name == "X" or name.startswith("layers/") else None
    if table is None or table not in root:
        return source
    return replace(source, schema=Schema(tuple(map(_text, _index(root[table])[:].tolist()))))


def open_anndata_object(data: Any, options: Options) -> Source:
    if not hasattr(data, "obs"):
        raise ArgumentTypeError("tasks cannot share a backed AnnData matrix; pass the path of its store.")
    raise ArgumentTypeError("an AnnData object holds several matrices; pass one, such as adata.X, or its store's path.")
