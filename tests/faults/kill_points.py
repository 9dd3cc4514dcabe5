"""Runs a command again and again, killed at each of its changes to the disk in turn, and reports what each left.

Usage: kill_points.py OUTPUT ARGUMENT... It forks, so that the libraries are imported only once.
"""

import gc
import hashlib
import itertools
import json
import os
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import dask.array  # noqa: F401
import numpy as np
import pyarrow.parquet  # noqa: F401

import daskseed.api.conversion
import daskseed.api.fitting
import daskseed.methods.cache
import daskseed.outputs.label_arrays
import daskseed.outputs.label_tables
from daskseed.cli.main import commands
from daskseed.sources import plan

CHANGES = ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "shutil.rmtree")
HERE = os.getcwd()


def digest(path):
    if not path.exists():
        return None
    if zipfile.is_zipfile(path):  # a resumed fit has made fewer reads, so only the centres count
        return hashlib.sha256(zipfile.ZipFile(path).read("cluster_centers.npy")).hexdigest()
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return hashlib.sha256(b"".join(bytes(file) + file.read_bytes() for file in files)).hexdigest()


def run(arguments, fatal=None):
    """Whether the command lived to its end. It dies just before its change number `fatal`."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL), status
        return not status
    changes = itertools.count()

    def watch(event, details):
        writes = event in CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and os.path.abspath(str(details[0])).startswith(HERE) and next(changes) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    sys.stdout = sys.stderr
    try:
        commands.main(arguments, standalone_mode=False)
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def reset():
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree("../before", ".", dirs_exist_ok=True)


if __name__ == "__main__":
    plan.BLOCK_BYTES = 400_000
    # Load the kernels once too. Data of one block starts no thread, which a fork would lose.
    daskseed.api.fitting.Estimator(8).fit(daskseed.afkmc2_c(np.random.default_rng(0).random((300, 6)), 40))
    gc.freeze()
    output, arguments = Path(sys.argv[1]), sys.argv[2:]
    reset()
    report = {"before": digest(output), "killed": [], "rerun": [], "litter": []}
    for fatal in itertools.count():
        reset()
        if run(arguments, fatal):
            break
        report["killed"].append(digest(output))
        if fatal % 4 == 1:
            run(arguments)
            report["rerun"].append(digest(output))
            report["litter"] += [str(path) for path in Path().glob(".*")]
    print(json.dumps(report | {"after": digest(output)}))
