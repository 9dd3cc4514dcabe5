import numpy as np
import pytest
import zarr

from daskseed import KMeans
from daskseed.errors import MismatchError
from tests.stores import counted


class KilledError(Exception):
    pass


def killed_after(count):
    calls = iter(range(count))

    def callback(*_):
        if next(calls, None) is None:
            raise KilledError

    return callback


@pytest.mark.parametrize(
    "options", [{}, {"n_init": 2}, {"metric": "chebyshev"}, {"metric": "manhattan", "cluster_sample_size": 50}]
)
@pytest.mark.parametrize("in_memory", [False, True])
def test_a_fit_killed_again_and_again_ends_as_an_unbroken_one(store, X, tmp_path, options, in_memory):
    data, options = X if in_memory else store, {"n_clusters": 12, "init": "random", "random_state": 4, **options}
    unbroken, kills = KMeans(**options).fit(data), 0
    while True:
        try:
            model = KMeans(**options, checkpoint=tmp_path / "state", callback=killed_after(1)).fit(data)
            break
        except KilledError:
            options["random_state"], kills = None, kills + 1
    assert kills
    np.testing.assert_array_equal(model.cluster_centers_, unbroken.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, unbroken.labels_)
    assert (model.inertia_, model.n_iter_) == (unbroken.inertia_, unbroken.n_iter_)


def test_resuming_repeats_no_read(store, X, tmp_path):
    options = {"n_clusters": 12, "init": X[:12], "tol": 0}
    KMeans(**options, checkpoint=tmp_path / "state", callback=lambda step, *_: step == 3).fit(store)
    array, counts = counted(store)
    reads = KMeans(**options, checkpoint=tmp_path / "state").fit(array).n_reads_
    assert reads == min(counts.values()) == KMeans(**options).fit(X).n_reads_ - 4


@pytest.mark.parametrize(
    ("options", "change", "weights", "cause"),
    [
        ({"n_clusters": 4}, None, None, "n_clusters=3, not 4"),
        ({"tol": 0.1}, None, None, "tol="),
        ({"init": "kmpp"}, None, None, "init='seed'"),
        ({"random_state": 1}, None, None, "random_state=0"),
        ({}, lambda X: X[1:], None, "shape="),
        ({}, lambda X: X[::-1], None, "other data"),
        ({}, None, np.arange(4000), "other weights"),
    ],
)
def test_another_fits_checkpoint_is_refused_and_kept(X, tmp_path, options, change, weights, cause):
    path = tmp_path / "state"
    model = KMeans(3, random_state=0, checkpoint=path).fit(X)
    saved = path.read_bytes()
    with pytest.raises(MismatchError, match=cause):
        model.set_params(**options).fit(change(X) if change else X, sample_weight=weights)
    assert path.read_bytes() == saved


def test_a_file_that_is_no_checkpoint_is_not_replaced(X, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(OSError, match="not a daskseed checkpoint"):
        KMeans(3, random_state=0, checkpoint=tmp_path / "notes").fit(X)
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize("steps", [2, 300])
def test_a_checkpoint_is_refused_once_rows_between_the_spot_checks_change(store, X, tmp_path, steps):
    options = {"n_clusters": 12, "init": X[:12], "tol": 0, "checkpoint": tmp_path / "state"}
    KMeans(**options, callback=lambda step, *_: step == steps).fit(store)
    saved = (tmp_path / "state").read_bytes()
    zarr.open_array(store)[700, 2] += 0.01
    with pytest.raises(MismatchError, match="other data: its centres cost"):
        KMeans(**options).fit(store)
    assert (tmp_path / "state").read_bytes() == saved


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_init", [1, 4])
def test_a_larger_max_iter_goes_on_from_the_checkpoint(tmp_path, n_init):
    X = np.random.default_rng(0).random((3000, 2))
    options = {"n_clusters": 20, "init": "random", "n_init": n_init, "tol": 0, "random_state": 0}
    for max_iter in (2, 5, 300, 300):
        resumed = KMeans(**options, max_iter=max_iter, checkpoint=tmp_path / "state").fit(X)
        unbroken = KMeans(**options, max_iter=max_iter).fit(X)
        np.testing.assert_array_equal(resumed.cluster_centers_, unbroken.cluster_centers_)
        assert resumed.n_iter_ == unbroken.n_iter_
    assert resumed.n_reads_ == 2  # to confirm the cost, and for the labels
    with pytest.raises(MismatchError, match="more than max_iter=2"):
        KMeans(**options, max_iter=2, checkpoint=tmp_path / "state").fit(X)
