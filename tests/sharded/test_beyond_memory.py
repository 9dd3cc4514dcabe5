"""A sample that is larger than the budget."""

import os
import platform
import shutil
import subprocess
import sys
from collections import namedtuple

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client

import daskseed
from daskseed.engine import shelves
from daskseed.engine.scheduler import ClusterScheduler, current_scheduler
from daskseed.errors import TooLargeError
from daskseed.sources import plan
from tests import oracles
from tests.conftest import local_cluster
from tests.stores import blobs, counted, write_zarr

K = 600
SMALL = {"memory_budget": "3MB", "random_state": 0}
X = blobs(40_000, 24, groups=400, spread=2.0).astype(np.float32)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "BLOCK_BYTES", 300_000)
    with dask.config.set({"temporary-directory": str(tmp_path / "scratch")}):
        yield tmp_path / "scratch"
    assert not list(tmp_path.glob("scratch/daskseed*"))


@pytest.fixture
def path(tmp_path):
    return write_zarr(tmp_path / "x.zarr", X, chunks=(2000, 24))


@pytest.fixture(params=["a shared disk", "no shared disk"])
def disk(request, monkeypatch):
    if request.param == "no shared disk":
        monkeypatch.setattr(ClusterScheduler, "all_workers_see", lambda *_: False)


@pytest.mark.parametrize(("k", "size"), [(K, None), (K, 25_000), (40, None), (1, None)])
def test_the_budget_costs_no_quality_and_no_read(k, size, path):
    array, counts = counted(path)
    limited = daskseed.seed(array, k, sample_size=size, **SMALL)
    assert sorted(counts.values())[-2] == 1
    free = daskseed.seed(path, k, sample_size=size, random_state=0)
    assert oracles.inertia(X, limited) < 1.01 * oracles.inertia(X, free)


def test_every_scheduler_gives_the_same_bits(path, on_cluster, disk):
    expected = daskseed.seed(path, K, sample_size=30_000, **SMALL)
    np.testing.assert_array_equal(on_cluster(daskseed.seed, path, K, sample_size=30_000, **SMALL), expected)
    with dask.config.set(scheduler="sync"):
        np.testing.assert_array_equal(daskseed.seed(path, K, sample_size=30_000, **SMALL), expected)


def test_a_dask_array_with_weights_and_empty_stretches(on_cluster, disk):
    holed = np.where(np.arange(len(X))[:, None] < 15_000, np.nan, X)
    weights = np.random.default_rng(0).random(len(X)) * (np.arange(len(X)) < 30_000)
    data = daskseed.read(da.from_array(holed, chunks=(2000, 24)), missing="skip")
    found = on_cluster(daskseed.seed, data, K, sample_weight=weights, **SMALL)
    free = daskseed.seed(X[15_000:], K, sample_weight=weights[15_000:], random_state=0)
    costs = [oracles.inertia(X[15_000:], centers, weights[15_000:]) for centers in (found, free)]
    assert costs[0] < 1.02 * costs[1]


def test_weight_that_lies_in_one_bundle_gets_a_second_read(path, caplog):
    weights = np.where(np.arange(len(X)) < 4000, 1e4, 1)
    with caplog.at_level("INFO", "daskseed"):
        daskseed.seed(path, 20, sample_weight=weights, memory_budget="600kB", random_state=0)
    assert "Most of the weight" in caplog.text


def test_rare_distinct_rows_are_found(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.random((K + 20, 24))[np.concatenate([np.arange(K + 20), rng.integers(0, 30, 100_000)])]
    path = write_zarr(tmp_path / "few.zarr", rng.permutation(values), chunks=(2000, 24))
    assert len(np.unique(daskseed.seed(path, K, sample_size=8000, **SMALL), axis=0)) == K


def test_a_worker_dies_in_every_stage(path, disk, monkeypatch, tmp_path):
    expected = daskseed.seed(path, K, effort=0.2, **SMALL)
    run, stages = shelves.TaskShelf.run, []

    def deadly(shelf, title, function, *rest):
        stages.append(title)
        armed = tmp_path / f"armed-{len(stages)}"
        armed.touch()

        def die_once(*arguments):
            try:
                armed.unlink()
            except FileNotFoundError:
                return function(*arguments)
            os._exit(1)

        return run(shelf, title, die_once, *rest)

    monkeypatch.setattr(shelves.TaskShelf, "run", deadly)
    patient = {"distributed.deploy.lost-worker-timeout": "1h", "distributed.scheduler.allowed-failures": 20}
    with dask.config.set(patient), local_cluster() as cluster, Client(cluster):
        np.testing.assert_array_equal(daskseed.seed(path, K, effort=0.2, **SMALL), expected)
    assert len(stages) >= 7
    assert not list(tmp_path.glob("armed-*"))


def test_too_little_scratch_space_is_refused_before_the_read(path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("usage", "free")(10**6))
    array, counts = counted(path)
    with pytest.raises(TooLargeError, match=r"needs 9\.\d+ MiB of scratch space.*temporary-directory"):
        daskseed.seed(array, K, **SMALL)
    assert not counts


def test_the_prediction_covers_the_scratch_space_that_is_used(path, scratch, monkeypatch):
    drop, used, require, needed = shelves.DiskShelf.drop, [], shelves._require, []

    def measuring(shelf, kept):
        used.append(sum(file.stat().st_size for file in scratch.glob("*/*")))
        drop(shelf, kept)

    monkeypatch.setattr(shelves.DiskShelf, "drop", measuring)
    monkeypatch.setattr(shelves, "_require", lambda size, *rest: (needed.append(size), require(size, *rest)))
    daskseed.seed(path, K, **SMALL)
    assert 0.7 * needed[0] < max(used) <= needed[0]


def test_a_failure_leaves_no_scratch_files(tmp_path):
    spoilt = np.where(np.arange(len(X))[:, None] == 39_000, np.nan, X)
    with pytest.raises(ValueError, match="row 39000"):
        daskseed.seed(write_zarr(tmp_path / "nan.zarr", spoilt, chunks=(2000, 24)), K, **SMALL)


def test_progress_names_each_stage_and_the_cost_so_far(path, capsys):
    centers = daskseed.seed(path, K, progress=True, **SMALL)
    shown = capsys.readouterr().err
    for stage in ("reading", "grouping", "forming shards", "solving each group", "step 1", "checking the centres"):
        assert stage in shown
    assert float(shown.rpartition("(cost ")[2].partition(")")[0]) == pytest.approx(
        oracles.inertia(X, centers), rel=0.01
    )


def test_scratch_that_a_killed_process_left_is_removed_and_no_other(path, scratch):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    left, live = (scratch / f"daskseed-{platform.node()}.{process}.0123abcd" for process in (dead.pid, os.getppid()))
    for folder in (left, live):
        folder.mkdir(parents=True)
    daskseed.seed(path, K, effort=0, **SMALL)
    assert not left.exists()
    live.rmdir()


def test_a_scratch_folder_that_cannot_be_made_is_explained(path, scratch):
    scratch.touch()
    with pytest.raises(daskseed.errors.StoreError, match="temporary-directory"):
        daskseed.seed(path, K, **SMALL)


def test_workers_that_turn_out_to_share_no_disk_give_the_same_bits(path, tmp_path, monkeypatch, caplog):
    """The scratch folder's path leads elsewhere in each process, as it does on another machine."""
    expected = daskseed.seed(path, K, effort=0.2, **SMALL)
    monkeypatch.setattr(ClusterScheduler, "all_workers_see", lambda *_: True)  # as if they had joined late
    with local_cluster() as cluster, Client(cluster), dask.config.set({"temporary-directory": "/proc/self/cwd/own"}):
        monkeypatch.chdir(tmp_path)
        np.testing.assert_array_equal(daskseed.seed(path, K, effort=0.2, **SMALL), expected)
    assert "Starting again" in caplog.text


@pytest.mark.parametrize("use", [lambda shelf, kept: shelf.share({}), lambda shelf, kept: shelf.drop([kept])])
def test_a_scratch_folder_that_is_cleared_away_counts_as_a_lost_shelf(scratch, use):
    def work():
        with shelves.scratch_shelf(current_scheduler(), 1, False, False) as shelf:
            kept = shelf.share({"weights": np.ones(1)})
            shutil.rmtree(next(scratch.glob("daskseed-*")))
            use(shelf, kept)

    with pytest.raises(shelves.ShelfLostError):
        work()
