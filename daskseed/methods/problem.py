"""What every method starts from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from daskseed.engine.scan import Scan
from daskseed.engine.weights import Weights
from daskseed.errors import ArgumentError, DataError
from daskseed.kernels.keyed import Randomness
from daskseed.local.chosen import Chosen


def first_difference(recorded: dict[str, Any], identity: dict[str, Any]) -> str | None:
    """Words for the first way in which a record differs, to follow "made with"."""
    for name, value in identity.items():
        if recorded[name] != value:
            return "other weights" if name == "sample_weight" else f"{name}={recorded[name]!r}, not {value!r}"
    return None


@dataclass(frozen=True, eq=False)
class Problem:
    """The data, its weights, and the random numbers to use."""

    scan: Scan
    weights: Weights
    random: Randomness

    def branch(self, *purpose: object) -> "Problem":
        """The same data, with independent random numbers."""
        return replace(self, random=self.random.child(*purpose))

    def identity(self) -> dict[str, Any]:
        """What a cache or checkpoint must have been made with."""
        scan, source = self.scan, self.scan.source
        return {
            "shape": [*source.plan.shape, source.width],
            "columns": source.columns and list(source.columns),
            "random_state": self.random.seed,
            "metric": scan.space.metric.name,
            "sample_weight": self.weights.digest,
            "standardize": scan.space.scaling is not None,
            "skipping": scan.may_skip,
        }

    def check_k(self, k: int) -> None:
        n = self.scan.n_rows
        if k > n:
            raise ArgumentError(f"k={k}, but the data has only {n} rows (n_samples={n}); use k <= {n}.")
        self.scan.budget.require_centers(k, self.scan.source.width)

    @contextmanager
    def choosing(self, k: int) -> Iterator[Chosen]:
        """An empty set of k centres, with a progress bar."""
        with ExitStack() as stack:
            # The bar opens with the second centre, so that it follows the bar of the read.
            bar = cache(lambda: stack.enter_context(self.scan.bar("choosing centres", k - 1)))

            def advance(steps: int) -> None:
                if chosen.count > 1:
                    bar()(steps)

            chosen = Chosen(k, self.scan.source.width, self.scan.source.dtype, self.scan.space, advance)
            yield chosen

    def too_few_rows(self, k: int, distinct: int) -> DataError:
        scan = self.scan
        rows = "directions" if scan.space.metric.spherical else "rows"
        which = " that are usable and have weight" if scan.weights is not None or scan.skipped else ""
        return DataError(f"k={k}, but the data has only {distinct} distinct {rows}{which}; use k <= {distinct}.")
