"""Drawing an exact number of rows from each cluster, without holding any of them on the driver.

Each row has a random key, and a cluster gives the rows whose keys lie below its cut. The read of the data leaves the
labels in scratch. A few passes over those narrow each cut down by histograms, and a last one writes the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from daskseed.engine.job import Job
from daskseed.files.draft import Place
from daskseed.files.kinds import SUBSET
from daskseed.kernels.keyed import Randomness
from daskseed.outputs.label_tables import block_parts
from daskseed.outputs.parquet_parts import pa, part_name, write_part
from daskseed.outputs.row_tables import RowNames, with_columns
from daskseed.outputs.shuffle import fetch, stash
from daskseed.search.centers import Centers
from daskseed.sources.plan import Region
from daskseed.sources.source import Loaded, Source
from daskseed.summaries.block import Block, SumReduction

_BINS_IN_ALL = 2**18
_KEY_BITS = 53

Share = Callable[[np.ndarray], tuple[np.ndarray, dict[str, np.ndarray]]]
"""From the clusters' sizes, gives the rows to draw from each, and its value in some columns of the table."""


@dataclass
class _Label(SumReduction):
    """A row that is skipped, or weighs nothing, gets the label -1. The result is the clusters' sizes."""

    scratch: Place
    names: RowNames
    centers: Centers
    title = "labelling"

    def summarize(self, block: Block) -> np.ndarray:
        labels = np.where(block.weights > 0, block.nearest(self.centers).labels, -1)
        first = block.region[0].start
        stash(self.scratch / f"labels-{first}", pa.table({"label": block.fill_out(labels, -1)}))
        stash(self.scratch / f"lines-{first}", self.names.table(block))
        return np.bincount(labels[labels >= 0], minlength=len(self.centers))


def _load_labels(scratch: Place, region: Region, offsets: np.ndarray | None) -> Loaded:
    return Loaded(fetch(scratch / f"labels-{region[0].start}")["label"].to_numpy()[:, None])


def _labelled(block: Block, random: Randomness) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places, labels and keys of the rows that may be drawn."""
    labels = np.asarray(block.rows[:, 0], np.int64)
    places = np.flatnonzero(labels >= 0)
    return places, labels[places], random.uniforms(len(labels), block.region[0].start)[places]


@dataclass
class _Histograms(SumReduction):
    """Of the keys of each cluster, from its cut so far on."""

    random: Randomness
    cuts: np.ndarray
    bin_width: float
    n_bins: int
    title = "drawing"

    def summarize(self, block: Block) -> np.ndarray:
        _, labels, keys = _labelled(block, self.random)
        bins = np.floor((keys - self.cuts[labels]) / self.bin_width).astype(np.int64)
        is_inside = (bins >= 0) & (bins < self.n_bins)
        counts = np.bincount((labels * self.n_bins + bins)[is_inside], minlength=len(self.cuts) * self.n_bins)
        return counts.reshape(-1, self.n_bins)


@dataclass
class _Write(SumReduction):
    folder: Place
    scratch: Place
    random: Randomness
    cuts: np.ndarray
    columns: dict[str, np.ndarray]
    title = "writing the subset"

    def summarize(self, block: Block) -> np.ndarray:
        places, labels, keys = _labelled(block, self.random)
        is_drawn = keys < self.cuts[labels]
        first = block.region[0].start
        lines = fetch(self.scratch / f"lines-{first}").take(places[is_drawn])
        columns = {name: values[labels[is_drawn]] for name, values in self.columns.items()}
        write_part(self.folder / part_name(first), with_columns(lines, columns), SUBSET)
        return np.array([len(lines)])


def write_subset(job: Job, centers: Centers, share: Share, folder: Place, scratch: Place) -> list[Place]:
    """Write the table's parts, and list them in order."""
    wanted, columns = share(job.read(_Label(scratch, RowNames.of(job), centers)))
    stashed = Source("labels", job.source.plan, 1, np.dtype(np.int32), partial(_load_labels, scratch))
    passes = Job(stashed, budget=job.budget, progress=job.progress)
    random = job.random.child("keys")
    bits = min(max((_BINS_IN_ALL // len(wanted)).bit_length() - 1, 2), 12)
    cuts = np.zeros(len(wanted))
    for used in range(bits, _KEY_BITS + bits, bits):
        running = np.cumsum(passes.read(_Histograms(random, cuts, 2.0**-used, 2**bits)), axis=1)
        fits = running <= wanted[:, None]
        cuts = cuts + fits.sum(axis=1) * 2.0**-used
        wanted = wanted - np.max(running, axis=1, where=fits, initial=0)
        if not wanted.any():
            break
    passes.read(_Write(folder, scratch, random, cuts, columns))
    return block_parts(job, folder)
