"""What a cache or checkpoint must have been made with."""

from typing import Any

import numpy as np

from daskseed.engine.job import Job
from daskseed.kernels.keyed import Randomness, row_digests

_SPOTS = 4
_ROWS_PER_SPOT = 16


def identity(job: Job) -> dict[str, Any]:
    source = job.source
    # A raster's band numbers, not their descriptions, are what version 1 of these formats recorded.
    columns = source.schema.columns and (source.schema.other_names or source.schema.columns)
    return {
        "shape": [*source.plan.shape, source.width],
        "columns": columns and list(columns),
        "random_state": job.random.seed,
        "metric": job.space.metric,
        "sample_weight": job.weights.digest,
        "standardize": job.space.scaling is not None,
        "skipping": source.may_skip,
    }


def spot_check(job: Job) -> str:
    """A digest of a few runs of rows, from the first to the last. It tells other data without a full read."""
    n = job.n_rows
    starts = np.linspace(0, max(n - _ROWS_PER_SPOT, 0), _SPOTS).astype(np.int64)
    table = job.gather(np.unique(np.minimum(starts[:, None] + np.arange(_ROWS_PER_SPOT), n - 1)), is_spot_check=True)
    return str(Randomness(0).child(table.row_indices.tolist(), row_digests(table.rows).tolist()).key)


def first_difference(recorded: dict[str, Any], expected: dict[str, Any]) -> str | None:
    """Words for the first way in which a record differs, to follow "made with"."""
    for name, value in expected.items():
        if recorded.get(name) != value:
            return "other weights" if name == "sample_weight" else f"{name}={recorded.get(name)!r}, not {value!r}"
    return None
