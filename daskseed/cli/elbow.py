"""`daskseed elbow`."""

from contextlib import AbstractContextManager
from typing import Any

import click

import daskseed
from daskseed.cli import options
from daskseed.cli.pictures import Picture
from daskseed.cli.stores import Stores
from daskseed.cli.summary import Summary
from daskseed.methods.table import MOST_KS


def _parse_ks(context: click.Context, option: click.Parameter, text: str) -> list[int]:
    ranges = []
    try:
        for part in text.split(","):
            first, *rest = map(int, part.split(":"))
            last = rest[0] if rest else first
            ranges.append(range(first, last + (1 if last >= first else -1), *rest[1:]))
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
@options.reports
def elbow(
    stores: Stores,
    cluster: AbstractContextManager[None],
    summary: Summary,
    plot: str | None,
    overwrite: bool,
    metric: str | None,
    **settings: Any,
) -> None:
    """Print the cost and the silhouette of clustering STORE for each k, and suggest one."""
    from daskseed.api.curve import run_elbow

    picture = Picture(plot, overwrite, stores.inputs(settings["sample_weight"])) if plot else None
    with cluster:
        curve, report = run_elbow(**stores.open_with_metric(metric), **options.given(settings))
    summary.say(curve._table(len(curve.ks)) + "\n")
    written = {"plot": picture.save(daskseed.plot.elbow(curve))} if picture else {}
    facts = {name: getattr(curve, name) for name in ("ks", "costs", "silhouettes", "estimated", "best_k")}
    summary.show(
        report, {"suggested k": curve.best_k or "none, since the curve has no bend"} | written, **facts, **written
    )
