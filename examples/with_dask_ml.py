"""Hand the centres to dask-ml, which would otherwise read the data about 30 times to find its own."""

import argparse
import tempfile
from pathlib import Path

import zarr
from dask_ml.cluster import KMeans
from sklearn.datasets import make_blobs

import daskseed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=500_000)
rows = parser.parse_args().rows

with tempfile.TemporaryDirectory() as folder:
    store = Path(folder, "points.zarr")
    # Zarr's default chunks split the columns, which dask-ml refuses; `read` joins them.
    zarr.create_array(store, data=make_blobs(rows, 32, centers=30, random_state=0)[0])

    centers = daskseed.seed(store, 30, random_state=0)
    model = KMeans(30, init=centers, max_iter=5).fit(daskseed.read(store).array)
    print(f"cost per row: {daskseed.inertia(store, model.cluster_centers_) / rows:.1f}")
