"""Where a command's work runs."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from daskseed.errors import ClusterError

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10


@contextmanager
def running_on(scheduler: str | None, workers: int | None, memory_limit: str | None) -> Iterator[None]:
    """Use threads, an existing cluster, or local processes that only this machine can reach."""
    if scheduler and workers:
        raise click.UsageError("--scheduler joins a cluster and --workers starts one; use one of them.")
    if memory_limit and not workers:
        raise click.UsageError("--memory-limit applies to the processes that --workers starts; add --workers.")
    with ExitStack() as stack:
        if scheduler or workers:
            from dask.utils import parse_bytes
            from distributed import Client, LocalCluster

        if scheduler:
            # Dask would log a lost connection at length, and the command's one line says the same.
            for name in ("distributed", "distributed.client"):
                logging.getLogger(name).setLevel(logging.CRITICAL)
            try:
                stack.enter_context(Client(scheduler, timeout=_CONNECT_SECONDS))
            except (OSError, ValueError) as error:
                raise ClusterError(
                    f"cannot reach a scheduler at {scheduler} ({error}); check the address, and that it runs."
                ) from error
        elif workers:
            try:
                limit = parse_bytes(memory_limit) if memory_limit else "auto"
            except ValueError:
                limit = 0
            if limit != "auto" and int(limit) < 400 * 10**6:
                raise click.UsageError(
                    f"--memory-limit {memory_limit} is not a size that a worker can run in; use 400MB or more."
                )
            cluster = LocalCluster(
                n_workers=workers,
                memory_limit=limit,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(Client(stack.enter_context(cluster)))
        yield
