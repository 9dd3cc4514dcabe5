"""How the differences between two rows add up to a cost. Kernels take one of these numbers."""

from typing import Any

SQUARES = 0
ABSOLUTES = 1
LARGEST = 2
NORMS = (SQUARES, ABSOLUTES, LARGEST)

PRODUCTS = -1
"""In place of a norm, where a tile takes dot products."""


def for_tiles(norm: int) -> Any:
    """The usual norm is passed to the tiles as None. That is a type of its own, so the others need not be compiled."""
    return None if norm == SQUARES else norm
