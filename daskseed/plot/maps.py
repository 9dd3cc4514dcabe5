"""A picture of a label map of any size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskseed.api.arguments import check_count
from daskseed.api.fitting import Estimator
from daskseed.api.jobs import make_job
from daskseed.api.reading import read
from daskseed.engine.job import Job, Purpose
from daskseed.errors import ArgumentError, ArgumentTypeError
from daskseed.files.location import Location
from daskseed.kernels.rows import as_dense
from daskseed.outputs.colors import palette
from daskseed.plot.style import axes, plt
from daskseed.search.centers import Centers
from daskseed.sources.arrays.georeference import map_axes
from daskseed.sources.opening import is_path, zarr_version
from daskseed.summaries.assignments import CLUSTER
from daskseed.summaries.block import Block, ListReduction

_MOST_IN_LEGEND = 48


@dataclass
class _EveryNth(ListReduction[tuple[np.ndarray, np.ndarray]]):
    """The numbers and labels of the rows on a coarser grid. Without `centers`, a row's first value is its label."""

    shape: Sequence[int]
    steps: Sequence[int]
    centers: Centers | None
    title = "drawing the map"

    def summarize(self, block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
        on_grid = np.ix_(
            *(np.arange(part.start, part.stop) % step == 0 for part, step in zip(block.region, self.steps, strict=True))
        )
        slots = block.fill_out(np.arange(len(block.row_indices)), -1)[on_grid].ravel()
        slots = slots[slots >= 0]
        few = Block(block.rows[slots], block.row_indices[slots], block.weights[slots], block.space, block.columns)
        labels = as_dense(few.rows)[:, 0] if self.centers is None else few.nearest(self.centers).labels
        return [(few.row_indices, labels)]


def map(labels: Any, model: Estimator | None = None, *, ax: Any = None, max_pixels: int = 1500) -> Any:
    """Draw a map of clusters, in one read. Skipped rows stay blank.

    Parameters
    ----------
    labels : path, URL, array or Dataset
        A map that `KMeans.write_labels` wrote or `KMeans.predict` returned; or a cube for `model` to label.
    model : KMeans, optional
    ax : matplotlib.axes.Axes, optional
    max_pixels : int, default 1500
        Along each side. Of a larger map, evenly spaced pixels are drawn.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if model is not None and not isinstance(model, Estimator):
        raise ArgumentTypeError("model must be a fitted daskseed.KMeans; KMeans.from_centers makes one of centres.")
    job = _open_labels(labels) if model is None else model._model.job(labels, Purpose.LABEL)
    shape = job.source.plan.shape
    if len(shape) < 2 or math.prod(shape) != math.prod(shape[axis] for axis in map_axes(job.source)):
        raise ArgumentError(f"a map has two axes, but these labels have shape {shape}; choose one step of any other.")
    steps = [math.ceil(max(shape) / check_count("max_pixels", max_pixels))] * len(shape)
    rows, found = (
        np.concatenate(own)
        for own in zip(
            *job.read(_EveryNth(shape, steps, None if model is None else model._model.search(job))), strict=True
        )
    )
    image = np.full([math.ceil(length / step) for length, step in zip(shape, steps, strict=True)], -1)
    image[tuple(place // step for place, step in zip(np.unravel_index(rows, shape), steps, strict=True))] = found
    k = len(model.cluster_centers_) if model else max(int(image.max()) + 1, 1)
    return _draw(axes(ax, figsize=(9, 6)), job, image, k)


def _open_labels(labels: Any) -> Job:
    if not is_path(labels):
        if getattr(labels, "ndim", 0) < 2 or labels.dtype.kind not in "iuf":
            raise ArgumentTypeError("a map takes labels of two axes, or the path of some; or a cube and a model.")
        is_named = hasattr(labels, "dims")
        options: dict[str, Any] = {"columns": CLUSTER} if is_named else {"feature_dim": -1}
        labels = labels.to_dataset(name=CLUSTER) if is_named else labels[..., None]
    elif str(labels).lower().endswith((".tif", ".tiff")):
        options = {"columns": "1"}
    else:
        options = {"columns": CLUSTER}
        if zarr_version(location := Location(labels)):
            from daskseed.sources.arrays.zarr_store import open_node

            if hasattr(node := open_node(location, None), "shape"):
                import dask.array

                return _open_labels(dask.array.from_zarr(node))
    return replace(make_job(read(labels, missing="skip", nodata=-1, **options)), purpose=Purpose.LABEL)


def _draw(ax: Any, job: Job, image: np.ndarray, k: int) -> Any:
    y, x = map_axes(job.source)
    shape = job.source.plan.shape
    grid = job.source.schema.grid
    image = np.moveaxis(image, (y, x), (0, 1)).reshape(image.shape[y], image.shape[x])
    edges = []
    for axis, set_label in ((x, ax.set_xlabel), (y, ax.set_ylabel)):
        along = np.arange(shape[axis])
        if grid is not None:
            set_label(str(grid.dims[axis]), parse_math=False)
            own = np.asarray(grid.coordinates.indexes.get(grid.dims[axis], along))
            along = own if own.dtype.kind in "iuf" else along
        half = (float(along[-1]) - float(along[0])) / (len(along) - 1) / 2 if len(along) > 1 else 0.5
        edges.append((along[0] - half, along[-1] + half))
    colors = palette(k)
    colormap = plt.matplotlib.colors.ListedColormap(colors)
    extent = (*edges[0], *edges[1][::-1])
    ax.imshow(np.ma.masked_less(image, 0), colormap, vmin=-0.5, vmax=k - 0.5, interpolation="nearest", extent=extent)
    if grid is not None and grid.dims[y] in grid.coordinates.indexes:
        ax.set(xlim=sorted(edges[0]), ylim=sorted(edges[1]))  # north is up
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=5)
    if k <= _MOST_IN_LEGEND:
        patches = [plt.Rectangle((0, 0), 1, 1, color=color) for color in colors]
        ax.legend(
            patches, range(k), title="cluster", loc="upper left", bbox_to_anchor=(1.01, 1), ncols=math.ceil(k / 12)
        )
    return ax
