"""A fitted estimator as a file, and plain centres as the start of one."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.api.features import Features
from daskseed.api.inits import own_method
from daskseed.api.reading import open_dataset
from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.files.archive import read_archive, write_archive
from daskseed.files.kinds import MODEL
from daskseed.files.location import Location
from daskseed.files.output import Output
from daskseed.files.spreadsheet import as_written
from daskseed.kernels.rows import as_dense
from daskseed.methods.solution import costs_by_weight
from daskseed.sources.options import ModelFeatures
from daskseed.summaries.values import RowValues, assemble

_FITTED = ("cluster_centers", "cluster_sizes", "cluster_weights", "inertia", "n_iter", "n_reads", "n_skipped")
# These belong to one process or one machine, not to the model.
_LEFT_OUT = ("callback", "checkpoint", "progress", "init")


def save_model(model: Any, location: Location, overwrite: bool) -> None:
    values = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in model.get_params(deep=False).items()
    }
    params = {
        name: value for name, value in values.items() if name not in _LEFT_OUT and isinstance(value, str | int | float)
    }
    content = {name: getattr(model, f"{name}_") for name in _FITTED}
    content |= {"params": params | {"metric": model._metric}, **model._features.content()}
    content |= {"costs": model._costs, "sketch": model._sketch}
    if method := own_method(model.init):
        content["init"] = method[0]
    elif not callable(model.init):
        content["init"] = np.asarray(model.init, np.float64)
    write_archive(Output(location, MODEL, overwrite), content)


def load_model(kind: type, location: Location) -> Any:
    content = read_archive(location, MODEL)
    # Version 1 has no weights.
    content.setdefault("cluster_weights", content["cluster_sizes"].astype(np.float64))
    model = kind(init=content.get("init", "seed"), **content["params"])
    for name in _FITTED:
        setattr(model, f"{name}_", content[name])
    # Versions 1 and 2 have no costs and no sketch.
    model._costs = content.get("costs", costs_by_weight(model.inertia_, model.cluster_weights_))
    model._sketch = content.get("sketch")
    model._remember(model.metric, Features.from_content(content, model.cluster_centers_.shape[1]))
    return model


def given_centers(centers: Any) -> tuple[np.ndarray, Features]:
    """Centres in any form that data may have. Features that are NaN in all of them are left out."""
    options = {"feature_dim": centers.dims[1:]} if len(getattr(centers, "dims", ())) > 1 else {}
    data = open_dataset(centers, options | {"missing": "raise"}, ModelFeatures(None))
    source = data.source
    whole = assemble(Job(source).read(RowValues(lambda block: as_dense(block.rows), np.nan)), source.plan.shape)
    values = whole.reshape(-1, source.width)
    kept = np.flatnonzero(~np.isnan(values).all(axis=0))
    if not len(kept) or not np.isfinite(values[:, kept]).all():
        raise ArgumentError("centers holds NaN or infinity; use finite values.")
    features = replace(Features.of(source, {}), columns=data.columns and tuple(map(as_written, data.columns)))
    is_whole = len(kept) == source.width
    return np.ascontiguousarray(values[:, kept]), replace(features, kept=None if is_whole else kept, is_known=False)
