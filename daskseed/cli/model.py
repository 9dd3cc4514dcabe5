"""`daskseed fit` and `daskseed predict`."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import click

import daskseed
from daskseed.cli import options
from daskseed.cli.summary import Summary


@click.command()
@click.option("-k", "n_clusters", type=int, required=True, help="The number of clusters.")
@click.option("-o", "--output", metavar="MODEL", required=True, help="Where to write the model.")
@click.option("--init", metavar="METHOD", help="A seeding method, random, or a .npy file of centres. [default: seed]")
@click.option(
    "--center", type=options.choice("mean", "median", "mode"), help="[default: the one that suits the metric]"
)
@click.option("--n-init", type=int, help="The number of runs. [default: 1]")
@click.option("--max-iter", type=int, help="The most steps in a run. [default: 300]")
@click.option("--tol", type=float, help="Stop when a step changes the cost by this share. [default: 0.0005]")
@click.option("--checkpoint", metavar="PATH", help="Save the state here after each read, and resume from it.")
@options.sample_size
@options.effort
@options.n_probe
@options.overwrite
@options.clustering
@options.reads_data
@options.runs_graphs
def fit(
    store: str,
    open_data: Callable[..., Any],
    cluster: AbstractContextManager[None],
    output: str,
    overwrite: bool,
    sample_weight: str | None,
    **settings: Any,
) -> None:
    """Cluster the rows of STORE, and save the model."""
    from daskseed.files.kinds import MODEL
    from daskseed.files.output import Output, real_path
    from daskseed.sources.location import local_paths

    file = Output(output, MODEL, overwrite, local_paths(store, sample_weight, settings["init"]))
    if settings["checkpoint"] and file.target == real_path(settings["checkpoint"]):
        raise click.UsageError("--checkpoint and --output name the same file; use two.")
    if (settings["init"] or "").lower().endswith(".npy"):
        settings["init"] = daskseed.read(settings["init"]).array.compute()
    with cluster, warnings.catch_warnings(record=True) as notes:
        summary = Summary()
        model = daskseed.KMeans(**options.given(settings))
        report = model._fit(open_data(), sample_weight)
        model.save(output, overwrite=overwrite)
        sizes = f"{model.cluster_sizes_.min():,} to {model.cluster_sizes_.max():,} rows"
        summary.show(
            report, {"steps": model.n_iter_, "cost": f"{model.inertia_:.6g}", "cluster sizes": sizes, "model": output}
        )
    for note in notes:
        click.echo(f"daskseed: {note.message}", err=True)


@click.command()
@click.option("-o", "--output", metavar="PATH", required=True, help="Where to write the labels: .zarr or .parquet.")
@options.n_probe
@options.overwrite
@options.reads_data
@click.argument("model")
@options.runs_graphs
def predict(
    store: str,
    model: str,
    open_data: Callable[..., Any],
    cluster: AbstractContextManager[None],
    output: str,
    overwrite: bool,
    progress: bool,
    n_probe: int | None,
) -> None:
    """Label each row of STORE with its nearest centre in MODEL."""
    from daskseed.files.kinds import LABELS
    from daskseed.files.output import Output
    from daskseed.sources.location import local_paths

    Output(output, LABELS, overwrite, local_paths(store, model))
    fitted = daskseed.KMeans.load(model).set_params(**options.given({"progress": progress, "n_probe": n_probe}))._model
    with cluster:
        summary = Summary()
        report = fitted.write_labels(open_data(fitted.open), output, overwrite)
        summary.show(report, {"labels": output})
