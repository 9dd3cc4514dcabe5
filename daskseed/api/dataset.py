"""`Dataset`, which is what `read` returns."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from dask.utils import format_bytes

from daskseed.api.arguments import CentersError, check_centers
from daskseed.api.features import Features, plain_filters
from daskseed.api.reprs import html_table
from daskseed.engine.counts import NoRowLeftError
from daskseed.engine.job import Job
from daskseed.errors import ArgumentError
from daskseed.files.archive import address
from daskseed.kernels.keyed import Randomness
from daskseed.methods import preparing
from daskseed.methods.identity import spot_check
from daskseed.sources.gaps import imputed, without_empty_features
from daskseed.sources.names import listing
from daskseed.sources.options import Options
from daskseed.sources.schema import Piece
from daskseed.sources.source import Source

if TYPE_CHECKING:
    import dask.array

    from daskseed.api.sampled import Sample


T = TypeVar("T")

logger = logging.getLogger("daskseed")

_IN_REPR = ("features", "id", "scaling")


class Dataset:
    """Data, and how to read it. `read` makes one, and every function accepts one as ``X``.

    Attributes
    ----------
    shape : tuple of int
        Rows and features, skipped and empty ones included.
    dtype : numpy.dtype
        The float type of the centres.
    columns : tuple of str or None
        The features' names, where the data has them.
    """

    def __init__(
        self,
        source: Source,
        options: Options | None = None,
        feature_weights: np.ndarray | None = None,
        like: Features | None = None,
        sample: "Sample | None" = None,
    ) -> None:
        self.source = source
        self.options = options or Options()
        self.feature_weights = feature_weights
        self.reopen: Callable[[Features], Dataset] | None = None  # with what a model remembers, too
        self.before_map: Features | None = None
        self.sample = sample  # if the rows are those of one
        self._like = like  # the features of the model or sample that the data is opened for
        # Each of these costs a read, so it is kept once it is known.
        self._kept: np.ndarray | None = None
        self._features: Features | None = None
        self._spots: str | None = None
        self._array: dask.array.Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.n_rows, self.source.width

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.source.schema.columns

    def __repr__(self) -> str:
        lines = "".join(f"\n  {name}: {value}" for name, value in self._facts().items() if name in _IN_REPR)
        where = self.source.origin.name or self.source.kind
        return f"<daskseed.Dataset: {self.shape[0]:,} × {self.shape[1]:,} {self.dtype} from {where}{lines}>"

    def _repr_html_(self) -> str:
        return html_table("daskseed.Dataset", self._facts().items())

    def _facts(self) -> dict[str, str]:
        source = self.source
        plan = source.plan
        dims = source.schema.grid.dims if source.schema.grid else [""] * len(plan.shape)
        axes = " × ".join(f"{name} {length:,}".strip() for name, length in zip(dims, plan.shape, strict=True))
        gaps = "their rows are skipped" if source.skips_missing else "are an error"
        block_size = format_bytes(int(plan.largest * source.row_bytes))
        facts = {
            "source": source.origin.name,
            "format": source.kind,
            "rows": f"{plan.n_rows:,}" + (f" ({axes})" if len(plan.shape) > 1 else ""),
            "features": f"{source.width:,}" + (f" ({listing(self.columns)})" if self.columns else ""),
            "pieces": f"{len(source.schema.pieces):,}" * (len(source.schema.pieces) > 1),
            "id": listing(source.schema.id_names),
            "type": f"{source.stored_type}, measured as {source.dtype}",
            "non-zeros": "" if source.nonzeros is None else f"{source.nonzeros:,.1f} a row",
            "size": f"{format_bytes(int(plan.n_rows * source.row_bytes))} as floats",
            "missing values": "take their feature's mean" if self.options.missing == "impute" else gaps,
            "scaling": "standardised" * self.options.standardize,
            "blocks": f"{plan.n_blocks:,} of up to {plan.largest:,} rows ({block_size})",
        }
        return {name: value for name, value in facts.items() if value}

    @property
    def array(self) -> "dask.array.Array":
        """The rows as a float Dask array in full-width blocks, which dask-ml accepts as it is.

        It is scaled as `read` was told, and omits skipped rows and empty features. Where rows may be
        skipped, the first use reads the data once to learn the length of each block.
        """
        from daskseed.engine.arrays import usable_rows

        self.source.origin.check_unchanged(new_files_count=True)
        self._forget_if_changed()
        if self._array is None or not self.source.skips_missing:
            self._array = self.attempt(lambda: usable_rows(self.prepared(Job(self.source))))
        return self._array

    @property
    def pieces(self) -> list[Piece]:
        """The ``name`` and ``n_rows`` of each source or file whose rows these are, in order."""
        return list(self.source.schema.pieces) or [Piece(self.source.origin.name or "piece 0", self.shape[0])]

    def split(self, labels: Any) -> list[Any]:
        """Cut values for all the rows, such as labels, into those of each piece.

        Parameters
        ----------
        labels : NumPy or Dask array of shape (n,) or (n, m)

        Returns
        -------
        list
            For each piece: a map for a cube, a Series for a pandas frame, and else an array.
        """
        from daskseed.api.results import split

        return split(self.source, [piece.n_rows for piece in self.pieces], labels)

    def map(self, f: Any, columns: Sequence[str] | None = None) -> "Dataset":
        """The data with a function applied to each block of rows, inside every read.

        Ids, weights, coordinates and skipped rows stay. The function is tried on a few rows at once.

        Parameters
        ----------
        f : callable or fitted transformer
            It gets the rows that are not skipped, as `array` has them, and sparse if the data is. It must
            return a row for each, of any width, that does not depend on the other rows.
        columns : list of str, optional
            The names of the new features. By default they stay if the width does.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import daskseed
        >>> daskseed.read([[1, 2], [3, 4]]).map(lambda rows: rows[:, :1] * 2).array.compute().tolist()
        [[2.0], [6.0]]
        """
        from daskseed.api.mapping import map_dataset

        return map_dataset(self, f, columns)

    def transform(self, centers: Any) -> np.ndarray:
        """Scale centres as `array` is scaled, to serve as its ``init``.

        Parameters
        ----------
        centers : array-like of shape (k, d)
            In the data's own units, as every daskseed function returns them.

        Returns
        -------
        numpy.ndarray of shape (k, d)
        """

        def work() -> np.ndarray:
            job = self.prepared(Job(self.source))
            return np.asarray(job.space.scale(check_centers("centers", centers, job.source)), self.dtype)

        return self.attempt(work)

    def put_back(self, labels: Any) -> Any:
        """Lay values for the rows of `array`, such as dask-ml's labels, over all the data's rows.

        Where rows may be skipped, it reads the data once to see which, and holds a byte for each.

        Parameters
        ----------
        labels : NumPy or Dask array of shape (len(array),)

        Returns
        -------
        xarray.DataArray, dask.dataframe.DataFrame or dask.array.Array
            A map for a cube; a table of the ids and ``cluster`` for data with ids; else an array.
            Skipped rows get -1, or NaN if the values are floats.
        """
        from daskseed.api.results import put_back

        usable = self.array
        return put_back(self.prepared(Job(self.source)), usable, labels)

    def attempt(self, work: Callable[[], T]) -> T:
        """Do some work on this data. If it meets features that no row has, do it again without them."""
        self._forget_if_changed()
        source = self.source
        try:
            return work()
        except (NoRowLeftError, CentersError) as error:
            is_whole = self._like is None and (self._features is None or self._features.kept is None)
            if not is_whole or not self._may_have_empty_features:
                raise
            if isinstance(error, NoRowLeftError):
                kept, reads = error.features_with_values, 1
            else:
                kept, reads = preparing.find_features_with_values(Job(source)), 0
            if kept is None or len(kept) in (0, self.shape[1]):
                raise
        logger.info("%d features are missing in every row; reading again without them.", self.shape[1] - len(kept))
        self._kept = kept
        self._features = None
        self.source = replace(source, opening_reads=source.opening_reads + reads)
        try:
            return work()
        finally:
            self.source = source

    def _forget_if_changed(self) -> None:
        """A Zarr store or an array can be rewritten unnoticed, so a few rows tell whether its means still hold."""
        has_means = self.options.standardize or self.options.missing == "impute"
        if has_means and self._like is None and not self.source.origin.files and not self.source.graph:
            spots = spot_check(Job(self.source))
            if spots != self._spots:
                self._features = self._array = None
            self._spots = spots

    @property
    def _may_have_empty_features(self) -> bool:
        """In a table, such a column is more likely a mistake."""
        return self.source.skips_missing and self.source.nonzeros is None and not self.source.schema.is_table

    @property
    def has_weights(self) -> bool:
        """Whether the user gave the rows weights. Those of a sample have some in any case."""
        if self.sample is None:
            return self.source.weights is not None
        return self.sample.features.is_weighted is not False or "weight" in self.sample.features.reading

    def marks(self, may_look: bool) -> tuple[str, ...]:
        """What tells these rows from others, so that none is taken in twice. Rows in memory have no marks.

        A file is known by its place, size and time. A store has no such signs; it `may_look` at a few of its rows.
        """
        if self.sample is not None:
            return self.sample.marks
        places: list[Any] = []
        for piece in self.source.schema.piece_sources or (self.source,):
            origin = piece.origin
            places += [(file.real_name, file.size, file.version) for file in origin.files]
            if not origin.files and origin.location and may_look:
                places.append((address(origin.location), piece.n_rows, spot_check(Job(replace(piece, missing="skip")))))
        choice = (self.options.component, plain_filters(self.options.filters))
        return tuple(f"{Randomness(0).child(place, choice).key:x}" for place in places)

    def features(self, job: Job) -> Features:
        """How the features are prepared. The first call may read the data to learn that."""
        if self._features is None:
            self._features = self._like if self._like and self._like.is_known else self._learn(job)
            if self._features.fill is None and self.options.missing == "impute":
                # A model that was fitted without gaps has no means, so this data gives its own.
                source = self._selected(job.source, self._features)
                moments = preparing.moments_with_gaps(replace(job, source=source))
                self._features = replace(self._features, fill=np.where(moments.counts, moments.mean, np.nan))
        weights = self.feature_weights
        if weights is None or (self._like and self._like.is_known):
            return self._features
        kept = weights if self._features.kept is None else weights[self._features.kept]
        if np.isnan(kept).any():
            raise ArgumentError("feature_weight is NaN for a feature that has values; give each of those a weight.")
        return replace(self._features, scaling=preparing.weighted(self._features.scaling, kept, job.space))

    def prepared(self, job: Job) -> Job:
        """The job with its features chosen, filled in and scaled."""
        features = self.features(job)
        source = job.source
        if self.sample is None:  # whose rows are chosen and filled in already
            source = self._selected(source, features)
            if features.fill is not None and self.options.missing in (None, "impute"):
                source = imputed(source, features.fill)
        space = replace(job.space, scaling=features.scaling)
        return replace(job, source=source, space=space if source.nonzeros is None else space.for_sparse_rows())

    def _selected(self, source: Source, features: Features) -> Source:
        if features.kept is None:
            return source
        is_guessed = features.fill is None and not (self._like and self._like.kept is not None)
        return without_empty_features(source, features.kept, checked=is_guessed)

    def _learn(self, job: Job) -> Features:
        source = job.source
        features = replace(Features.of(source, self.options), before_map=self.before_map)
        known = self._like.kept if self._like and self._like.kept is not None else self._kept
        moments = None
        if self.options.missing == "impute":
            moments = preparing.moments_with_gaps(job)
            kept = np.flatnonzero(moments.counts) if known is None else known
            moments = moments.take(kept)
            features = replace(features, kept=kept if len(kept) < source.width else None, fill=moments.mean)
        elif known is not None:
            features = replace(features, kept=known)
        elif self._may_have_empty_features and features.axes and len(features.axes.sizes) > 1:
            # A field is likely to have some, and a few rows show them for less than a read.
            features = replace(features, kept=preparing.find_features_with_values(job))
        if not self.options.standardize:
            return features
        moments = moments or preparing.moments_of(replace(job, source=self._selected(source, features)))
        return replace(features, scaling=preparing.standardising(moments))
