"""A source whose rows have been through a function of the user's, inside the read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import scipy.sparse

from daskseed.errors import ArgumentError
from daskseed.extras import require
from daskseed.kernels.metrics import Space
from daskseed.kernels.rows import Rows, as_rows, finite_rows, float_type, is_sparse
from daskseed.sources.source import Loaded, Loader, Source, check_not_empty, check_numbers


@dataclass(frozen=True, eq=False, repr=False)
class RowFunction:
    """The user's function, and how rows are prepared for it."""

    function: Callable[[Any], Any]
    space: Space
    names: tuple[str, ...] | None  # if it takes a DataFrame

    def __call__(self, rows: Rows) -> Any:
        # The function may work in place, and the rows may be the user's own array.
        given: Any = self.space.scale(rows)
        given = cast(Any, rows).copy() if given is rows else given
        if self.names and not scipy.sparse.issparse(given):
            given = require("pandas", "tables").DataFrame(given, columns=list(self.names), copy=False)
        return self.function(given)


def checked(result: Any, n_rows: int) -> Any:
    values = result if scipy.sparse.issparse(result) else np.asanyarray(result)
    check_numbers(values.dtype, "what the function of map returns")
    if values.ndim != 2 or values.shape[0] != n_rows:
        raise ArgumentError(
            f"the function of map turned {n_rows:,} rows into the shape {values.shape}; "
            "return a 2-D array with a row for each."
        )
    check_not_empty(1, values.shape[1])
    return values


@dataclass(frozen=True, eq=False, repr=False)
class _LoadMapped:
    load: Loader
    function: RowFunction
    given_type: np.dtype
    skips_missing: bool
    empty: Any  # no rows, in the form of the function's result

    def __call__(self, piece: Any, offsets: np.ndarray | None) -> Loaded:
        loaded = self.load(piece, offsets)
        rows = as_rows(loaded.values, self.given_type)
        is_usable = finite_rows(rows) if self.skips_missing else None
        if loaded.absent is not None and loaded.absent.any():
            is_usable = ~loaded.absent if is_usable is None else is_usable & ~loaded.absent
        if is_usable is None:
            return Loaded(self._mapped(rows), None, loaded.gap_marks)
        values = self._mapped(rows[is_usable]) if is_usable.any() else self.empty
        places = np.flatnonzero(is_usable)
        if scipy.sparse.issparse(values):
            spread = (np.ones(len(places), values.dtype), (places, np.arange(len(places))))
            whole = scipy.sparse.csr_array(spread, (len(is_usable), len(places))) @ values
        else:
            whole = np.zeros((len(is_usable), values.shape[1]), values.dtype)
            whole[places] = values
        return Loaded(whole, ~is_usable, loaded.gap_marks)

    def _mapped(self, rows: Rows) -> Any:
        values = checked(self.function(rows), rows.shape[0])
        if values.shape[1] != self.empty.shape[1] or scipy.sparse.issparse(values) != is_sparse(self.empty):
            raise ArgumentError(
                f"the function of map gave {self.empty.shape[1]:,} columns for the first rows, and another width or "
                "kind of array for later ones; fit any encoder beforehand, so that it treats each row by itself."
            )
        return as_rows(values, self.empty.dtype)


def mapped(source: Source, function: RowFunction, example: Any, columns: Sequence[str] | None) -> Source:
    """`example` is the function's checked result for some rows."""
    dtype = float_type(example.dtype)
    example = as_rows(example, dtype)
    width = example.shape[1]
    load = _LoadMapped(source.load, function, source.dtype, source.skips_missing, example[:0])
    schema = source.schema
    keeps_names = columns is None and width == source.width
    grid = schema.grid and replace(schema.grid, features=schema.grid.features if keeps_names else None)
    names = schema.columns if keeps_names else tuple(columns or ())
    return replace(
        source,
        width=width,
        stored_width=max(source.stored_width or source.width, width) if source.nonzeros is None else None,
        stored_type=dtype,
        load=load,
        take=None,
        resident=None,
        nonzeros=example.nnz / example.shape[0] if is_sparse(example) else None,
        has_gaps=source.may_skip,
        read_copies=source.read_copies + 2,
        schema=replace(
            schema, columns=names or None, other_names=None, grid=grid, frame=None, stored_type=None, is_mapped=True
        ),
        origin=replace(source.origin, is_local_path=False),  # a lazy result holds the function, which may not pickle
    )
