"""What a source knows besides its numbers: names, ids and coordinates, and where it came from."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol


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


@dataclass(frozen=True, eq=False)
class Schema:
    """The names of a source's features and rows."""

    columns: tuple[str, ...] | None = None
    other_names: tuple[str, ...] | None = (
        None  # numbers that a model may know the features by: of bands, or pandas' own
    )
    is_table: bool = False
    id_names: tuple[str, ...] = ()
    grid: Grid | None = None
    index: Any = None  # the pandas index of rows that are in memory
    has_stored_index: bool = False  # a table's files keep the index that pandas gave its rows
    frame: Any = None  # for a Dask DataFrame: a `PartitionedFrame`


class Watch(Protocol):
    """Raises if the stored data is no longer what was opened. Tasks call it too, so it pickles."""

    def __call__(self, new_files_count: bool, /) -> None: ...


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a source is stored."""

    name: str = ""
    inputs: tuple[str, ...] = ()  # the local files and folders that it reads, as far as they are known
    watches: tuple[Watch, ...] = ()
    is_local_path: bool = False  # tasks need only a path, so a graph holds neither values nor keys
    order_is_unclear: bool = False  # other tools would take the files in another order
    reading: Callable[[], AbstractContextManager[None]] = field(default=nullcontext)  # names the source in errors

    def check_unchanged(self, new_files_count: bool = False) -> None:
        for watch in self.watches:
            watch(new_files_count)
