"""`daskseed deduplicate` and `daskseed subset`."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import click

from daskseed.cli import options
from daskseed.cli.stores import Stores
from daskseed.cli.summary import Summary

# The clusters of a subset: one for so many rows, within these bounds.
_ROWS_PER_CLUSTER = 200
_CLUSTERS = (400, 20_000)
_LEAST_ROWS_PER_CLUSTER = 10
_EFFORT = 0.3

_shared = options.together(
    click.option("-o", "--output", metavar="PATH", required=True, help="Where to write the table: .parquet or .csv."),
    click.option("--model", metavar="MODEL", help="Use the clusters of this model. [default: find some]"),
    click.option("--metric", type=options.METRICS, help="[default: cosine, or the model's own]"),
    click.option("--random-state", "--seed", type=click.IntRange(min=0), default=0, help="[default: 0]"),
    options.memory_budget,
    options.overwrite,
    options.reads_data,
    options.runs_graphs,
    options.reports,
)


def _open(
    stores: Stores, model: str | None, metric: str | None, random_state: int, memory_budget: str | None, progress: bool
) -> tuple[Any, Any]:
    """The job, and the model's search if there is a model."""
    from daskseed.api.jobs import make_job
    from daskseed.engine.job import Purpose
    from daskseed.kernels.keyed import Randomness

    if model is None:
        given = (metric or "cosine", random_state, progress, memory_budget)
        return make_job(stores.open(), None, *given, purpose=Purpose.LABEL), None
    fitted = options.ModelFile(model, metric, None, memory_budget).load(progress, "cosine")._model
    job = fitted.job(stores.open(fitted, "LABEL"), Purpose.LABEL)
    return replace(job, random=Randomness(random_state)), fitted.search(job)


@click.command()
@click.option("--threshold", type=float, help="The least cosine of a duplicate, or its most distance. [default: 0.95]")
@_shared
def deduplicate(
    cluster: AbstractContextManager[None],
    summary: Summary,
    output: str,
    threshold: float | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Find each row's most similar earlier row in STORE, and say which rows to keep."""
    from daskseed.api import curation

    with cluster:
        job, search = _open(**settings)
        location = job.source.origin.beside(output)
        table, report = curation.deduplicate(job, search and search.points, None, location, threshold, overwrite)
    formats = {"share": "{:.2%}".format, "missed": "{:.2%}".format}
    summary.say(table.reset_index().to_string(index=False, formatters=formats, na_rep="unknown") + "\n")
    summary.show(
        report, {"table": location.name}, thresholds=table.reset_index().to_dict("records"), output=location.name
    )


@click.command()
@click.option("--size", type=int, required=True, help="The number of rows to draw.")
@click.option("-k", type=click.IntRange(min=1), help="The number of clusters to find. [default: one for 200 rows]")
@click.option("--levels", metavar="N,N", help="The numbers of clusters above those. [default: down to about 40]")
@click.option("--keep", metavar="PATH", help="Draw only the rows that this table from `deduplicate` keeps.")
@_shared
def subset(
    cluster: AbstractContextManager[None],
    summary: Summary,
    output: str,
    size: int,
    k: int | None,
    levels: str | None,
    keep: str | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Draw rows of STORE evenly over its topics, however crowded some of those are."""
    from daskseed.api import curation

    if k and settings["model"]:
        raise click.UsageError("a model has its own clusters; leave out -k.")
    counts = levels and [click.INT(count) for count in levels.split(",")]
    with cluster:
        job, search = _open(**settings)
        location = job.source.origin.beside(output)
        wanted = len(search) if search else k or _usual_k(job.n_rows)
        k, report = curation.subset(
            job, wanted, lambda: search or _clusters(job, k), location, size, counts, keep, overwrite
        )
    summary.show(report, {"subset": f"{size:,} rows, in {location.name}"}, k=k, size=size, output=location.name)


def _usual_k(n_rows: int) -> int:
    least, most = _CLUSTERS
    return min(max(n_rows // _ROWS_PER_CLUSTER, least), most, max(n_rows // _LEAST_ROWS_PER_CLUSTER, 1))


def _clusters(job: Any, k: int | None) -> Any:
    from daskseed.methods.choosing import TooFewRowsError, check_k
    from daskseed.methods.seed import seed
    from daskseed.search.centers import Centers

    usual = _usual_k(job.n_rows)
    check_k(job, k or usual)
    try:
        centers = seed(job, k or usual, effort=_EFFORT).centers
    except TooFewRowsError as error:
        if k:
            raise
        centers = seed(job, error.distinct).centers
    return Centers(job.space.embed(centers), job.space.norm)
