"""What all sampling reads share: several selections over one table of rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskseed.kernels import buffers
from daskseed.summaries.block import Block, Reduction
from daskseed.summaries.table import RowTable

ENTRY_BYTES = 20
"""A selection's key, slot and stratum for one row."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows with the smallest random keys so far."""

    keys: np.ndarray
    slots: np.ndarray
    strata: np.ndarray
    totals: np.ndarray  # over all rows seen, for each stratum: their mass or their number

    def take(self, entries: np.ndarray) -> "Selection":
        return Selection(self.keys[entries], self.slots[entries], self.strata[entries], self.totals)


class Selector(ABC):
    """A rule that keeps the rows with the smallest keys.

    A key that is too large for a part of the data is too large for all of it. So a selector
    remembers the tightest bound that its process has seen, and later blocks keep less. Any such
    bound is valid, so the result does not depend on which blocks a process happened to see.
    """

    @abstractmethod
    def trim(self, selection: Selection) -> Selection:
        """Drop the entries that can no longer be among the final ones, and tighten the bound."""


@dataclass(frozen=True, eq=False)
class SampledRows:
    """One selection for each selector of a read, and the rows that they name, each held once."""

    selections: list[Selection]
    table: RowTable

    @staticmethod
    def of(
        block: Block,
        selections: list[Selection],
        costs: np.ndarray,
        with_rows: bool = True,
        strata: Sequence[np.ndarray] = (),
    ) -> "SampledRows":
        picks, selections = _renumber(selections, len(block.row_indices))
        return SampledRows(selections, RowTable.of(block, picks, costs, with_rows, strata))


def _renumber(selections: list[Selection], size: int) -> tuple[np.ndarray, list[Selection]]:
    """The slots in use, and the selections as they index a table of those alone."""
    used = np.zeros(size, bool)
    for selection in selections:
        used[selection.slots] = True
    picks = np.flatnonzero(used)
    places = buffers.empty(int(size), np.int64)
    places[picks] = np.arange(len(picks))
    return picks, [replace(selection, slots=places[selection.slots]) for selection in selections]


def merge_samples(samples: Sequence[SampledRows], selectors: Sequence[Selector]) -> SampledRows:
    starts = np.cumsum([0, *(len(sample.table) for sample in samples)])
    merged = []
    for i, selector in enumerate(selectors):
        parts = [sample.selections[i] for sample in samples]
        joined = Selection(
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.slots + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.strata for part in parts]),
            np.sum([part.totals for part in parts], axis=0),
        )
        merged.append(selector.trim(joined))
    picks, merged = _renumber(merged, starts[-1])
    shares = np.split(picks, np.searchsorted(picks, starts[1:-1]))
    own_slots = [share - start for share, start in zip(shares, starts, strict=False)]
    return SampledRows(merged, RowTable.join([sample.table for sample in samples], own_slots))


class SamplingRead(Reduction[SampledRows]):
    """A read whose summary is a sample."""

    selectors: Sequence[Selector]
    # Merges tighten the bounds, so small merges prune sooner.
    max_fan_in = 4

    def merge(self, summaries: Sequence[SampledRows]) -> SampledRows:
        return merge_samples(summaries, self.selectors)
