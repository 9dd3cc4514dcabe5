"""The estimator without scikit-learn, which takes a second to import. The commands use it as it is."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from daskseed.api.arguments import (
    RandomState,
    check_choice,
    check_count,
    check_max_size,
    check_metric,
    check_number,
    check_path,
)
from daskseed.api.dataset import Dataset
from daskseed.api.features import Features
from daskseed.api.fitted import FittedMethods
from daskseed.api.inits import own_seed, resolve_init
from daskseed.api.jobs import center_points, check_k, finish, run_job
from daskseed.api.model import Model
from daskseed.api.model_file import given_centers, load_model, save_model
from daskseed.api.results import on_grid
from daskseed.engine.job import Job, Purpose, Report
from daskseed.engine.weights import Weights
from daskseed.errors import ArgumentError, ArgumentTypeError
from daskseed.files.location import Location
from daskseed.kernels.costs import paired_costs
from daskseed.local.centers import CENTERS
from daskseed.methods.capped import check_cap
from daskseed.methods.checkpoint import Checkpoint, saved_seed
from daskseed.methods.fit import Callback, fit
from daskseed.methods.growth import grow
from daskseed.methods.lloyd import LloydOptions, Run
from daskseed.methods.samples import require_means
from daskseed.methods.solution import Solution
from daskseed.summaries.values import assemble

_CLUSTER_SAMPLE_SIZE = 10_000
_TOL = 5e-4


class Estimator(FittedMethods):
    """`KMeans` describes its parameters and attributes."""

    cluster_sizes_: np.ndarray
    cluster_weights_: np.ndarray
    n_skipped_: int
    _revisions: dict[str, str]  # of the files that it was loaded from or saved to

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "seed",
        metric: str = "euclidean",
        center: str | None = None,
        n_init: int | str = 1,
        max_iter: int = 300,
        tol: float | None = None,
        random_state: RandomState = None,
        callback: Callback | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        sample_size: int | None = None,
        effort: float = 1.0,
        balance: float = 0.0,
        max_size: float | str | None = None,
        n_probe: int | None = None,
        cluster_sample_size: int | None = None,
        memory_budget: int | str | None = None,
        progress: bool = False,
        verbose: int = 0,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.metric = metric
        self.center = center
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.callback = callback
        self.checkpoint = checkpoint
        self.sample_size = sample_size
        self.effort = effort
        self.balance = balance
        self.max_size = max_size
        self.n_probe = n_probe
        self.cluster_sample_size = cluster_sample_size
        self.memory_budget = memory_budget
        self.progress = progress
        self.verbose = verbose
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Cluster the data.

        Parameters
        ----------
        X : path, URL, array or Dataset
        y : None
            Accepted because pipelines pass it.
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        KMeans
        """
        self._fit(X, sample_weight)
        return self

    def _fit(self, X: Any, sample_weight: Any, with_labels: bool = True) -> Report:
        k = check_count("n_clusters", self.n_clusters)
        # scikit-learn's "auto" is one run too, from a careful start.
        n_init = 1 if isinstance(self.n_init, str) and self.n_init == "auto" else check_count("n_init", self.n_init)
        if n_init > 1 and not isinstance(self.init, str) and not callable(self.init):
            warnings.warn(
                f"init gives the centres, so one run is made, and not {n_init}.", RuntimeWarning, stacklevel=3
            )
            n_init = 1
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        options = self._lloyd_options()
        if self.callback is not None and not callable(self.callback):
            raise ArgumentTypeError(
                f"callback={self.callback!r} cannot be called; use a function (step, centers, cost)."
            )
        path = check_path("checkpoint", self.checkpoint) if self.checkpoint else None

        def random_state(data: Dataset) -> RandomState:
            if self.random_state is not None:
                return self.random_state
            saved = saved_seed(data.source.origin.beside(path)) if path else None
            return own_seed(self.init, data) if saved is None else saved

        def work(job: Job, data: Dataset) -> tuple[Run, Report]:
            check_k(job, data, k)
            seed_options: dict[str, Any] = {} if self.sample_size is None else {"sample_size": self.sample_size}
            if check_number("effort", self.effort, least=0) != 1:
                seed_options["effort"] = float(self.effort)
            if options.balance:
                seed_options["balance"] = options.balance
            if options.max_size is not None:
                require_means(job, "max_size")
                if job.weights.source is None and not job.source.may_skip:
                    check_cap(options.max_size, k, job.n_rows)
            start = resolve_init(self.init, X, job, k, seed_options, options.max_size)
            checkpoint = None
            if path:
                settings = {"n_clusters": k, "init": start.name, "n_init": n_init, "memory_budget": job.budget.total}
                settings |= {"sample_size": self.sample_size and int(self.sample_size), **vars(options)}
                settings |= {"effort": seed_options.get("effort"), "balance": options.balance or None}
                settings |= {"max_size": None if options.max_size is None else str(options.max_size)}
                del settings["settles"]
                if options.max_size is None:  # under a cap the centres come to rest at the last step, for good
                    del settings["max_iter"]
                checkpoint = Checkpoint(job.source.origin.beside(path), job, settings, options.max_iter)
            run = fit(
                job, k, start.function, n_init, options, self._printing if self.verbose else self.callback, checkpoint
            )

            assert run.best is not None
            features = data.features(job)
            is_weighted = features.is_weighted or sample_weight is not None
            features = replace(features, marks=data.marks(may_look=False), is_weighted=is_weighted)
            self._take(run.best, run.n_iter, job.n_rows, features)
            if with_labels:
                self._take_labels(run.best, job)
            return run, finish("KMeans", job)

        run, report = run_job(work, X, sample_weight, self.metric, random_state, self.progress, self.memory_budget)
        self.n_reads_ = report.whole_reads
        if run.ending == "max_iter":
            from sklearn.exceptions import ConvergenceWarning

            warnings.warn(
                f"KMeans stopped at max_iter={options.max_iter} before it converged; raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return report

    def _printing(self, step: int, centers: np.ndarray, cost: float) -> object:
        print(f"Iteration {step}, inertia {cost}.")
        return self.callback and self.callback(step, centers, cost)

    def partial_fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Move the centres to take in new rows. The clusters keep their numbers, and count on.

        The model remembers enough of each cluster's earlier rows, so the new ones are all that is read, once
        for each step. No new group gets a centre of its own; for that, merge a `Sample` and seed again.
        The first call on a model that is not fitted is `fit`.

        Parameters
        ----------
        X : path, URL, array or Dataset
        y : None
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        KMeans
            ``cluster_sizes_`` and ``cluster_weights_`` are of all the rows so far, and ``labels_`` and
            ``inertia_`` of the new ones. ``center_shifts_`` is how far each centre has moved.
        """
        self._partial_fit(X, sample_weight)
        return self

    def _partial_fit(self, X: Any, sample_weight: Any) -> Report:
        if not hasattr(self, "cluster_centers_"):
            return self._fit(X, sample_weight)
        old = self._model
        if self.max_size is not None or self.prices_.any():
            raise ArgumentError("partial_fit cannot keep the promise of max_size; call fit on all the rows.")
        if (self.n_clusters, self.metric) != (len(old.centers), old.metric):
            raise ArgumentError(
                "n_clusters or metric has changed since the model was fitted; call fit to start afresh."
            )
        job, data = old.open_job(X, Purpose.FIT, sample_weight)
        old.features.check_weighted(sample_weight is not None or data.has_weights, "model")
        features = old.features if old.features.is_known else data.features(job)
        features = features.with_marks(data.marks(may_look=True), data.source.origin.name, "model")
        features = replace(features, is_weighted=features.is_weighted or sample_weight is not None)
        revisions = self._revisions
        before = center_points(job, old.centers)
        totals = (self.cluster_sizes_, self.cluster_weights_, self._costs)
        earlier = Solution(old.centers, self.inertia_, *totals, sketch=self._sketch)
        grown = grow(job, earlier, self._lloyd_options())
        self._take(grown, grown.step, job.n_rows + int(earlier.sizes.sum()), features)
        self._take_labels(grown, job)
        self._revisions = revisions
        self._is_updated = True
        self.center_shifts_ = job.space.distance(paired_costs(before, job.space.embed(grown.centers), job.space.norm))
        report = finish("partial_fit", job, seeded=False)
        self.n_reads_ = report.whole_reads
        return report

    def _take(self, solution: Solution, n_iter: int, n_rows: int, features: Features) -> None:
        """Set the fitted attributes, but for the labels."""
        self.cluster_centers_ = solution.centers
        self.inertia_ = solution.cost
        self.cluster_sizes_ = solution.sizes
        self.cluster_weights_ = solution.weights
        self.prices_ = np.zeros(len(solution.centers)) if solution.prices is None else solution.prices
        self._costs = solution.costs
        self._sketch = solution.sketch
        self.center_shifts_ = np.zeros(len(solution.centers))
        self.n_iter_ = n_iter
        self.n_skipped_ = n_rows - int(solution.sizes.sum())
        self._remember(self.metric, features)

    def _take_labels(self, solution: Solution, job: Job) -> None:
        source = job.source
        if solution.labels is None:
            self.labels_ = self._model.predict(replace(job, weights=Weights()))
        else:
            self.labels_ = on_grid(assemble(solution.labels, source.plan.shape), source)
        self._labels_pickle = source.in_memory or source.origin.is_local_path

    def _remember(self, metric: str, features: Features) -> None:
        self._metric = metric
        self._revisions = {}
        self._searches: dict[Any, Any] = {}
        self._is_updated = False
        self._features = features
        self.n_features_in_ = features.width
        self.__dict__.pop("feature_names_in_", None)
        if features.columns is not None:
            self.feature_names_in_ = np.array(features.columns, object)

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Write the fitted model, and how its data was read, to a versioned file that holds no labels, pickle or key.

        Parameters
        ----------
        path : path or URL
        overwrite : bool, default False
        storage_options : dict, optional
            Passed to fsspec, for a URL.
        """
        self._check_fitted()
        save_model(self, Location(path, storage_options), overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None) -> Self:
        """Open a model that `save` or ``daskseed fit`` wrote.

        Parameters
        ----------
        path : path or URL
        storage_options : dict, optional

        Returns
        -------
        KMeans
        """
        model: Self = load_model(cls, Location(path, storage_options))
        return model

    @classmethod
    def from_centers(cls, centers: Any, metric: str = "euclidean", **params: Any) -> Self:
        """A model that is ready to predict, from centres that were found elsewhere.

        Those from `named_centers` or ``daskseed seed`` bring their scaling along. A plain array does not, so
        pass data that `read` scales in the same way.

        Parameters
        ----------
        centers : array, DataFrame, DataArray or path
            Such as `seed`, `named_centers` or ``daskseed seed`` gives. Names become the model's feature names.
        metric : str, default "euclidean"
        **params
            Other parameters of `KMeans`, such as ``n_probe``.

        Returns
        -------
        KMeans
            Its clusters have no rows yet, so `partial_fit` gives these centres no weight.
        """
        values, features = given_centers(centers)
        model = cls(len(values), init=values, metric=check_metric(metric).metric, **params)
        sizes = np.zeros(len(values), np.int64)
        model._take(Solution(values.copy(), 0.0, sizes, sizes * 0.0, sizes * 0.0), 0, 0, features)
        model.n_reads_ = 0
        return model

    def _lloyd_options(self) -> LloydOptions:
        center = check_metric(self.metric).center_kind
        if self.center is not None:
            center = check_choice("center", self.center, CENTERS)
        size = self.cluster_sample_size
        if size is not None and center == "mean":
            raise ArgumentError(
                f"cluster_sample_size={size!r} applies to medians and modes, and a mean is exact; leave it out."
            )
        size = _CLUSTER_SAMPLE_SIZE if size is None else check_count("cluster_sample_size", size, least=2)
        max_iter = check_count("max_iter", self.max_iter)
        tol = _TOL if self.tol is None else check_number("tol", self.tol, least=0)
        balance = check_number("balance", self.balance, least=0, most=1)
        max_size = check_max_size(self.max_size)
        if center != "mean" and (balance or max_size):
            raise ArgumentError(f'balance= and max_size= need means, not center="{center}"; leave them out.')
        return LloydOptions(center, max_iter, tol, size, self._checked_n_probe(), self.tol is None, balance, max_size)

    def _checked_n_probe(self) -> int | None:
        if self.n_probe is not None and self.max_size is not None:
            raise ArgumentError("max_size= needs the exact search; leave out n_probe=.")
        return None if self.n_probe is None else check_count("n_probe", self.n_probe)

    def _check_fitted(self) -> None:
        if not hasattr(self, "_features"):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self)

    @property
    def _model(self) -> Model:
        self._check_fitted()
        settings = (self._checked_n_probe(), self.progress, self.memory_budget, self._searches)
        return Model(self.cluster_centers_, self._metric, self._features, self.prices_, *settings)
