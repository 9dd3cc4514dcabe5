"""`n_probe`, and the search for several centres."""

import numpy as np
import pytest
import scipy.sparse
import zarr

import daskseed
from daskseed.kernels.metrics import METRICS
from daskseed.search.probing import probed
from tests import oracles
from tests.stores import blobs, write_zarr

X = blobs(6000, 12, groups=30, spread=2.0)
CENTERS = X[:400] + 0.01


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("metric", oracles.METRICS)
@pytest.mark.parametrize(("n_probe", "least_right"), [(None, 1), (6, 0.95), (1, 0.5)])
def test_costs_are_exact_and_most_labels_are(n_probe, least_right, metric, form):
    space, table = METRICS[metric], oracles.costs(X, CENTERS, metric)
    centers = probed(space.embed(CENTERS), space.norm, n_probe)
    nearest, several = centers.nearest(space.embed(form(X))), centers.several(space.embed(form(X)), 30)
    assert (nearest.labels == table.argmin(axis=1)).mean() >= least_right
    np.testing.assert_allclose(nearest.costs, table[np.arange(len(X)), nearest.labels], atol=1e-9)
    np.testing.assert_allclose(several.costs, np.take_along_axis(table, several.labels, axis=1), atol=1e-9)
    assert (np.diff(several.costs) >= 0).all()
    assert (np.diff(np.sort(several.labels)) > 0).all()
    if n_probe is None:
        np.testing.assert_allclose(several.costs, np.sort(table)[:, :30], atol=1e-9)


def test_equal_centres_can_be_grouped():
    found = probed(np.zeros((900, 12)), METRICS["euclidean"].norm, 2).nearest(X)
    np.testing.assert_allclose(found.costs, (X**2).sum(axis=1))


def test_the_inertia_is_that_of_the_labels_everywhere(tmp_path, small_blocks, on_cluster, command):
    path = write_zarr(tmp_path / "x.zarr", X, chunks=(500, 12))
    options = {"n_probe": 2, "init": CENTERS, "tol": 0.01, "checkpoint": tmp_path / "state"}
    model = on_cluster(daskseed.KMeans(400, **options).fit, path)
    labels = model.labels_.compute()
    assert model.inertia_ == pytest.approx(((X - model.cluster_centers_[labels]) ** 2).sum(), rel=1e-12)
    assert model.inertia_ > oracles.inertia(X, model.cluster_centers_)
    assert daskseed.KMeans(400, **options).fit(path).inertia_ == model.inertia_
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(daskseed.KMeans.load(tmp_path / "model").predict(X), labels)
    command("predict", "x.zarr", "model", "-o", "exact.zarr", "--n-probe", 20)
    found = zarr.open_array(tmp_path / "exact.zarr")[:]
    np.testing.assert_array_equal(found, oracles.costs(X, model.cluster_centers_).argmin(axis=1))
