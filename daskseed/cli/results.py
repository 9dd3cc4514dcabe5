"""`daskseed predict` and `daskseed describe`."""

import shutil
from contextlib import AbstractContextManager
from typing import Any

import click

import daskseed
from daskseed.cli import options
from daskseed.cli.pictures import Picture
from daskseed.cli.stores import Stores, protect
from daskseed.cli.summary import Summary, spread


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    required=True,
    help="Where to write the labels: .parquet, .csv, .zarr, .nc or .tif.",
)
@click.option("--distances", is_flag=True, help="Write each row's distance to its centre too.")
@click.option("--n-nearest", type=int, help="Write so many centres for each row.")
@click.option("--grouped", is_flag=True, help="Sort the rows by cluster, and then by distance.")
@click.option("--partitioned", is_flag=True, help="Write a Parquet folder for each cluster.")
@click.option("--features", is_flag=True, help="Write the rows' features too.")
@options.overwrite
@options.reads_data
@options.takes_model
@options.runs_graphs
@options.reports
def predict(
    stores: Stores,
    model: options.ModelFile,
    cluster: AbstractContextManager[None],
    summary: Summary,
    output: str,
    progress: bool,
    **settings: Any,
) -> None:
    """Label each row of STORE with its nearest centre. MODEL is from `fit`, or the centres from `seed`."""
    from daskseed.files.kinds import LABELS
    from daskseed.files.output import Output

    if "*" not in output:  # making an output refuses a bad one before any work
        Output(output, LABELS, settings["overwrite"], stores.inputs(model.path))
    fitted = model.load(progress)._model
    with cluster:
        names, report = fitted.write_labels(stores.open(fitted, "LABEL"), output, **settings)
        summary.show(report, {"labels": ", ".join(names)}, output=names if len(names) > 1 else names[0])


@click.command()
@click.option("-o", "--output", metavar="PATH", help="Save the whole table as .csv or .parquet.")
@click.option("--n-examples", type=int, default=5, show_default=True, help="The nearest rows to name for each centre.")
@click.option("--plot", metavar="PATH", help="Save the profiles as .png, .svg or .pdf.")
@options.overwrite
@options.sample_weight
@options.reads_data
@options.takes_model
@options.runs_graphs
@options.reports
def describe(
    stores: Stores,
    model: options.ModelFile,
    cluster: AbstractContextManager[None],
    summary: Summary,
    output: str | None,
    n_examples: int,
    plot: str | None,
    overwrite: bool,
    sample_weight: str | None,
    progress: bool,
) -> None:
    """Print what each cluster of MODEL is like in the rows of STORE."""
    from daskseed.files.output import plain_output
    from daskseed.outputs.profiles import write_profiles

    inputs = stores.inputs(model.path, sample_weight)
    file = plain_output(output, (".csv", ".parquet"), overwrite, inputs) if output else None
    picture = Picture(plot, overwrite, inputs) if plot else None
    fitted = model.load(progress)._model
    with cluster:
        data = stores.open(fitted, "MEASURE")
        protect(file, data)
        table, report = fitted.describe(data, n_examples, sample_weight)
    summary.say(_in_terminal(table) + "\n")
    written = {}
    if file:
        write_profiles(file, table)
        written["output"] = file.name
    if picture:
        written["plot"] = picture.save(daskseed.plot.profiles(table))
    summary.show(
        report,
        {"cluster sizes": spread(table["size"])} | written,
        clusters=table.reset_index().to_dict("records"),
        **written,
    )


def _in_terminal(table: Any) -> str:
    """The first columns of the profiles, as many as the terminal has room for."""
    names = [name for name in ("size", "share", "area_km2", "radius") if name in table]
    names += [name for name in table if name.startswith("mean_")] + ["examples"]
    width = shutil.get_terminal_size().columns
    formats = {"share": "{:.1%}".format}
    shown = table[names[: width // 4]].reset_index()
    text = shown.to_string(index=False, formatters=formats, float_format="{:.4g}".format, line_width=width)
    first, *others = text.split("\n\n")
    return first.replace("\\\n", "\n", 1) + "\n-o saves all the columns." * bool(others)
