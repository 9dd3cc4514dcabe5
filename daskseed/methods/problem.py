"""What every method starts from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache

from daskseed.engine.scan import Scan
from daskseed.engine.weights import Weights
from daskseed.errors import ArgumentError, DataError
from daskseed.kernels.keyed import Randomness
from daskseed.local.chosen import Chosen


@dataclass(frozen=True, eq=False)
class Problem:
    """The data, its weights, and the random numbers to use."""

    scan: Scan
    weights: Weights
    random: Randomness

    def branch(self, *purpose: object) -> "Problem":
        """The same data, with independent random numbers."""
        return replace(self, random=self.random.child(*purpose))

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
