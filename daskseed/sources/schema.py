"""What a source knows besides its numbers: names, ids and coordinates, and where it came from."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from daskseed.files.location import File, Location


class RowIds(NamedTuple):
    """What tells the rows of one block apart. Each array has an item for each row."""

    columns: Mapping[str, Any]  # Arrow arrays, by name
    files: Any = None
    rows_in_file: Any = None


@dataclass(frozen=True, eq=False)
class Grid:
    """The axes of a cube."""

    dims: tuple[str, ...]  # of the rows
    coordinates: Any  # an xarray.Coordinates over them
    crs: Mapping[str, Any]  # the attributes that tie a variable to its projection
    features: Any = None  # a DataArray in the shape and coordinates of one row, if one variable holds the features
    georeference: Mapping[str, Any] | None = None  # a raster's own, as rasterio takes it


class Piece(NamedTuple):
    """One of several sources or files whose rows follow one another."""

    name: str
    n_rows: int


def pieces_of(names: Iterable[str | None], lengths: Iterable[int]) -> tuple[Piece, ...]:
    """The files that hold some runs of rows."""
    totals: Counter[str | None] = Counter()
    for name, length in zip(names, lengths, strict=True):
        totals[name] += length
    return tuple(Piece(name, total) for name, total in totals.items() if name)


@dataclass(frozen=True, eq=False)
class Schema:
    """The names of a source's features and rows."""

    columns: tuple[str, ...] | None = None
    other_names: tuple[str, ...] | None = None  # numbers that a model may know them by: of bands, or pandas' own
    is_table: bool = False
    has_lost_places: bool = False  # filters have left rows out, and the others do not know where they were
    is_picked: bool = False  # the positions in `columns=` have been applied
    id_names: tuple[str, ...] = ()
    ids_are_optional: bool = False  # the user did not ask for them, so an output may leave them out
    grid: Grid | None = None
    index: Any = None  # the pandas index of rows that are in memory
    has_stored_index: bool = False  # a table's files keep the index that pandas gave its rows
    frame: Any = None  # for a Dask DataFrame: a `PartitionedFrame`
    pieces: tuple[Piece, ...] = ()
    piece_sources: tuple[Any, ...] = ()  # the `Source` of each piece, unless they are the files of one
    stored_type: Any = None  # of a table's features, which its loader turns into floats
    is_mapped: bool = False  # the rows come from a function of the user's


class Watch(Protocol):
    """Raises if the stored data is no longer what was opened. Tasks call it too, so it pickles."""

    def __call__(self, new_files_count: bool, /) -> None: ...


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a source is stored."""

    name: str = ""
    inputs: tuple[str, ...] = ()  # the files, folders and URLs that it reads, as far as they are known
    location: Location | None = None  # the first
    files: tuple[File, ...] = ()  # none for a Zarr store
    watches: tuple[Watch, ...] = ()
    is_local_path: bool = False  # tasks need only a path, so a graph holds neither values nor keys
    order_is_unclear: bool = False  # other tools would take the files in another order
    reading: Callable[[], AbstractContextManager[None]] = field(default=nullcontext)  # names the source in errors

    def beside(self, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> Location:
        """The place of an output. One in the data's own bucket has its storage options by default."""
        own = self.location
        if storage_options is None and own and own.remote and own.url.split("/")[:3] == os.fspath(path).split("/")[:3]:
            storage_options = own.options
        return Location(path, storage_options)

    def check_unchanged(self, new_files_count: bool = False) -> None:
        for watch in self.watches:
            watch(new_files_count)
