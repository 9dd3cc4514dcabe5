"""Any shape, chunking, type, scale and weights, against the oracles."""

from unittest import mock

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import daskseed
from daskseed.sources import plan
from tests import oracles


@st.composite
def problems(draw):
    """The values, the same values in chunks, weights, and a k that they allow."""
    n, d = draw(st.integers(1, 200)), draw(st.sampled_from([1, 2, 3, 8, 17, 33]))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    dtype = np.dtype(draw(st.sampled_from(["f8", "f4", ">f4", "f2", "i8", "i2", "u1", "?"])))
    X = rng.integers(draw(st.sampled_from([2, 5, 100])), size=(n, d))
    if dtype.kind == "f" and dtype.itemsize > 2:
        X = (X + draw(st.sampled_from([0, 1e5]))) * draw(st.sampled_from([1e-25, 0.1, 1, 1e25]))
    X = X.astype(dtype)
    chunks = (draw(st.integers(max(1, n // 12), n)), draw(st.integers(max(1, d // 3), d)))
    if draw(st.booleans()):
        chunked = da.from_array(X, chunks)
    else:
        chunked = zarr.create_array({}, data=X, chunks=chunks, config={"write_empty_chunks": True})
    weights = draw(st.sampled_from([np.ones(n), rng.integers(3, size=n), 10 ** rng.uniform(-9, 9, n)]))
    weights[0] += not weights.any()
    return X, chunked, weights, draw(st.integers(1, min(12, len(np.unique(X[weights > 0], axis=0)))))


@pytest.fixture(autouse=True, scope="module")
def tiny_blocks():
    with mock.patch.object(plan, "BLOCK_BYTES", 3000):
        yield


@settings(max_examples=100)
@given(problems(), st.sampled_from([daskseed.kmpp, daskseed.kmc2, daskseed.afkmc2, daskseed.afkmc2_c]))
def test_picked_rows_are_distinct_weighted_and_the_same_in_any_chunks(problem, method):
    X, chunked, weights, k = problem
    centers, rows = method(chunked, k, sample_weight=weights, random_state=0, return_indices=True)
    np.testing.assert_array_equal(centers, X[rows])
    np.testing.assert_array_equal(centers, method(X, k, sample_weight=weights, random_state=0))
    assert len(np.unique(centers, axis=0)) == k
    assert weights[rows].all()


@settings(max_examples=100)
@given(
    problems(),
    st.sampled_from(["seed", "k-means||", "random"]),
    st.sampled_from(["euclidean", "manhattan", "chebyshev"]),
)
def test_a_fit_reports_its_true_cost_and_labels(problem, init, metric):
    X, chunked, weights, k = problem
    model = daskseed.KMeans(k, init=init, metric=metric, random_state=0).fit(chunked, sample_weight=weights)
    costs = oracles.costs(X, model.cluster_centers_, metric)
    assert model.inertia_ == pytest.approx(costs.min(1) @ weights, rel=1e-9, abs=0)
    np.testing.assert_allclose(costs[np.arange(len(X)), np.asarray(model.labels_)], costs.min(1), rtol=1e-12)
    assert len(np.unique(model.cluster_centers_, axis=0)) == k
