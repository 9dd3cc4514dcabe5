"""Pictures of a sample of the rows, with centres among them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.api.arguments import RandomState, check_centers, check_count, check_seed
from daskseed.api.dataset import Dataset
from daskseed.api.fitting import Estimator
from daskseed.api.jobs import center_points, run_job
from daskseed.api.merging import lists_samples, open_items
from daskseed.api.model import Model
from daskseed.api.reading import open_dataset
from daskseed.engine.job import Job, Purpose
from daskseed.kernels.keyed import Randomness, first_of_each
from daskseed.kernels.rows import Rows, as_dense
from daskseed.methods.by_weight import draw_by_weight
from daskseed.outputs.colors import palette
from daskseed.plot.style import axes

_MOST_NUMBERED = 50
# The bulk leaves out this share of the points at each end. A point is far if it lies so many of its widths beyond.
_TAIL = 0.005
_FAR = 2


def clusters(
    X: Any, model: Any, *, held_out: Any = None, ax: Any = None, max_points: int = 5000, random_state: RandomState = 0
) -> Any:
    """Draw a sample of the rows, coloured by cluster, and the centres.

    Data with more than two features is projected on the sample's first two principal components.

    Parameters
    ----------
    X : path, URL, array or Dataset
    model : KMeans or array-like of shape (k, d)
        A fitted model, whose metric and scaling are used; or Euclidean centres.
    held_out : path, URL, array or Dataset, optional
        Other rows, drawn as triangles in the colour of their nearest centre.
    ax : matplotlib.axes.Axes, optional
    max_points : int, default 5000
        The most rows to draw, of ``X`` and of ``held_out`` each.
    random_state : int, RandomState, Generator or None, default 0

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(model, Estimator):
        fitted = model._model
    else:
        job, X, centers = _own_job(X, getattr(model, "cluster_centers_", model))
        fitted = Model(centers, job.space.metric, X.features(job), np.zeros(len(centers)))
    job = fitted.job(X, Purpose.MEASURE)
    search = fitted.search(job)
    centers = search.points
    points = _sample(job, max_points, random_state)
    ax, place = _frame(ax, job, points)
    colors = palette(len(centers))
    ax.scatter(*place(points), c=colors[search.nearest(points).labels], **_dots(points), label="rows")
    if held_out is not None:
        other = fitted.job(held_out, Purpose.MEASURE)
        points = _sample(other, max_points, random_state)
        ax.scatter(
            *place(points),
            c=colors[search.nearest(points).labels],
            marker="^",
            s=2.5 * _dots(points)["s"],
            edgecolors="black",
            linewidths=0.5,
            label="held out",
        )
    ax.scatter(*place(centers), c="black", marker="X", s=_mark_size(centers), edgecolors="white", label="centres")
    for number, spot in enumerate(place(centers).T if len(centers) <= _MOST_NUMBERED else ()):
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": colors[number], "alpha": 0.9}
        ax.annotate(str(number), spot, (6, 6), textcoords="offset points", fontsize=9, bbox=box)
    ax.legend()
    return ax


def seeds(X: Any, centers: Any, *, ax: Any = None, max_points: int = 5000, random_state: RandomState = 0) -> Any:
    """Draw starting centres over a sample of the rows, projected as in `clusters`.

    Parameters
    ----------
    X : path, URL, array or Dataset
    centers : array-like of shape (k, d)
    ax : matplotlib.axes.Axes, optional
    max_points : int, default 5000
    random_state : int, RandomState, Generator or None, default 0

    Returns
    -------
    matplotlib.axes.Axes
    """
    job, _, centers = _own_job(X, centers)
    centers = center_points(job, centers)
    points = _sample(job, max_points, random_state)
    ax, place = _frame(ax, job, points)
    ax.scatter(*place(points), c="0.6", **_dots(points), label="rows")
    ax.scatter(*place(centers), c="crimson", marker="X", s=_mark_size(centers), edgecolors="white", label="seeds")
    return ax


def _own_job(X: Any, centers: Any) -> tuple[Job, Dataset, np.ndarray]:
    """Data is measured by the Euclidean cost, and a sample by its own metric."""
    first = open_items(X)[0] if lists_samples(X) else None
    X = X if first else open_dataset(X, {})
    sample = (first or X).sample
    metric = "euclidean" if sample is None else sample.metric
    return run_job(lambda job, data: (job, data, check_centers("centers", centers, job.source)), X, metric=metric)


def _sample(job: Job, max_points: int, random_state: RandomState) -> Rows:
    count = min(check_count("max_points", max_points), max(job.rows_in_budget, 1))
    job = replace(job, random=Randomness(check_seed(random_state)))
    return job.space.embed((job.collect() if job.n_rows <= count else draw_by_weight(job, count)[0]).rows)


def _frame(ax: Any, job: Job, points: Rows) -> tuple[Any, Callable[[Rows], np.ndarray]]:
    """Labelled axes, and a function that gives the x and y of points on them."""
    from sklearn.decomposition import PCA

    ax = axes(ax)
    (count, width) = points.shape
    space = job.space
    note = space.axis_note or (" (standardised)" if space.scaling else "")
    names = [f"{name}{note}" for name in job.source.schema.columns or ("feature 0", "feature 1")[:width]]
    pca = None
    if width > 2 and count > 2 and len(first_of_each(points)) > 1:
        # One far point would take the first component for itself.
        rough = PCA(2, random_state=0).fit_transform(points.astype(np.float64))
        pca = PCA(2, random_state=0).fit(points[_is_near(rough.T)].astype(np.float64))
        names = [
            f"principal component {i + 1} ({share:.0%} of variance)"
            for i, share in enumerate(pca.explained_variance_ratio_)
        ]
    # matplotlib would take a name with dollar signs for mathematics.
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1] if width > 1 else "random jitter", parse_math=False)

    def place(rows: Rows) -> np.ndarray:
        if pca is not None:
            return np.asarray(pca.transform(rows.astype(np.float64)).T)
        values = as_dense(rows[:, :2]).T
        return values if width > 1 else np.array([values[0], Randomness(0).uniforms(len(values[0]))])

    spots = place(points)
    is_near = _is_near(spots)
    if not is_near.all():
        for values, set_limits in zip(spots[:, is_near], (ax.set_xlim, ax.set_ylim), strict=True):
            margin = 0.05 * np.ptp(values) or 1
            set_limits(values.min() - margin, values.max() + margin)
        ax.set_title(f"far-off rows not shown: {(~is_near).sum():,}", loc="right", fontsize=9)
    return ax, place


def _is_near(spots: np.ndarray) -> np.ndarray:
    """Which points are not far outside the bulk, on either axis."""
    low, high = np.quantile(spots, [_TAIL, 1 - _TAIL], axis=1, keepdims=True)
    reach = np.where(high > low, _FAR * (high - low), np.inf)
    return np.asarray(((spots >= low - reach) & (spots <= high + reach)).all(axis=0))


def _dots(points: Rows) -> dict[str, Any]:
    return {"s": float(np.clip(12_000 / points.shape[0], 5, 22)), "alpha": 0.7, "linewidths": 0}


def _mark_size(centers: np.ndarray) -> float:
    return float(np.clip(3000 / len(centers), 20, 160))
