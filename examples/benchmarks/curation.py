"""`deduplicate` against an exact search and against faiss, and how even `subset` is."""

import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from clusters import cluster
from harness import SkippedError, compare, heading, line, seconds, timed
from inputs import grouped_rows, grouped_store, public_set, real_sets
from scipy.stats import entropy

import daskseed
from daskseed.api import curation as api
from daskseed.api.jobs import make_job
from daskseed.methods import deduplicate
from daskseed.outputs import duplicates

COSINES = (0.9, 0.95)
QUERIES = 4000


def unit_rows(settings, name):
    if name not in real_sets(settings):
        raise SkippedError(f"it needs {name}.npy among the public data sets")
    X = real_sets(settings)[name]()
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def exact_pairs(X):
    """All the pairs of some random rows and other rows that are not their copies, with their cosines."""
    import faiss

    queries = np.random.default_rng(0).choice(len(X), QUERIES, replace=False)
    index = faiss.IndexFlatIP(X.shape[1])
    index.add(X)
    limits, cosines, others = index.range_search(X[queries], min(COSINES))
    is_pair = cosines < 1 - 1e-6
    return np.repeat(queries, np.diff(limits).astype(int))[is_pair], others[is_pair], cosines[is_pair]


def our_cells(settings, X):
    """The cells in which the command compares each row."""
    found = []
    write = deduplicate.write_duplicates
    deduplicate.write_duplicates = lambda job, cells, *rest: found.append(cells) or write(job, cells, *rest)
    job = make_job(X, None, "cosine")
    try:
        report, _ = api.deduplicate(
            job, None, None, job.source.origin.beside(settings.scratch / "k.parquet"), 0.95, True
        )
    finally:
        deduplicate.write_duplicates = write
    points = job.space.embed(X)
    return found[0].of(points, duplicates.row_digests(points)), report


def by_faiss(X, n_probe):
    import faiss

    means = faiss.Kmeans(X.shape[1], len(X) // 1000, niter=10, spherical=True)
    means.train(X)
    index = faiss.IndexIVFFlat(means.index, X.shape[1], means.k, faiss.METRIC_INNER_PRODUCT)
    index.add(X)
    index.nprobe = n_probe
    keep = np.ones(len(X), bool)
    for start in range(0, len(X), 50_000):
        limits, _, others = index.range_search(X[start : start + 50_000], max(COSINES))
        rows = start + np.repeat(np.arange(len(limits) - 1), np.diff(limits).astype(int))
        keep[rows[others < rows]] = False
    return means.index.search(X, n_probe)[1]


def shares_missed(cells, other_cells, pairs):
    rows, others, cosines = pairs
    is_compared = (cells[rows][:, :, None] == other_cells[others][:, None]).any(axis=(1, 2))
    return [1 - is_compared[cosines >= least].mean() for least in COSINES]


def near_copies(settings):
    heading("Pairs that are missed, at cosines of 0.9 and 0.95", ("By an exact search", "As the command estimates", ""))
    for name in ("sentences", "tokens"):
        X = unit_rows(settings, name)
        pairs = exact_pairs(X)
        cells, report = our_cells(settings, X)
        shares = (shares_missed(cells, cells, pairs), report.loc[list(COSINES), "missed"])
        line(name, *(" and ".join(f"{share:.2%}" for share in own) for own in shares))
    np.save(path := settings.scratch / "tokens.npy", X)
    command = [sys.executable, "-m", "daskseed", "deduplicate", path, "-o", settings.scratch / "keep.parquet"]
    ours, _ = timed(partial(subprocess.run, command, check=True, capture_output=True))
    peer, probes = timed(partial(by_faiss, X, 2))
    missed = " and ".join(f"{share:.2%}" for share in shares_missed(probes, probes[:, :1], pairs))
    compare(f"tokens: the command's time; faiss's in memory with 2 probes, which misses {missed}", ours, peer)


def many_near_copies(settings):
    heading("`deduplicate` from Zarr on two workers of 1 GB", ("Time", "", ""))
    for rows in (650_000, 6_500_000):
        path = grouped_store(settings.scratch / "many.zarr", rows, 384)
        model = daskseed.KMeans.from_centers(grouped_rows(1, width=384), "cosine")
        with cluster(settings.scratch, 2, "1GB"):
            took, _ = timed(partial(model.deduplicate, path, settings.scratch / "many.parquet", overwrite=True))
        line(f"{rows:,} × 384, {rows * 384 * 4 / 1e9:.0f} GB", seconds(took))
        shutil.rmtree(path)


def uneven_sets(settings):
    rng = np.random.default_rng(settings.seed)
    for groups, width, spread in ((40, 64, 1.0), (40, 16, 2.0), (150, 64, 1.0)):
        shares = 1 / np.arange(1, groups + 1)
        truth = rng.choice(groups, 100_000, p=shares / shares.sum())
        X = spread * rng.standard_normal((groups, width))[truth] + rng.standard_normal((len(truth), width))
        yield f"{groups} groups in {width} columns", X.astype(np.float32), truth, 500
    from sklearn.datasets import load_digits

    X, truth = load_digits(return_X_y=True)
    is_kept = rng.random(len(X)) < 1 / (1 + rng.permutation(10)[truth])
    yield "Digits", X[is_kept], truth[is_kept], 100
    if settings.data:
        truth = np.unique(np.load(settings.data / "landsat.npz")["labels"], return_inverse=True)[1]
        is_kept = rng.random(len(truth)) < 1 / (1 + truth) ** 1.5
        yield "Landsat", public_set(settings, "landsat.npz")[1][is_kept], truth[is_kept], 100


def even_subsets(settings):
    columns = ("As many top clusters as groups", "The default levels", "One flat k-means")
    heading("A 5% subset: the share of the gap in entropy, from a random one to an even one, that is closed", columns)
    path = settings.scratch / "subset.parquet"
    for name, X, truth, k in uneven_sets(settings):
        groups, size = truth.max() + 1, len(X) // 20
        model = daskseed.KMeans(k, random_state=0).fit(X)
        rng = np.random.default_rng(0)
        random = np.mean([entropy(np.bincount(rng.choice(truth, size, replace=False))) for _ in range(100)])
        even = entropy(np.bincount(np.arange(size) % groups))
        closed = []
        for levels in ([round((k * groups) ** 0.5), groups], None, [k]):
            found = []
            for seed in range(5):
                model.subset(X, path, size, levels, random_state=seed, overwrite=True)
                found.append(entropy(np.bincount(truth[pd.read_parquet(path)["row"]])))
            closed.append(f"{(np.mean(found) - random) / (even - random):.0%}")
        line(f"{name}, k = {k}", *closed)


BENCHMARKS = (near_copies, many_near_copies, even_subsets)
