"""Random numbers keyed by row number, so that no draw depends on blocks, workers or retries."""

import hashlib
from dataclasses import dataclass

import numpy as np

from daskseed.kernels import buffers
from daskseed.kernels.jit import inner, kernel
from daskseed.kernels.rows import Rows, for_kernel, is_sparse

_STEP = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Randomness:
    """A seed, and a path of purposes below it. Different paths give independent numbers."""

    seed: int
    path: str = ""

    def child(self, *purpose: object) -> "Randomness":
        return Randomness(self.seed, "/".join([self.path, *map(str, purpose)]))

    @property
    def key(self) -> int:
        digest = hashlib.blake2b(f"{self.seed}{self.path}".encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)

    def uniforms(self, count: int, start: int = 0) -> np.ndarray:
        """Items `start` onward of an endless sequence in (0, 1)."""
        values = np.empty(count)
        _fill_uniforms(self.key, start, values)
        return values

    def choice(self, masses: np.ndarray, count: int) -> np.ndarray:
        """Independent draws of an index, in proportion to its mass."""
        cumulative = np.cumsum(masses)
        return np.searchsorted(cumulative, self.uniforms(count) * cumulative[-1])


@inner
def _mix(key: int, counter: int) -> int:
    """Output number `counter` of the SplitMix64 generator that starts from `key`."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _STEP
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@inner
def _unit(bits: int) -> float:
    return ((bits & 0xFFFFFFFFFFFFF) + 0.5) * 2.0**-52


@kernel
def _fill_uniforms(key: int, start: int, values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = _unit(_mix(key, start + i))


def safe_rate(count: int) -> float:
    """A Poisson mean that gives at least `count` events, but for a chance below 1e-15."""
    return float(count + 8 * count**0.5 + 40)


def ticks_before(
    key: int, row_indices: np.ndarray, masses: np.ndarray, bound: float, room: int
) -> tuple[np.ndarray, np.ndarray]:
    """Every tick before `bound` of Poisson clocks whose rates are the masses, and whose it is."""
    ticks = np.empty(room)
    owners = np.empty(room, np.int64)
    possible = buffers.empty(len(row_indices), bool)
    count = _ticks_before(key, for_kernel(row_indices), for_kernel(masses), bound, possible, ticks, owners)
    return ticks[:count], owners[:count]


@kernel
def _ticks_before(
    key: int,
    row_indices: np.ndarray,
    masses: np.ndarray,
    bound: float,
    possible: np.ndarray,
    ticks: np.ndarray,
    owners: np.ndarray,
) -> int:
    count = 0
    # -log(1 - u) ≥ u, so a loop that vectorises rules out most rows without a logarithm.
    for i in range(len(row_indices)):
        possible[i] = _unit(_mix(key, row_indices[i])) < masses[i] * bound
    for i in range(len(row_indices)):
        if possible[i]:
            bits = _mix(key, row_indices[i])
            waited = -np.log1p(-_unit(bits))
            tick = 0
            while waited / masses[i] < bound and count < len(ticks):
                ticks[count] = waited / masses[i]
                owners[count] = i
                waited -= np.log(_unit(_mix(bits, tick)))
                count = count + 1
                tick = tick + 1
    return count


def priorities_within(
    key: int, row_indices: np.ndarray, weights: np.ndarray, strata: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The priorities u/w that are within their stratum's bound, whose they are, and each stratum's size.

    Rows of weight 0 are in no stratum.
    """
    found = (
        buffers.empty(len(row_indices)),
        buffers.empty(len(row_indices), np.int64),
        np.zeros(len(bounds), np.int64),
    )
    count = _priorities_within(key, for_kernel(row_indices), for_kernel(weights), for_kernel(strata), bounds, found)
    return found[0][:count].copy(), found[1][:count].copy(), found[2]


@kernel
def _priorities_within(
    key: int,
    row_indices: np.ndarray,
    weights: np.ndarray,
    strata: np.ndarray,
    bounds: np.ndarray,
    found: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> int:
    priorities, owners, sizes = found
    count = 0
    for i in range(len(row_indices)):  # apart from the rest, this vectorises
        priorities[i] = _unit(_mix(key, row_indices[i])) / weights[i]
    for i in range(len(row_indices)):
        if weights[i] > 0:
            stratum = np.uint32(strata[i])
            sizes[stratum] += 1
            if priorities[i] <= bounds[stratum]:
                priorities[count] = priorities[i]
                owners[count] = i
                count += 1
    return count


@kernel
def _fingerprints(
    values: np.ndarray, columns: np.ndarray, starts: np.ndarray, offset: int, digests: np.ndarray, positions: np.ndarray
) -> None:
    for i in range(len(digests)):
        digest = 0
        position = 0.0
        for p in range(starts[i], starts[i + 1]):
            if values[p] != 0:
                bits = _mix(0, columns[p] if len(columns) else p - starts[i] + offset)
                digest += _mix(bits, np.float64(values[p]).view(np.int64))  # type: ignore[arg-type]
                position += values[p] * _unit(bits)
        digests[i] = digest
        positions[i] = position


def fingerprints(rows: Rows, first_column: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each row's 64-bit digest, and its position along a fixed line: the same for any float type, dense or sparse.

    A row's digest is the wrapping sum of the digests of its parts.
    """
    if is_sparse(rows):
        values, columns, starts = for_kernel(rows)
    else:
        flat = (rows.reshape(-1), np.empty(0, np.int32), np.arange(len(rows) + 1) * rows.shape[1])
        values, columns, starts = map(for_kernel, flat)
    found = (np.empty(rows.shape[0], np.int64), np.empty(rows.shape[0]))
    _fingerprints(values, columns, starts, first_column, *found)
    return found


def row_digests(rows: Rows, first_column: int = 0) -> np.ndarray:
    return fingerprints(rows, first_column)[0]


def checksum(values: np.ndarray) -> int:
    """A number that changes with any edit of a float array, but for a rare chance. It is as fast as reading."""
    words = for_kernel(values).reshape(-1).view(np.uint32)
    return int(_checksum(words[: len(words) // 2 * 2].view(np.uint64))) + int(words[-1])


@kernel
def _checksum(words: np.ndarray) -> np.uint64:
    """The NH hash of Black et al. (1999), with a counter for its keys."""
    total = key = np.uint64(0)
    for i in range(len(words)):
        key += _STEP
        word = words[i] ^ key
        total += (word & np.uint64(0xFFFFFFFF)) * (word >> np.uint64(32))
    return total


def first_of_each(rows: Rows) -> np.ndarray:
    """Where each distinct row first occurs, in order."""
    return np.sort(np.unique(row_digests(rows), return_index=True)[1])
