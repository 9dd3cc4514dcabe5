"""`KMeans`: one Lloyd step, a whole fit, and memory."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.array as da
import dask_ml.cluster
import faiss
import numpy as np
import sklearn.cluster
from dask.system import CPU_COUNT
from harness import compare, cost, heading, line, race, seconds, timed
from inputs import grouped_rows, grouped_store
from quality import converged, data_sets
from threadpoolctl import threadpool_limits

import daskseed


def faiss_fit(X, start, steps):
    faiss.Kmeans(X.shape[1], len(start), niter=steps, max_points_per_centroid=len(X), min_points_per_centroid=1).train(
        X, init_centroids=start
    )


def super_kmeans_fit(X, start, steps):
    faiss.SuperKmeans(
        X.shape[1], len(start), niter=steps, max_points_per_centroid=len(X), min_points_per_centroid=1
    ).train(X)


FITS = {
    "daskseed": lambda X, start, steps: daskseed.KMeans(len(start), init=start, max_iter=steps, tol=0).fit(X),
    "scikit-learn": lambda X, start, steps: sklearn.cluster.KMeans(len(start), init=start, max_iter=steps, tol=0).fit(
        X
    ),
    "faiss": faiss_fit,
    "faiss's SuperKMeans, from its own start": super_kmeans_fit,
    "dask-ml": lambda X, start, steps: dask_ml.cluster.KMeans(len(start), init=start, max_iter=steps, tol=0).fit(
        da.from_array(X, (62_500, -1), name=False)
    ),
}


def products_only(X, centers):
    """The matrix products of a step, in 512-row tiles on every core, and nothing else."""
    columns = np.ascontiguousarray(centers.T)

    def multiply(rows):
        out = np.empty((512, len(centers)), X.dtype)
        for start in range(0, len(rows) - 511, 512):
            np.matmul(rows[start : start + 512], columns, out=out)

    with threadpool_limits(1), ThreadPoolExecutor(CPU_COUNT) as pool:
        list(pool.map(multiply, np.array_split(X, CPU_COUNT)))


def step_times(repeats, X, k, names, *others, more=4):
    """A step's time is the difference between a longer and a shorter fit, so that no set-up counts."""
    with warnings.catch_warnings(action="ignore"):
        assert FITS["daskseed"](X, X[:k], 1 + more).n_reads_ == 2 + more
        fits = [partial(FITS[name], X, X[:k].copy(), steps) for name in names for steps in (1, 1 + more)]
        times = race(repeats, *fits, *others)
    return [(times[i + 1] - times[i]) / more for i in range(0, len(fits), 2)] + times[len(fits) :]


def lloyd_step(settings):
    heading("One Lloyd step in memory, float32")
    X = grouped_rows(1_000_000)
    names = ("daskseed", "scikit-learn", "faiss", "dask-ml")
    ours, *peers, products = step_times(settings.repeats, X, 256, names, partial(products_only, X, X[:256]))
    for name, peer in zip(names[1:], peers, strict=True):
        compare(f"1M × 64, k=256; {name}", ours, peer)
    compare("1M × 64, k=256; its matrix products alone", ours, products)
    for n, d, k in (
        (1_000_000, 2, 256),
        (1_000_000, 8, 256),
        (200_000, 768, 256),
        (1_000_000, 64, 8),
        (200_000, 64, 4096),
    ):
        names = ("daskseed", "scikit-learn", "faiss") + (
            ("faiss's SuperKMeans, from its own start",) if d == 768 else ()
        )
        # Short steps need many, to stand out from the set-up; and rows without clear groups, not to converge.
        X, more = grouped_rows(n, width=d, groups=10_000), 4 if d * k > 10_000 else 60
        ours, *peers = step_times(3, X, k, names, more=more)
        for name, peer in zip(names[1:], peers, strict=True):
            compare(f"{n:,} × {d}, k={k}; {name}", ours, peer)


def default_fit(settings):
    seeds = range(10)
    heading(f"A default `fit` against scikit-learn's default: mean cost of {len(seeds)} seeds (worst)")
    for name, given, X, k in data_sets(settings):
        models = [daskseed.KMeans(k, random_state=seed).fit(given) for seed in seeds]
        ours, peer, reads = (
            [cost(X, m.cluster_centers_) for m in models],
            converged(X, k, seeds),
            max(m.n_reads_ for m in models),
        )
        ratio = np.mean(ours) / peer
        line(
            f"{name}, k={k}",
            f"{np.mean(ours):.4g}, ≤ {reads} reads",
            f"{peer:.4g}",
            f"{ratio:.3f} ({max(ours) / peer:.3f})",
        )
    X = grouped_rows(1_000_000)
    fits = [partial(kind(256, random_state=0).fit, X) for kind in (daskseed.KMeans, sklearn.cluster.KMeans)]
    fits[0]()  # loads the kernels
    ours, peer = ((took, cost(X, model.cluster_centers_)) for took, model in map(timed, fits))
    compare("1M × 64, k=256: time", ours[0], peer[0])
    line("1M × 64, k=256: cost", f"{ours[1]:.4g}", f"{peer[1]:.4g}", f"{ours[1] / peer[1]:.3f}")


def step_memory(settings):
    heading("Memory of a Lloyd step at k = 10,000, on Zarr in 16 MB chunks")
    path = grouped_store(settings.scratch / "memory.zarr", 500_000, width=128)
    peaks = []
    for k in (2, 2, 10_000):  # the first call loads the kernels
        model = daskseed.KMeans(k, init=grouped_rows(k, width=128), max_iter=1, tol=0)  # keeps no sample
        tracemalloc.start()
        with warnings.catch_warnings(action="ignore"):
            took, _ = timed(partial(model.fit, path))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    extra = (peaks[2] - peaks[1]) / CPU_COUNT
    what = f"500,000 × 128: peak allocation beyond that at k=2, a thread ({seconds(took / 2)} a read)"
    line(what, f"{extra / 1e6:.0f} MB")


BENCHMARKS = (lloyd_step, default_fit, step_memory)
