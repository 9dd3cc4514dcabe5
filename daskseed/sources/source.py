"""The one type that every format becomes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from daskseed.errors import ArgumentError, ArgumentTypeError, DataError
from daskseed.kernels.rows import float_type
from daskseed.sources.plan import Plan


class Loaded(NamedTuple):
    """A block's stored values, as rows × features."""

    values: Any
    absent: np.ndarray | None = None  # the rows to leave out because their chunk is absent
    ids: Any = None  # a table's id column, as an Arrow array, where a whole block is loaded for its labels

    def take(self, offsets: np.ndarray | None) -> "Loaded":
        if offsets is None:
            return self
        return Loaded(self.values[offsets], None if self.absent is None else self.absent[offsets])


class Loader(Protocol):
    """Runs in a task, so it pickles, and is small."""

    def __call__(self, piece: Any, offsets: np.ndarray | None, /) -> Loaded:
        """Load a block, or only the rows at these sorted offsets within it."""


@dataclass(frozen=True)
class Options:
    """What `read` was told about where the rows are."""

    component: str | None = None
    columns: tuple[str, ...] | None = None
    id: str | None = None
    feature_dim: str | int | None = None
    absent_chunks: str = "raise"
    skip_missing: bool = False
    await_workers: Callable[[], None] = lambda: None  # to be called before opening computes anything

    def allow(self, kind: str, *names: str) -> None:
        """Refuse the options that mean nothing for this kind of data, rather than ignore them."""
        for name in ("component", "columns", "id", "feature_dim"):
            if name not in names and getattr(self, name) is not None:
                raise ArgumentError(f"{name}={getattr(self, name)!r} does not apply to {kind}; leave it out.")


@dataclass(eq=False)
class Source:
    """Rows in blocks.

    ``piece(block)`` runs on the driver and gives what `load` needs for a block: an address, a view
    of memory, or references into `graph`.
    """

    kind: str
    plan: Plan
    width: int
    stored_type: np.dtype
    piece: Callable[[int], Any]
    load: Loader
    graph: Mapping[Any, Any] = field(default_factory=dict)
    name: str = ""
    inputs: tuple[str, ...] = ()  # the local files and folders that it reads, as far as they are known
    local_path: bool = False  # tasks need nothing but a local path, so a graph holds neither values nor keys
    columns: tuple[str, ...] | None = None
    nonzeros: float | None = None  # in an average row, for sparse data
    shipped: bool = False  # pieces carry their values from the driver to the task
    in_memory: bool = False
    take: Callable[[np.ndarray], Any] | None = None  # fetches any rows cheaply on the driver
    remote: bool = False
    declares_missing: bool = False
    has_gaps: bool = False  # `load` may leave rows out
    opening_reads: int = 0  # the reads that it took to learn the length
    id_name: str | None = None
    load_with_ids: Loader | None = None
    is_table: bool = False
    coordinates: Any = None  # for a cube: an xarray.Coordinates over the row axes
    dims: tuple[str, ...] = ()

    @property
    def dtype(self) -> np.dtype:
        return float_type(self.stored_type)

    @property
    def addressed(self) -> bool:
        """Whether a block's region is all that `load` needs."""
        return self.piece == self.plan.region

    @property
    def row_bytes(self) -> float:
        return bytes_per_row(self.stored_type, self.width, self.nonzeros)


def bytes_per_row(stored_type: np.dtype, width: int, nonzeros: float | None = None) -> float:
    itemsize = float_type(stored_type).itemsize
    return width * itemsize if nonzeros is None else nonzeros * (itemsize + 4) + 8


def check_numbers(dtype: np.dtype, what: str = "the data") -> None:
    if dtype.kind == "c":
        raise ArgumentTypeError(
            f"Complex data not supported: {what} is {dtype}; pass its real and imaginary parts as columns."
        )
    if dtype.kind not in "biuf":
        raise ArgumentTypeError(f"{what} is not numeric: it has type {dtype}; convert it to numbers.")


def check_not_empty(n_rows: int, width: int) -> None:
    if not n_rows or not width:
        # scikit-learn's estimator checks look for this wording.
        lack = "feature(s)" if n_rows else "row(s)"
        raise DataError(f"the data is empty: 0 {lack} (shape=({n_rows}, {width})) while a minimum of 1 is required.")


def same_name(a: str, b: str) -> bool:
    """Whether two column names differ in no more than letter case and outer spaces."""
    return a.strip().casefold() == b.strip().casefold()


def same_names(a: Sequence[str], b: Sequence[str]) -> bool:
    return len(a) == len(b) and all(map(same_name, a, b))


def listing(names: Sequence[object], most: int = 12) -> str:
    """Names for an error message."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def choose_component(names: Sequence[str], component: str | None, where: str) -> str:
    """The array that is meant, among those of a group or file."""
    if not names:
        raise DataError(f"{where} holds no array; check the path.")
    if component is None:
        if len(names) == 1:
            return names[0]
        raise ArgumentError(f"{where} holds several arrays: {listing(names)}; choose one with component=.")
    if component.strip("/") not in names:
        raise ArgumentError(f"component={component!r} is not in {where}; choose one of {listing(names)}.")
    return component.strip("/")
