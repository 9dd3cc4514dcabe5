"""What all tables share in becoming a `Source`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.sources.plan import Plan
from daskseed.sources.schema import Schema
from daskseed.sources.source import Source


def table_source(kind: str, plan: Plan, load: Any, piece: Callable[[int], Any], schema: Schema, **more: Any) -> Source:
    """`load` is a dataclass with `roles` and `ids`. Unless `weights` are given, it reads those under other roles."""
    roles = load.roles
    source = Source(kind, plan, roles.width, roles.dtype, load, piece, **more)
    if roles.weight is not None and source.weights is None:
        weights = replace(source, width=1, stored_type=np.dtype(float), load=replace(load, roles=roles.of_weight()))
        source = replace(source, weights=weights)
    return replace(source, load_ids=load.ids, schema=schema)
