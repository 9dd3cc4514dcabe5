"""A `dask scheduler` and `dask worker` processes on loopback, and what they have done."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(folder, workers, memory="1GB"):
    """A client of workers with one thread and so much memory each, each pinned to a core of its own."""
    with tempfile.TemporaryDirectory(dir=folder) as home, ExitStack() as stack:
        contact = str(Path(home, "scheduler.json"))

        def start(*arguments, **options):
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", contact]
            stack.callback(
                stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)).terminate
            )

        start("scheduler", "--port", "0")
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            pin = partial(os.sched_setaffinity, 0, {core})
            start("worker", "--nthreads", "1", "--memory-limit", memory, "--local-directory", home, preexec_fn=pin)
        client = stack.enter_context(Client(scheduler_file=contact))
        client.wait_for_workers(workers, timeout=60)
        yield client


def worker_figures(client):
    """For each worker: its process, peak memory, bytes spilled, and bytes sent to workers or the driver."""

    def figures(dask_worker):
        status = dict(entry.split(":", 1) for entry in Path("/proc/self/status").read_text().splitlines())
        return {
            "process": os.getpid(),
            "peak": int(status["VmHWM"].split()[0]) * 1024,
            "spilled": dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0),
            "sent": dask_worker.transfer_outgoing_bytes_total,
        }

    return list(client.run(figures).values())
