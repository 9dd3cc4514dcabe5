import gc
import logging
import multiprocessing.forkserver
import sys
from pathlib import Path

import dask
import pytest
from hypothesis import HealthCheck, settings

from daskseed.sources import plan
from tests.processes import run_command
from tests.s3 import gate, server  # noqa: F401
from tests.stores import blobs, write_zarr

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--data", default=Path(__file__).parents[2] / "shared" / "data", help="folder of public data sets")


def pytest_collection_finish():
    # Workers then start from a process that has imported the libraries already.
    multiprocessing.forkserver.ensure_running()
    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
    gc.freeze()  # or every collection of garbage would walk through all the libraries
    gc.set_threshold(50_000)


@pytest.fixture
def public_data(request):
    folder = Path(request.config.getoption("--data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are not here; give their folder as --data")
    return folder


@pytest.fixture(autouse=True)
def no_figure_stays_open():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of about 500 rows, so that small data takes the same path as large data."""
    monkeypatch.setattr(plan, "BLOCK_BYTES", 48_000)


@pytest.fixture(scope="session")
def X():
    values = blobs()
    values.flags.writeable = False
    return values


@pytest.fixture
def store(tmp_path, X, small_blocks):
    return write_zarr(tmp_path / "x.zarr", X, chunks=(500, 6))


def local_cluster(workers=2, **options):
    from distributed import LocalCluster

    options = {"memory_limit": "2GB", "threads_per_worker": 1, **options}
    return LocalCluster(
        n_workers=workers, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=logging.CRITICAL, **options
    )


@pytest.fixture(scope="session")
def cluster_client():
    from distributed import Client

    with local_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def on_cluster(cluster_client):
    """Calls a function with two worker processes as the scheduler."""

    def call(function, *args, **kwargs):
        with dask.config.set(scheduler=cluster_client):
            return function(*args, **kwargs)

    return call


@pytest.fixture
def command(tmp_path):
    """Runs `daskseed` in a new process, in the test's folder."""

    def run(*arguments, ok=True, cwd=tmp_path, **options):
        status, printed, errors = run_command(list(map(str, arguments)), cwd, **options)
        assert (status == 0) == ok, errors
        if not ok:
            assert len(errors.splitlines()) == 1, errors
        return printed if ok else errors

    return run
