"""Even clusters: `balance` against the libraries that build indexes, and `max_size` against k-means-constrained."""

import shutil
from functools import partial

import numpy as np
from clusters import cluster
from harness import compare, heading, line, race, seconds, timed
from inputs import blended_store, grouped_store, real_sets
from large_k import NEIGHBOURS, QUERIES, RUNNERS, ranked

import daskseed
from daskseed.api.warming import warm_up

INDEXED_ROWS = 250_000
RECALL = 0.9


def rows_scanned(labels, sizes, probes, true):
    """For a recall of 0.9: the mean, and the 99th percentile over the queries."""
    found = (probes[:, :, None] == labels[true][:, None, :]).mean(axis=(0, 2)).cumsum()
    scanned = sizes[probes].cumsum(axis=1)
    return (np.interp(RECALL, found, values) for values in (scanned.mean(axis=0), np.percentile(scanned, 99, axis=0)))


def balanced_index(settings, k=4096):
    warm_up()
    columns = ("Time", "Cost a row", "Imbalance", "Largest ÷ mean", "Rows scanned: mean", "99th percentile")
    heading(f"k = {k:,} on up to {INDEXED_ROWS:,} rows", columns)
    runners = {"`balance=1`": partial(daskseed.seed, balance=1, random_state=0)}
    runners |= {who: RUNNERS[who] for who in ("`seed`", "faiss, 25 steps", "SuperKMeans, hierarchical", "Lance")}
    for name, load in real_sets(settings).items():
        queries, X = np.split(np.random.default_rng(0).permutation(load())[: INDEXED_ROWS + QUERIES], [QUERIES])
        true = ranked(queries, X, NEIGHBOURS)
        for who, run in runners.items():
            took, centers = timed(partial(run, X, k))
            labels, distances = daskseed.KMeans.from_centers(centers).predict(X, return_distance=True)
            sizes = np.bincount(labels, minlength=k)
            spread = (f"{(sizes**2.0).mean() / sizes.mean() ** 2:.2f}", f"{sizes.max() / sizes.mean():.1f}")
            scanned = (f"{rows:,.0f}" for rows in rows_scanned(labels, sizes, ranked(queries, centers, k // 2), true))
            line(f"{name}: {who}", seconds(took), f"{np.square(distances, dtype=float).mean():.5g}", *spread, *scanned)


def equal_shards(settings, n=20_000, k=16):
    from k_means_constrained import KMeansConstrained

    heading(f'`max_size="equal"`, {n:,} rows, k = {k}; one run of k-means-constrained')
    for name, load in real_sets(settings).items():
        X = np.random.default_rng(0).permutation(load())[:n]
        ours = daskseed.KMeans(k, max_size="equal", random_state=0)
        peer = KMeansConstrained(k, size_max=n // k, n_init=1, random_state=0)
        compare(f"{name}: time", *race(2, partial(ours.fit, X)), timed(partial(peer.fit, X))[0])
        peer_cost = ((X - peer.cluster_centers_[peer.labels_].astype(np.float64)) ** 2).sum()
        compare(f"{name}: cost", ours.inertia_, peer_cost, "{:.5g}".format)


def equal_on_workers(settings, k=64):
    heading(f'`max_size="equal"` at k = {k} on 10 GB in Zarr, on two workers of 1 GB', ("Time", "Reads", "Sizes"))
    path = settings.scratch / "equal.zarr"
    stores = {"200 tight groups, 10M × 256": partial(grouped_store, path, 10**7, 256)}
    if load := real_sets(settings).get("tokens"):
        stores["Blended tokens, 6.5M × 384"] = lambda: blended_store(path, 6_500_000, load())
    for name, write in stores.items():
        write()
        with cluster(settings.scratch, 2, "1GB"):
            took, model = timed(partial(daskseed.KMeans(k, max_size="equal", random_state=0).fit, path))
        line(name, seconds(took), model.n_reads_, f"{model.cluster_sizes_.min():,} to {model.cluster_sizes_.max():,}")
        shutil.rmtree(path)


def loose_cap(settings, k=4096):
    heading(f"A cap of 1.2 times the mean size at k = {k:,}; no cap")
    for name, load in real_sets(settings).items():
        if len(X := load()) >= 10**6:
            models = [daskseed.KMeans(k, max_size=cap, random_state=0) for cap in (int(1.2 * len(X) / k), None)]
            compare(f"{name}: time", *(timed(partial(model.fit, X))[0] for model in models))
            compare(f"{name}: cost", *(model.inertia_ for model in models), "{:.5g}".format)
            compare(f"{name}: the largest cluster", *(model.cluster_sizes_.max() for model in models), str)


BENCHMARKS = (balanced_index, equal_shards, equal_on_workers, loose_cap)
