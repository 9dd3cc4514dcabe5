"""How the differences between two rows add up to a cost. Kernels take one of these numbers."""

SQUARES = 0
ABSOLUTES = 1
LARGEST = 2
