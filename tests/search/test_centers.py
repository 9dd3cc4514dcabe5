from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from daskseed.kernels import products, walks
from daskseed.kernels.blas_threads import serial_blas
from daskseed.kernels.costs import costs_to, sum_by_label
from daskseed.kernels.metrics import METRICS
from daskseed.kernels.rows import for_kernel
from daskseed.search.centers import Centers
from tests import oracles


def assert_nearest(X, centers, name="euclidean", sparse=False):
    metric = METRICS[name]
    table = oracles.costs(X, centers, name)
    rows, points = metric.project(scipy.sparse.csr_array(X) if sparse else X), metric.project(centers)
    weights = np.linspace(1, 2, len(X))
    found, sums = Centers(points, metric.norm).nearest_with_sums(rows, weights)
    close = {"atol": 1e-6} if name == "cosine" else {"rtol": 1e-8 if sparse else 1e-12}
    np.testing.assert_allclose(found.costs, table.min(1), **close)
    np.testing.assert_allclose(table[np.arange(len(X)), found.labels], table.min(1), **close)
    np.testing.assert_allclose(costs_to(rows, points[0], metric.norm), table[:, 0], **close)
    expected = np.zeros_like(sums)
    np.add.at(expected, found.labels, weights[:, None] * metric.project(X))
    np.testing.assert_allclose(sums, expected, rtol=1e-6, atol=1e-6 * np.abs(expected).max())
    return found, table


@given(
    n=st.integers(1, 200),
    d=st.integers(1, 70),
    k=st.integers(2, 20),
    dtype=st.sampled_from(["f4", "f8"]),
    name=st.sampled_from(list(METRICS)),
    sparse=st.booleans(),
)
def test_every_kernel_agrees_with_scipy(n, d, k, dtype, name, sparse):
    rng = np.random.default_rng(n * d * k)
    X = (rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.4)).astype(dtype)
    X[np.arange(n), rng.integers(d, size=n)] = 1
    centers = rng.standard_normal((k, d)).astype(dtype)
    found, table = assert_nearest(X, centers, name, sparse)
    np.testing.assert_allclose(found.second_costs, np.sort(table)[:, 1], rtol=1e-4, atol=1e-5)
    metric, picks = METRICS[name], np.arange(n)[::-2].copy()
    rows = metric.project(scipy.sparse.csr_array(X) if sparse else X)
    found = Centers(metric.embed(centers), metric.norm).all_costs(rows, picks)
    np.testing.assert_allclose(found, table[picks].T, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("d", [3, 40, 520])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (4e6, 1), (0, 1e-30), (0, 1e30)])
@pytest.mark.parametrize("islands", [False, True])
def test_float32_gets_the_labels_of_float64(d, offset, scale, islands):
    rng = np.random.default_rng(0)
    X = offset + scale * (rng.standard_normal((900, d)) + islands * 1e4 * rng.integers(2, size=(900, 1)))
    X = X.astype(np.float32)
    found, table = assert_nearest(X, X[:140])
    np.testing.assert_array_equal(found.labels, table.argmin(1))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("d", "k"), [(8, 131), (13, 25), (65, 60), (513, 1030)])
def test_the_search_by_products_agrees_with_scipy(d, k, dtype):
    X = np.random.default_rng(0).standard_normal((k + 20_000_000 // (8 * d * k) + 7, d)).astype(dtype)
    assert products.worthwhile(len(X), d, k)
    _, table = assert_nearest(X, X[:k])
    found = Centers(X[:k], 0).nearest_two(X, np.arange(len(X)))
    np.testing.assert_array_equal(found.labels, table.argmin(1))
    np.testing.assert_allclose(found.second_costs, np.sort(table)[:, 1], rtol=1e-4)


@pytest.mark.parametrize("d", [20, 520])
def test_near_ties_are_settled_exactly(d):
    rng = np.random.default_rng(1)
    centers = np.repeat(rng.standard_normal((70, d)).astype(np.float32), 2, axis=0)
    centers[1::2, 0] = np.nextafter(centers[1::2, 0], np.float32(9))
    found, table = assert_nearest(rng.standard_normal((600, d)).astype(np.float32), centers)
    np.testing.assert_array_equal(found.labels, table.argmin(1))


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev"])
def test_a_sparse_row_is_at_exactly_zero_from_itself(name):
    X = scipy.sparse.csr_array(scipy.sparse.random(50, 300, 0.1, random_state=0) * 1e3)
    assert not Centers(X.toarray(), METRICS[name].norm).nearest(X).costs.any()


def test_the_first_search_may_end_before_the_second():
    def blas_threads():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    before, limits = blas_threads(), [serial_blas(), serial_blas()]
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(limits[0].__enter__).result()
        second.submit(limits[1].__enter__).result()
        first.submit(limits[0].__exit__, None, None, None).result()
        assert 1 in second.submit(blas_threads).result()
        second.submit(limits[1].__exit__, None, None, None).result()
    assert blas_threads() == before


@pytest.mark.parametrize("norm", range(3))
def test_dense_and_sparse_rows_give_the_same_anchors(norm):
    rng = np.random.default_rng(0)
    X = np.tile(rng.random((50, 30)) * (rng.random((50, 30)) < 0.1), (2, 1))
    uniforms = rng.random(60)
    (picks, totals), (sparse_picks, sparse_totals) = (
        walks.spread_out(for_kernel(rows), len(X), uniforms, 4.0, norm) for rows in (X, scipy.sparse.csr_array(X))
    )
    np.testing.assert_array_equal(sparse_picks, picks)
    np.testing.assert_allclose(sparse_totals, totals)
    assert len(picks) == len(np.unique(X, axis=0))


@pytest.mark.parametrize("row_type", [np.float32, np.float64])
@pytest.mark.parametrize("sum_type", [np.float32, np.float64])
def test_sums_of_any_type_stay_in_their_array(row_type, sum_type):
    rows = np.arange(4 * 19, dtype=row_type).reshape(4, 19)
    room = np.zeros((5, 19), sum_type)
    sum_by_label(rows, np.arange(4), np.array([0, 1, 1, 0], np.int32), np.array([1.0, 2, 3, 4]), room[:2])
    np.testing.assert_array_equal(room[:2], [rows[0] + 4 * rows[3], 2 * rows[1] + 3 * rows[2]])
    assert not room[2:].any()
