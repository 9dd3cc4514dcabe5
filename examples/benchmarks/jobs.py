"""Whole jobs: distances, grouped rows, growing data, a satellite scene, weather regimes and a filter."""

import shutil
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import rasterio
import sklearn.cluster
import xarray as xr
from clusters import cluster, worker_figures
from harness import compare, cost, heading, in_new_process, line, megabytes, need_disk, race, timed
from inputs import grouped_rows, image_patches, public_set, store_a

import daskseed

SIDE, BANDS, TILE = 10_980, 10, 512
SCENE_JOB = """
import json, sys, time, daskseed
scene, out = sys.argv[1:]
daskseed.seed([[0.0], [1.0]], 2)
started = time.perf_counter()
centers = daskseed.seed(scene, 20, random_state=0)
seeded = time.perf_counter()
daskseed.KMeans.from_centers(centers).write_labels(scene, out, overwrite=True)
print(json.dumps([seeded - started, time.perf_counter() - started]))
"""
REGIMES_JOB = """
import json, sys, time, daskseed, numpy
started = time.perf_counter()
model = daskseed.KMeans(8, random_state=0).fit(daskseed.read(sys.argv[1], feature_dim=("lat", "lon")))
took = time.perf_counter() - started
numpy.save(sys.argv[2], model.cluster_centers_)
print(json.dumps([took, model.n_reads_]))
"""


def write_shards(folder, rows, width, files):
    """Parquet files of ids and embeddings, in row groups of 20 MB."""
    need_disk(folder.parent, 4 * rows * width)
    folder.mkdir()
    for part, ids in enumerate(np.array_split(np.arange(rows), files)):
        vectors = pa.FixedSizeListArray.from_arrays(grouped_rows(len(ids), part, width).ravel(), width)
        table = pa.table({"doc": ids, "embedding": vectors})
        pq.write_table(table, folder / f"part.{part}.parquet", row_group_size=5_000_000 // width, use_dictionary=False)
    return folder


def distances(settings):
    heading("Labels with distances; labels alone")
    model = daskseed.KMeans.from_centers(daskseed.seed(store_a(settings), 200, random_state=0))
    for name in ("labels.zarr", "labels.parquet"):
        write = partial(model.write_labels, store_a(settings), settings.scratch / name, overwrite=True)
        compare(f"Store A, k=200, to `{name}`", *race(settings.repeats, partial(write, distances=True), write))


def grouped_output(settings):
    heading("4 GB of embeddings in Parquet, 1.3M × 768, grouped at k=1,000 on two workers of 1 GB")
    need_disk(settings.scratch, 25e9)
    shards = write_shards(settings.scratch / "shards", 1_300_000, 768, 20)
    data = daskseed.read(shards, id="doc")
    model = daskseed.KMeans.from_centers(daskseed.seed(data, 1000, effort=0, sample_size=50_000, random_state=0))
    labels, rows, out = (settings.scratch / f"{name}.parquet" for name in ("plain", "rows", "grouped"))
    model.write_labels(data, rows, distances=True, features=True)
    with cluster(settings.scratch, 2) as client:
        model.predict(daskseed.read(shards / "part.0.parquet", id="doc")).compute()  # loads the kernels
        labelling, _ = timed(partial(model.write_labels, data, labels, distances=True))
        took, _ = timed(partial(model.write_labels, data, out, grouped=True, features=True))
        peak = max(worker["peak"] for worker in worker_figures(client))
    shutil.rmtree(out)
    # Under the workers' 2 GB, DuckDB's sort of such wide rows can run out of memory, so it has no limit.
    with duckdb.connect(config={"temp_directory": str(settings.scratch / "duckdb")}) as connection:
        table = connection.read_parquet(f"{rows}/*.parquet")
        peer, _ = timed(partial(table.order("cluster, distance").write_parquet, str(out)))
    out.unlink()
    compare("Time beyond the labelling; DuckDB's sort of the same rows, with no memory limit", took - labelling, peer)
    compare("Time; the labelling alone", took, labelling)
    line("A worker's peak memory", megabytes(peak))
    for folder in (shards, labels, rows):
        shutil.rmtree(folder)


def growing_sets(settings):
    yield "kdd04_bio", np.float32(public_set(settings, "kdd04_bio.zarr")[1]), 50
    yield "patches", image_patches(), 100
    yield "a quarter of store A", grouped_rows(1_000_000), 200


def merged_samples(settings):
    heading("Cost of `seed` from a sample merged 30 times, in the data's own order; from one read. Mean of 3 seeds")
    for name, X, k in growing_sets(settings):
        merged, whole = [], []
        for seed in range(3):
            first, *later = np.array_split(X, 31)
            kept = daskseed.sample(first, k, random_state=seed)
            for day, rows in enumerate(later):
                kept = daskseed.sample([kept, rows], k, random_state=100 * seed + day)
            merged.append(cost(X, daskseed.seed(kept, k, random_state=seed)))
            whole.append(cost(X, daskseed.seed(X, k, random_state=seed)))
        compare(f"{name}, k={k}", np.mean(merged), np.mean(whole), "{:.4g}".format)


def updates(settings):
    heading("`partial_fit` of a third more rows, in five shards; a refit of all")
    for name, X, k in growing_sets(settings):
        old, new = np.split(np.random.default_rng(0).permutation(X), [3 * len(X) // 4])
        model = daskseed.KMeans(k, random_state=0).fit(old)
        before = model.labels_
        for shard in np.array_split(new, 5):
            model.partial_fit(shard)
        costs = (cost(X, each.cluster_centers_) for each in (model, daskseed.KMeans(k, random_state=0).fit(X)))
        compare(f"{name}, k={k}: cost", *costs, "{:.4g}".format)
        line(f"{name}: old labels that stay", f"{(model.predict(old) == before).mean():.1%}")


def write_scene(path):
    """Fields of 20 kinds of cover, with noise."""
    rng = np.random.default_rng(0)
    spectra = rng.integers(500, 6000, (BANDS, 20), np.uint16)
    fields = rng.integers(20, size=(SIDE // 60, SIDE // 60))
    profile = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "compress": "deflate", "predictor": 2}
    profile |= {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6), "nodata": 0, "zlevel": 1}
    with rasterio.open(
        path, "w", "GTiff", SIDE, SIDE, BANDS, dtype="uint16", num_threads="all_cpus", **profile
    ) as file:
        for top in range(0, SIDE, TILE):
            cover = fields[np.ix_(np.arange(top, min(top + TILE, SIDE)) // 60, np.arange(SIDE) // 60)]
            values = spectra[:, cover] + rng.integers(0, 300, (BANDS, *cover.shape), np.uint16)
            file.write(values, window=rasterio.windows.Window(0, top, SIDE, len(cover)))


def read_scene(path, **options):
    with rasterio.open(path, **options) as file:
        for top in range(0, SIDE, TILE):
            file.read(window=rasterio.windows.Window(0, top, SIDE, min(TILE, SIDE - top)))


def scene(settings):
    heading(f"A GeoTIFF of {SIDE:,} × {SIDE:,} in {BANDS} uint16 bands, tiled and compressed, k=20")
    need_disk(settings.scratch, 3e9)
    path = settings.scratch / "scene.tif"
    write_scene(path)
    (seeding, both), peak = min(in_new_process(SCENE_JOB, path, settings.scratch / "map.tif") for _ in range(2))
    plain, threaded = race(1, partial(read_scene, path), partial(read_scene, path, num_threads="all_cpus"))
    compare("`seed` and the map; one read with rasterio", both, plain)
    compare("The same; rasterio on both cores", both, threaded)
    compare("`seed` alone; the same", seeding, threaded)
    line("Peak memory", megabytes(peak))
    path.unlink()


def regimes(settings, days=15_000, grid=(181, 360)):
    heading(f"Regimes: {days:,} days × {grid[0] * grid[1]:,} grid points in yearly NetCDF files, k=8; scikit-learn")
    need_disk(settings.scratch, 5e9)
    folder = settings.scratch / "years"
    folder.mkdir()
    # Eight overlapping regimes in the space of 40 patterns, with noise at every point.
    rng = np.random.default_rng(0)
    scores = (rng.standard_normal((8, 40))[rng.integers(8, size=days)] / 2 + rng.standard_normal((days, 40))).astype(
        "f"
    )
    X = scores @ rng.standard_normal((40, grid[0] * grid[1]), np.float32)
    dates = pd.date_range("1980-01-01", periods=days)
    for year in dates.year.unique():
        own = np.flatnonzero(dates.year == year)
        X[own] += rng.standard_normal((len(own), X.shape[1]), np.float32)
        coordinates = {"time": dates[own], "lat": np.linspace(-90, 90, grid[0]), "lon": np.arange(grid[1])}
        xr.DataArray(X[own].reshape(-1, *grid), coordinates, name="z").to_netcdf(folder / f"{year}.nc")
    (took, reads), peak = in_new_process(REGIMES_JOB, folder, settings.scratch / "centers.npy")
    peer_took, peer = timed(partial(sklearn.cluster.KMeans(8, random_state=0).fit, X))
    both = (np.load(settings.scratch / "centers.npy"), peer.cluster_centers_)
    costs = (sum(cost(part, centers) for part in np.array_split(X, 30)) for centers in both)
    compare("Cost of a default fit", *costs, "{:.5g}".format)
    compare(f"Time, in {reads} reads; with all rows in memory", took, peer_took)
    line("Peak memory", megabytes(peak))
    shutil.rmtree(folder)


def filtered(settings):
    heading("A filter that keeps one of ten Parquet partitions; no filter")
    folder = settings.scratch / "languages"
    folder.mkdir()
    for language in range(10):
        write_shards(folder / f"lang=l{language}", 200_000, 64, 2)

    def bytes_read(**options):
        before = psutil.Process().io_counters().read_chars
        daskseed.seed(daskseed.read(folder, columns="embedding", **options), 50, random_state=0)
        return psutil.Process().io_counters().read_chars - before

    bytes_read()  # loads the kernels
    compare("Bytes that `seed` reads", bytes_read(filters=[("lang", "==", "l3")]), bytes_read(), megabytes)
    shutil.rmtree(folder)


BENCHMARKS = (distances, grouped_output, merged_samples, updates, scene, regimes, filtered)
