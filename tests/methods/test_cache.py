from functools import partial

import dask.array as da
import numpy as np
import pytest
import zarr

import daskseed
from daskseed.errors import MismatchError
from tests import oracles


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache.zarr"


def test_a_cache_gives_the_centres_of_afkmc2_for_any_k_and_m(store, cache):
    weights = np.arange(4000) % 3
    for k, m, seed in [(5, 20, 7), (60, 30, None), (1, 5, 7)]:
        cached = daskseed.afkmc2_c(store, k, m, cache=cache, random_state=seed, sample_weight=weights)
        np.testing.assert_array_equal(cached, daskseed.afkmc2(store, k, m, random_state=7, sample_weight=weights))


@pytest.mark.usefixtures("small_blocks")
def test_uneven_blocks_write_every_distance(X, cache, on_cluster):
    data = da.from_array(X, ((700, 1, 0, 1299, 450, 1550), 6))
    found = on_cluster(daskseed.proposal, data, cache=cache)
    np.testing.assert_allclose(zarr.open_array(cache)[:], oracles.costs(X, [X[found.index]])[:, 0])


@pytest.mark.parametrize("cached", [False, True])
def test_proposal_is_the_papers(store, X, cache, cached):
    weights = np.random.default_rng(0).random(4000)
    found = daskseed.proposal(store, random_state=4, sample_weight=weights, cache=cache if cached else None)
    np.testing.assert_array_equal(found.center, daskseed.afkmc2(X, 2, random_state=4, sample_weight=weights)[0])
    squares = ((X - found.center) ** 2).sum(1)
    np.testing.assert_allclose(found.distances.compute(), squares)
    np.testing.assert_allclose(found.q.compute(), weights * (squares / (squares @ weights) + 1 / weights.sum()) / 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"random_state": 2}, "random_state=1"),
        ({"metric": "manhattan"}, "metric"),
        ({"sample_weight": np.arange(4000)}, "weights"),
    ],
)
def test_other_options_are_refused(store, cache, change, cause):
    daskseed.afkmc2_c(store, 3, cache=cache, random_state=1)
    with pytest.raises(MismatchError, match=f"stale.*{cause}"):
        daskseed.afkmc2_c(store, 3, cache=cache, **change)


@pytest.mark.parametrize(
    "call",
    [lambda X, **o: daskseed.afkmc2_c(X, 1, **o), lambda X, **o: daskseed.afkmc2_c(X, 5, **o), daskseed.proposal],
)
@pytest.mark.parametrize("rewrite", [lambda X: X + 1, lambda X: X[:-1]])
def test_other_data_is_refused(X, cache, call, rewrite):
    daskseed.afkmc2_c(X, 3, cache=cache)
    with pytest.raises(MismatchError, match="stale"):
        call(rewrite(X), cache=cache)


def test_a_cache_replaces_nothing(store, X):
    with pytest.raises(FileExistsError, match="not a daskseed cache"):
        daskseed.afkmc2_c(X, 3, cache=store)
    np.testing.assert_array_equal(zarr.open_array(store)[:], X)


def test_a_failed_read_leaves_no_cache(X, tmp_path, cache):
    with pytest.raises(ValueError, match="infinity"):
        daskseed.afkmc2_c(np.vstack([X, np.full(6, np.inf)]), 3, cache=cache, random_state=0)
    assert not list(tmp_path.iterdir())


def test_a_cache_with_a_lost_chunk_is_refused(store, cache):
    daskseed.afkmc2_c(store, 3, cache=cache)
    (cache / "c" / "2").unlink()
    with pytest.raises(OSError, match=r"c/2.*delete this cache"):
        daskseed.afkmc2_c(store, 3, cache=cache)


def test_a_fit_without_a_seed_takes_that_of_its_init_or_its_cache(store, tmp_path):
    expected = daskseed.KMeans(20, init="afkmc2", random_state=7, tol=1).fit(store).cluster_centers_
    for bound in ({"random_state": 7}, {}):
        init = partial(daskseed.afkmc2_c, cache=tmp_path / "cache.zarr", **bound)
        np.testing.assert_array_equal(daskseed.KMeans(20, init=init, tol=1).fit(store).cluster_centers_, expected)
