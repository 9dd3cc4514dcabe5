"""`daskseed demo`."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import click

import daskseed
from daskseed.cli import options
from daskseed.cli.cluster import running_on
from daskseed.cli.seed import METHOD_NAMES
from daskseed.cli.summary import Summary
from daskseed.errors import StoreError
from daskseed.extras import require
from daskseed.methods.table import DEFAULT_METHOD

_WIDTH = 32
_CHUNK_ROWS = 125_000
_LLOYD_STEPS = 3


def _write_store(path: Path, rows: int, groups: int) -> None:
    """Gaussian groups whose sizes fall as 1/rank."""
    import numpy as np

    from daskseed.outputs.zarr_writing import create_array

    if (free := shutil.disk_usage(path.parent).free) < rows * _WIDTH * 4:
        raise StoreError(
            f"{path.parent} has only {free:,} bytes free; use fewer --rows, or point TMPDIR at a larger disk."
        )
    rng = np.random.default_rng(0)
    means = 3 * rng.standard_normal((groups, _WIDTH), np.float32)
    shares = 1 / np.arange(1, groups + 1)
    array = create_array(path, (rows, _WIDTH), (_CHUNK_ROWS, _WIDTH), np.float32)
    for start in range(0, rows, _CHUNK_ROWS):
        count = min(_CHUNK_ROWS, rows - start)
        values = means[rng.choice(groups, count, p=shares / shares.sum())] + rng.standard_normal(
            (count, _WIDTH), np.float32
        )
        array[start : start + count] = values


@click.command()
@click.option("--rows", type=click.IntRange(min=1), default=2_000_000, show_default=True)
@click.option(
    "-k", type=click.IntRange(min=1), default=50, show_default=True, help="The number of groups and of centres."
)
@click.option("--method", type=options.choice(*METHOD_NAMES), default=DEFAULT_METHOD, show_default=True)
@click.option("--workers", type=click.IntRange(min=1), default=2, show_default=True)
@options.reports
def demo(rows: int, k: int, method: str, workers: int, summary: Summary) -> None:
    """Write a store, seed it on a local cluster, and hand the centres to dask-ml."""
    from daskseed.api.seeding import run_method

    dask_ml = require("dask_ml.cluster", "dask-ml")
    progress = sys.stderr.isatty()
    with tempfile.TemporaryDirectory(prefix="daskseed-demo-") as folder, running_on(None, workers, "1GB"):
        path = Path(folder, "demo.zarr")
        summary.say(f"1. Writing {rows:,} × {_WIDTH} float32 values in {k} groups to a temporary Zarr store.")
        _write_store(path, rows, k)
        summary.say(
            f"\n2. Running daskseed.{method} on {workers} local workers of 1 GB. A first run also compiles the kernels."
        )
        started = time.perf_counter()
        (centers, _), _, report = run_method(method, {"X": path, "k": k, "progress": progress})
        summary.list({"reads": f"{report.reads:.3g}", "time": f"{time.perf_counter() - started:.2f} s"})
        before = daskseed.inertia(path, centers)
        summary.say(f"\n3. Running up to {_LLOYD_STEPS} steps of dask-ml's KMeans from those centres.")
        started = time.perf_counter()
        model = dask_ml.KMeans(k, init=centers, max_iter=_LLOYD_STEPS).fit(daskseed.read(path).array)
        seconds = time.perf_counter() - started
        after = daskseed.inertia(path, model.cluster_centers_)
        summary.show(
            None,
            {
                "time": f"{seconds:.2f} s",
                "cost per row, seeds": f"{before / rows:.2f}",
                "cost per row, dask-ml": f"{after / rows:.2f}",
                "noise put in each row": f"{_WIDTH:.2f}",
            },
            **vars(report),
            seed_cost=before,
            final_cost=after,
        )
