"""How the differences between two rows add up to a cost. Kernels take one of these numbers."""

SQUARES = 0
ABSOLUTES = 1
LARGEST = 2
NORMS = (SQUARES, ABSOLUTES, LARGEST)

PRODUCTS = -1
"""In place of a norm, where a tile takes dot products."""
