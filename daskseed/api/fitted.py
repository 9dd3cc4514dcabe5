"""The methods of `KMeans` that use its centres, and do not change them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from daskseed.api.arguments import RandomState, check_seed
from daskseed.api.model import Model
from daskseed.engine.job import Purpose
from daskseed.kernels.keyed import Randomness


class FittedMethods:
    @property
    def _model(self) -> Model:
        raise NotImplementedError

    def predict(self, X: Any, n_nearest: int | None = None, return_distance: bool = False) -> Any:
        """Each row's nearest centre.

        Parameters
        ----------
        X : path, URL, array or Dataset
            Its features are matched to the model's by name, where both have names. It is read
            and scaled as the fitted data was.
        n_nearest : int, optional
            Give so many centres for each row, nearest first, along one more axis.
        return_distance : bool, default False
            Give the distances too, as `transform` measures them. Lazy ones share the labels' read
            if you compute both in one ``dask.compute``.

        Returns
        -------
        labels : array of shape (n,) or (n, n_nearest)
            In the form of ``labels_``.
        distances : array of the same shape
            If ``return_distance`` is true. NaN for skipped rows.
        """
        model = self._model
        served = model.serve(X, return_distance, n_nearest)
        return model.predict(model.job(X, Purpose.LABEL), return_distance, n_nearest) if served is None else served

    def transform(self, X: Any) -> Any:
        """Each row's distance to every centre.

        Parameters
        ----------
        X : path, URL, array or Dataset

        Returns
        -------
        array of shape (n, k)
            NaN for skipped rows.
        """
        return self._model.distances(self._model.job(X, Purpose.LABEL))

    def score(self, X: Any, y: object = None, sample_weight: Any = None) -> float:
        """Minus the cost of the centres on some data, in one read.

        Parameters
        ----------
        X : path, URL, array or Dataset
        y : None
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        float
        """
        return -self._model.cost(X, sample_weight)

    def write_labels(
        self,
        X: Any,
        path: str | os.PathLike[str],
        distances: bool = False,
        n_nearest: int | None = None,
        grouped: bool = False,
        features: bool = False,
        *,
        partitioned: bool = False,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Have the workers write each row's label, in one read. The output appears whole or not at all.

        Parameters
        ----------
        X : path, URL, array or Dataset
        path : path or URL
            Its ending chooses the format: ``.parquet`` (a folder) or ``.csv`` for a table with the
            ids; ``.zarr``, ``.nc`` or ``.tif`` for an array or a map.
        distances : bool, default False
            Write each row's distance to its centre too.
        n_nearest : int, optional
            Write so many centres for each row.
        grouped : bool, default False
            Sort a table by cluster and then distance, so that one cluster can be loaded alone.
        features : bool, default False
            Write the rows' features in a table too, in the type in which they are stored.
        partitioned : bool, default False
            As ``grouped``, with a Parquet folder for each cluster, such as ``cluster=7``. Not for a URL.
        overwrite : bool, default False
        storage_options : dict, optional
            Passed to fsspec, for a URL. By default, one in the data's own bucket has the data's.
        """
        self._model.write_labels(
            X,
            path,
            distances=distances,
            n_nearest=n_nearest,
            grouped=grouped,
            features=features,
            partitioned=partitioned,
            overwrite=overwrite,
            storage_options=storage_options,
        )

    def deduplicate(
        self,
        X: Any,
        path: str | os.PathLike[str],
        threshold: float | None = None,
        *,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Any:
        """Write each row's most similar earlier row, among those that share one of its few nearest clusters.

        The table has a line for every row, in order: its ids, ``keep``, ``duplicate_of``, ``similarity``
        (or ``distance``) and ``skipped``. So another threshold needs no new run. Crowded clusters are cut up.

        Parameters
        ----------
        X : path, URL, array or Dataset
        path : path or URL
            Ending in ``.parquet`` or ``.csv``.
        threshold : float, optional
            ``keep`` is false from this cosine up, which is 0.95 by default. For another metric it is
            false from this distance down, which has no default.
        overwrite : bool, default False
        storage_options : dict, optional

        Returns
        -------
        pandas.DataFrame
            For a few thresholds: the rows ``dropped`` and their ``share``; and the share of the similar
            pairs that are ``missed``, among the ``sampled_pairs`` that an exact search has found.
        """
        from daskseed.api import curation

        model = self._model
        job = model.job(X, Purpose.LABEL)
        location = job.source.origin.beside(path, storage_options)
        return curation.deduplicate(job, model.search(job).points, model.n_probe, location, threshold, overwrite)[0]

    def subset(
        self,
        X: Any,
        path: str | os.PathLike[str],
        size: int,
        levels: Sequence[int] | None = None,
        *,
        keep: Any = None,
        random_state: RandomState = 0,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Write a table of rows that are spread evenly over a tree of the clusters, in one read.

        The table has the rows' ids, their ``cluster``, and their clusters above it as ``level_1`` and so on.

        Parameters
        ----------
        X : path, URL, array or Dataset
        path : path or URL
            Ending in ``.parquet`` or ``.csv``.
        size : int
            The number of distinct rows.
        levels : list of int, optional
            The numbers of clusters above the model's own, such as ``[300, 45]``. By default they fall to about 40.
            The subset is most even if the last is about the number of topics.
        keep : path or array of bool, optional
            Draw only these rows: those that the table from `deduplicate` keeps, or those that are true.
        random_state : int, RandomState, Generator or None, default 0
        overwrite : bool, default False
        storage_options : dict, optional
        """
        from daskseed.api import curation

        model = self._model
        job = replace(model.job(X, Purpose.LABEL), random=Randomness(check_seed(random_state)))
        location = job.source.origin.beside(path, storage_options)
        curation.subset(job, len(model.centers), lambda: model.search(job), location, size, levels, keep, overwrite)

    def describe(self, X: Any, n_examples: int = 5, sample_weight: Any = None) -> Any:
        """What each cluster is like, in one read.

        Parameters
        ----------
        X : path, URL, array or Dataset
        n_examples : int, default 5
            How many of the rows nearest to each centre to name.
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        pandas.DataFrame
            A row for each cluster: ``size`` in rows, ``weight``, its ``share`` of all, ``cost``, ``radius`` (the
            largest distance), ``mean_<feature>`` and ``std_<feature>`` in the data's units, and ``examples``, a list of
            ids. A map with a CRS also gets ``area_km2``.
        """
        return self._model.describe(X, n_examples, sample_weight)[0]

    def named_centers(self) -> Any:
        """The centres with the names or coordinates of their features. Those that no row had are NaN.

        Returns
        -------
        pandas.DataFrame or xarray.DataArray
            The second for a cube.
        """
        return self._model.features.named(self._model.centers)
