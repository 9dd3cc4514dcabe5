"""The searches that skip centres give exactly what measuring every centre gives."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import daskseed
from daskseed.errors import DataError
from daskseed.kernels.costs import costs_to
from daskseed.kernels.norms import SQUARES
from daskseed.kernels.rows import for_kernel
from daskseed.kernels.target import TARGET
from daskseed.search import probing, screens, shortcuts
from daskseed.search.centers import Centers

needs_bytes = pytest.mark.skipif(not TARGET.byte_lanes, reason="this processor has no products of bytes")
KINDS = ("plain", "far", "tiny", "huge", "huge column", "near-ties", "duplicates", "heavy tails", "grid", "far rows")


def generated(seed, width, k, n=150):
    """Rows and centres near a subspace, so that rotations are of use."""
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    points = rng.standard_normal((n + k, 6)) @ rng.standard_normal((6, width))
    points += rng.choice([0.001, 0.1, 1]) * rng.standard_normal(points.shape)
    points *= {"tiny": 1e-30, "huge": 1e30}.get(kind, 1)
    if kind == "far":
        points += 1e5
    elif kind == "huge column":
        points[:, 0] *= 1e4
    elif kind == "heavy tails":
        points *= rng.standard_cauchy((n + k, 1))
    elif kind == "grid":
        points = points.round()
    elif kind == "far rows":
        points[:n] *= 10.0 ** rng.integers(-30, 30, (n, 1))
    rows, centers = np.split(points.astype(np.float64 if seed % 3 == 0 else np.float32), [n])
    if kind in ("near-ties", "duplicates"):
        centers[k // 2 : k // 2 * 2] = centers[: k // 2]
        rows[:20] = centers[:20]
    if kind == "near-ties":
        centers[k // 2 :, 0] = np.nextafter(centers[k // 2 :, 0], centers.dtype.type(9))
    return rows, centers


def by_measuring_all(rows, centers, count, prices=0):
    table = np.array([costs_to(centers, row, SQUARES) for row in rows]) + prices
    labels = np.argsort(table, axis=1, kind="stable")[:, :count]
    return labels, np.take_along_axis(table, labels, axis=1)


@pytest.mark.parametrize("seed", range(40))
def test_labels_costs_and_ties_are_exact(seed, monkeypatch):
    monkeypatch.setattr(shortcuts, "_ROWS_FOR_BOXES", 0)
    width, k = [(2, 2500), (7, 300), (33, 4300), (130, 1030)][seed // len(KINDS)]
    rows, centers = generated(seed, width, k)
    for count in (1, 5):
        found = Centers(centers, SQUARES).several(rows, count)
        for ours, expected in zip(found, by_measuring_all(rows, centers, count), strict=True):
            np.testing.assert_array_equal(ours, expected)


@needs_bytes
@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_a_screen_is_right_in_all_that_it_settles(seed, rotated):
    rows, centers = map(for_kernel, generated(seed, 70, 2500))
    costs = by_measuring_all(rows, centers, 1)[1]
    prices = np.random.default_rng(seed).random(len(centers)) * np.median(costs) * (seed >= len(KINDS))
    rotation = None
    if rotated:
        axes = np.linalg.svd(centers - centers.mean(axis=0, dtype=np.float64), full_matrices=False)[2][:12]
        rotation = screens.Rotation(screens._origin(centers), axes.T.astype(np.float32))
    screen = screens.screen_of(centers, prices, [np.arange(len(centers))], rotation)
    labels, costs, _ = screen.search(rows, np.arange(len(rows)), 2, 500)
    is_settled = labels[:, -1] >= 0
    assert is_settled.mean() > 0.2
    for ours, expected in zip((labels, costs), by_measuring_all(rows, centers, 2, prices), strict=True):
        np.testing.assert_array_equal(ours[is_settled], expected[is_settled])


@needs_bytes
def test_a_rotation_is_found_where_it_pays_and_floats_take_over_where_nothing_does(monkeypatch):
    monkeypatch.setattr(shortcuts, "_ROWS_FOR_ROTATION", 0)
    calls = []
    search = screens.Screen.search
    monkeypatch.setattr(screens.Screen, "search", lambda *given: calls.append(given) or search(*given))
    rng = np.random.default_rng(0)
    points = (rng.standard_normal((9000, 8)) @ rng.standard_normal((8, 128))).astype(np.float32)
    for is_hard in (False, True):
        points[:, 0] += is_hard * 1e5 * rng.choice([-2, -1, 0, 1, 2], len(points))
        centers = Centers(points[:4096], SQUARES)
        calls.clear()
        found = centers.nearest(points)
        np.testing.assert_array_equal(found.labels, centers.nearest_two(points, np.arange(len(points))).labels)
        screened = sum(len(picks) for screen, _, picks, *_ in calls if is_hard or screen.rotation)
        assert screened < 1000 if is_hard else screened == len(points)


@needs_bytes
@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_probing_gives_the_same_with_and_without_the_screen(seed, monkeypatch):
    rows, centers = generated(seed, 70, 2500)
    found = [probing.probed(centers, SQUARES, 3).several(rows, count) for count in (1, 4)]
    monkeypatch.setattr(probing, "suits_screen", lambda *shape: False)
    for count, ours in zip((1, 4), found, strict=True):
        np.testing.assert_equal(ours, probing.probed(centers, SQUARES, 3).several(rows, count))


@pytest.mark.skipif(TARGET.byte_lanes != 16, reason="the tests above have used AVX2, if there is any")
def test_the_same_holds_with_avx2():
    chosen = "(screen_is_right or exact) and not 0 and not 3 and not 6 and not 9 and not 2"
    command = [sys.executable, "-m", "pytest", __file__, "-q", "-p", "no:cacheprovider", "-k", chosen]
    subprocess.run(command, env=os.environ | {"DASKSEED_VECTOR_BYTES": "32"}, check=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("standardize", [False, True])
def test_serving_gives_what_a_job_gives(metric, standardize, monkeypatch):
    rows, centers = generated(10, 64, 600, n=2000)
    model = daskseed.KMeans(600, init=centers, metric=metric, tol=1).fit(daskseed.read(rows, standardize=standardize))
    options = [{}, {"return_distance": True}, {"n_nearest": 1}, {"n_nearest": 3, "return_distance": True}]
    expected = [model.predict(daskseed.read(rows), **own) for own in options]
    monkeypatch.setattr("daskseed.api.model.open_job", None)
    with ThreadPoolExecutor(4) as pool:
        for found, wanted in zip(pool.map(lambda own: model.predict(rows, **own), options), expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


def test_serving_notices_other_centres_and_bad_rows():
    rows, centers = generated(10, 64, 600)
    model = daskseed.KMeans.from_centers(centers)
    edits = [
        lambda: None,
        lambda: np.negative(model.cluster_centers_[:, 1], out=model.cluster_centers_[:, 1]),
        lambda: np.copyto(model.cluster_centers_[599], rows[0]),
        lambda: np.random.default_rng(0).shuffle(model.cluster_centers_),
        lambda: setattr(model, "cluster_centers_", centers[:300]),
    ]
    for edit in edits:
        edit()
        for _ in range(2):
            np.testing.assert_array_equal(
                model.predict(rows), by_measuring_all(rows, model.cluster_centers_, 1)[0][:, 0]
            )
    rows[3, 5] = np.nan
    with pytest.raises(DataError, match="row 3, column 5"):
        model.predict(rows)
