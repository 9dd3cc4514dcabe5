"""Every row's distance to the first centre, kept in Zarr so that later seedings need no full read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import zarr

from daskseed.engine.job import Job
from daskseed.errors import MismatchError, OutputExistsError
from daskseed.files.kinds import DISTANCES
from daskseed.files.location import Location
from daskseed.files.output import Output, is_written
from daskseed.kernels.metrics import Space
from daskseed.local.chosen_rows import ChosenRows
from daskseed.methods.afkmc2 import Distances
from daskseed.methods.by_weight import choose_first
from daskseed.methods.identity import first_difference, identity
from daskseed.outputs.zarr_writing import ChunkWriter, PartialChunks, create_array
from daskseed.sources.arrays.layout import value_layout
from daskseed.sources.arrays.stored import stored_source
from daskseed.sources.arrays.zarr_array import ZarrArray
from daskseed.summaries.block import Block, Reduction
from daskseed.summaries.draws import Draws
from daskseed.summaries.sampling import SampledRows
from daskseed.summaries.table import RowTable


def _open(location: Location) -> zarr.Array:
    return zarr.open_array(location.url, mode="r", storage_options=location.options or None)


def read_record(path: Location) -> dict[str, Any] | None:
    """What a cache says about itself, or None if there is nothing at the path yet."""
    if not is_written(path):
        return None
    try:
        record = dict(_open(path).attrs)
    except (OSError, ValueError, TypeError, AttributeError, KeyError):  # Zarr's errors for metadata that is not its own
        record = {}
    if record.get("format") != DISTANCES.format:
        raise OutputExistsError(f"cache={path.name!r} exists and is not a daskseed cache; choose another path.")
    if record["version"] != DISTANCES.version:
        raise MismatchError(f"the cache {path} has format version {record['version']}; upgrade daskseed to use it.")
    return record


class _DrawAndWrite(Reduction[tuple[SampledRows, PartialChunks]]):
    def __init__(self, draws: Draws, writer: ChunkWriter) -> None:
        self.draws = draws
        self.writer = writer
        self.title = draws.title
        self.summary_bytes = draws.summary_bytes
        self.max_fan_in = draws.max_fan_in

    def summarize(self, block: Block) -> tuple[SampledRows, PartialChunks]:
        costs = self.draws.measure(block)
        return self.draws.draw(block, costs), self.writer.write(block.region, block.fill_out(costs, np.nan))

    def merge(self, summaries: Sequence[tuple[SampledRows, PartialChunks]]) -> tuple[SampledRows, PartialChunks]:
        samples, partial_chunks = zip(*summaries, strict=True)
        return self.draws.merge(samples), self.writer.merge(partial_chunks)


@dataclass
class _DrawFromCache(Draws):
    def measure(self, block: Block) -> np.ndarray:
        return np.array(block.rows[:, 0])


class CachedDistances(Distances):
    """Writes the cache during the read, or draws from the one that is there."""

    def __init__(self, job: Job, name: str | os.PathLike[str]) -> None:
        path = job.source.origin.beside(name)
        self._job = job
        self._path = path
        self.record = read_record(path)
        self.stale = (
            f"the cache {path} is stale: the data has changed since it was written; delete it, or choose another path."
        )
        self._identity = identity(job)
        if self.record is None:
            self._output = Output(path, DISTANCES, overwrite=False, inputs=job.source.origin.inputs)
        elif difference := first_difference(self.record, self._identity):
            raise MismatchError(
                f"the cache {path} is stale: it was made with {difference}; delete it, or choose another path."
            )

    def choose_first(self, chosen: ChosenRows) -> None:
        if self.record is None:
            choose_first(self._job, chosen)
            self._identity |= {"center_row": int(chosen.row_indices[0]), "center": chosen.rows[0].tolist()}
        else:
            rows = np.array([self.record["center"]], chosen.rows.dtype)
            chosen.add(
                RowTable(np.array([self.record["center_row"]]), np.ones(1), np.zeros(1), rows),
                chosen.space.embed(rows),
                np.arange(1),
            )

    def draw(self, draws: Draws) -> SampledRows:
        if self.record is None:
            return self._write(draws)
        return self.reader().read(
            _DrawFromCache(
                draws.selectors, draws.centers, draws.summary_bytes, with_rows=False, title="reading the cache"
            )
        )

    def reader(self) -> Job:
        """The cached distances as one column, with the data's weights."""
        location = self._path
        array = _open(location)
        source = stored_source(
            "Zarr", [ZarrArray(array, location, "raise", "delete this cache")], [value_layout(array.ndim, array.dtype)]
        )
        return replace(self._job, source=replace(source, missing="skip"), space=Space(), reads_the_data=False)

    def _write(self, draws: Draws) -> SampledRows:
        job = self._job
        plan = self._job.source.plan
        with self._output.drafting() as draft:
            array = create_array(draft.folder.zarr_store(), plan.shape, plan.regular_chunks, np.float64)
            sample, _ = job.read(_DrawAndWrite(draws, ChunkWriter(array, draft.folder)))
            total_cost, total_weight = (float(selection.totals[0]) for selection in sample.selections)
            record: dict[str, Any] = {
                "format": DISTANCES.format,
                "version": DISTANCES.version,
                **self._identity,
                "total_cost": total_cost,
                "total_weight": total_weight,
            }
            array.update_attributes(record)
            self._output.commit(draft)
        self.record = record
        return sample
