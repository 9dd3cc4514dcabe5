"""A fitted estimator as a file."""

import os
from typing import Any

import numpy as np

from daskseed.api.inits import own_method
from daskseed.files.archive import read_archive, write_archive
from daskseed.files.kinds import MODEL
from daskseed.files.output import Output
from daskseed.kernels.metrics import Scaling

_FITTED = ("cluster_centers", "cluster_sizes", "inertia", "n_iter", "n_reads", "n_skipped")
# These belong to one process or one machine, not to the model.
_LEFT_OUT = ("callback", "checkpoint", "progress", "init")


def save_model(model: Any, path: str | os.PathLike[str], overwrite: bool) -> None:
    values = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in model.get_params(deep=False).items()
    }
    params = {
        name: value for name, value in values.items() if name not in _LEFT_OUT and isinstance(value, str | int | float)
    }
    content = {name: getattr(model, f"{name}_") for name in _FITTED}
    content |= {
        "params": params | {"metric": model._metric},
        "columns": list(getattr(model, "feature_names_in_", ())) or None,
    }
    if method := own_method(model.init):
        content["init"] = method[0]
    elif not callable(model.init):
        content["init"] = np.asarray(model.init, np.float64)
    if model._scaling is not None:
        content |= vars(model._scaling)
    write_archive(Output(path, MODEL, overwrite), content)


def load_model(kind: type, path: str | os.PathLike[str]) -> Any:
    content = read_archive(path, MODEL)
    model = kind(init=content.get("init", "seed"), **content["params"])
    for name in _FITTED:
        setattr(model, f"{name}_", content[name])
    model.n_features_in_ = model.cluster_centers_.shape[1]
    if content["columns"] is not None:
        model.feature_names_in_ = np.array(content["columns"], object)
    model._metric = model.metric
    model._scaling = Scaling(content["offset"], content["scale"]) if "scale" in content else None
    return model
