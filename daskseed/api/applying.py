"""Opening data for a model or a sample: with its features, and read as its own data was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.api.dataset import Dataset
from daskseed.api.features import Features
from daskseed.api.reading import open_dataset
from daskseed.errors import ArgumentError, DaskseedError
from daskseed.sources.formats import is_a
from daskseed.sources.opening import is_path
from daskseed.sources.options import ModelFeatures
from daskseed.sources.selection import match_features

# These hold for any data. The others say how to get at the numbers, which a bare array has no need of.
_ABOUT_ROWS = ("id", "weight", "missing")


def open_like(X: Any, features: Features, given: Mapping[str, Any], what: str = "model") -> Dataset:
    """`given` are options of `read`, and override those that are remembered."""
    remembered = (
        {} if isinstance(X, Dataset) else {name: value for name, value in features.reading.items() if name not in given}
    )
    least = {name: value for name, value in remembered.items() if name in _ABOUT_ROWS}
    # Text in a wrong code page reads without an error, and text that is not UTF-8 does not; so UTF-8 goes first.
    as_utf8 = {name: value for name, value in remembered.items() if name != "encoding"}
    attempts = [least] if _is_bare(X) else [as_utf8, remembered, least]
    errors = []
    for options in [each for i, each in enumerate(attempts) if each not in attempts[:i]]:
        try:
            return _matched(open_dataset(X, given, ModelFeatures(features.names), options), features, what)
        except DaskseedError as error:  # a new file may be saved in another way than the first
            errors.append((options == remembered, error))
    raise max(errors, key=lambda pair: pair[0])[1]


def _is_bare(X: Any) -> bool:
    is_named = is_path(X) or (isinstance(X, list | tuple) and bool(X) and is_path(X[0]))
    is_matrix = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 2 and not hasattr(X, "columns"))
    return is_matrix and not is_named and not is_a(X, "xarray:DataArray")


def _matched(data: Dataset, features: Features, what: str) -> Dataset:
    treatment = data.treatment
    if (
        features.is_known
        and features.scaling is None
        and (treatment.standardize or treatment.feature_weights is not None)
    ):
        option = "standardize=True" if treatment.standardize else "feature_weight="
        raise ArgumentError(
            f"the {what} was made from data that was not scaled, and has no other scaling; leave out {option}."
        )
    if data.sample is not None:
        names = None if treatment.by_position else features.kept_columns or features.numbered
        source = match_features(data.source, names, features.width if features.kept is None else len(features.kept))
        return Dataset(source, treatment, features if features.is_known else data.sample.features, data.sample)
    if not features.is_known and data.source.width != features.width and not features.names and features.kept is None:
        return Dataset(data.source, treatment)  # empty features may make up the difference
    source = match_features(data.source, None if treatment.by_position else features.names, features.width, what)
    if treatment.feature_weights is not None and source.schema.columns != data.columns:
        own = dict(zip(data.columns or (), treatment.feature_weights, strict=True))
        treatment = replace(treatment, feature_weights=np.array([own[name] for name in source.schema.columns or ()]))
    return Dataset(source, treatment, features)
