"""The table of seeding methods. The functions, the estimator's `init` and the commands all take them from here."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

    from daskseed.engine.job import Job


class Seeds(NamedTuple):
    """What a method gives."""

    centers: "np.ndarray"  # in the data's units
    row_indices: "np.ndarray | None" = None  # if the centres are rows of the data


@dataclass(frozen=True)
class Method:
    """A function ``f(job, k, **options) -> Seeds``. It is imported when it runs, so that `--help` is instant."""

    function: str  # "module:function", below this package
    options: tuple[str, ...] = ()
    other_name: str | None = None
    is_public: bool = True  # it is a function of the package too, and a choice of `daskseed seed`

    def run(self, job: "Job", k: int, **options: Any) -> Seeds:
        seeds: Seeds = pkgutil.resolve_name(f"{__package__}.{self.function}")(job, k, **options)
        return seeds


METHODS = {
    "seed": Method("seed:seed", ("sample_size", "effort", "balance")),
    "afkmc2": Method("afkmc2:afkmc2", ("m",)),
    "afkmc2_c": Method("afkmc2:afkmc2", ("m", "cache")),
    "kmc2": Method("kmc2:kmc2", ("m",)),
    "kmpp": Method("kmpp:kmpp", other_name="k-means++"),
    "kmeans_parallel": Method("parallel:kmeans_parallel", ("oversampling", "rounds"), other_name="k-means||"),
    "random": Method("random_rows:random_rows", is_public=False),
}
DEFAULT_METHOD = "seed"
CHAIN_LENGTH = 200
MOST_KS = 10_000
"""The most values of k that `elbow` takes."""
