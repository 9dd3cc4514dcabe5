"""`seed`: cost against converged k-means, time, and reads saved."""

import shutil
import sys
from functools import partial
from pathlib import Path

import dask.array as da
import dask_ml.cluster
import faiss
import matplotlib.pyplot as plt
import numpy as np
import zarr
from harness import compare, cost, heading, line, logged_reads, race, seconds, timed
from inputs import ROWS_A, USUAL_K, grouped_store, public_set, real_sets, store_a
from papers import bare_scan, decompress_only
from sklearn.cluster import KMeans, MiniBatchKMeans

import daskseed

sys.path.append(str(Path(__file__).parents[2]))
from tests import hard_cases

CONVERGED = {}


def data_sets(settings):
    for name in USUAL_K:
        yield name.partition(".")[0], *public_set(settings, name)


def converged(X, k, seeds):
    """scikit-learn's mean cost. Several benchmarks ask for the same fits."""
    keys = {seed: (X.shape, k, X.sum(), seed) for seed in seeds}
    for seed, key in keys.items():
        if key not in CONVERGED:
            CONVERGED[key] = cost(X, KMeans(k, n_init=1, random_state=seed).fit(X).cluster_centers_)
    return np.mean([CONVERGED[key] for key in keys.values()])


def cost_table(title, sets, seeds):
    heading(
        f"{title}: cost of `seed`; of scikit-learn's converged `KMeans`. Mean of {len(seeds)} seeds (worst)",
        ("daskseed", "Peer", "Ratio", "Rows ÷ sample", "Reads"),
    )
    for name, given, X, k in sets:
        with logged_reads() as reads:
            ours = [cost(X, daskseed.seed(given, k, random_state=seed)) for seed in seeds]
        peer = converged(X, k, seeds)
        ratio = f"{np.mean(ours) / peer:.3f} ({max(ours) / peer:.3f})"
        share = len(X) / max(300 * k, 20_000)
        line(f"{name}, k={k}", f"{np.mean(ours):.4g}", f"{peer:.4g}", ratio, f"{share:.1f}", f"{max(reads):g}")


def sampled_sets(settings):
    yield "kdd04_bio", *public_set(settings, "kdd04_bio.zarr")[:2], 50
    for name, k in (("patches", 100), ("MiniLM", 100), ("mBERT", 64)):
        X = real_sets(settings)[name]()
        yield name, X, X, k
    for case in (hard_cases.heavy_tails, hard_cases.islands):
        X, k = case()
        yield case.__name__, X, X, k


def seed_cost(settings):
    cost_table("Data of at least five times the sample", sampled_sets(settings), range(3))
    cost_table("Smaller data", data_sets(settings), range(10))


def seeding_and_scans(path):
    return partial(daskseed.seed, path, 200), partial(bare_scan, path), partial(decompress_only, path)


def seed_time(settings):
    heading("Time of `seed`, k=200")
    path = store_a(settings)
    with logged_reads() as reads:
        ours, scan, limit = race(2 * settings.repeats, *seeding_and_scans(path))
    compare("Store A; a bare `da.from_zarr` scan", ours, scan)
    compare("The same; reading and decompressing alone", ours, limit)
    line("Reads of store A, at most", f"{max(reads):g}")
    large = grouped_store(settings.scratch / "ten.zarr", 10 * ROWS_A)
    ours, scan, limit = race(3, *seeding_and_scans(large))
    compare("Ten times store A; a bare scan", ours, scan)
    compare("The same; reading and decompressing alone", ours, limit)
    shutil.rmtree(large)


class CountedRows:
    """An array that counts the rows read from it."""

    def __init__(self, X):
        self.X, self.shape, self.dtype, self.ndim, self.counts = X, X.shape, X.dtype, X.ndim, []

    def __getitem__(self, key):
        rows = self.X[key]
        self.counts.append(len(rows))
        return rows


def reads_saved(settings):
    heading("Reads until dask-ml's KMeans is within 2% of the converged cost: from `seed`; from its own k-means‖")
    for name, _, X, k in data_sets(settings):
        if name not in ("kdd04_bio", "california_housing", "landsat"):
            continue
        goal = 1.02 * converged(X, k, range(5))

        def reads_to_goal(start, X=X, k=k, goal=goal):
            rows = CountedRows(X)
            lazy = da.from_array(rows, chunks=(-(-len(X) // 8), -1), name=False, meta=X[:0])
            centers = start(lazy)
            # One step a call, so that the cost can be checked in between; the reads that each call
            # makes besides its step are left out.
            seeding, steps = sum(rows.counts) / len(X), 0
            while cost(X, centers) > goal and steps < 60:
                centers, steps = (
                    dask_ml.cluster.KMeans(k, init=centers, max_iter=1).fit(lazy).cluster_centers_,
                    steps + 1,
                )
            marks = [sum(rows.counts)]
            for count in (1, 2):
                dask_ml.cluster.KMeans(k, init=X[:k], max_iter=count).fit(lazy)
                marks.append(sum(rows.counts))
            return seeding + steps * np.diff(marks, 2)[0] / len(X), steps < 60

        ours, _ = reads_to_goal(partial(daskseed.seed, k=k, random_state=0))
        peer, reached = reads_to_goal(partial(dask_ml.cluster.k_means.k_init, n_clusters=k, random_state=0))
        note = "" if reached else ", not reached in 60 steps"
        line(
            f"{name}, k={k}",
            f"{ours:.3g}",
            f"{peer:.0f}{note}",
            f"{ours / peer:.2g}",
        )


def faiss_kmeans(X, k, seed):
    model = faiss.Kmeans(X.shape[1], k, seed=seed)
    model.train(X)
    return model.centroids


def cost_and_time(settings):
    heading("Cost and time in memory, k=200: mean of 5 seeds, cost relative to scikit-learn's converged KMeans")
    sets = {
        "a quarter of store A": zarr.open_array(store_a(settings))[: ROWS_A // 4],
        "kdd04_bio": np.float32(public_set(settings, "kdd04_bio.zarr")[1]),
    }
    methods = {
        "daskseed.seed": lambda X, seed: daskseed.seed(X, 200, random_state=seed),
        "daskseed.afkmc2": lambda X, seed: daskseed.afkmc2(X, 200, random_state=seed),
        "faiss Kmeans": lambda X, seed: faiss_kmeans(X, 200, seed),
        "MiniBatchKMeans": lambda X, seed: MiniBatchKMeans(200, random_state=seed).fit(X).cluster_centers_,
    }
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for (title, X), ax in zip(sets.items(), panels, strict=True):
        slow, model = timed(lambda X=X: KMeans(200, n_init=1, random_state=0).fit(X))
        base = cost(X, model.cluster_centers_)
        ax.plot(slow, 1, "k*", markersize=12, label="scikit-learn KMeans")
        line(f"{title}: scikit-learn KMeans, one run", "", seconds(slow), "1.000")
        for (name, method), marker in zip(methods.items(), "os^D", strict=True):
            method(X[:100_000], 0)
            times, centers = zip(*(timed(partial(method, X, seed)) for seed in range(5)), strict=True)
            costs = [cost(X, each) / base for each in centers]
            ax.plot(times, costs, marker, alpha=0.8, label=name)
            cells = (seconds(np.mean(times)), "") if name.startswith("daskseed") else ("", seconds(np.mean(times)))
            line(f"{title}: {name}", *cells, f"{np.mean(costs):.3f}")
        ax.axhline(1, color="grey", linewidth=0.5)
        ax.set(
            xscale="log",
            xlabel="seconds",
            ylabel="cost ÷ converged KMeans",
            title=f"{title}, {len(X):,} × {X.shape[1]}, k=200",
        )
    panels[0].legend()
    if settings.figures:
        figure.savefig(settings.figures / "cost_and_time.png", dpi=100)


BENCHMARKS = (seed_cost, seed_time, reads_saved, cost_and_time)
