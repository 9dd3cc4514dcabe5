"""Pictures of results that are small: the elbow curve, and the clusters' profiles."""

from typing import Any

import numpy as np

from daskseed.api.arguments import check_count
from daskseed.api.curve import Elbow
from daskseed.api.fitting import Estimator
from daskseed.errors import ArgumentTypeError
from daskseed.plot.style import axes

_MOST_WRITTEN_CELLS = 200


def elbow(curve: Elbow, *, ax: Any = None) -> Any:
    """Draw the cost and the silhouette against k, and mark the suggested k if there is one.

    Parameters
    ----------
    curve : Elbow
        What `daskseed.elbow` returned.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = axes(ax)
    ax.plot(curve.ks, curve.costs, "o-", markersize=4, label="cost")
    ax.set(
        xlabel="k",
        ylabel="estimated cost" if curve.estimated else "cost",
        yscale="log" if curve.costs.all() else "linear",
    )
    ax.xaxis.get_major_locator().set_params(integer=True)
    if curve.best_k is not None:
        ax.axvline(curve.best_k, color="crimson", linestyle="--", label=f"suggested k = {curve.best_k}")
    second = ax.twinx()
    second.plot(curve.ks, curve.silhouettes, "s:", color="darkorange", markersize=4, label="silhouette")
    second.set_ylabel("silhouette")
    ax.legend(handles=[*ax.lines, *second.lines], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def profiles(
    described: Any, model: Any = None, *, ax: Any = None, max_features: int = 30, max_clusters: int = 40
) -> Any:
    """Draw each cluster's mean of each feature, coloured by how far it lies from the mean of all rows.

    Parameters
    ----------
    described : DataFrame, KMeans, or data
        What `KMeans.describe` returned; or a model, whose centres are drawn; or data for `model` to describe.
    model : KMeans, optional
    ax : matplotlib.axes.Axes, optional
    max_features : int, default 30
        Of more, those that tell the clusters apart best are drawn.
    max_clusters : int, default 40
        Of more, the largest are drawn.

    Returns
    -------
    matplotlib.axes.Axes
    """
    table = described if model is None else model.describe(described, 0)
    names, sizes, weights, means, spreads = _profile_values(table)
    numbers = getattr(table, "index", range(len(sizes)))
    shares = weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))
    gaps = np.nan_to_num(means - shares @ np.nan_to_num(means))
    variances = shares @ (gaps**2 + np.nan_to_num(spreads) ** 2)
    scores = np.where(np.isnan(means), np.nan, gaps / np.sqrt(np.where(variances > 0, variances, 1)))
    columns = np.sort(
        np.argsort(-shares @ np.nan_to_num(scores) ** 2, kind="stable")[: check_count("max_features", max_features)]
    )
    rows = np.sort(np.argsort(-shares, kind="stable")[: check_count("max_clusters", max_clusters)])

    ax = axes(ax, figsize=(min(3.5 + 0.7 * len(columns), 14), min(2 + 0.4 * len(rows), 11)))
    shown = scores[np.ix_(rows, columns)]
    image = ax.imshow(shown, cmap="RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto")
    label = "standard deviations from the mean" + ", estimated" * isinstance(described, Estimator)
    label = "distance from the mean, in the centres' own spread" if np.isnan(spreads).all() else label
    ax.figure.colorbar(image, ax=ax, label=label, extend="both")
    # matplotlib would take a name with dollar signs for mathematics.
    ax.set_xticks(range(len(columns)), [names[j] for j in columns], rotation=45, ha="right", parse_math=False)
    ax.set_yticks(range(len(rows)), [f"{numbers[c]}" + f" ({sizes[c]:,} rows)" * bool(sizes.any()) for c in rows])
    ax.set_ylabel("cluster")
    for (i, j), score in np.ndenumerate(shown) if shown.size <= _MOST_WRITTEN_CELLS else ():
        mean = means[rows[i], columns[j]]
        text = "" if np.isnan(mean) else f"{mean:,.0f}" if 1000 <= abs(mean) < 1e6 else f"{mean:.3g}"
        ax.text(j, i, text, ha="center", va="center", fontsize=8, color="white" if abs(score) > 1.6 else "black")
    return ax


def _profile_values(described: Any) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The features' names; and the clusters' sizes, weights, means and spreads."""
    if isinstance(described, Estimator):
        centers = described._model.centers.astype(np.float64)
        names = described._features.kept_columns or tuple(map(str, range(centers.shape[1])))
        return list(names), described.cluster_sizes_, described.cluster_weights_, centers, _spreads(described)
    names = tuple(name[5:] for name in map(str, getattr(described, "columns", ())) if name.startswith("mean_"))
    if not names or "size" not in described:
        raise ArgumentTypeError("profiles takes the table that describe returns, a fitted model, or data and a model.")
    means, spreads = (described[[f"{kind}_{name}" for name in names]].to_numpy(np.float64) for kind in ("mean", "std"))
    return list(names), described["size"].to_numpy(), described["weight"].to_numpy(), means, spreads


def _spreads(model: Estimator) -> np.ndarray:
    """A model knows each cluster's cost, but not each feature's part in it; so they are taken to have equal parts."""
    if model._metric != "euclidean" or not model.cluster_weights_.any():
        return np.full(model.cluster_centers_.shape, np.nan)
    width = model.cluster_centers_.shape[1]
    scaling = model._features.scaling
    spreads = np.sqrt(model._costs / np.maximum(model.cluster_weights_, 1e-300) / width)
    return np.outer(spreads, np.ones(width) if scaling is None else scaling.scale)
