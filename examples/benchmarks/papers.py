"""The papers' methods: speed, and the published quality."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import dask.array as da
import dask.system
import faiss
import numcodecs
import numpy as np
import zarr
from harness import compare, cost, heading, in_new_process, line, race, seconds, timed
from inputs import public_set, store_a
from sklearn.cluster import kmeans_plusplus

import daskseed

METHODS = (daskseed.kmpp, daskseed.kmc2, daskseed.afkmc2, daskseed.afkmc2_c)
DASK_ML_SECONDS = 300
DASK_ML_SEEDING = """
import sys, time, dask.array as da
from dask_ml.cluster.k_means import k_init
X, started = da.from_zarr(sys.argv[1]), time.perf_counter()
k_init(X, 32, init="k-means||", random_state=0)
print(time.perf_counter() - started)
"""
FIRST_CALL = """
import time, dask.array, numba, numpy, scipy.sparse, threadpoolctl, zarr
started = time.perf_counter()
import daskseed
daskseed.afkmc2([[1, 2], [1, 4], [1, 0], [4, 2], [4, 4], [4, 0]], 2)
print(time.perf_counter() - started)
"""
FIRST_SEED = """
import sys, time, daskseed
seed, started = daskseed.seed, time.perf_counter()
seed(sys.argv[1], 200)
print(time.perf_counter() - started)
"""


def bare_scan(path):
    return da.from_zarr(path).sum().compute()


def decompress_only(path):
    """Read and decompress every chunk file on all cores, and nothing else."""
    with ThreadPoolExecutor(dask.system.CPU_COUNT) as pool:
        return sum(pool.map(lambda file: len(numcodecs.Zstd().decode(file.read_bytes())), path.glob("c/*/*")))


def faiss_seeds(X, k, method):
    seeding, centers = faiss.ClusteringInitialization(X.shape[1], k), np.empty((k, X.shape[1]), np.float32)
    seeding.method, seeding.afkmc2_chain_length = method, 200
    seeding.init_centroids(len(X), faiss.swig_ptr(X), faiss.swig_ptr(centers))
    return centers


def speed(settings):
    heading("The papers' methods on store A")
    path = store_a(settings)
    ours, scan, limit = race(
        3 * settings.repeats, lambda: daskseed.afkmc2(path, 200), lambda: bare_scan(path), lambda: decompress_only(path)
    )
    compare("`afkmc2`, k=200; a bare `da.from_zarr` scan", ours, scan)
    compare("The same; reading and decompressing alone", ours, limit)

    X = zarr.open_array(path)[:]
    for k in (200, 2000):
        peer = partial(faiss_seeds, X, k, faiss.ClusteringInitMethod_AFK_MC2)
        compare(
            f"`afkmc2` in memory, k={k}; faiss's AFK-MC²",
            *race(settings.repeats, partial(daskseed.afkmc2, X, k), peer),
        )

    ours, small = race(settings.repeats, lambda: daskseed.kmpp(path, 200), lambda: daskseed.afkmc2(path, 32))
    ours_cost = cost(X, daskseed.kmpp(path, 200, random_state=0))
    peers = {
        "scikit-learn's": lambda: kmeans_plusplus(X, 200, n_local_trials=1, random_state=0)[0],
        "faiss's": lambda: faiss_seeds(X, 200, faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS),
    }
    (in_memory,) = race(settings.repeats, lambda: daskseed.kmpp(X, 200))
    for name, function in peers.items():
        peer, centers = timed(function)
        compare(f"`kmpp` from the store, k=200; {name} k-means++ in memory", ours, peer)
        compare("The same, both in memory", in_memory, peer)
        line("Cost of one run of each", f"{ours_cost:.3g}", f"{cost(X, centers):.3g}")
    try:
        peer, note = in_new_process(DASK_ML_SEEDING, path, timeout=DASK_ML_SECONDS)[0], ""
    except subprocess.TimeoutExpired:
        peer, note = DASK_ML_SECONDS, ", stopped unfinished"
    compare(f"`afkmc2`, k=32; dask-ml's k-means‖{note}", small, peer)


def small_data(settings):
    heading("Small data in memory, against scikit-learn's `kmeans_plusplus`")
    for n, d, k in ((200, 40, 3), (1000, 40, 3), (10_000, 40, 3), (100_000, 40, 3), (500, 80, 20)):
        X = np.random.default_rng(0).random((n, d))
        calls = [partial(method, X, k) for method in (kmeans_plusplus, *METHODS)]
        # Ten calls in a row, so that a turn is not mostly cold caches.
        peer, *ours = (
            total / 10
            for total in race(settings.repeats * 2, *(lambda call=call: [call() for _ in range(10)] for call in calls))
        )
        times, ratios = " / ".join(f"{t * 1e3:.2f}" for t in ours), " / ".join(f"{t / peer:.2f}" for t in ours)
        what = f"n={n:,}, d={d}, k={k}: `kmpp` / `kmc2` / `afkmc2` / `afkmc2_c`"
        line(what, f"{times} ms", seconds(peer), ratios)


def start_up(settings):
    heading("Start-up")
    path = store_a(settings)
    command = [Path(sys.executable).with_name("daskseed"), "--help"]
    (usage,) = race(settings.repeats, lambda: subprocess.run(command, capture_output=True, check=True))
    line("`daskseed --help`", seconds(usage))
    call = np.median([in_new_process(FIRST_CALL)[0] for _ in range(settings.repeats + 1)][1:])
    line(
        "A six-row call in a new process, beyond importing the dependencies",
        seconds(call),
    )
    for what, warms in (("an empty cache", False), ("`daskseed warm`", True)):
        cache = tempfile.mkdtemp(dir=settings.scratch)
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            if warms:
                took, _ = timed(partial(subprocess.run, [command[0], "warm"], capture_output=True, check=True))
                line("`daskseed warm`", seconds(took))
            line(f"A first `seed` of store A, k=200, after {what}", seconds(in_new_process(FIRST_SEED, path)[0]))


def kdd_table(settings, runs=100):
    _, X, k = public_set(settings, "kdd04_bio.zarr")
    heading(f"The KDD table of Bachem et al.: cost above scikit-learn's plain k-means++, {runs} runs each")

    def mean_cost(seeding):
        costs = [cost(X, seeding(random_state=seed)) for seed in range(runs)]
        return np.mean(costs), np.std(costs, ddof=1) / runs**0.5

    base, base_error = mean_cost(
        lambda random_state: kmeans_plusplus(X, k, n_local_trials=1, random_state=random_state)[0]
    )
    line("k-means++ itself", "", f"{base:.4g} ± {base_error / base:.2%}")
    published = {
        "Random rows": (
            lambda random_state: X[np.random.default_rng(random_state).choice(len(X), k, replace=False)],
            314.78,
        ),
        **{f"`kmc2`, m={m}": (partial(daskseed.kmc2, X, k, m), p) for m, p in ((20, 31.91), (100, 3.39), (200, 0.65))},
        **{
            f"`afkmc2`, m={m}": (partial(daskseed.afkmc2, X, k, m), p)
            for m, p in ((20, -0.12), (100, -0.11), (200, -0.03))
        },
        "`kmpp`": (partial(daskseed.kmpp, X, k), 0.0),
    }
    for name, (seeding, paper) in published.items():
        mean, error = mean_cost(seeding)
        line(
            name,
            f"{mean / base - 1:+.2%} ± {np.hypot(error, base_error) / base:.2%}",
            f"{paper:+.2f}% in the paper",
        )


BENCHMARKS = (speed, small_data, start_up, kdd_table)
