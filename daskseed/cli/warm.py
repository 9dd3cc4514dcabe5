"""`daskseed warm`."""

import click

from daskseed.cli import options
from daskseed.cli.summary import Summary


@click.command()
@options.reports
def warm(summary: Summary) -> None:
    """Compile the kernels into numba's cache, so that no first call has to. Run it when you build an image."""
    from daskseed.api.warming import warm_up
    from daskseed.kernels.jit import cache_folder

    warm_up()
    summary.show(None, {"cache": cache_folder()}, cache=cache_folder())
