"""Grouping centres for a probed search."""

import math

import numpy as np

from daskseed.kernels.centers import Centers
from daskseed.kernels.hartigan import cluster_few
from daskseed.kernels.keyed import Randomness
from daskseed.kernels.panels import MOST_CANDIDATES, Workspace
from daskseed.kernels.probing import ProbedCenters, members_of

_SWEEPS = 8
# A group that is this many times as large as it should be is cut again.
_OVERSIZE = 2
# Those cuts add groups, so the first cut makes fewer, by this factor.
_ROOM = 1.12


def probed(points: np.ndarray, norm: int, n_probe: int | None) -> Centers:
    """Centres whose search probes `n_probe` of about √k groups; or is exact, if that is None or no fewer."""
    count = math.isqrt(len(points))
    if n_probe is None or n_probe >= count:
        return Centers(points, norm)
    return ProbedCenters(points, norm, _groups(points, count), n_probe)


def _groups(points: np.ndarray, count: int) -> np.ndarray:
    """Each centre's group. They follow from the centres alone, so a saved model gives the same labels."""
    usual_size = _ROOM * len(points) / count
    groups = np.empty(len(points), np.int32)
    scratch = Workspace.like(points)
    waiting = [np.argsort(Randomness(0).uniforms(len(points)))]
    made = 0
    while waiting:
        picks = waiting.pop()
        parts = round(len(picks) / usual_size)
        parts = math.isqrt(parts) if parts > MOST_CANDIDATES else parts
        labels, _ = cluster_few(
            points, picks, np.ones(len(picks)), min(parts, MOST_CANDIDATES), _SWEEPS, False, scratch
        )
        for _, own in members_of(labels):
            # Equal centres cannot be told apart, and would be cut off one at a time.
            if _OVERSIZE * usual_size < len(own) < len(picks) - parts:
                waiting.append(picks[own])
            else:
                groups[picks[own]] = made
                made += 1
    return groups
