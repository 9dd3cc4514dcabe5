"""Stratified priority sampling (Duffield, Lund and Thorup 2007): a bounded sample whose weighted sums are unbiased.

Each row gets the priority u/w, and each stratum keeps its smallest. Strata share the quota equally,
and small ones are kept whole. A share only shrinks as data is added, so samples merge in any order.
"""

from collections.abc import Sequence

import numpy as np

from daskseed.kernels import keyed
from daskseed.kernels.keyed import Randomness
from daskseed.summaries.block import Block
from daskseed.summaries.sampling import Selection, Selector


def equal_share(sizes: np.ndarray, quota: int) -> int:
    """The largest s, but at least 2, for which keeping min(size, s) of every stratum fits the quota."""
    sizes = np.sort(sizes[sizes > 0])
    shares = (quota - (np.cumsum(sizes) - sizes)) // np.arange(len(sizes), 0, -1)
    cut = np.flatnonzero(sizes > shares)
    return max(2, int(shares[cut[0]]) if len(cut) else quota)


class Strata(Selector):
    """Keeps each stratum's share, and the first priority beyond it, from which the weights follow."""

    def __init__(self, quota: int, count: int, random: Randomness) -> None:
        self.quota = quota
        self.key = random.key
        self.bounds = np.full(count, np.inf)

    @property
    def selectors(self) -> list["Strata"]:
        """As a sample that is drawn by several has them."""
        return [self]

    def select(self, block: Block, strata: np.ndarray, masses: np.ndarray | None = None) -> Selection:
        """The rows are drawn by their `masses`, or else by their weights."""
        masses = block.weights if masses is None else masses
        priorities, owners, sizes = keyed.priorities_within(self.key, block.row_indices, masses, strata, self.bounds)
        return self.trim(Selection(priorities, owners, strata[owners], sizes))

    def _last_and_next(self, selection: Selection) -> np.ndarray:
        """For each stratum that holds more than its share: the last priority within the share, and the next one.

        They are rounded up, to make room for the stratum in one integer. NumPy sorts those with vector instructions.
        """
        found = np.full((2, len(self.bounds)), np.inf)
        share = equal_share(selection.totals, self.quota)
        held = np.bincount(selection.strata, minlength=len(self.bounds))
        full = np.flatnonzero(held > share)
        if len(full):
            bits = np.uint64(len(held).bit_length())
            packed = np.sort(selection.strata.astype(np.uint64) << (64 - bits) | selection.keys.view(np.uint64) >> bits)
            places = (np.cumsum(held) - held)[full] + np.array([[share - 1], [share]])
            found[:, full] = np.fmin((((packed[places] + 1) << bits) - 1).view(np.float64), np.inf)
        return found

    def trim(self, selection: Selection) -> Selection:
        _, cuts = self._last_and_next(selection)
        # Threads share this without a lock: a lost update only leaves a bound looser than it could be.
        self.bounds = np.minimum(self.bounds, cuts)
        return selection.take(np.flatnonzero(selection.keys <= cuts[selection.strata]))

    def chances(self, selection: Selection, weights: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each slot of the final table: whether this selection keeps it, and its chance of that.

        The chance is taken given all other rows' priorities, which is what makes sums unbiased. A
        kept row had to beat the first one rejected; any other would have had to beat the last one kept.
        """
        last_kept, first_rejected = self._last_and_next(selection)
        kept = np.zeros(len(weights), bool)
        kept[selection.slots] = selection.keys <= last_kept[selection.strata]
        return kept, np.minimum(1, weights * np.where(kept, first_rejected[strata], last_kept[strata]))


def joint_chances(
    selectors: Sequence[Strata], selections: Sequence[Selection], masses: np.ndarray, strata: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Like `Strata.chances`, for being kept by any of several selectors."""
    kept = np.zeros(len(masses), bool)
    log_missed = np.zeros(len(masses))
    for selector, selection, own_strata in zip(selectors, selections, strata, strict=True):
        own, chances = selector.chances(selection, masses, own_strata)
        kept |= own
        with np.errstate(divide="ignore"):
            log_missed += np.log1p(-chances)
    return kept, -np.expm1(log_missed)
