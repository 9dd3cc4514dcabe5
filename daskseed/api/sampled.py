"""`Sample`, and its file."""

import glob
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse

from daskseed.api.dataset import Dataset
from daskseed.api.features import Features
from daskseed.api.reprs import html_table
from daskseed.errors import ArgumentError
from daskseed.files.archive import address, archive_format, read_archive, write_archive
from daskseed.files.kinds import SAMPLE
from daskseed.files.location import Location
from daskseed.files.output import Output
from daskseed.kernels.keyed import Randomness, row_digests
from daskseed.kernels.rows import is_sparse
from daskseed.sources.formats import FORMATS
from daskseed.sources.listing import list_files
from daskseed.sources.names import listing
from daskseed.sources.opening import is_path, open_source
from daskseed.sources.options import Options
from daskseed.sources.schema import Origin, Schema
from daskseed.sources.source import Source

_DATA_SUFFIXES = (".zarr", *(suffix for format in FORMATS for suffix in format.suffixes if suffix != ".npz"))
_SAVED = ("weights", "k", "metric", "n_rows", "is_whole", "size")
_MARKED_ROWS = 1000
_CSR_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Weighted rows that stand for some data. `sample` makes one, and every function accepts one as ``X``.

    Attributes
    ----------
    rows : numpy.ndarray or scipy.sparse.csr_array
        In the data's units.
    weights : numpy.ndarray
        How much of the data's weight each row stands for.
    k : int
        The most centres that it was drawn for.
    metric : str
    n_rows : int
        Of all the data that went into it.
    """

    rows: Any
    weights: np.ndarray
    k: int
    metric: str
    n_rows: int
    features: Features
    is_whole: bool  # no row was left out
    size: int  # the most rows that it was to have
    based_on: dict[str, str] = field(default_factory=dict)  # the revisions of the files of samples that it came from

    @property
    def marks(self) -> tuple[str, ...]:
        """Those of its data; or if that had none, one of its own rows."""
        digests = row_digests(self.rows[:: 1 + len(self) // _MARKED_ROWS]).tolist()
        return self.features.marks or (f"{Randomness(0).child(self.n_rows, digests).key:x}",)

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"<daskseed.Sample: {len(self):,} of {self.n_rows:,} rows, for up to {self.k:,} centres, {self.metric}>"

    def _repr_html_(self) -> str:
        return html_table("daskseed.Sample", self._facts().items())

    def _facts(self) -> dict[str, str]:
        columns = self.features.columns
        return {
            "format": "daskseed sample",
            "rows": f"{len(self):,}, which stand for {self.n_rows:,}",
            "features": f"{self.features.width:,}" + (f" ({listing(columns)})" if columns else ""),
            "centres": f"up to {self.k:,}",
            "metric": self.metric,
            "scaling": "none" if self.features.scaling is None else "that of its first data",
        }

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Write the sample to a versioned file with checksums. Its path is accepted wherever ``X`` is.

        Parameters
        ----------
        path : path or URL
            A URL must end in ``.sample`` or ``.npz``.
        overwrite : bool, default False
        storage_options : dict, optional
            Passed to fsspec, for a URL.
        """
        rows = {name: getattr(self.rows, name) for name in _CSR_PARTS} if is_sparse(self.rows) else {"rows": self.rows}
        content = {name: getattr(self, name) for name in _SAVED}
        output = sample_output(Location(path, storage_options), overwrite)
        revision = write_archive(output, rows | content | self.features.content(), self.based_on)
        self.based_on[address(output.location)] = revision

    def dataset(self, origin: Origin | None = None) -> Dataset:
        source = open_source(self.rows, Options())
        assert isinstance(source, Source)
        schema = Schema(self.features.kept_columns, self.features.of_kept(self.features.numbered))
        source = replace(source, kind="sample", weights=self.weights, schema=schema, origin=origin or Origin())
        return Dataset(source, like=self.features, sample=self)


def _may_hold_sample(location: Location) -> bool:
    """A store may lie at any URL, and a request that finds no sample there takes time."""
    return not location.remote or location.name.lower().endswith((".sample", ".npz"))


def sample_output(location: Location, overwrite: bool, inputs: Iterable[str] = ()) -> Output:
    if not _may_hold_sample(location):
        raise ArgumentError(f"a sample at a URL is known by its name; end {location.name} in .sample.")
    return Output(location, SAMPLE, overwrite, inputs)


def is_sample(item: Any, storage_options: Mapping[str, Any] | None = None) -> bool:
    """Whether this is a sample, or the path of one."""
    if not is_path(item) or os.fspath(item).lower().rstrip("/").endswith(_DATA_SUFFIXES):
        return isinstance(item, Sample) or (isinstance(item, Dataset) and item.sample is not None)
    location = Location(item, storage_options)
    if location.name.lower().endswith(".sample"):
        return True
    return _may_hold_sample(location) and archive_format(location) == SAMPLE.format


def is_sample_pattern(item: Any) -> bool:
    name = os.fspath(item) if is_path(item) else ""
    return name.lower().endswith(".sample") and glob.has_magic(name) and not os.path.exists(name)


def _matches(pattern: str) -> list[str]:
    location = Location(pattern)
    return [location.url_of_match(file.path) if location.remote else file.name for file in list_files(location).files]


def with_patterns_expanded(items: Sequence[Any]) -> list[Any]:
    """The items, with each pattern of samples replaced by its files."""
    expanded: list[Any] = []
    for item in items:
        expanded += _matches(os.fspath(item)) if is_sample_pattern(item) else [item]
    return expanded


def open_sample(item: Any, storage_options: Mapping[str, Any] | None = None) -> Dataset:
    if not is_path(item):
        return item.dataset() if isinstance(item, Sample) else item
    location = Location(item, storage_options)
    content = read_archive(location, SAMPLE)
    features = Features.from_content(content, content["width"])
    rows = content.get("rows")
    if rows is None:
        shape = (len(content["weights"]), features.width if features.kept is None else len(features.kept))
        rows = scipy.sparse.csr_array(tuple(content[name] for name in _CSR_PARTS), shape)
    sample = Sample(
        rows,
        features=features,
        based_on={address(location): content["revision"]},
        **{name: content[name] for name in _SAVED},
    )
    return sample.dataset(
        Origin(location.name, (location.name if location.remote else location.url,), location=location)
    )
