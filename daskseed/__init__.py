"""k-means starting centres for data too big for memory, in one read."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from daskseed.api.curve import Elbow, elbow
    from daskseed.api.dataset import Dataset
    from daskseed.api.estimator import KMeans
    from daskseed.api.measures import Proposal, inertia, proposal
    from daskseed.api.reading import read
    from daskseed.api.seeding import afkmc2, afkmc2_c, kmc2, kmeans_parallel, kmpp, seed

__version__ = "0.1.0"
__all__ = [
    "Dataset",
    "Elbow",
    "KMeans",
    "Proposal",
    "afkmc2",
    "afkmc2_c",
    "elbow",
    "inertia",
    "kmc2",
    "kmeans_parallel",
    "kmpp",
    "proposal",
    "read",
    "seed",
]

# Names load on first use, so that `daskseed --help` does not wait for NumPy, numba and Dask.
_HOMES = {
    "curve": ("Elbow", "elbow"),
    "estimator": ("KMeans",),
    "dataset": ("Dataset",),
    "reading": ("read",),
    "measures": ("Proposal", "inertia", "proposal"),
    "seeding": ("afkmc2", "afkmc2_c", "kmc2", "kmeans_parallel", "kmpp", "seed"),
}


def __getattr__(name: str) -> Any:
    if name in ("errors", "plot"):
        return importlib.import_module(f"daskseed.{name}")
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"daskseed.api.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'daskseed' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
