"""The one type that every format becomes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from daskseed.errors import ArgumentTypeError, DataError
from daskseed.kernels.rows import float_type
from daskseed.sources.plan import Plan
from daskseed.sources.schema import Origin, RowIds, Schema

SKIP_BY_DEFAULT = "skip by default"
"""The rule for missing values of data that is expected to have some, where the user has chosen none."""


class Loaded(NamedTuple):
    """A block's stored values, as rows × features."""

    values: Any
    absent: np.ndarray | None = None  # the rows to leave out because their chunk is absent
    gap_marks: frozenset[tuple[str, str]] = frozenset()  # how each variable marks gaps, where that is in doubt

    def take(self, offsets: np.ndarray | None) -> "Loaded":
        if offsets is None:
            return self
        return Loaded(self.values[offsets], None if self.absent is None else self.absent[offsets], self.gap_marks)


class Loader(Protocol):
    """Runs in a task, so it pickles, and is small."""

    def __call__(self, piece: Any, offsets: np.ndarray | None, /) -> Loaded:
        """Load a block, or only the rows at these sorted offsets within it."""


@dataclass(frozen=True, eq=False)
class Source:
    """Rows in blocks.

    A *piece* is what `load` needs for one block. By default it is the block's region, which a task
    works out for itself. Otherwise ``piece(block)`` makes it on the driver: an address, a view of
    memory, or references into `graph`.
    """

    kind: str
    plan: Plan
    width: int
    stored_type: np.dtype
    load: Loader
    piece: Callable[[int], Any] | None = None
    graph: Mapping[Any, Any] = field(default_factory=dict)
    load_ids: Callable[[Any], RowIds] | None = None  # of all the rows of a piece
    take: Callable[[np.ndarray], Any] | None = None  # fetches any rows cheaply on the driver
    resident: np.ndarray | None = None  # the array that `take` takes from, if all of it is in memory
    weights: Any = None  # those that `weight=` names, in any form that `sample_weight` may have
    schema: Schema = field(default_factory=Schema)
    origin: Origin = field(default_factory=Origin)
    nonzeros: float | None = None  # in an average row, for sparse data
    missing: str = "raise"  # or "skip", or SKIP_BY_DEFAULT
    has_gaps: bool = False  # `load` may leave rows out
    in_memory: bool = False
    shipped: bool = False  # pieces carry their values from the driver to the task
    remote: bool = False
    opening_reads: float = 0  # the reads that it took to learn the length
    read_copies: int = 3  # of a block, at the peak of loading it: as stored, as decoded and as floats
    stored_width: int | None = None  # of the rows that `load` reads, if it keeps only some of their features

    @property
    def dtype(self) -> np.dtype:
        return float_type(self.stored_type)

    @property
    def n_rows(self) -> int:
        return self.plan.n_rows

    @property
    def row_bytes(self) -> float:
        return bytes_per_row(self.stored_type, self.width, self.nonzeros)

    @property
    def skips_missing(self) -> bool:
        return self.missing != "raise"

    @property
    def may_skip(self) -> bool:
        return self.skips_missing or self.has_gaps

    def piece_of(self, block: int) -> Any:
        return (self.piece or self.plan.region)(block)

    def for_tasks(self) -> "Source":
        """The same, without all that only the driver uses, which may be as large as the data."""
        schema = Schema(self.schema.columns, id_names=self.schema.id_names)
        return replace(
            self, piece=None, graph={}, take=None, resident=None, weights=None, schema=schema, origin=Origin()
        )


@dataclass(frozen=True)
class Uncounted:
    """Data whose length only a computation can tell. Sources run no graphs, so the caller computes `counts`."""

    counts: Any  # Dask collections
    finish: Callable[[Any], "Opened"]


Opened: TypeAlias = Source | Uncounted


def then(opened: Opened, change: Callable[[Source], Source]) -> Opened:
    """The data with a change made to its source, as soon as that is known."""
    if isinstance(opened, Uncounted):
        return Uncounted(opened.counts, lambda counts: then(opened.finish(counts), change))
    return change(opened)


def bytes_per_row(stored_type: np.dtype, width: int, nonzeros: float | None = None) -> float:
    itemsize = float_type(stored_type).itemsize
    # A sparse row has a 4-byte index for each value, and an 8-byte pointer.
    return width * itemsize if nonzeros is None else nonzeros * (itemsize + 4) + 8


def check_numbers(dtype: np.dtype, what: str = "the data") -> None:
    if dtype.kind == "c":
        raise ArgumentTypeError(
            f"Complex data not supported: {what} is {dtype}; pass its real and imaginary parts as columns."
        )
    if dtype.kind not in "biuf" and not dtype.name.startswith(("bfloat", "float8")):
        raise ArgumentTypeError(f"{what} is not numeric: it has type {dtype}; convert it to numbers.")


def check_not_empty(n_rows: int, width: int) -> None:
    if not n_rows or not width:
        # scikit-learn's estimator checks look for this wording.
        lack = "feature(s)" if n_rows else "row(s)"
        raise DataError(f"the data is empty: 0 {lack} (shape=({n_rows}, {width})) while a minimum of 1 is required.")
