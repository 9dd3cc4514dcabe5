"""`daskseed seed` and `daskseed sample`."""

from contextlib import AbstractContextManager
from typing import Any

import click

from daskseed.cli import options
from daskseed.cli.stores import Stores, protect
from daskseed.cli.summary import Summary
from daskseed.methods.table import DEFAULT_METHOD, METHODS

METHOD_NAMES = [name for name, method in METHODS.items() if method.is_public]


@click.command()
@click.option("-k", type=int, required=True, help="The number of centres.")
@click.option("-o", "--output", metavar="PATH", required=True, help="Where to write the centres: .npy or .csv.")
@click.option("--method", type=options.choice(*METHOD_NAMES), default=DEFAULT_METHOD, show_default=True)
@options.sample_size
@options.effort
@options.balance
@click.option("-m", type=int, help="The chain length, for the MC² methods. [default: 200]")
@click.option("--cache", metavar="PATH", help="A Zarr store of distances, for afkmc2_c.")
@options.overwrite
@options.clustering
@options.reads_data
@options.runs_graphs
@options.reports
def seed(
    stores: Stores,
    cluster: AbstractContextManager[None],
    summary: Summary,
    k: int,
    output: str,
    method: str,
    overwrite: bool,
    metric: str | None,
    **settings: Any,
) -> None:
    """Find k starting centres for the rows of STORE."""
    from daskseed.api.seeding import run_method
    from daskseed.files.centers import write_centers
    from daskseed.files.output import plain_output

    settings = options.given(settings)
    of_some_method = {name for each in METHODS.values() for name in each.options}
    for name in of_some_method.intersection(settings).difference(METHODS[method].options):
        flag = "-m" if name == "m" else f"--{name.replace('_', '-')}"
        raise click.UsageError(f"{flag} does not apply to --method {method}; leave it out.")
    file = plain_output(
        output, (".npy", ".csv"), overwrite, stores.inputs(settings.get("sample_weight"), settings.get("cache"))
    )
    with cluster:
        arguments = stores.open_with_metric(metric)
        protect(file, arguments["X"])
        seeds, features, report = run_method(method, {"k": k, **arguments, **settings})
        # With NaN for the features that no row has, the centres fit no other features.
        write_centers(file, features.whole(seeds.centers), features.columns, features.scaling)
        width = features.width
        lines = {"centres": f"{k:,} × {width:,} by {method}, in {file.name}"}
        if features.scaling is not None:
            lines["scaling"] = f"in {file.name}.scaling; keep the two files together"
        if arguments["metric"] != "euclidean":
            lines["to predict"] = "give --metric again, which plain centres do not hold"
        summary.show(report, lines, k=k, features=width, method=method, output=file.name)


@click.command()
@click.option("-k", type=int, required=True, help="The most centres that the sample is for.")
@click.option("-o", "--output", metavar="PATH", required=True, help="Where to write the sample.")
@options.sample_size
@options.overwrite
@options.clustering
@options.reads_data
@options.runs_graphs
@options.reports
def sample(
    stores: Stores,
    cluster: AbstractContextManager[None],
    summary: Summary,
    output: str,
    overwrite: bool,
    metric: str | None,
    **settings: Any,
) -> None:
    """Keep the one read of STORE, for other commands to take in its place. Earlier samples in STORE are merged."""
    from daskseed.api.sampled import is_sample, sample_output
    from daskseed.api.sampling import run_sample
    from daskseed.files.location import Location, input_names

    # A sample is loaded whole, so it may be replaced by its own merger.
    data_paths = [path for path in stores.paths if not is_sample(path)]
    file = sample_output(Location(output), overwrite, input_names(*data_paths, settings["sample_weight"]))
    with cluster:
        drawn, report = run_sample(**stores.open_with_metric(metric), **options.given(settings))
        drawn.save(output, overwrite=overwrite)
        lines = {"sample": f"{len(drawn):,} of {drawn.n_rows:,} rows, in {file.name}"}
        summary.show(report, lines, rows=drawn.n_rows, sampled_rows=len(drawn), k=drawn.k, output=file.name)
