"""What the pictures share."""

from typing import Any

import numpy as np

from daskseed.extras import require

plt = require("matplotlib.pyplot", "plot")


def axes(ax: Any, **figure: Any) -> Any:
    return ax or plt.subplots(layout="constrained", **figure)[1]


def palette(k: int) -> np.ndarray:
    if k <= 10:
        return np.asarray(plt.get_cmap("tab10")(np.arange(k)))
    # Steps of the golden ratio give clusters with close numbers distant hues.
    return np.asarray(plt.get_cmap("turbo")(0.05 + 0.9 * (np.arange(k) * 0.618034 % 1)))
