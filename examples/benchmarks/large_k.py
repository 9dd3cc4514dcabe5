"""Thousands to a million centres, against faiss, SuperKMeans and Lance."""

import shutil
from functools import partial

import numpy as np
import zarr
from clusters import cluster
from harness import compare, cost, heading, in_new_process, line, megabytes, race, seconds, timed
from inputs import grouped_store, real_sets

import daskseed

SEED = """
import json, sys, time, daskseed, distributed, numpy
from harness import logged_reads
store, k, out, budget, *address = sys.argv[1:]
client = address and distributed.Client(*address)
daskseed.seed(numpy.random.default_rng(0).random((9000, 40), "float32"), 600, effort=0.2)
with logged_reads() as reads:
    started = time.perf_counter()
    centers = daskseed.seed(store, int(k), random_state=0, memory_budget=budget)
    took = time.perf_counter() - started
numpy.save(out, centers)
print(json.dumps([took, reads[0]]))
"""
QUERIES, NEIGHBOURS, COST_ROWS = 2000, 10, 200_000


def by_faiss(X, k):
    import faiss

    model = faiss.Kmeans(X.shape[1], k, niter=25)
    model.train(X)
    return model.centroids


def by_superkmeans(X, k, **options):
    from superkmeans import SuperKMeans

    return SuperKMeans(k, X.shape[1], **options).train(X)


def by_lance(X, k):
    from lance.util import KMeans

    model = KMeans(k)
    model.fit(X)
    return np.stack(model.centroids.to_numpy(zero_copy_only=False))


HIERARCHICAL = partial(by_superkmeans, hierarchical=True)
RUNNERS = {
    "`seed`, `effort=0`": partial(daskseed.seed, effort=0, random_state=0),
    "`seed`": partial(daskseed.seed, random_state=0),
    "`seed`, `effort=3`": partial(daskseed.seed, effort=3, random_state=0),
    "faiss, 25 steps": by_faiss,
    "SuperKMeans, hierarchical": HIERARCHICAL,
    "SuperKMeans, flat, all rows": partial(by_superkmeans, hierarchical=False, sampling_fraction=1.0),
    "Lance": by_lance,
}


def ranked(queries, rows, count):
    import faiss

    return faiss.knn(queries, np.ascontiguousarray(rows), count)[1]


def index_quality(X, queries, true, centers, scanned):
    """Recall when each query scans so many rows of an inverted file on average, and the file's imbalance."""
    labels = ranked(X, centers, 1)[:, 0]
    sizes, probes = np.bincount(labels, minlength=len(centers)), ranked(queries, centers, 256)
    found = (probes[:, :, None] == labels[true][:, None, :]).mean(axis=(0, 2)).cumsum()
    return np.interp(scanned, sizes[probes].mean(axis=0).cumsum(), found), len(centers) * (sizes**2.0).sum() / len(
        X
    ) ** 2


def real_vectors(settings, k=4096):
    heading(f"k = {k:,} on real data in memory", ("Time", "Cost a row", "Recall@10, 1% scanned", "Imbalance"))
    points = {}
    for name, load in real_sets(settings).items():
        queries, X = np.split(np.random.default_rng(0).permutation(load()), [QUERIES])
        true = ranked(queries, X, NEIGHBOURS)
        for who, run in RUNNERS.items():
            took, centers = timed(partial(run, X, k))
            if took < 20:
                (took,) = race(2, partial(run, X, k))
            points[name, who] = took, cost(X, centers) / len(X)
            recall, imbalance = index_quality(X, queries, true, centers, len(X) / 100)
            line(f"{name}: {who}", seconds(took), f"{points[name, who][1]:.5g}", f"{recall:.3f}", f"{imbalance:.2f}")
    if settings.figures:
        draw(points, settings.figures / "large_k.png")


def draw(points, path):
    import matplotlib.pyplot as plt

    names = list(dict.fromkeys(name for name, _ in points))
    figure, panels = plt.subplots(1, len(names), figsize=(11, 3.8), layout="constrained")
    for name, ax in zip(names, panels, strict=True):
        for who, marker in zip(RUNNERS, "ooosv^D", strict=True):
            took, per_row = points[name, who]
            ax.scatter(took, per_row / points[name, "faiss, 25 steps"][1], marker=marker, label=who.replace("`", ""))
        ax.set(title=name, xscale="log", xlabel="seconds")
    panels[0].set_ylabel("cost, relative to faiss")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=90)


def least_effort(settings, k=16_384):
    heading(f"k = {k:,}: `effort=0`; hierarchical SuperKMeans")
    for name, load in real_sets(settings).items():
        X = load()
        runs = [partial(run, X, k) for run in (RUNNERS["`seed`, `effort=0`"], HIERARCHICAL)]
        compare(f"{name}: time", *race(3, *runs))
        compare(f"{name}: cost a row", *(cost(X, run()) / len(X) for run in runs), "{:.5g}".format)


def from_store(settings, path, k, budget="1GB", *address):
    """The time, the reads, the driver's peak memory, and the cost of each of the first rows."""
    out = settings.scratch / "centers.npy"
    (took, reads), peak = in_new_process(SEED, path, k, out, budget, *address)
    return took, reads, peak, np.load(out)


def first_rows_cost(path, centers):
    rows = zarr.open_array(path)[: min(COST_ROWS, 2 * 10**10 // len(centers))]
    return ((rows - centers[ranked(rows, centers, 1)[:, 0]].astype(np.float64)) ** 2).sum() / len(rows)


def beyond_the_budget(settings):
    heading("From Zarr, with a sample three times what the driver may hold; with no limit")
    X = real_sets(settings)["MiniLM"]()
    path = settings.scratch / "minilm.zarr"
    zarr.create_array(path, data=X, chunks=(10_000, X.shape[1]))
    limited, free = (from_store(settings, path, 4096, budget) for budget in (X.nbytes, "100GB"))
    compare("MiniLM, k = 4,096: cost a row", *(cost(X, run[3]) / len(X) for run in (limited, free)), "{:.5g}".format)
    compare("Time", limited[0], free[0])
    compare("Peak memory", limited[2], free[2], megabytes)


def growing_k(settings):
    heading("`seed` on generated Zarr stores with k groups, on threads", ("Time", "Reads", "Peak memory", "Cost a row"))
    for rows, width, k in [
        (2 * 10**6, 128, 10**4),
        (2 * 10**5, 32, 10**4),
        (2 * 10**6, 32, 10**5),
        (2 * 10**7, 32, 10**6),
    ]:
        path = grouped_store(settings.scratch / "k.zarr", rows, width, groups=k)
        took, reads, peak, centers = from_store(settings, path, k)
        per_row = first_rows_cost(path, centers)
        line(f"{rows:,} × {width}, k = {k:,}", seconds(took), f"{reads:.3g}", megabytes(peak), f"{per_row:.1f}")
        shutil.rmtree(path)


def large_k_on_workers(settings, k=65_536):
    heading(f"k = {k:,} on 8M × 256 in Zarr, on two workers of 2 GB")
    path = grouped_store(settings.scratch / "k.zarr", 8 * 10**6, 256, groups=k)
    runs = {}
    for workers in (2, 1):
        with cluster(settings.scratch, workers, "2GB") as client:
            runs[workers] = from_store(settings, path, k, "1GB", client.scheduler.address)
    took, centers = timed(partial(HIERARCHICAL, zarr.open_array(path)[:], k))
    compare("Time; hierarchical SuperKMeans, with all rows in memory", runs[2][0], took)
    compare("Cost a row of the same", *(first_rows_cost(path, own) for own in (runs[2][3], centers)), "{:.1f}".format)
    compare("Time; one worker", runs[2][0], runs[1][0])
    line("The driver's peak memory", megabytes(runs[2][2]))
    shutil.rmtree(path)


BENCHMARKS = (real_vectors, least_effort, beyond_the_budget, growing_k, large_k_on_workers)
