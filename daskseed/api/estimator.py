"""`KMeans`: the estimator, with all that scikit-learn expects of one."""

from typing import Any

import dask
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from daskseed.api.fitting import Estimator
from daskseed.api.model_file import FITTED, content_of_old_pickle, fitted_content, restore_fitted


class KMeans(ClassNamePrefixFeaturesOutMixin, Estimator, TransformerMixin, ClusterMixin, BaseEstimator):
    """k-means out of core, at one read a step.

    ``X`` is anything that `read` accepts or returns. Data in memory gets NumPy results; other data
    gets Dask arrays, which read it again when they are computed.

    Parameters
    ----------
    n_clusters : int, default 8
    init : str, array or callable, default "seed"
        "seed", "afkmc2", "afkmc2_c", "kmc2", "kmpp" or "k-means++", "kmeans_parallel" or
        "k-means||", or "random" (distinct rows); centres of shape (k, d) in the data's units; or a
        function ``init(X, n_clusters, random_state=RandomState)`` that returns them.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}, default "euclidean"
    center : {"mean", "median", "mode"}, optional
        By default the median for "manhattan", and else the mean. Any other choice, and any for
        "chebyshev", is a heuristic: a step may raise the cost, and the best centres seen are kept.
    n_init : int or "auto", default 1
        The number of runs from different starts. The one with the least cost is kept. "auto" is 1.
    max_iter : int, default 300
        The most steps in a run. Stopping there gives a ``ConvergenceWarning``.
    tol : float, optional
        A run stops when a step changes the cost by no more than this share of it. By default the share
        is 5e-4, and with up to 100 means the run also goes on until few rows would still change cluster.
        From 2,048 means on, it also stops once moving them would save less than 0.1% of the cost.
    random_state : int, RandomState, Generator or None
    callback : callable, optional
        Called as ``callback(step, centers, cost)`` after each step. A true result stops the fit.
    checkpoint : path, optional
        A file for the state after each read. A fit that finds it resumes from there.
    sample_size : int, optional
        For ``init="seed"``; see `seed`.
    effort : float, default 1.0
        For ``init="seed"``; see `seed`.
    balance : float, default 0.0
        For ``init="seed"``; see `seed`. The steps end before they would undo it.
    max_size : number or "equal", optional
        The most rows, or weight, in a cluster of the fitted data. "equal" is ceil(n / k), or with weights
        less than one row over the mean. Each centre gets a price, and a row goes where its cost plus that is
        least. A cap that is not met is an error.
    n_probe : int, optional
        Search only so many of about √k groups of centres for each row, wherever rows are labelled
        or scored. That is faster at a large k, and some rows get a centre that is not quite
        their nearest. By default the search is exact.
    cluster_sample_size : int, optional
        For medians and modes: the rows that a step keeps of each cluster, as far as
        ``memory_budget`` allows. The default is 10,000. Smaller clusters are exact.
    memory_budget : int or str, default "1GB"
    progress : bool, default False
    verbose : int, default 0
        If it is true, each step's cost is printed.
    copy_x : bool, default True
        As in scikit-learn. Either way the data is never changed, nor copied whole.
    algorithm : {"lloyd", "elkan"}, default "lloyd"
        As in scikit-learn, both give the same steps. Either way the search suits itself to the data.

    Attributes
    ----------
    cluster_centers_ : numpy.ndarray of shape (k, d)
        In the data's units, without the features that no row had.
    labels_ : array of shape (n,)
        -1 for skipped rows. For a cube it has the shape of the row axes.
    inertia_ : float
        The exact cost of ``labels_`` at ``cluster_centers_``.
    cluster_sizes_ : numpy.ndarray of shape (k,)
        The number of rows in each cluster, whatever their weights.
    cluster_weights_ : numpy.ndarray of shape (k,)
    prices_ : numpy.ndarray of shape (k,)
        What is added to the cost at each centre to hold ``max_size``; zeros without it.
    center_shifts_ : numpy.ndarray of shape (k,)
        How far `partial_fit` has last moved each centre, as `transform` measures distances.
    n_iter_ : int
        The steps of the run that was kept.
    n_reads_ : int
        The reads that this call of `fit` made, seeding included.
    n_skipped_ : int
    n_features_in_ : int
    feature_names_in_ : numpy.ndarray
        Only if the data names its features.

    Examples
    --------
    >>> import daskseed
    >>> model = daskseed.KMeans(2, init=[[0], [9]]).fit([[0], [1], [10], [11]])
    >>> model.labels_.tolist(), model.inertia_
    ([0, 0, 1, 1], 1.0)
    """

    # `set_output` applies only to the methods in a class's own body.
    transform = Estimator.transform

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __getstate__(self) -> dict[str, Any]:
        """What is fitted pickles as it is saved. A lazy ``labels_`` is left out if it could hold the data, or keys."""
        state = dict(super().__getstate__())
        if not state.get("_labels_pickle", True):
            state.pop("labels_", None)
        if dask.is_dask_collection(self.init):
            state["init"] = np.asarray(self.init)
        if "_features" in state:
            for name in ("_features", "_costs", "_sketch", "_searches", *(f"{name}_" for name in FITTED)):
                del state[name]
            state["_fitted"] = fitted_content(self)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier release's pickle lacks the later parameters."""
        state = KMeans().get_params() | state
        content = content_of_old_pickle(state) if "inertia_" in state else state.pop("_fitted", None)
        super().__setstate__(state)
        if content is not None:
            updates = {name: state[name] for name in ("_revisions", "_is_updated") if name in state}
            restore_fitted(self, content, state["_metric"])
            self.__dict__.update(updates)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
