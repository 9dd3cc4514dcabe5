"""`daskseed seed`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import click

from daskseed.cli import options
from daskseed.cli.summary import Summary
from daskseed.methods.table import DEFAULT_METHOD, METHODS

METHOD_NAMES = [name for name, method in METHODS.items() if method.is_public]


@click.command()
@click.option("-k", type=int, required=True, help="The number of centres.")
@click.option("-o", "--output", metavar="PATH", required=True, help="Where to write the centres: .npy or .csv.")
@click.option("--method", type=options.choice(*METHOD_NAMES), default=DEFAULT_METHOD, show_default=True)
@options.sample_size
@options.effort
@click.option("-m", type=int, help="The chain length, for the MC² methods. [default: 200]")
@click.option("--cache", metavar="PATH", help="A Zarr store of distances, for afkmc2_c.")
@options.overwrite
@options.clustering
@options.reads_data
@options.runs_graphs
def seed(
    store: str,
    open_data: Callable[..., Any],
    cluster: AbstractContextManager[None],
    k: int,
    output: str,
    method: str,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Find k starting centres for the rows of STORE."""
    from daskseed.api.seeding import run_method
    from daskseed.files.centers import centers_output, write_centers
    from daskseed.sources.location import local_paths

    settings = options.given(settings)
    of_some_method = {name for each in METHODS.values() for name in each.options}
    for name in of_some_method.intersection(settings).difference(METHODS[method].options):
        flag = "-m" if name == "m" else f"--{name.replace('_', '-')}"
        raise click.UsageError(f"{flag} does not apply to --method {method}; leave it out.")
    file = centers_output(output, overwrite, local_paths(store, settings.get("sample_weight"), settings.get("cache")))
    with cluster:
        summary = Summary()
        data = open_data()
        file.protect(data.source.origin.inputs)
        (centers, _), report = run_method(method, {"X": data, "k": k, **settings})
        write_centers(file, centers, data.columns)
        summary.show(report, {"centres": f"{k:,} × {centers.shape[1]:,} by {method}, in {output}"})
