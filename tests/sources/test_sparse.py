import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr

import daskseed
from tests import oracles
from tests.formats import to_anndata


def counts(n=600, d=40, density=0.2):
    return scipy.sparse.random_array((n, d), density=density, format="csr", rng=0)


@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.usefixtures("small_blocks")
def test_dense_and_sparse_agree(metric):
    matrix = counts(density=0.6)
    dense, start = matrix.toarray(), daskseed.afkmc2(matrix, 5, metric=metric, random_state=0)
    np.testing.assert_array_equal(start, daskseed.afkmc2(dense, 5, metric=metric, random_state=0))
    ours, expected = (daskseed.KMeans(5, init=start, metric=metric).fit(X) for X in (matrix, dense))
    np.testing.assert_allclose(ours.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert ours.inertia_ == pytest.approx(oracles.inertia(dense, ours.cluster_centers_, metric=metric))


def test_memory_follows_the_non_zeros(tmp_path):
    path = to_anndata(tmp_path / "cells.zarr", X=counts(30_000, 50_000, 2e-4))  # 12 GB if dense
    daskseed.KMeans(3).fit(counts())  # compiling allocates too
    tracemalloc.start()
    daskseed.afkmc2(path, 5)
    daskseed.KMeans(5, tol=0.1).fit(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8


def test_repeated_and_unsorted_entries_are_summed_and_left_alone():
    matrix = scipy.sparse.csr_array(([1.0, 2.0, 3.0, 4.0], [2, 0, 2, 1], [0, 3, 3, 4]), shape=(3, 3))
    assert daskseed.inertia(matrix, [[0, 0, 0]]) == 2**2 + 4**2 + 4**2
    assert matrix.indices.tolist() == [2, 0, 2, 1]


def test_csc_on_disk_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match=r"X is stored as CSC.*tocsr"):
        daskseed.read(to_anndata(tmp_path / "cells.zarr", X=counts(40, 40).tocsc()))


def test_the_matrices_of_anndata_are_listed(tmp_path):
    path = to_anndata(tmp_path / "cells.zarr", X=counts(), obsm={"X_pca": np.ones((600, 3))})
    with pytest.raises(ValueError, match="no 'obsm/pca'; choose one of 'X', 'obsm/X_pca'"):
        daskseed.read(path, component="obsm/pca")


def test_an_index_out_of_range_is_an_error(tmp_path):
    path = to_anndata(tmp_path / "cells.zarr", X=counts())
    zarr.open_array(path / "X" / "indices")[7] = 40
    with pytest.raises(OSError, match="column index out of range"):
        daskseed.seed(path, 3)


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_nodata_applies_to_a_stored_frame(tmp_path, name):
    frame = pd.DataFrame({"a": [1.5, -9999, 3], "b": [4, 5, 6]}, index=["0", "1", "2"])
    path = to_anndata(tmp_path / name, X=np.ones((3, 2)), obsm={"f": frame})
    data = daskseed.read(path, component="obsm/f", nodata=-9999, missing="skip")
    assert data.array.compute().tolist() == [[1.5, 4], [3, 6]]
