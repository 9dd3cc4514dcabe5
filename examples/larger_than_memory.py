"""Seed a Zarr store that is never in memory. Raise --rows as far as the disk allows."""

import argparse
import tempfile
from pathlib import Path

import dask.array as da

import daskseed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=5_000_000)
rows = parser.parse_args().rows

with tempfile.TemporaryDirectory() as folder:
    store = Path(folder, "points.zarr")
    rng, chunk = da.random.default_rng(0), min(rows, 125_000)
    groups = 10 * rng.integers(20, size=(rows, 1), chunks=(chunk, 1))
    (groups + rng.standard_normal((rows, 32), chunks=(chunk, 32))).astype("float32").to_zarr(store)

    centers = daskseed.seed(store, 20, random_state=0, progress=True)
    print(f"cost per row: {daskseed.inertia(store, centers) / rows:.1f}")
