"""Sources without their gaps: features that no row has are left out, and single gaps may be filled in."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskseed.errors import DataError
from daskseed.kernels.rows import as_dense, as_rows, is_sparse, with_values
from daskseed.sources.selection import select_features
from daskseed.sources.source import Loaded, Loader, Source


@dataclass(frozen=True, eq=False)
class _StillEmpty:
    """Features are found to be empty from a few rows, so every read checks that they are."""

    load: Loader
    empty: np.ndarray
    names: tuple[str, ...] | None
    dtype: np.dtype

    def __call__(self, piece: Any, offsets: np.ndarray | None) -> Loaded:
        loaded = self.load(piece, offsets)
        has_value = np.isfinite(as_dense(as_rows(loaded.values[:, self.empty], self.dtype)))
        has_value = has_value if loaded.absent is None else has_value[~loaded.absent]
        if has_value.any():
            j = self.empty[has_value.any(axis=0).argmax()]
            raise DataError(
                f"feature {repr(self.names[j]) if self.names else j} is missing in most rows but not in all, so most "
                'rows would be left out; choose other features, or pass missing="impute" to daskseed.read.'
            )
        return loaded


def without_empty_features(source: Source, kept: np.ndarray, checked: bool) -> Source:
    if checked:
        empty = np.setdiff1d(np.arange(source.width), kept)
        source = replace(source, load=_StillEmpty(source.load, empty, source.schema.columns, source.dtype), take=None)
    return select_features(source, kept.tolist())


@dataclass(frozen=True, eq=False)
class _Fill:
    load: Loader
    fill: np.ndarray

    def __call__(self, piece: Any, offsets: np.ndarray | None) -> Loaded:
        loaded = self.load(piece, offsets)
        rows = as_rows(loaded.values, self.fill.dtype)
        if is_sparse(rows):
            return Loaded(
                with_values(rows, np.where(np.isfinite(rows.data), rows.data, self.fill[rows.indices])), loaded.absent
            )
        is_kept = np.isfinite(as_dense(rows))
        is_kept[~is_kept.any(axis=1)] = True  # a row with no value at all, as outside a scene, is still skipped
        return loaded._replace(values=np.where(is_kept, as_dense(rows), self.fill))


def imputed(source: Source, fill: np.ndarray) -> Source:
    load = _Fill(source.load, fill.astype(source.dtype))
    source = replace(source, stored_type=source.dtype, schema=replace(source.schema, stored_type=None))
    return replace(source, load=load, take=None, resident=None, missing="skip", read_copies=source.read_copies + 1)
