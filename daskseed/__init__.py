"""k-means for data too big for memory, in one read."""

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi load on first use, so that `daskseed --help` does not wait for NumPy, numba and Dask.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("errors", "plot")]
