"""Compiled arithmetic on rows: distances, sums, row-keyed random numbers and walks."""
