"""`seed` at a large k."""

import tracemalloc

import numpy as np
import pytest
from sklearn.cluster import KMeans

import daskseed
from daskseed.kernels.hartigan import cluster_few
from daskseed.kernels.metrics import Space
from daskseed.methods import samples
from daskseed.sharded import sharding, solver
from daskseed.sharded.groups import share_centers
from daskseed.sharded.neighbours import CenterGroups, find_neighbours
from daskseed.sharded.splits import Splits
from daskseed.sharded.steps import StepReport
from daskseed.sharded.swaps import State, apply_swaps, choose_swaps
from tests import hard_cases, oracles
from tests.stores import blobs

K = 600


@pytest.fixture
def sharded(monkeypatch):
    """Small data gets the solver that large data gets."""
    monkeypatch.setattr(samples, "_MOST_LOCAL_WORK", 0)


def sizes(X, centers, metric="euclidean"):
    labels = [oracles.costs(X[i : i + 5000], centers, metric).argmin(axis=1) for i in range(0, len(X), 5000)]
    return np.bincount(np.concatenate(labels), minlength=len(centers))


@pytest.mark.parametrize("on_sphere", [False, True])
def test_no_single_move_lowers_the_cost_after_hartigans_sweeps(on_sphere):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((60, 9)), rng.lognormal(size=60)
    X = X / np.linalg.norm(X, axis=1, keepdims=True) * 0.5**0.5 if on_sphere else X

    def cost(labels):
        means = np.array([np.average(X[labels == c], axis=0, weights=weights[labels == c]) for c in range(7)])
        return weights @ oracles.costs(X, means, "cosine" if on_sphere else "euclidean")[np.arange(60), labels]

    labels, _ = cluster_few(X, np.arange(60), weights, 7, 100, on_sphere)
    movable = np.flatnonzero(np.bincount(labels)[labels] > 1)
    moved = [cost(np.where(np.arange(60) == i, c, labels)) for i in movable for c in range(7)]
    assert min(moved) > cost(labels) * (1 - 1e-6)


def test_the_groups_share_exactly_k_centres():
    rng = np.random.default_rng(0)
    for _ in range(200):
        rows = rng.integers(1, 30, 12)
        k = int(rng.integers(12, rows.sum() + 1))
        shares = share_centers(
            k, rng.lognormal(0, 20, 12) * (rng.random(12) < 0.8), rows + 1.0, rows, 8, rng.choice([0, 1])
        )
        assert shares.sum() == k
        assert ((shares >= 1) & (shares <= rows)).all()


def test_the_lists_hold_nearly_all_true_neighbours():
    centers = np.random.default_rng(0).random((3000, 3))
    groups = KMeans(60, n_init=1, random_state=0).fit_predict(centers)
    true = np.argsort(oracles.costs(centers, centers), axis=1)[:, :16]
    assert (find_neighbours(centers, CenterGroups.of(centers, groups), 16)[0] == true).mean() > 0.97


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_cost_is_below_scikit_learns_and_falls_with_effort(metric, weighted, sharded):
    X = blobs(12_000, 48, groups=900, spread=1.0).astype(np.float32)
    weights = np.random.default_rng(1).lognormal(size=len(X)) if weighted else None
    points = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X
    peer = KMeans(K, n_init=1, random_state=0).fit(points, sample_weight=weights).cluster_centers_
    options = {"metric": metric, "sample_weight": weights, "random_state": 0}
    found = [daskseed.seed(X, K, effort=effort, **options) for effort in (0, 1, 3)]
    fastest, default, longer, peers = (oracles.inertia(X, own, weights, metric) for own in [*found, peer])
    assert longer < default < min(fastest, peers)
    assert fastest < 1.3 * peers


@pytest.mark.parametrize("case", ["heavy_tails", "islands", "power_law", "tiny_units", "one_column", "enormous_weight"])
def test_the_hard_cases_cost_what_they_do_with_the_drivers_solver(case, monkeypatch):
    X, _, *weights = getattr(hard_cases, case)()
    weights = weights[0] if weights else None
    costs = []
    for most in (0, np.inf):
        monkeypatch.setattr(samples, "_MOST_LOCAL_WORK", most)
        costs.append(
            daskseed.inertia(X, daskseed.seed(X, K, sample_weight=weights, random_state=0), sample_weight=weights)
        )
    assert costs[0] < 1.03 * costs[1]


def awkward_sets():
    rng = np.random.default_rng(0)
    plain = rng.standard_normal((2000, 20), np.float32)
    yield "one row is most of the data", np.concatenate([np.ones((300_000, 3)), rng.random((K + 9, 3))])
    yield "k is n", plain[:K]
    yield "k is nearly n", plain[: K + 3]
    yield "a lattice", rng.integers(0, 9, (9000, 3)).astype(np.uint8)
    yield "far from the origin", hard_cases.far_from_origin()[0]
    yield "too large to square", plain * np.float32(1e25)
    yield "too small to square", plain * np.float32(1e-28)
    yield "one far outlier", np.concatenate([plain, np.full((1, 20), 1e30, np.float32)])
    yield "columns are contiguous", np.asfortranarray(plain)


@pytest.mark.parametrize("effort", [0, 1])
@pytest.mark.parametrize("X", [pytest.param(X, id=name) for name, X in awkward_sets()])
def test_there_are_k_distinct_centres_and_no_empty_cluster(X, effort, sharded):
    centers = daskseed.seed(X, K, effort=effort, random_state=0)
    assert len(np.unique(centers, axis=0)) == K
    assert sizes(np.unique(X, axis=0), centers).all()


@pytest.mark.parametrize("scale", [2.0**80, 2.0**-90])
def test_units_that_float32_cannot_square_cost_no_quality(scale, sharded):
    X = blobs(6000, 20, groups=300).astype(np.float32)
    plain, scaled = (daskseed.seed(X * np.float32(unit), K, random_state=0) / unit for unit in (1, scale))
    assert oracles.inertia(X, scaled) < 1.02 * oracles.inertia(X, plain)


def test_too_few_distinct_rows_are_counted(sharded):
    X = np.tile(np.random.default_rng(0).random((K - 1, 4)), (30, 1))
    with pytest.raises(ValueError, match=f"only {K - 1} distinct rows"):
        daskseed.seed(X, K)


def test_hartigans_moves_help_a_small_k_in_many_dimensions():
    X = np.random.default_rng(0).standard_normal((1500, 200))
    peer = KMeans(50, n_init=3, random_state=0).fit(X)
    assert oracles.inertia(X, daskseed.seed(X, 50, random_state=0)) < 0.99 * peer.inertia_


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_data_in_memory_is_not_copied(metric):
    X = np.random.default_rng(0).standard_normal((100_000, 512), np.float32)
    daskseed.seed(X[:3000], K, effort=0.2, metric=metric)
    tracemalloc.start()
    daskseed.seed(X, K, effort=0.2, metric=metric, memory_budget="100MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_the_elbow_uses_it_too(sharded):
    X = blobs(6000, 40, groups=300)
    curve = daskseed.elbow(X, [20, 300, K], random_state=0)
    np.testing.assert_allclose(curve.costs, [oracles.inertia(X, curve.centers[k]) for k in curve.ks], rtol=0.01)


def test_effort_is_checked_and_reaches_the_estimator_and_the_commands(tmp_path, command):
    X = blobs(3000, 8)
    with pytest.raises(ValueError, match="effort=-1 is out of range"):
        daskseed.seed(X, 3, effort=-1)
    with pytest.raises(ValueError, match='applies to init="seed" alone'):
        daskseed.KMeans(3, init="kmpp", effort=2).fit(X)
    expected = daskseed.seed(X, K, effort=0, random_state=0)
    assert not np.array_equal(expected, daskseed.seed(X, K, random_state=0))
    fits = [daskseed.KMeans(K, random_state=0, **start).fit(X) for start in ({"effort": 0}, {"init": expected})]
    np.testing.assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)
    np.save(tmp_path / "x.npy", X)
    command("seed", "x.npy", "-k", K, "-o", "c.npy", "--effort", 0, "--seed", 0)
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), expected)


def test_swaps_keep_the_total_weight_and_mass(sharded, monkeypatch):
    totals = []

    def watched(state, swaps, space):
        lost = state.weights[swaps.dropped].sum()
        apply_swaps(state, swaps, space)
        totals.append([state.weights.sum() + lost, state.masses.sum() + lost, len(swaps.dropped)])

    monkeypatch.setattr(solver, "apply_swaps", watched)
    daskseed.seed(np.random.default_rng(0).random((20_000, 8)), K, random_state=0)
    weights, masses, n_swaps = np.transpose(totals)
    assert n_swaps.sum() > 50
    np.testing.assert_allclose([weights, masses], 20_000, rtol=1e-3)


def test_shards_that_are_formed_in_turns_give_the_same_bits(sharded, monkeypatch):
    X = blobs(20_000, 8)
    at_once = daskseed.seed(X, K, random_state=0)
    monkeypatch.setattr(sharding, "_MOST_PIECES", 50)
    np.testing.assert_array_equal(daskseed.seed(X, K, random_state=0), at_once)


def test_many_small_groups_beside_large_ones_take_few_steps(sharded, monkeypatch):
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 2001)
    means = 3 * rng.standard_normal((2000, 128), np.float32)
    X = means[rng.choice(2000, 100_000, p=shares / shares.sum())] + rng.standard_normal((100_000, 128), np.float32)
    steps = []
    monkeypatch.setattr(solver, "apply_swaps", lambda *given: steps.append(apply_swaps(*given)))
    assert daskseed.inertia(X, daskseed.seed(X, 2000, random_state=0)) < daskseed.inertia(X, means)
    assert len(steps) <= 10


@pytest.mark.parametrize(("half", "n_swaps"), [(0, 0), (7, 1)])
def test_no_swap_takes_the_pinned_row_from_a_cluster_even_if_dropping_another_is_a_gain(half, n_swaps):
    centers, weights, pins = np.array([[0.0], [10], [20]]), np.array([100.0, 1, 1]), np.arange(3)
    splits = Splits(np.array([0]), np.array([0]), np.array([50.0]), centers[:1] + 1, np.array([half]))
    totals = (weights, np.ones(3, int), np.ones(3), np.zeros(3))
    report = StepReport(np.arange(3), *totals, np.zeros((3, 1)), pins, np.zeros(3), splits)
    state = State.after(centers, np.zeros(3, int), report, Space(), balance=1)
    assert state.losses.max() < 0
    assert len(choose_swaps(state, np.array([[0, 1], [1, 2], [2, 1]]), 1.0).dropped) == n_swaps
