"""What the pictures share."""

from typing import Any

from daskseed.extras import require

plt = require("matplotlib.pyplot", "plot")


def axes(ax: Any, **figure: Any) -> Any:
    return ax or plt.subplots(layout="constrained", **figure)[1]
