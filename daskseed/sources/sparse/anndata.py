"""AnnData stores. A CSR matrix in one is three 1-D arrays, which Zarr or h5py decodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from dask.task_spec import List

from daskseed.errors import ArgumentError, ArgumentTypeError, DataError, StoreError
from daskseed.extras import require
from daskseed.kernels.rows import float_type
from daskseed.sources.arrays.layout import value_layout
from daskseed.sources.arrays.memory import bare_layout
from daskseed.sources.arrays.packing import Packing, packing_of
from daskseed.sources.arrays.stored import StoredArray, stored_source
from daskseed.sources.formats import is_a
from daskseed.sources.names import listing, positions
from daskseed.sources.options import Options
from daskseed.sources.plan import Region, largest_chunk
from daskseed.sources.schema import Origin, RowIds, Schema
from daskseed.sources.selection import select_features
from daskseed.sources.source import Loaded, Loader, Opened, Source, check_not_empty, check_numbers, then
from daskseed.sources.sparse.matrices import POINTERS_AT_ONCE, plan_by_nonzeros, sparse_packing, without_no_data

Store: TypeAlias = Callable[..., StoredArray]
"""Wraps an array of the store, and optionally its packing, for reading."""

# Blocks end between rows, not between chunks, so two of them share a chunk. This bounds that waste.
_CHUNKS_PER_BLOCK = 6
_GROUPS = ("obsm", "layers")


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
    if encoding == "dataframe":
        return _open_frame(item, name, options, store)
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


def _open_frame(frame: Any, name: str, options: Options, store: Store) -> Source:
    columns = tuple(map(_text, frame.attrs["column-order"]))
    for column in columns:
        check_numbers(getattr(frame[column], "dtype", np.dtype(object)), f"column {column!r} of {name}")
    check_not_empty(1, len(columns))
    types = [frame[column].dtype for column in columns]
    layouts = [replace(value_layout(1, dtype), packing=packing_of({}, dtype, options.nodata)) for dtype in types]
    arrays = [store(frame[column], layout.packing) for column, layout in zip(columns, layouts, strict=True)]
    source = stored_source("AnnData", arrays, layouts)
    return replace(source, schema=Schema(columns))


def is_anndata(group: Any) -> bool:
    """anndata 0.7 marked its tables, but not the file."""
    if "encoding-type" in group.attrs:
        return _text(group.attrs["encoding-type"]) == "anndata"
    return all(name in group and "_index" in group[name].attrs for name in ("obs", "var"))


def _index(table: Any) -> Any:
    """The array that holds the names of a table's rows."""
    names = table[_text(table.attrs["_index"])]
    return names if hasattr(names, "dtype") else names["values"]


@dataclass(frozen=True)
class _StoredNames:
    column: str
    names: StoredArray

    def __call__(self, region: Region) -> RowIds:
        names = list(map(_text, self.names.read(region[:1])[0].tolist()))
        return RowIds({self.column: require("pyarrow", "tables").array(names)})


def _cell_column(index_name: Any) -> str:
    return "cell" if index_name in (None, "_index") else _text(index_name)


def _gene_table(component: str) -> str | None:
    return "raw/var" if component == "raw/X" else "var" if component == "X" or component.startswith("layers/") else None


def _no_component(name: str, names: Sequence[str]) -> ArgumentError:
    return ArgumentError(f"the AnnData has no {name!r}; choose one of {listing(names)} with component=.")


def _with_genes(source: Source, genes: Sequence[str] | None, options: Options) -> Source:
    """The source with its genes' names, and only those that `columns` picks."""
    source = replace(source, schema=replace(source.schema, columns=None if genes is None else tuple(genes)))
    wanted = options.by_names(genes or ()).columns
    if wanted is None or "columns" in options.remembered:
        return source
    if genes is None:
        raise ArgumentError(f"component={options.component!r} has no genes for columns= to pick; use X or a layer.")
    places = positions(wanted, genes)
    if unknown := [name for name, place in zip(wanted, places, strict=True) if place is None]:
        raise ArgumentError(
            f"columns= names {listing(unknown)}, which the AnnData lacks or has twice; its genes are {listing(genes)}."
        )
    return select_features(source, [place for place in places if place is not None])


def open_anndata(root: Any, options: Options, store: Store) -> Source:
    options.allow("an AnnData store", "component", "columns")
    name = (options.component or "X").strip("/")
    if name not in root:
        names = [path for path in ("X", "raw/X") if path in root]
        raise _no_component(
            name, names + [f"{group}/{key}" for group in _GROUPS if group in root for key in root[group]]
        )
    source = open_matrix(root[name], name, options, store)
    own_columns = source.schema.columns
    if "obs" in root and _index(root["obs"]).shape == (source.n_rows,):
        cells = _StoredNames(_cell_column(root["obs"].attrs["_index"]), store(_index(root["obs"])))
        source = replace(source, load_ids=cells, schema=Schema(id_names=(cells.column,), ids_are_optional=True))
    table = _gene_table(name)
    genes = own_columns if table is None or table not in root else list(map(_text, _index(root[table])[:].tolist()))
    return _with_genes(source, genes, options)


@dataclass(frozen=True)
class _WithNames:
    """A piece is the matrix's own, and the names of its cells."""

    load: Loader
    column: str

    def __call__(self, piece: tuple[Any, Any], offsets: np.ndarray | None) -> Loaded:
        return self.load(piece[0], offsets)

    def ids(self, piece: tuple[Any, Any]) -> RowIds:
        return RowIds({self.column: require("pyarrow", "tables").array(list(map(str, piece[1])))})


def open_anndata_object(data: Any, options: Options) -> Opened:
    from daskseed.sources.opening import open_source

    if not hasattr(data, "obs"):
        raise ArgumentTypeError(
            "tasks cannot share a backed AnnData matrix; pass the AnnData, or the path of its store."
        )
    options.allow("an AnnData object", "component", "columns", "weight")
    matrices = {f"{group}/{key}": getattr(data, group) for group in _GROUPS for key in getattr(data, group) if key}
    holders = {"X": data, "raw/X": data.raw}
    name = (options.component or "X").strip("/")
    if name in matrices:
        matrix = matrices[name][name.partition("/")[2]]
    elif data.isbacked and name in holders and data.is_view:
        raise ArgumentTypeError("a view of a backed AnnData cannot be read in blocks; call .to_memory() on it.")
    elif (matrix := getattr(holders.get(name), "X", None)) is None:
        raise _no_component(
            name,
            [key for key, holder in holders.items() if holder is not None and holder.X is not None] + list(matrices),
        )
    matrix = matrix.to_memory() if is_a(matrix, "anndata.experimental.backed:Dataset2D") else matrix
    plain = Options(nodata=options.nodata, absent_chunks=options.absent_chunks)
    if data.isbacked and name in holders:
        opened = open_source(data.filename, replace(plain, component=name))
    else:
        opened = open_source(matrix.to_numpy() if hasattr(matrix, "to_numpy") else matrix, plain)
    table = _gene_table(name)
    own = getattr(matrix, "columns", None) if table is None else (data.raw if table == "raw/var" else data).var_names
    genes = None if own is None else list(map(str, own))
    weights = None
    if options.is_asked("weight", list(map(str, data.obs.columns))):
        if options.weight not in data.obs.columns:
            raise ArgumentError(
                f"obs has no column {options.weight!r}; give weight= one of {listing(list(data.obs.columns))}."
            )
        weights = data.obs[options.weight].to_numpy()
    cells = data.obs_names
    return then(
        opened, lambda source: _with_genes(replace(_with_cells(source, cells), weights=weights), genes, options)
    )


def _with_cells(source: Source, names: Any) -> Source:
    load = _WithNames(source.load, _cell_column(names.name))

    def piece(block: int) -> Any:
        parts = (source.piece_of(block), names[source.plan.region(block)[0]])
        return List(*parts) if source.graph else parts

    schema = Schema(id_names=(load.column,), ids_are_optional=True)
    return replace(source, kind="AnnData", load=load, piece=piece, load_ids=load.ids, schema=schema)
