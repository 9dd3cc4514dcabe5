"""Every public function and command, on a small and a large input, beside what a user would pick instead."""

import json
import logging
import os
import subprocess
import sys
import tempfile
from functools import partial

import faiss
import numpy as np
import pandas as pd
import sklearn.cluster
from harness import compare, cost, heading, race, timed
from inputs import grouped_rows
from sklearn.datasets import load_iris

import daskseed

SCRIPT = """
import joblib, pandas, sklearn.cluster
joblib.dump(sklearn.cluster.KMeans(5).fit(pandas.read_csv("small.csv")), "peer.model")
"""


def by_faiss(X, k):
    means = faiss.Kmeans(X.shape[1], k, niter=25)
    means.train(X)
    return means.centroids


def pairs(X, k, folder):
    """What is timed, our call, and that of scikit-learn with pandas."""
    ours, peer = (library.KMeans(k, random_state=0) for library in (daskseed, sklearn.cluster))
    yield "`fit`", partial(ours.fit, X), partial(peer.fit, X)
    for name in ("predict", "transform", "score"):
        yield f"`{name}`", *(partial(getattr(model, name), X) for model in (ours, peer))
    yield "`inertia`", partial(daskseed.inertia, X, ours.cluster_centers_), partial(peer.score, X)
    yield "`seed`; `fit`", partial(daskseed.seed, X, k), partial(peer.fit, X)
    for method in (daskseed.kmpp, daskseed.afkmc2, daskseed.kmeans_parallel):
        yield f"`{method.__name__}`; k-means++", partial(method, X, k), partial(sklearn.cluster.kmeans_plusplus, X, k)
    batches = sklearn.cluster.MiniBatchKMeans(k).partial_fit(X)
    yield "`partial_fit`; `MiniBatchKMeans`", partial(ours.partial_fit, X), partial(batches.partial_fit, X)
    ks = range(2, 8)
    yield "`elbow`", partial(daskseed.elbow, X, ks), lambda: [sklearn.cluster.KMeans(k).fit(X) for k in ks]
    yield "`describe`", partial(ours.describe, X), lambda: pd.DataFrame(X).groupby(peer.predict(X)).agg(["mean", "std"])
    yield (
        "`write_labels`",
        partial(ours.write_labels, X, folder / "ours.parquet", overwrite=True),
        lambda: pd.DataFrame({"cluster": peer.predict(X)}).to_parquet(folder / "peer.parquet"),
    )


def everyday(settings):
    logging.getLogger("daskseed").setLevel(logging.ERROR)  # these curves have no bend
    heading("Each function, in memory; scikit-learn, with pandas")
    small = grouped_rows(5000, width=20, groups=30).astype(np.float64)
    for X, k in ((load_iris().data, 3), (small, 10), (grouped_rows(300_000, width=40, groups=60), 40)):
        for what, *calls in pairs(X, k, settings.scratch):
            compare(f"{len(X):,} × {X.shape[1]}, k = {k}: {what}", *race(settings.repeats, *calls))
    X = grouped_rows(20_000, width=128)
    centers = X[:4096] + 0.5
    models = (daskseed.KMeans.from_centers(centers), sklearn.cluster.KMeans(4096, init=centers).fit(centers))
    compare("20,000 × 128, k = 4,096: `transform`", *race(2, *(partial(model.transform, X) for model in models)))


def codebook(settings, k=256):
    heading(f"A codebook: `seed` of 20,000 × 8 at k = {k}; faiss's 25 steps")
    X = np.random.default_rng(0).standard_normal((20_000, 8), np.float32)
    for effort in (1, 0):
        calls = (partial(daskseed.seed, X, k, effort=effort, random_state=0), partial(by_faiss, X, k))
        compare(f"`effort={effort}`: time", *race(settings.repeats, *calls))
        compare(f"`effort={effort}`: cost", *(cost(X, call()) for call in calls), "{:.5g}".format)


def small_command(settings):
    heading("`daskseed fit` of a 500-row CSV file; a script with scikit-learn")
    pd.DataFrame(grouped_rows(500, width=6, groups=5)).add_prefix("x").to_csv(
        settings.scratch / "small.csv", index=False
    )
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, as the peer's has.
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.run, cwd=settings.scratch, env=environment, check=True, capture_output=True)
        ours = partial(
            run, [sys.executable, "-m", "daskseed", "fit", "small.csv", "-k5", "-o", "our.model", "--overwrite"]
        )
        first, _ = timed(ours)
        later, peer = race(settings.repeats, ours, partial(run, [sys.executable, "-c", SCRIPT]))
    compare("The first run, which compiles", first, peer)
    compare("Later runs", later, peer)


def other_forms(settings):
    """Each peer only brings the rows into one array."""
    import lance
    import pyarrow as pa
    import rasterio
    import rasterio.shutil

    heading("Opening the data and `inertia` at k = 8; loading it with its own library")
    X = grouped_rows(200_000)
    folder = settings.scratch
    table = pa.table({"v": pa.FixedSizeListArray.from_arrays(X.ravel(), 64)})
    lance.write_dataset(table, folder / "a.lance")
    pd.DataFrame(X[:50_000]).rename(index="w{}".format).to_csv(folder / "a.vec", sep=" ", header=False)
    pd.DataFrame({"v": map(str, X[:20_000].tolist())}).to_csv(folder / "a.csv", index=False)
    profile = {"width": 1000, "height": 1600, "count": 8, "dtype": "uint16", "transform": rasterio.Affine.scale(9, -9)}
    with rasterio.open(folder / "a.tif", "w", **profile, tiled=True, compress="deflate") as file:
        file.write((10 * X + 999).astype(np.uint16).reshape(8, 1600, 1000))
    for suffix, driver in (("vrt", "VRT"), ("jp2", "JP2OpenJPEG")):
        rasterio.shutil.copy(folder / "a.tif", folder / f"a.{suffix}", driver=driver)
    pieces, column, read = np.split(X, 10_000), pd.Series(list(X)), daskseed.read
    forms = {
        "10,000 arrays; `np.concatenate`": (partial(read, pieces), partial(np.concatenate, pieces)),
        "`map(np.tanh)`; NumPy": (lambda: read(X).map(np.tanh), partial(np.tanh, X)),
        "A Series of vectors; `np.stack`": (partial(read, column), partial(np.stack, column.to_numpy())),
        "Lance": (partial(read, folder / "a.lance"), lambda: lance.dataset(folder / "a.lance").to_table()),
        "GloVe text; pandas": (
            partial(read, folder / "a.vec", id="column0"),
            partial(pd.read_csv, folder / "a.vec", sep=" "),
        ),
        "Vectors in CSV; pandas and `json`": (
            partial(read, folder / "a.csv"),
            lambda: pd.read_csv(folder / "a.csv")["v"].map(json.loads),
        ),
        "VRT; rasterio": (partial(read, folder / "a.vrt"), lambda: rasterio.open(folder / "a.vrt").read()),
        "JPEG 2000; rasterio": (partial(read, folder / "a.jp2"), lambda: rasterio.open(folder / "a.jp2").read()),
    }
    for what, (opened, peer) in forms.items():
        ours = lambda opened=opened: daskseed.inertia(data := opened(), X[:8, : data.shape[1]])  # noqa: E731
        compare(what, *race(settings.repeats, ours, peer))


BENCHMARKS = (everyday, codebook, small_command, other_forms)
