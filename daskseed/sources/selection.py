"""Taking some of a source's features, in a given order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, MismatchError
from daskseed.kernels.rows import stack
from daskseed.sources.names import listing, positions
from daskseed.sources.options import Options
from daskseed.sources.source import Loaded, Loader, Source

_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class _LoadSome:
    load: Loader
    features: np.ndarray

    def __call__(self, piece: Any, offsets: np.ndarray | None) -> Loaded:
        loaded = self.load(piece, offsets)
        return Loaded(loaded.values[:, self.features], loaded.absent, loaded.gap_marks)


def select_features(source: Source, features: Sequence[int]) -> Source:
    """The source with only these features."""
    if list(features) == list(range(source.width)):
        return source
    picks = np.array(features)
    take = source.take
    names = source.schema.columns
    return replace(
        source,
        width=len(picks),
        stored_width=source.stored_width or source.width,
        load=_LoadSome(source.load, picks),
        take=None if take is None else partial(_take_some, take, picks, max(1, _VALUES_AT_ONCE // source.width)),
        resident=None,
        nonzeros=source.nonzeros and min(source.nonzeros, len(picks)),
        schema=replace(source.schema, columns=names and tuple(names[j] for j in features), other_names=None),
    )


def _take_some(take: Callable[[np.ndarray], Any], picks: np.ndarray, step: int, rows: np.ndarray) -> Any:
    """Rows come with all their features, so they are taken a few at a time."""
    return stack([take(rows[start : start + step])[:, picks] for start in range(0, max(len(rows), 1), step)])


def picked(source: Source, options: Options) -> Source:
    """The source with the features that a mask or positions choose, unless those have been taken as names."""
    schema = source.schema
    if (
        options.picks is None
        or schema.is_picked
        or (options.columns and options.columns in (schema.columns, schema.other_names))
    ):
        return source
    if "columns" in options.remembered and source.width == len(options.picks):  # they are chosen already
        return source
    if options.mask_length not in (None, source.width) or not options.picks:
        raise ArgumentError(
            f"columns= is a mask of {options.mask_length:,} values, {len(options.picks):,} of them true, "
            f"but the data has {source.width:,} features; give a value for each, and at least one that is true."
        )
    if outside := [pick for pick in options.picks if not -source.width <= pick < source.width]:
        raise ArgumentError(f"columns= has the position {outside[0]}, but the data has {source.width:,} features.")
    return select_features(source, [pick % source.width for pick in options.picks])


def match_features(source: Source, names: Sequence[str] | None, width: int, what: str = "model") -> Source:
    """The source with a model's features, in the model's order. Where both have names, those decide."""
    own = source.schema.columns
    numbers = tuple(map(str, range(width)))
    if names and tuple(names) != own:
        for candidates in (own or (), source.schema.other_names or ()):
            found = positions(names, candidates)
            if None not in found:
                return select_features(source, [j for j in found if j is not None])
        # pandas' own numbers, and those in a file of centres that had no names, hold no one to them.
        if own and tuple(names) not in (numbers, tuple(f"x{number}" for number in numbers)):
            raise _mismatch(names, own, what)
    if source.width != width:
        owner = "KMeans" if what == "model" else f"the {what}"  # scikit-learn's checks look for this wording
        raise MismatchError(f"X has {source.width} features, but {owner} is expecting {width} features as input.")
    return source


def _mismatch(names: Sequence[str], own: Sequence[str], what: str) -> MismatchError:
    lacking = [name for name, j in zip(names, positions(names, own), strict=True) if j is None]
    extra = [name for name, j in zip(own, positions(own, names), strict=True) if j is None]
    cause = f"lacks {listing(lacking)}" + (f" and adds {listing(extra)}" if extra else "")
    return MismatchError(
        f"the data's features differ from the {what}'s: it {cause}; give it the features {listing(names)}, "
        'or pass match="position" to daskseed.read if they are the same ones in the same order.'
    )
