import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from dask.sizeof import sizeof
from distributed import Client, SchedulerPlugin

import daskseed
from daskseed.engine import tree
from daskseed.engine.counts import RowCounts
from daskseed.engine.tasks import Partial
from daskseed.methods.table import METHODS as TABLE
from daskseed.summaries.sampling import SampledRows
from daskseed.summaries.table import RowTable
from tests import oracles
from tests.conftest import local_cluster
from tests.stores import blobs, opened_files, write_zarr

METHODS = [getattr(daskseed, name) for name, method in TABLE.items() if method.is_public]
pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def large(tmp_path):
    return write_zarr(tmp_path / "large.zarr", blobs(50_000, 3), chunks=(2000, 3))


def repeat_every_task(graph, keys):
    """A scheduler that runs each task twice, as a retry does."""
    results = {}
    for key in dask.core.toposort(graph):
        graph[key](results)
        results[key] = graph[key](results)
    return [results[key] for key in keys]


@pytest.mark.parametrize("method", METHODS)
def test_any_scheduler_gives_the_same_centres(large, method, on_cluster):
    expected = method(large, 25, random_state=3)
    np.testing.assert_array_equal(on_cluster(method, large, 25, random_state=3, progress=True), expected)
    for settings in ({"scheduler": "sync"}, {"num_workers": 5}, {"scheduler": repeat_every_task}):
        with dask.config.set(settings):
            np.testing.assert_array_equal(method(large, 25, random_state=3), expected)


def test_dasks_process_scheduler(store, X):
    with dask.config.set(scheduler="processes", num_workers=2):
        assert daskseed.inertia(store, X[:3]) == pytest.approx(oracles.inertia(X, X[:3]))


def test_memory_goes_to_a_cluster_in_parts_with_the_same_sum(X, on_cluster, monkeypatch):
    X, weights = np.tile(X, (3, 1)), np.linspace(0, 1, 12_000)
    monkeypatch.setattr(tree, "_MOST_SHIPPED_BYTES", 250_000)
    expected = daskseed.inertia(X, X[:3], sample_weight=weights)
    assert on_cluster(daskseed.inertia, X, X[:3], sample_weight=weights) == expected


def test_several_blocks_to_a_task_and_several_graphs_to_a_read(large, monkeypatch):
    expected = daskseed.afkmc2(large, 25, random_state=3)
    monkeypatch.setattr(tree, "_ENOUGH_TASKS", 9)
    monkeypatch.setattr(tree, "_MOST_TASKS", 4)
    np.testing.assert_array_equal(daskseed.afkmc2(large, 25, random_state=3), expected)


def test_a_dask_array_is_computed_once(store, on_cluster, X):
    with opened_files(store) as counts:
        daskseed.afkmc2(da.from_zarr(store) * 2, 5)
    assert sum(counts.values()) == 9
    lazy = da.from_zarr(store)
    np.testing.assert_array_equal(
        on_cluster(daskseed.afkmc2, lazy, 5, random_state=0), daskseed.afkmc2(X, 5, random_state=0)
    )


def test_a_persisted_array(X, on_cluster):
    persisted = on_cluster((da.from_array(X, 300) + 0).persist)
    np.testing.assert_array_equal(
        on_cluster(daskseed.afkmc2, persisted, 5, random_state=0), daskseed.afkmc2(X, 5, random_state=0)
    )


def test_a_relative_path_works_for_workers_in_another_folder(store, X, on_cluster, monkeypatch):
    monkeypatch.chdir(store.parent)
    for data in (store.name, zarr.open_array(store.name, mode="r")):
        assert on_cluster(daskseed.inertia, data, X[:3]) == pytest.approx(oracles.inertia(X, X[:3]))


@pytest.mark.parametrize("absent_chunks", ["raise", "fill", "skip"])
def test_a_store_that_the_workers_cannot_see(store, on_cluster, monkeypatch, absent_chunks):
    monkeypatch.chdir(store.parent)
    relative = zarr.storage.WrapperStore(zarr.storage.LocalStore(store.name, read_only=True))
    data = daskseed.read(zarr.open_array(relative, mode="r"), absent_chunks=absent_chunks)
    with pytest.raises(OSError, match="workers cannot see"):
        on_cluster(daskseed.afkmc2, data, 3)


def test_a_rewritten_store_gives_fresh_results(store, X, on_cluster):
    data = daskseed.read(store)
    before = on_cluster(daskseed.inertia, data, np.zeros((1, 6)))
    zarr.open_array(store)[:] = 2 * X
    assert on_cluster(daskseed.inertia, data, np.zeros((1, 6))) == 4 * before


def test_dask_knows_the_size_of_a_summary():
    table = RowTable(np.arange(1000), np.ones(1000), np.ones(1000), np.ones((1000, 97)))
    assert sizeof(Partial(SampledRows([], table), RowCounts(1000, 1.0))) == pytest.approx(800_000, rel=0.01)


class Annotations(SchedulerPlugin):
    """Notes the retries and resources that each task has when it starts."""

    name = "annotations"

    def start(self, scheduler):
        self.tasks = scheduler.tasks
        scheduler.seen = self.seen = []

    def transition(self, key, start, finish, *_, **__):
        if finish == "processing":
            self.seen.append((str(key), self.tasks[key].retries, self.tasks[key].resource_restrictions))


def test_the_users_annotations_reach_every_task(store, tmp_path):
    with local_cluster(resources={"disk": 1}) as cluster, Client(cluster) as client:
        client.register_plugin(Annotations())
        with dask.annotate(retries=3, resources={"disk": 1}):
            model = daskseed.KMeans(8, random_state=0, progress=True).fit(store)
            daskseed.seed(store, 8, memory_budget="300kB")
            model.write_labels(store, tmp_path / "labels.zarr")
            model.write_labels(store, tmp_path / "grouped.parquet", grouped=True)
        seen = cluster.scheduler.seen
    assert len(seen) > 30
    assert [key for key, *annotations in seen if annotations != [3, {"disk": 1}]] == []
