"""A fitted estimator as a file, and plain centres as the start of one."""

import inspect
import json
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.api.features import SCALING_NOTE, Features
from daskseed.api.inits import own_method
from daskseed.api.reading import open_dataset
from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.files.archive import address, read_archive, write_archive
from daskseed.files.centers import read_scaling
from daskseed.files.kinds import MODEL
from daskseed.files.location import Location
from daskseed.files.output import Output
from daskseed.files.spreadsheet import as_written
from daskseed.kernels.metrics import Scaling
from daskseed.kernels.rows import as_dense
from daskseed.methods.solution import costs_by_weight
from daskseed.sources.opening import is_path
from daskseed.sources.options import Options
from daskseed.summaries.values import RowValues, assemble

FITTED = ("cluster_centers", "cluster_sizes", "cluster_weights", "prices", "inertia", "n_iter", "n_reads", "n_skipped")
# These belong to one process or one machine, not to the model.
_LEFT_OUT = ("callback", "checkpoint", "progress", "verbose", "init")


def save_model(model: Any, location: Location, overwrite: bool) -> None:
    parameters = inspect.signature(type(model)).parameters
    given = {name: getattr(model, name) for name, own in sorted(parameters.items()) if own.kind != own.VAR_KEYWORD}
    values = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
    params = {
        name: value for name, value in values.items() if name not in _LEFT_OUT and isinstance(value, str | int | float)
    }
    content = fitted_content(model) | {"params": params | {"metric": model._metric}}
    if method := own_method(model.init):
        content["init"] = method[0]
    elif not callable(model.init):
        content["init"] = np.asarray(model.init, np.float64)
    # Only an update would lose what another one has added meanwhile.
    based_on = model._revisions if model._is_updated else None
    model._revisions[address(location)] = write_archive(Output(location, MODEL, overwrite), content, based_on)


def load_model(kind: type, location: Location) -> Any:
    content = read_archive(location, MODEL)
    model = kind(init=content.get("init", "seed"), **content["params"])
    restore_fitted(model, content, model.metric)
    model._revisions[address(location)] = content["revision"]
    return model


def fitted_content(model: Any) -> dict[str, Any]:
    """What a model has learnt, as its file and its pickle hold it."""
    content = {name: getattr(model, f"{name}_") for name in FITTED}
    return content | {"costs": model._costs, "sketch": model._sketch} | dict(model._features.content())


def restore_fitted(model: Any, content: dict[str, Any], metric: str) -> None:
    """Undo `fitted_content`. Version 1 has no weights, and versions 1 and 2 have no costs, prices or sketch."""
    content.setdefault("prices", np.zeros(len(content["cluster_sizes"])))
    content.setdefault("cluster_weights", content["cluster_sizes"].astype(np.float64))
    for name in FITTED:
        setattr(model, f"{name}_", content[name])
    model._costs = content.get("costs", costs_by_weight(model.inertia_, model.cluster_weights_))
    model._sketch = content.get("sketch")
    vars(model).setdefault("center_shifts_", np.zeros(len(model.prices_)))
    model._remember(metric, Features.from_content(content, model.cluster_centers_.shape[1]))


def content_of_old_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """0.1.0 and 0.2.0 pickled the attributes themselves. This takes them out of the state."""
    content = {name: state.pop(f"{name}_") for name in FITTED if f"{name}_" in state}
    columns = tuple(state.get("feature_names_in_", ())) or None
    features = state.pop("_features", None) or Features(state["n_features_in_"], columns, scaling=state.pop("_scaling"))
    return content | features.content()


def given_centers(centers: Any) -> tuple[np.ndarray, Features]:
    """Centres in any form that data may have. Features that are NaN in all of them are left out."""
    options = {"feature_dim": centers.dims[1:]} if len(getattr(centers, "dims", ())) > 1 else {}
    data = open_dataset(centers, options | {"missing": "raise"}, Features(0))
    source = data.source
    whole = assemble(Job(source).read(RowValues(lambda block: as_dense(block.rows), np.nan)), source.plan.shape)
    values = whole.reshape(-1, source.width)
    kept = np.flatnonzero(~np.isnan(values).all(axis=0))
    if not len(kept) or not np.isfinite(values[:, kept]).all():
        raise ArgumentError("centers holds NaN or infinity; use finite values.")
    features = replace(Features.of(source, Options()), columns=data.columns and tuple(map(as_written, data.columns)))
    is_whole = len(kept) == source.width
    scaling = read_scaling(Location(centers), values) if is_path(centers) else _noted_scaling(centers, features, kept)
    features = replace(features, kept=None if is_whole else kept, scaling=scaling, is_known=scaling is not None)
    return np.ascontiguousarray(values[:, kept]), features


def _noted_scaling(centers: Any, features: Features, kept: np.ndarray) -> Scaling | None:
    """The scaling that `named_centers` has noted."""
    note = json.loads(getattr(centers, "attrs", {}).get(SCALING_NOTE, "null"))
    if note is None:
        return None
    if len(note["scale"]) != len(kept) or note["columns"] not in (None, list(features.columns or ())):
        raise ArgumentError(
            "these centres are of scaled data, and their features have changed; keep them as they were."
        )
    return Scaling(np.array(note["offset"]), np.array(note["scale"]))
