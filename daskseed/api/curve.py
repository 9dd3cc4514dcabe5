"""`elbow`."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskseed.api.arguments import RandomState, check_count
from daskseed.api.dataset import Dataset
from daskseed.api.docstrings import with_shared_docs
from daskseed.api.jobs import check_k, finish, run_job
from daskseed.api.reprs import html_table
from daskseed.engine.job import Job, Report
from daskseed.errors import ArgumentTypeError, TooLargeError
from daskseed.methods import elbow as elbow_method
from daskseed.methods.seed import sample_rows
from daskseed.methods.table import MOST_KS
from daskseed.search.centers import Centers
from daskseed.summaries.cost import Costs

_MOST_SHOWN = 60


@dataclass(frozen=True, eq=False, repr=False)
class Elbow:
    """The cost of k-means for several k.

    Attributes
    ----------
    ks : numpy.ndarray
        In ascending order.
    costs : numpy.ndarray
        The cost of the whole data, for each k.
    estimated : bool
        Whether the costs are estimates. Those come from the sample that the centres were fitted
        to, so they run a little low.
    best_k : int or None
        A suggestion: where the curve bends most, on logarithmic axes. None if it has no bend.
    centers : dict
        The centres for each k.
    silhouettes : numpy.ndarray
        The mean silhouette of 2,000 rows, for each k: near 1 for clusters that lie well apart. NaN at k=1.
    """

    ks: np.ndarray
    costs: np.ndarray
    estimated: bool
    best_k: int | None
    centers: dict[int, np.ndarray]
    silhouettes: np.ndarray

    def __repr__(self) -> str:
        return f"{self._title}\n{self._table(_MOST_SHOWN)}"

    def _table(self, most: int) -> str:
        return "\n".join("{:>6}  {:>14}  {:>10}".format(*row) for row in [self._header, *self._rows(most)])

    def _repr_html_(self) -> str:
        return html_table(self._title, self._rows(_MOST_SHOWN), self._header)

    @property
    def _title(self) -> str:
        return f"daskseed.Elbow: {'the curve has no bend' if self.best_k is None else f'best_k={self.best_k}'}"

    @property
    def _header(self) -> tuple[str, ...]:
        return "k", "estimated cost" if self.estimated else "cost", "silhouette"

    def _rows(self, most: int) -> list[tuple[str, ...]]:
        columns = zip(self.ks, self.costs, self.silhouettes, strict=True)
        rows: list[tuple[str, ...]] = [(str(k), f"{cost:.6g}", f"{score:.3f}") for k, cost, score in columns]
        return rows if len(rows) <= most else [*rows[: most // 2], ("...",) * 3, *rows[-most // 2 :]]


@with_shared_docs
def elbow(
    X: Any,
    ks: Iterable[int],
    *,
    exact: bool = False,
    sample_size: int | None = None,
    random_state: RandomState = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
    progress: bool = False,
    memory_budget: int | str | None = None,
) -> Elbow:
    """The cost for every k, from the one sample that `seed` takes for the largest.

    Parameters
    ----------
    {X}
    ks : iterable of int
        The numbers of centres to try.
    exact : bool, default False
        Measure all the costs on the whole data, in one more read. Data that fits in the sample
        gets exact costs without it.
    sample_size : int, optional
        As in `seed`.
    {shared}

    Returns
    -------
    Elbow

    Examples
    --------
    >>> import daskseed
    >>> curve = daskseed.elbow([[0], [1], [2], [50], [51], [52]], range(1, 5))
    >>> curve.best_k, curve.costs.tolist()
    (2, [3754.0, 4.0, 2.5, 1.0])
    """
    shared = {"sample_weight": sample_weight, "metric": metric, "progress": progress, "memory_budget": memory_budget}
    return run_elbow(X, ks, exact, sample_size, random_state, **shared)[0]


def run_elbow(
    X: Any,
    ks: Iterable[int],
    exact: bool = False,
    sample_size: int | None = None,
    random_state: RandomState = None,
    **shared: Any,
) -> tuple[Elbow, Report]:
    given = list(itertools.islice(ks, MOST_KS + 1)) if isinstance(ks, Iterable) else []
    if len(given) > MOST_KS:
        raise TooLargeError(f"ks names more than {MOST_KS:,} values of k; use fewer, with a step between them.")
    values = sorted({check_count("k", k) for k in given})
    if not values:
        raise ArgumentTypeError(f"ks={ks!r} names no k; use a list or a range, such as range(2, 20).")
    size = None if sample_size is None else check_count("sample_size", sample_size)
    return run_job(partial(_curve, values, size, exact), X, random_state=random_state, **shared)


def _curve(values: list[int], size: int | None, exact: bool, job: Job, data: Dataset) -> tuple[Elbow, Report]:
    check_k(job, data, values[-1])
    job.budget.require(
        sum(values) * job.source.width * job.source.dtype.itemsize, "the centres for all the ks", "use fewer ks"
    )
    estimated = job.n_rows > sample_rows(job, values[-1], size, on_driver=True)
    found, costs, scores = elbow_method.elbow(job, values, size)
    if exact and estimated:
        costs = job.read(Costs([Centers(job.space.embed(centers), job.space.norm) for centers in found]))
        estimated = False
    estimated |= data.sample is not None and not data.sample.is_whole
    centers = dict(zip(values, found, strict=True))
    curve = Elbow(
        np.array(values), costs, estimated, elbow_method.sharpest_bend(np.array(values), costs), centers, scores
    )
    return curve, finish("elbow", job)
