"""What `daskseed warm` does: small calls that between them use every kernel, in each type."""

import logging
from typing import Any

import numpy as np
import scipy.sparse

from daskseed.api.fitting import Estimator
from daskseed.api.seeding import afkmc2, kmpp, seed
from daskseed.sharded.starts import LEAST_CENTERS

# Narrow and wide rows are searched by different kernels.
_WIDTHS = (4, 48, 1024)
_K = 32


def warm_up() -> None:
    logger = logging.getLogger("daskseed")
    level = logger.level
    logger.setLevel(logging.WARNING)  # the calls' own messages would be about made-up data
    try:
        for dtype in (np.float32, np.float64):
            _use_kernels(dtype)
    finally:
        logger.setLevel(level)


def _use_kernels(dtype: Any) -> None:
    rng = np.random.default_rng(0)
    narrow, middling, wide = (rng.random((3000, width)).astype(dtype) for width in _WIDTHS)
    for rows in (narrow, np.asfortranarray(middling), wide, scipy.sparse.csr_array(middling * (middling > 0.8))):
        afkmc2(rows, _K, random_state=0)
        kmpp(rows, _K, random_state=0)
        model = Estimator(_K, sample_size=1000, effort=0.3, tol=1, random_state=0).fit(rows)
        model.predict(rows, n_nearest=2)
        model.transform(rows)
    for rows in (narrow[:, :2], np.pad(narrow, [(0, 0), (0, 60)])):  # for boxes, and for a rotation
        Estimator.from_centers(rows[:2048]).predict(np.tile(rows, (2, 1)))
    Estimator.from_centers(middling[:8]).predict(middling, n_nearest=2)
    Estimator(_K + 1, max_size="equal", effort=0).fit(middling)
    seed(middling, LEAST_CENTERS, effort=0.5, random_state=0)
    Estimator(LEAST_CENTERS, init=middling[:LEAST_CENTERS], n_probe=2, tol=1).fit(middling)
