"""`daskseed fit` and `daskseed update`."""

import warnings
from contextlib import AbstractContextManager
from typing import Any

import click

from daskseed.cli import options
from daskseed.cli.stores import Stores
from daskseed.cli.summary import Summary, spread


@click.command()
@click.option("-k", "n_clusters", type=int, required=True, help="The number of clusters.")
@click.option("-o", "--output", metavar="MODEL", required=True, help="Where to write the model.")
@click.option("--init", metavar="METHOD", help="A seeding method, random, or a .npy file of centres. [default: seed]")
@click.option(
    "--center", type=options.choice("mean", "median", "mode"), help="[default: the one that suits the metric]"
)
@click.option("--n-init", type=int, help="The number of runs. [default: 1]")
@click.option("--max-iter", type=int, help="The most steps in a run. [default: 300]")
@click.option("--tol", type=float, help="Stop when a step changes the cost by this share. [default: when settled]")
@click.option("--checkpoint", metavar="PATH", help="Save the state here after each read, and resume from it.")
@options.sample_size
@options.effort
@options.balance
@options.max_size
@options.n_probe
@options.overwrite
@options.clustering
@options.reads_data
@options.runs_graphs
@options.reports
def fit(
    stores: Stores,
    cluster: AbstractContextManager[None],
    summary: Summary,
    output: str,
    overwrite: bool,
    sample_weight: str | None,
    metric: str | None,
    **settings: Any,
) -> None:
    """Cluster the rows of STORE, and save the model."""
    from daskseed.api.fitting import Estimator
    from daskseed.api.model_file import given_centers
    from daskseed.files.kinds import MODEL
    from daskseed.files.output import Output

    centers = settings["init"] if (settings["init"] or "").lower().endswith(".npy") else None
    file = Output(output, MODEL, overwrite, stores.inputs(sample_weight, centers))
    if settings["checkpoint"] and file.overlaps(settings["checkpoint"]):
        raise click.UsageError("--checkpoint and --output name the same file; use two.")
    if centers:
        settings["init"] = given_centers(centers)[0]
    with cluster, warnings.catch_warnings(record=True) as notes:
        arguments = stores.open_with_metric(metric)
        model = Estimator(metric=arguments["metric"], **options.given(settings))
        report = model._fit(arguments["X"], sample_weight, with_labels=False)
        model.save(output, overwrite=overwrite)
        summary.show(report, _lines(model, file.name), **_facts(model, file.name))
    for note in notes:
        click.echo(f"daskseed: {note.message}", err=True)


@click.command()
@click.option("-o", "--output", metavar="MODEL", help="Where to write the new model. [default: over MODEL]")
@options.overwrite
@options.sample_weight
@options.reads_data
@options.takes_model
@options.runs_graphs
@options.reports
def update(
    stores: Stores,
    model: options.ModelFile,
    cluster: AbstractContextManager[None],
    summary: Summary,
    output: str | None,
    overwrite: bool,
    sample_weight: str | None,
    progress: bool,
) -> None:
    """Move the centres of MODEL to take in the new rows of STORE. The clusters keep their numbers."""
    from daskseed.files.kinds import MODEL
    from daskseed.files.output import Output

    if output is None and not overwrite:
        raise click.UsageError("name the new model with --output, or pass --overwrite to replace this one.")
    file = Output(output or model.path, MODEL, overwrite, stores.inputs(sample_weight))
    fitted = model.load(progress)
    with cluster:
        report = fitted._partial_fit(stores.open(fitted._model), sample_weight)
        fitted.save(output or model.path, overwrite=overwrite)
        shifts = fitted.center_shifts_
        lines = {"centres moved": f"by {shifts.mean():.4g} on average, and {shifts.max():.4g} at most"}
        summary.show(report, lines | _lines(fitted, file.name), center_shifts=shifts, **_facts(fitted, file.name))


def _lines(model: Any, output: str) -> dict[str, Any]:
    sizes = spread(model.cluster_sizes_)
    return {"steps": model.n_iter_, "cost": f"{model.inertia_:.6g}", "cluster sizes": sizes, "model": output}


def _facts(model: Any, output: str) -> dict[str, Any]:
    facts = {"k": len(model.cluster_centers_), "steps": model.n_iter_, "cost": model.inertia_}
    return facts | {"cluster_sizes": model.cluster_sizes_, "output": output}
