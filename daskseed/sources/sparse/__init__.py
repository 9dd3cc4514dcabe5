"""Sparse matrices, which are read as runs of CSR rows."""
