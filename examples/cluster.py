"""Seed on a Dask cluster. daskseed uses whichever client is current, and gives the centres that threads give."""

import argparse

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import daskseed

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    X = da.random.default_rng(0).standard_normal((parser.parse_args().rows, 16), chunks=(100_000, 16))

    on_threads = daskseed.seed(X, 50, random_state=0)
    # For a cluster that already runs, use Client("tcp://its-scheduler:8786").
    with LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster, Client(cluster):
        on_cluster = daskseed.seed(X, 50, random_state=0, progress=True)
    print(f"same centres: {np.array_equal(on_threads, on_cluster)}")
