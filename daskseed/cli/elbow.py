"""`daskseed elbow`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import click

import daskseed
from daskseed.cli import options
from daskseed.cli.summary import Summary
from daskseed.extras import require
from daskseed.methods.table import MOST_KS


def _parse_ks(context: click.Context, option: click.Parameter, text: str) -> list[int]:
    ranges = []
    try:
        for part in text.split(","):
            first, *rest = map(int, part.split(":"))
            ranges.append(range(first, (rest[0] if rest else first) + 1, *rest[1:]))
    except (ValueError, TypeError):
        ranges = []
    if not ranges or not all(each and not each[MOST_KS:] for each in ranges):
        raise click.BadParameter(f"{text!r} is not a list of k; use 2:50 (both ends included), 10:100:10 or 2,4,8.")
    return [k for each in ranges for k in each]


@click.command()
@click.option(
    "-k", "--k", "ks", required=True, callback=_parse_ks, metavar="KS", help="Such as 2:50, 10:100:10 or 2,4,8."
)
@click.option("--exact", is_flag=True, help="Measure the costs on all rows, in one more read.")
@click.option("--plot", metavar="PATH", help="Save the curve as .png, .svg or .pdf.")
@options.sample_size
@options.overwrite
@options.clustering
@options.reads_data
@options.runs_graphs
def elbow(
    store: str,
    open_data: Callable[..., Any],
    cluster: AbstractContextManager[None],
    plot: str | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Print the cost of clustering STORE for each k, and suggest one."""
    from daskseed.api.curve import run_elbow
    from daskseed.files.kinds import PLAIN
    from daskseed.files.output import Output
    from daskseed.sources.location import local_paths

    if plot:
        picture = Output(plot, PLAIN, overwrite, local_paths(store, settings["sample_weight"]))
        if Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
            raise click.UsageError(f"cannot tell a format from --plot {plot}; end it in .png, .svg or .pdf.")
        require("matplotlib", "plot").use("agg")
    with cluster:
        summary = Summary()
        curve, report = run_elbow(open_data(), **options.given(settings))
        click.echo(f"{'k':>6}  {'estimated cost' if curve.estimated else 'cost'}")
        click.echo("".join(f"{k:>6}  {cost:.6g}\n" for k, cost in zip(curve.ks, curve.costs, strict=True)))
        lines: dict[str, object] = {"suggested k": curve.best_k}
        if plot:
            with picture.drafting() as draft:
                daskseed.plot.elbow(curve).figure.savefig(draft.path)
                picture.commit(draft)
            lines["plot"] = plot
        summary.show(report, lines)
