"""What a cache or checkpoint must have been made with."""

from typing import Any

from daskseed.engine.job import Job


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


def first_difference(recorded: dict[str, Any], expected: dict[str, Any]) -> str | None:
    """Words for the first way in which a record differs, to follow "made with"."""
    for name, value in expected.items():
        if recorded.get(name) != value:
            return "other weights" if name == "sample_weight" else f"{name}={recorded.get(name)!r}, not {value!r}"
    return None
