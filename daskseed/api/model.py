"""What a fitted model does with data."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from daskseed.api.applying import open_like
from daskseed.api.arguments import check_count
from daskseed.api.dataset import Dataset
from daskseed.api.features import Features
from daskseed.api.jobs import center_points, finish, open_job
from daskseed.api.merging import lists_samples
from daskseed.api.results import assignments
from daskseed.engine.job import Job, Purpose, Report
from daskseed.errors import ArgumentError
from daskseed.extras import require
from daskseed.files.location import Location
from daskseed.kernels.keyed import checksum
from daskseed.kernels.metrics import METRICS, Space
from daskseed.kernels.rows import as_rows
from daskseed.search.centers import Centers
from daskseed.search.probing import probed
from daskseed.search.threads import in_shares
from daskseed.sources.arrays.georeference import pixel_areas
from daskseed.sources.arrays.memory import as_array
from daskseed.sources.options import Options
from daskseed.sources.plan import block_rows
from daskseed.summaries.assignments import SEVERAL_BYTES, Assign
from daskseed.summaries.block import LARGEST_COST
from daskseed.summaries.cost import Costs
from daskseed.summaries.values import DistancesInto, distances_in

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_SERVED = 2**22
"""The most values in an array that is labelled without a job."""


@dataclass(frozen=True, eq=False)
class Model:
    """Centres, and all that it takes to measure other data against them."""

    centers: np.ndarray  # in the data's units
    metric: str
    features: Features
    prices: np.ndarray
    n_probe: int | None = None
    progress: bool = False
    memory_budget: int | str | None = None
    searches: dict[Any, Centers] = field(default_factory=dict)  # the last one that was prepared, which outlives this

    def open(self, X: Any, purpose: Purpose, **options: Any) -> Dataset:
        """The data with the model's features, in the model's order."""
        if lists_samples(X):
            _, X = open_job(X, None, self.metric, 0, self.progress, self.memory_budget)
        return open_like(X, self.features, options, purpose=purpose)

    def open_job(self, X: Any, purpose: Purpose, sample_weight: Any = None) -> tuple[Job, Dataset]:
        if isinstance(X, Dataset):
            X.source.origin.check_unchanged(new_files_count=True)
        return open_job(
            self.open(X, purpose),
            sample_weight,
            self.metric,
            0,
            self.progress,
            self.memory_budget,
            purpose=Purpose.MEASURE if purpose is Purpose.FIT else purpose,  # a day may have few usable rows
            is_fresh=True,
        )

    def job(self, X: Any, purpose: Purpose, sample_weight: Any = None) -> Job:
        return self.open_job(X, purpose, sample_weight)[0]

    def search(self, job: Job) -> Centers:
        """The centres, ready to be searched. They are prepared again only if they or the data's type have changed."""
        key = self._key(job.space, job.source.dtype, job.source.width)
        search = self.searches.get(key)
        if search is None:
            search = probed(center_points(job, self.centers), job.space.norm, self.n_probe, self._checked_prices())
            self.searches.clear()
            self.searches[key] = search
        return search

    def _key(self, space: Space, dtype: np.dtype, width: int) -> tuple[Any, ...]:
        centers = as_array(self.centers, "centers")
        content = checksum(centers) if centers.size and centers.dtype in _FLOATS else centers.tobytes()
        scaling = space.scaling and (space.scaling.offset.tobytes(), space.scaling.scale.tobytes())
        return content, centers.shape, centers.dtype, scaling, dtype, width, self.n_probe, checksum(self.prices)

    def _checked_prices(self) -> np.ndarray:
        prices = np.array(self.prices, np.float64)
        if prices.any() and not (prices.shape == (len(self.centers),) and 0 <= prices.min() <= prices.max() < np.inf):
            raise ArgumentError("prices_ must hold a finite number, 0 or more, for each centre; set them to zeros.")
        return prices

    def serve(self, X: Any, distances: bool, n_nearest: int | None) -> Any:
        """`predict` of a small array that needs no preparing, without a job. None if it needs one."""
        features = self.features
        is_plain = features.kept is None and features.fill is None and not features.is_mapped
        is_plain &= "nodata" not in features.reading and (bool(features.names) or "columns" not in features.reading)
        if not (is_plain and type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS and 0 < X.size <= _SERVED):
            return None
        space = replace(METRICS[self.metric], scaling=features.scaling)
        search = self.searches.get(self._key(space, X.dtype, X.shape[1]))
        if search is None or not (n_nearest is None or (type(n_nearest) is int and 0 < n_nearest <= len(search))):
            return None
        points = space.embed(as_rows(X, X.dtype))
        labels, costs = in_shares(lambda rows, picks: search.several(rows, n_nearest or 1, picks), points, len(search))
        if not costs.max() < LARGEST_COST:  # a job skips the row, or says what is wrong with it
            return None
        shape = labels.shape if n_nearest else -1
        labels = labels.reshape(shape)
        return (labels, space.distance(costs).astype(X.dtype).reshape(shape)) if distances else labels

    def assign(self, job: Job, distances: bool = False, n_nearest: int | None = None) -> Assign:
        if n_nearest is not None and check_count("n_nearest", n_nearest) > len(self.centers):
            raise ArgumentError(f"n_nearest={n_nearest}, but there are only {len(self.centers)} centres; use fewer.")
        assign = Assign(self.search(job), job.source.dtype if distances else None, n_nearest and int(n_nearest))
        if n_nearest and not job.source.in_memory:
            rows = job.source.plan.largest
            what = f"n_nearest={n_nearest} for a block of {rows:,} rows"
            job.budget.require_total(rows * (assign.dtype.itemsize + SEVERAL_BYTES * n_nearest), what, "use fewer")
        return assign

    def cost(self, X: Any, sample_weight: Any) -> float:
        job = self.job(X, Purpose.MEASURE, sample_weight)
        return float(job.read(Costs([self.search(job)]))[0])

    def predict(self, job: Job, distances: bool = False, n_nearest: int | None = None) -> Any:
        labels, *more = assignments(job, self.assign(job, distances, n_nearest))
        return (labels, *more) if more else labels

    def distances(self, job: Job) -> Any:
        """Each row's distance to every centre."""
        exact = Centers(center_points(job, self.centers).astype(np.float64), job.space.norm)
        if job.source.in_memory:
            found = np.empty((*job.source.plan.shape, len(exact)), job.source.dtype)
            job.read(DistancesInto(exact, found))
            return found
        from daskseed.engine.lazy import map_rows

        return map_rows(
            job.loader, partial(distances_in, exact), job.source.dtype, np.nan, len(exact), block_rows(8 * len(exact))
        )

    def write_labels(
        self,
        X: Any,
        path: str | os.PathLike[str],
        *,
        distances: bool = False,
        n_nearest: int | None = None,
        grouped: bool = False,
        features: bool = False,
        partitioned: bool = False,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> tuple[list[str], Report]:
        """Returns the names of the outputs, and what was read."""
        from daskseed.outputs.labels import Request, map_for_each_piece, write_labels

        grouped = bool(grouped or partitioned)

        def write(model: Model, job: Job, location: Location) -> None:
            assign = model.assign(job, distances or grouped, n_nearest)
            write_labels(job, Request(assign, grouped, bool(features), bool(partitioned)), location, overwrite)

        job, data = self.open_job(X, Purpose.LABEL)
        location = job.source.origin.beside(path, storage_options)
        maps = map_for_each_piece(job, location, overwrite, grouped or features)
        if maps:
            # Each piece is scaled as the whole is.
            whole = data.features(job)
            model = replace(self, features=whole.without_options(whole.reading))
            options = Options(missing=data.options.missing, match=data.options.match)
            for piece, own in maps:
                piece_job = model.job(Dataset(piece, options), Purpose.LABEL)
                write(model, piece_job, own)
                job.count_reads_of(piece_job)
        else:
            write(self, job, location)
        return [own.name for _, own in maps] or [location.name], finish("write_labels", job, seeded=False)

    def describe(self, X: Any, n_examples: int, sample_weight: Any = None) -> tuple[Any, Report]:
        from daskseed.summaries.profiles import Describe, MapAreas

        pd = require("pandas", "tables")
        job = self.job(X, Purpose.MEASURE, sample_weight)
        schema = job.source.schema
        k = len(self.centers)
        n_examples = check_count("n_examples", n_examples, least=0)
        tiles = schema.piece_sources or (job.source,)
        maps = [MapAreas(tile.plan.shape, areas) for tile in tiles if (areas := pixel_areas(tile)) is not None]
        maps = maps if len(maps) == len(tiles) else []
        read = Describe(self.search(job), n_examples, bool(schema.id_names), maps)
        job.budget.require(read.summary_bytes, f"describing {k:,} clusters", "use fewer features or examples")
        found = job.read(read)

        weights = np.where(found.weights > 0, found.weights, np.nan)[:, None]
        names = schema.columns or (range(job.source.width) if self.features.kept is None else self.features.kept)
        totals = {"size": found.sizes, "weight": found.weights}
        totals |= ({"area_km2": found.areas} if maps else {}) | {"cost": found.costs}
        parts = [
            pd.DataFrame(totals, found.clusters).reindex(range(k), fill_value=0),
            pd.DataFrame({"radius": job.space.distance(found.largest_costs)}, found.clusters),
            pd.DataFrame(found.means + 0 * weights, found.clusters, [f"mean_{name}" for name in names]),
            pd.DataFrame(np.sqrt(found.squares / weights), found.clusters, [f"std_{name}" for name in names]),
        ]
        ids = np.split(_example_ids(job, found.examples), found.examples.labels.searchsorted(range(1, k)))
        examples = pd.Series([own.tolist() for own in ids], name="examples", dtype=object)
        table = pd.concat([*parts, examples], axis=1).rename_axis("cluster")
        table.insert(2, "share", table["weight"] / table["weight"].sum())
        return table, finish("describe", job, seeded=False)


def _example_ids(job: Job, examples: Any) -> np.ndarray:
    """Without an id, a row is known by a frame's index, by a cube's coordinates, or by its number."""
    source = job.source
    schema = source.schema
    if schema.id_names or (schema.index is None and schema.grid is None):
        return np.asarray(examples.ids)
    if schema.grid is None:
        ids = schema.index[examples.rows].tolist()
    else:
        indexes = schema.grid.coordinates.indexes
        places = zip(schema.grid.dims, np.unravel_index(examples.rows, source.plan.shape), strict=True)
        along = [(indexes[dim][own] if dim in indexes else own).tolist() for dim, own in places]
        ids = along[0] if len(along) == 1 else list(zip(*along, strict=True))
    return np.fromiter(ids, object, len(ids))
