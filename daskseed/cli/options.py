"""The options that commands share."""

import csv
import functools
import json
import sys
from collections.abc import Callable
from typing import Any

import click

import daskseed
from daskseed.cli.cluster import running_on

Command = Callable[..., None]


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """The options that were given; the library has the defaults."""
    return {name: value for name, value in settings.items() if value is not None}


def _parse_json(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        value = None if text is None else json.loads(text)
    except ValueError:
        value = ()
    if not isinstance(value, dict | None):
        # The text holds keys, so it is not repeated.
        raise click.BadParameter("it must be a JSON object, such as '{\"anon\": true}'.")
    return value


_READ_OPTIONS = {
    "--component": {"help": "The array to use, in a group or file that holds several."},
    "--columns": {"help": "The features of a table or cube, with commas between them; quote a name as in CSV."},
    "--id": {"help": "A table's column that is no feature, and is written beside the labels."},
    "--feature-dim": {"help": "The name or number of the axis that holds the features."},
    "--missing": {
        "type": choice("raise", "skip"),
        "help": "Rows with missing values. [default: skip in cubes, else raise]",
    },
    "--absent-chunks": {
        "type": choice("raise", "fill", "skip"),
        "default": "raise",
        "help": "Zarr chunks that are not in the store.",
    },
    "--standardize": {"is_flag": True, "help": "Scale each feature to variance 1, for one more read."},
    "--storage-options": {
        "callback": _parse_json,
        "envvar": "DASKSEED_STORAGE_OPTIONS",
        "show_envvar": True,
        "metavar": "JSON",
        "help": "For fsspec.",
    },
}


def reads_data(command: Command) -> Command:
    """Add STORE and the options of `read`. The command gets `open_data`, so that it can check its outputs first."""

    @functools.wraps(command)
    def run(store: str, **options: Any) -> None:
        names = [flag[2:].replace("-", "_") for flag in _READ_OPTIONS]
        chosen = {name: options.pop(name) for name in names}
        if chosen["columns"] is not None:
            chosen["columns"] = next(csv.reader([chosen["columns"]], skipinitialspace=True))
        if (chosen["feature_dim"] or "").removeprefix("-").isdecimal():
            chosen["feature_dim"] = int(chosen["feature_dim"])
        if "://" not in store:
            chosen["storage_options"] = None  # it may be set in the environment, for other stores
        command(store=store, open_data=lambda: daskseed.read(store, **chosen), **options)

    flags = (click.option(flag, **settings) for flag, settings in _READ_OPTIONS.items())  # type: ignore[arg-type]
    return together(click.argument("store"), *flags)(run)


def runs_graphs(command: Command) -> Command:
    """Add the options that say where work runs. The command gets `cluster`, a context to do it in."""

    @functools.wraps(command)
    def run(
        scheduler: str | None, workers: int | None, memory_limit: str | None, progress: bool | None, **options: Any
    ) -> None:
        shown = sys.stderr.isatty() if progress is None else progress
        command(cluster=running_on(scheduler, workers, memory_limit), progress=shown, **options)

    return together(
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster. [default: threads]"),
        click.option("--workers", type=click.IntRange(min=1), help="Run on this many local processes."),
        click.option("--memory-limit", metavar="SIZE", help="For each of --workers, such as 1GB."),
        click.option("--progress/--no-progress", default=None, help="Show progress bars. [default: in a terminal]"),
    )(run)


overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")

sample_size = click.option(
    "--sample-size", type=int, help="The rows that `seed` samples. [default: 300 for each centre]"
)

clustering = together(
    click.option(
        "--metric", type=choice("euclidean", "manhattan", "chebyshev", "cosine"), default="euclidean", show_default=True
    ),
    click.option("--random-state", "--seed", type=click.IntRange(min=0), help="The random seed. [default: a new one]"),
    click.option("--sample-weight", metavar="PATH", help="A weight for each row, in a 1-D Zarr array or .npy file."),
    click.option("--memory-budget", metavar="SIZE", help="What the driver, and one merge, may hold. [default: 1GB]"),
)
