"""The parts of docstrings that the public functions share."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_SHARED_DOCS = {
    "X": """X : path, URL, array or Dataset
        The data, as rows × features: anything that `read` accepts or returns; a `Sample`; or a list
        of samples and data.""",
    "k": """k : int
        The number of centres.""",
    "m": """m : int, default 200
        The length of each Markov chain. Longer chains come closer to k-means++.""",
    "shared": """random_state : int, RandomState, Generator or None
        The same int gives the same result on any scheduler and number of workers.
    sample_weight : array-like of shape (n,), optional
        A weight for each row; a NumPy, Dask or Zarr array. Rows of weight 0 are never chosen.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}, default "euclidean"
        A row costs its squared distance, its distance, its distance, or 1 - cos, in that order.
    progress : bool, default False
        Show progress bars on standard error.
    memory_budget : int or str, default "1GB"
        What the driver, and any one merge task, may hold.""",
    "picked": """return_indices : bool, default False
        Return the row numbers too.

    Returns
    -------
    centers : numpy.ndarray of shape (k, d)
        Distinct rows of the data, as floats.
    indices : numpy.ndarray of shape (k,)
        Their row numbers, if ``return_indices`` is true.""",
}


def with_shared_docs(function: F) -> F:
    """Fill in the parameters that the public functions share."""
    for name, text in _SHARED_DOCS.items():
        # Python 3.13 strips the indentation of docstrings.
        for mark, block in ((f"    {{{name}}}", f"    {text}"), (f"{{{name}}}", text.replace("\n    ", "\n"))):
            function.__doc__ = (function.__doc__ or "").replace(mark, block)
    return function
