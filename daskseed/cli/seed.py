"""`daskseed seed`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import click

import daskseed
from daskseed.cli import options
from daskseed.cli.summary import summary

# Each method, and the options that only some methods take.
METHODS = {
    "seed": ("sample_size",),
    "afkmc2": ("m",),
    "afkmc2_c": ("m", "cache"),
    "kmc2": ("m",),
    "kmpp": (),
    "kmeans_parallel": (),
}
DEFAULT_METHOD = "seed"


@click.command()
@click.option("-k", type=int, required=True, help="The number of centres.")
@click.option("-o", "--output", metavar="PATH", required=True, help="Where to write the centres: .npy or .csv.")
@click.option("--method", type=options.choice(*METHODS), default=DEFAULT_METHOD, show_default=True)
@options.sample_size
@click.option("-m", type=int, help="The chain length, for the MC² methods. [default: 200]")
@click.option("--cache", metavar="PATH", help="A Zarr store of distances, for afkmc2_c.")
@options.overwrite
@options.clustering
@options.reads_data
@options.runs_graphs
def seed(
    store: str,
    open_data: Callable[[], Any],
    cluster: AbstractContextManager[None],
    k: int,
    output: str,
    method: str,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Find k starting centres for the rows of STORE."""
    from daskseed.files.centers import centers_output, write_centers
    from daskseed.sources.location import local_paths

    settings = options.given(settings)
    for name in set().union(*METHODS.values()).intersection(settings).difference(METHODS[method]):
        flag = "-m" if name == "m" else f"--{name.replace('_', '-')}"
        raise click.UsageError(f"{flag} does not apply to --method {method}; leave it out.")
    file = centers_output(output, overwrite, local_paths(store, settings.get("sample_weight"), settings.get("cache")))
    with cluster, summary() as lines:
        data = open_data()
        file.protect(data.source.inputs)
        centers = getattr(daskseed, method)(data, k, **settings)
        write_centers(file, centers, data.columns)
        lines["centres"] = f"{k:,} × {centers.shape[1]:,} by {method}, in {output}"
