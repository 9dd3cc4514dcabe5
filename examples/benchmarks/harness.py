"""Timing, measuring and reporting, for every benchmark."""

import json
import logging
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil


@dataclass
class Settings:
    scratch: Path  # removed when the run ends
    data: Path | None  # the public data sets
    figures: Path | None
    repeats: int
    seed: int = 0


class SkippedError(Exception):
    """A benchmark cannot run here, for the reason given."""


def need_disk(folder, size):
    if (free := shutil.disk_usage(folder).free) < 1.1 * size:
        raise SkippedError(f"it needs {size / 1e9:.0f} GB in {folder}, which has {free / 1e9:.0f} GB free")


def timed(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def race(repeats, *functions):
    """The median seconds of each function, after one warm-up. They take turns, so drift affects all alike."""
    times = [[] for _ in functions]
    for _ in range(repeats + 1):
        for function, seconds in zip(functions, times, strict=True):
            seconds.append(timed(function)[0])
            # BLAS and OpenMP threads spin for a while after a call, and would slow the next one down.
            time.sleep(min(0.2, 20 * seconds[-1]))
    return [statistics.median(seconds[1:]) for seconds in times]


def cost(X, centers):
    """The k-means cost in float64, without daskseed."""
    from sklearn.metrics import pairwise_distances_argmin

    total, centers = 0.0, np.asarray(centers, np.float64)
    for start in range(0, X.shape[0], 200_000):
        rows = np.asarray(X[start : start + 200_000], np.float64)
        total += ((rows - centers[pairwise_distances_argmin(rows, centers)]) ** 2).sum()
    return total


@contextmanager
def logged_reads():
    """The reads that daskseed reports for each call. The tests check those reports at the store."""
    reads, logger, handler = [], logging.getLogger("daskseed"), logging.Handler()
    handler.emit = lambda record: reads.append(record.figures["reads"]) if hasattr(record, "figures") else None
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield reads
    finally:
        logger.removeHandler(handler)


def in_new_process(code, *arguments, timeout=None):
    """Run code that prints JSON as its last line. Returns that, and the process's peak resident bytes."""
    probe = "\nprint([l.split()[1] for l in open('/proc/self/status') if l.startswith('VmHWM')][0])"
    done = subprocess.run(
        [sys.executable, "-c", code + probe, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        cwd=Path(__file__).parent,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    *_, result, peak = done.stdout.splitlines()
    return json.loads(result), int(peak) * 1024


def heading(title, columns=("daskseed", "Peer", "Ratio")):
    print(f"\n### {title}\n\n| What | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}", flush=True)


def line(what, ours, peer="", ratio="", *more):
    print(f"| {' | '.join(map(str, (what, ours, peer, ratio, *more)))} |", flush=True)


def seconds(value):
    return f"{value:.3g} s" if 0.1 <= value < 1000 else f"{value * 1e3:.3g} ms" if value < 0.1 else f"{value:,.0f} s"


def megabytes(value):
    return f"{value / 1e6:,.0f} MB"


def compare(what, ours, peer, form=seconds):
    """A line for two figures. Every ratio is daskseed's over the peer's, so below 1 is better."""
    line(what, form(ours), form(peer), f"{ours / peer:.4g}" if 0.9 < ours / peer < 1.1 else f"{ours / peer:.2g}")


def describe_machine():
    from importlib.metadata import version

    from threadpoolctl import threadpool_info

    names = ("numpy", "numba", "dask", "zarr", "scikit-learn", "dask-ml", "faiss-cpu")
    kernels = sorted({info["architecture"] for info in threadpool_info() if "architecture" in info})
    print(f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, BLAS kernels {', '.join(kernels)}")
    print(f"Python {sys.version.split()[0]}, " + ", ".join(f"{name} {version(name)}" for name in names))
