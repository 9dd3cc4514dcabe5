"""Beyond memory, a billion rows, tiny chunks, and more workers."""

import math
import shutil
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import dask
import numpy as np
import psutil
import zarr
from clusters import cluster, worker_figures
from dask.system import CPU_COUNT
from distributed import get_task_stream
from harness import compare, heading, in_new_process, line, need_disk, race, seconds, timed
from inputs import ROWS_A, WIDTH, grouped_rows, grouped_store

import daskseed

WHOLE_JOB = """
import json, sys, time, warnings, daskseed, distributed
warnings.simplefilter("ignore")
client, store, times = distributed.Client(sys.argv[1]), sys.argv[2], [time.perf_counter()]
daskseed.seed(store, 200, random_state=0)
times.append(time.perf_counter())
start = daskseed.afkmc2(store, 200, random_state=0)
times.append(time.perf_counter())
model = daskseed.KMeans(200, init=start, max_iter=3, tol=0).fit(store)
times.append(time.perf_counter())
model.write_labels(store, sys.argv[3])
times.append(time.perf_counter())
print(json.dumps([times, model.cluster_sizes_.tolist()]))
"""
GENERATED = """
import sys, time, dask.array as da, daskseed
method = getattr(daskseed, sys.argv[1])
def rows(count):
    return da.random.default_rng(0).random((count, 4), "float32", chunks=(250_000, 4))
method(rows(10**6), 100)
started = time.perf_counter()
method(rows(int(sys.argv[2])), 100, random_state=0)
print(time.perf_counter() - started)
"""


def beyond_memory(settings):
    rows = int(max(36e9, 1.4 * psutil.virtual_memory().total) / (4 * WIDTH))
    path, labels = grouped_store(settings.scratch / "huge.zarr", rows), settings.scratch / "labels.zarr"
    files = list(path.glob("c/*/*"))
    size = sum(file.stat().st_size for file in files)
    heading(f"{rows:,} × {WIDTH}, {size / 1e9:.0f} GB on disk, k=200, on two workers of 1 GB; reading its files alone")
    with cluster(settings.scratch, 2) as client:
        before = worker_figures(client)
        (times, sizes), peak = in_new_process(WHOLE_JOB, client.scheduler.address, path, labels)
        after = worker_figures(client)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        disk, _ = timed(lambda: sum(pool.map(lambda file: len(file.read_bytes()), files)))
    steps = ("`seed`", "`afkmc2`", "Three Lloyd steps and the final cost: 4 reads", "Labels written to Zarr")
    for what, took in zip(steps, np.diff(times), strict=True):
        compare(what, took, disk)
    assert np.bincount(zarr.open_array(labels)[:]).tolist() == sizes
    line("The driver's peak memory", f"{peak / 1e6:.0f} MB")
    spilled = sum(worker["spilled"] for worker in after)
    restarted = len({worker["process"] for worker in before} - {worker["process"] for worker in after})
    found = f"{max(worker['peak'] for worker in after) / 1e6:.0f} MB; {spilled:.0f}; {restarted}"
    line("A worker's peak memory; bytes spilled; restarts", found)
    shutil.rmtree(path)
    shutil.rmtree(labels)


def billion_rows(settings):
    heading("A billion generated rows of 4 float32 in a Dask array, k=100; a tenth of them")
    for method in ("seed", "afkmc2"):
        (short, low), (long, high) = (in_new_process(GENERATED, method, rows) for rows in (10**8, 10**9))
        compare(f"`{method}`: time", long, short)
        memory = (f"{peak / 1e6:.0f} MB" for peak in (high, low))
        line(f"`{method}`: peak memory", *memory, f"{high / low:.2f}")


def until_first_chunk(shape, chunks, path):
    """The time until a task meets its first chunk, in a store that has none."""
    array = zarr.create_array(path, shape=shape, chunks=chunks, dtype="float32", overwrite=True)
    started = time.perf_counter()
    with suppress(daskseed.errors.StoreError):
        daskseed.inertia(array, np.zeros((1, shape[1])))
    return time.perf_counter() - started


def tiny_chunks(settings):
    heading("100,000 chunks of 10 × 16 float32")
    need_disk(settings.scratch, 5e8)
    path = settings.scratch / "tiny.zarr"
    array = zarr.create_array(path, data=grouped_rows(1_000_000, width=16), chunks=(10, 16))

    def with_zarr():
        return [array[start : start + 5000].shape for start in range(0, 1_000_000, 5000)]

    compare("`seed`, k=50; reading with Zarr alone", *race(1, partial(daskseed.seed, path, 50)), timed(with_zarr)[0])
    start = until_first_chunk(array.shape, array.chunks, path)
    line("Until the first chunk is asked for", seconds(start))


def workers_against_threads(settings):
    heading("Three times store A, k=200: two workers; two threads")
    path, start = grouped_store(settings.scratch / "three.zarr", 3 * ROWS_A), grouped_rows(200)
    calls = {
        "`seed`": partial(daskseed.seed, path, 200, random_state=0),
        "`afkmc2`": partial(daskseed.afkmc2, path, 200, random_state=0),
        "A Lloyd step and the final cost": partial(daskseed.KMeans(200, init=start, max_iter=1).fit, path),
    }

    def on(scheduler, call):
        with dask.config.set(scheduler=scheduler), warnings.catch_warnings(action="ignore"):
            call()

    with cluster(settings.scratch, 2) as client:
        for name, call in calls.items():
            compare(name, *race(settings.repeats, partial(on, client, call), partial(on, "threads", call)))
    shutil.rmtree(path)


def two_workers(settings):
    path, start = grouped_store(settings.scratch / "five.zarr", 5 * ROWS_A), grouped_rows(200)
    calls = {
        "`seed`": partial(daskseed.seed, path, 200, random_state=0),
        "`afkmc2`": partial(daskseed.afkmc2, path, 200, random_state=0),
        "`inertia`": partial(daskseed.inertia, path, start),
    }
    heading("Five times store A, k=200: two workers; one worker. The scheduler and driver share their two cores")
    times = {}
    for workers in (1, 2):
        with cluster(settings.scratch, workers) as client, warnings.catch_warnings(action="ignore"):
            times[workers] = dict(zip(calls, race(2, *calls.values()), strict=True))
            if workers == 2:
                parts = {name: overheads(client, call) for name, call in calls.items()}
                virtual = {
                    size: until_first_chunk((int(size / 256), WIDTH), (62_500, WIDTH), settings.scratch / "none.zarr")
                    for size in (1e12, 1e14)
                }
    for name in calls:
        compare(name, times[2][name], times[1][name])
    for name, (sent, serial, per_task) in parts.items():
        found = f"{sent / 1e6:.1f} MB; {seconds(serial)}; {seconds(per_task)}"
        line(f"{name}: bytes that workers send; time outside the read; scheduler time a task", found)
    for size, took in virtual.items():
        line(f"Building and submitting the first graph for {size / 1e12:g} TB", seconds(took))
    _, serial, per_task = parts["`seed`"]
    print_model(5 * ROWS_A * WIDTH * 4 / (times[1]["`seed`"] - serial), serial, per_task, virtual)
    shutil.rmtree(path)


def overheads(client, call):
    """The bytes sent, the time during which no task ran, and the scheduler's processor time for each task."""
    sent, used = sum(worker["sent"] for worker in worker_figures(client)), client.run_on_scheduler(time.process_time)
    with get_task_stream(client) as stream:
        took, _ = timed(call)
    used = client.run_on_scheduler(time.process_time) - used
    busy = reach = 0
    for start, stop in sorted((span["start"], span["stop"]) for task in stream.data for span in task["startstops"]):
        busy, reach = busy + max(0, stop - max(start, reach)), max(reach, stop)
    return sum(worker["sent"] for worker in worker_figures(client)) - sent, took - busy, used / len(stream.data)


def print_model(rate, serial, per_task, first_graph, network=1e9, summary=20e6):
    """The formula is explained in docs/cluster.md."""
    print(f"\n### A model, not a measurement: `seed`, k=200, at {rate / 1e6:.0f} MB/s a worker\n")
    print("| Data | Workers | Reading | Sending | Scheduling | Serial | Total |\n|---|---|---|---|---|---|---|")
    for size, submitting in first_graph.items():
        tasks = max(2048, size / (64 * 16e6))
        for workers in (10, 100, 1000):
            rounds = math.ceil(tasks / workers)
            reading, sending = (
                rounds * size / tasks / rate,
                (rounds * 4 / 3 + 3 * math.log(tasks, 4)) * summary / network,
            )
            scheduling, alone = tasks * 4 / 3 * per_task, serial + submitting * max(1, tasks / 32_768)
            parts = (reading, sending, scheduling, alone, max(reading + sending, scheduling) + alone)
            print(f"| {size / 1e12:g} TB | {workers:,} | " + " | ".join(f"{part:,.0f} s" for part in parts) + " |")


BENCHMARKS = (beyond_memory, billion_rows, tiny_chunks, workers_against_threads, two_workers)
