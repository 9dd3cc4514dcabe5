import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse
from sklearn.cluster import KMeans

import daskseed
from tests import oracles
from tests.stores import blobs, counted, write_zarr

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("exact", [False, True])
def test_the_curve_takes_one_read_or_two(tmp_path, exact):
    X = blobs(60_000, groups=7)
    array, counts = counted(write_zarr(tmp_path / "x.zarr", X, chunks=(20_000, 6)))
    curve = daskseed.elbow(array, range(15, 0, -1), exact=exact, random_state=0)
    assert sorted(counts.values()) == [1 + exact, 1 + exact, 2 + exact]
    assert (curve.ks.tolist(), curve.best_k, curve.estimated) == (list(range(1, 16)), 7, not exact)
    np.testing.assert_allclose(
        curve.costs, [oracles.inertia(X, curve.centers[k]) for k in curve.ks], rtol=1e-9 if exact else 0.03
    )
    assert (np.diff(curve.costs) < 0).all()
    assert curve.costs[3] < 1.03 * KMeans(4, n_init=3, random_state=0).fit(X).inertia_


def test_small_data_has_exact_costs_and_a_cluster_gives_the_same(store, X, on_cluster):
    curve = on_cluster(daskseed.elbow, store, [2, 8, 30], metric="manhattan", random_state=0)
    assert (curve.estimated, curve.best_k) == (False, 8)
    np.testing.assert_allclose(
        curve.costs, [oracles.inertia(X, curve.centers[k], metric="manhattan") for k in curve.ks]
    )
    np.testing.assert_array_equal(curve.costs, daskseed.elbow(X, [2, 8, 30], metric="manhattan", random_state=0).costs)


@pytest.mark.parametrize(
    ("ks", "message"), [([], "names no k"), (5, "names no k"), ([0, 2], "k >= 1"), ([2, 5000], "k <= 4000")]
)
def test_bad_ks(X, ks, message):
    with pytest.raises(ValueError, match=message):
        daskseed.elbow(X, ks)


def test_clusters_draws_rows_held_out_rows_and_centres(X):
    X = X[:, :2]
    model = daskseed.KMeans(4, random_state=0).fit(X[:300])
    rows, held_out, centers = daskseed.plot.clusters(X[:300], model, held_out=X[300:350]).collections
    for drawn, expected in ((rows, X[:300]), (held_out, X[300:350]), (centers, model.cluster_centers_)):
        np.testing.assert_array_equal(drawn.get_offsets(), expected)
    colors = np.vstack([rows.get_facecolors(), held_out.get_facecolors()])[:, :3]
    assert len(np.unique(colors, axis=0)) == len(np.unique(np.c_[colors, model.predict(X[:350])], axis=0)) == 4


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("width", [1, 2, 6])
def test_a_bounded_sample_is_projected(X, width, form):
    _, given = plt.subplots()
    ax = daskseed.plot.seeds(form(X[:, :width]), X[:5, :width], ax=given, max_points=200)
    rows, seeds = (np.asarray(each.get_offsets()) for each in ax.collections)
    assert ax is given
    assert 180 < len(rows) <= 200
    assert seeds.shape == (5, 2)
    assert ("principal component" in ax.get_xlabel()) == (width > 2)


def test_the_elbow_plot(X):
    curve = daskseed.elbow(X, range(2, 14), random_state=0)
    line, mark = daskseed.plot.elbow(curve).lines
    np.testing.assert_array_equal(line.get_ydata(), curve.costs)
    assert mark.get_xdata()[0] == 8


def test_a_curve_without_a_bend_says_so(X, caplog):
    assert daskseed.elbow(X, [8, 12], random_state=0).best_k is None
    assert "no bend" in caplog.text


def test_the_profiles_of_some_clusters_keep_their_numbers():
    X = blobs()
    table = daskseed.KMeans(6, random_state=0).fit(X).describe(X).loc[[5, 3]]
    shown = [label.get_text() for label in daskseed.plot.profiles(table).get_yticklabels()]
    assert shown == [f"{c} ({size:,} rows)" for c, size in table["size"].items()]
