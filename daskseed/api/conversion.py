"""What `daskseed convert` does."""

import os
from typing import Any

from daskseed.api.jobs import finish, make_job
from daskseed.api.reading import read
from daskseed.engine.job import Report
from daskseed.errors import ArgumentError
from daskseed.outputs import conversion


def convert(X: Any, path: str | os.PathLike[str], overwrite: bool, progress: bool) -> Report:
    data = read(X)
    if data.options.standardize or data.feature_weights is not None:
        raise ArgumentError(
            "a converted store keeps the data's own units; scale it when you cluster it, with standardize=True."
        )
    if data.source.weights is not None:
        raise ArgumentError("a converted store has no place for weight=; leave it out, or name it in columns=.")
    job = make_job(data, progress=progress)
    conversion.convert(job, path, overwrite)
    return finish("convert", job, seeded=False)
