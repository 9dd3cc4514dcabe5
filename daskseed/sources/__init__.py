"""One file for each format, each ending in the same source of row blocks."""
