"""Pictures of clusters, seeds, profiles, maps and the elbow curve. Each function returns its matplotlib Axes."""

from daskseed.plot.maps import map
from daskseed.plot.scatter import clusters, seeds
from daskseed.plot.summaries import elbow, profiles

__all__ = ["clusters", "elbow", "map", "profiles", "seeds"]
