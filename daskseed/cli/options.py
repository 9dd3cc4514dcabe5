"""The options that commands share."""

import csv
import functools
import json
import logging
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from daskseed.cli.cluster import running_on
from daskseed.cli.stores import Stores
from daskseed.cli.summary import Summary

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


def _parse_names(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    try:
        return None if text is None else next(csv.reader([text], skipinitialspace=True))
    except csv.Error:
        raise click.BadParameter(
            "put commas between the names, and double quotes around any with a line end."
        ) from None


def _parse_dims(context: click.Context, option: click.Parameter, text: str | None) -> list[str | int] | None:
    names = _parse_names(context, option, text)
    return None if names is None else [int(name) if name.removeprefix("-").isdecimal() else name for name in names]


def _parse_feature_weight(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text.startswith("cos("):
        return text
    parts = [item.rpartition("=") for item in _parse_names(context, option, text) or ()]
    weights = [click.FLOAT(value, option, context) for _, _, value in parts]
    return dict(zip((name for name, _, _ in parts), weights, strict=True)) if "=" in text else weights


def _parse_no_data(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text.lower() in ("false", "none"):
        return text and False
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return text


def _parse_max_size(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return text and ("equal" if text.lower() == "equal" else click.FLOAT(text, option, context))


def _parse_header(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text.isdecimal():
        return text and int(text)
    return text.lower() != "none" and click.BOOL.convert(text, option, context)


def _parse_filters(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """Values stay text here; the column's type decides what they are."""
    # The group is atomic, or a mistake in a long list would try every way to share out the spaces.
    value = r"""(?>\s*(?:'([^']*)'|"([^"]*)"|([^'"=<>!,\[\]()]+?))\s*(?=,|$))"""
    filters: list[tuple[str, str, Any]] = []
    for text in texts:
        parts = re.fullmatch(r"\s*(.+?)\s*(==|!=|<=|>=|<|>|=| not in | in )\s*(.*?)\s*", text, re.DOTALL)
        name, operator, rest = parts.groups() if parts else ("", "", "")
        takes_several = "in" in operator
        rest = rest[1:-1] if takes_several and rest[:1] + rest[-1:] in ("[]", "()") else rest
        if not re.fullmatch(f"{value}(,{value})*" if takes_several else value, rest):
            raise click.BadParameter(
                f"{text!r} is not a condition, such as lang==en, 'year>=2020' or 'lang in en,de'; "
                "give each in an option of its own, and put quotes around a value with signs in it."
            )
        values = ["".join(forms) for forms in re.findall(f"{value}(?:,|$)", rest)]
        filters.append((name, operator.strip(), values if takes_several else values[0]))
    return filters or None


_READ_OPTIONS: dict[str, dict[str, Any]] = {
    "--component": {"help": "The array to use, in a group or file that holds several."},
    "--columns": {
        "callback": _parse_names,
        "help": "The features of a table or cube, with commas between them; quote a name as in CSV.",
    },
    "--id": {"callback": _parse_names, "help": "A table's columns that are written beside the labels."},
    "--weight": {"help": "The column or variable that holds each row's weight."},
    "--filters": {
        "multiple": True,
        "callback": _parse_filters,
        "metavar": "CONDITION",
        "help": "Keep only a table's rows that meet this, such as lang==en. It may be repeated.",
    },
    "--feature-dim": {"callback": _parse_dims, "help": "The names or numbers of the axes that hold the features."},
    "--feature-weight": {
        "callback": _parse_feature_weight,
        "metavar": "WEIGHTS",
        "help": "Each feature's share of the cost: 'cos(lat)', age=2,spend=0.5, or a number for each.",
    },
    "--nodata": {"callback": _parse_no_data, "metavar": "VALUE", "help": "The value that means no data, or false."},
    "--match": {"type": choice("name", "position"), "help": "How a model finds its features. [default: name]"},
    "--header": {"callback": _parse_header, "help": "For CSV: true, false, or the header's line, from 0."},
    "--sep": {"help": "For CSV: the separator."},
    "--decimal": {"help": "For CSV: the decimal mark."},
    "--encoding": {"help": "For CSV: the encoding. [default: UTF-8]"},
    "--missing": {
        "type": choice("raise", "skip", "impute"),
        "help": "Rows with missing values. [default: skip in cubes, else raise]",
    },
    "--absent-chunks": {
        "type": choice("raise", "fill", "skip"),
        "help": "Zarr or HDF5 chunks that were never written. [default: raise]",
    },
    "--standardize": {"is_flag": True, "help": "Scale each feature to variance 1, for one more read."},
    "--storage-options": {
        "callback": _parse_json,
        "envvar": "DASKSEED_STORAGE_OPTIONS",
        "show_envvar": True,
        "metavar": "JSON",
        "help": "For fsspec, for every URL.",
    },
}


def reads_data(command: Command) -> Command:
    """Add STORE and the options of `read`. The command gets `stores`."""

    @functools.wraps(command)
    def run(store: tuple[str, ...], storage_options: Any, **options: Any) -> None:
        from daskseed.files.location import DEFAULT_STORAGE

        names = [flag[2:].replace("-", "_") for flag in _READ_OPTIONS if flag != "--storage-options"]
        chosen = given({name: options.pop(name) for name in names})
        # They are for every URL of the command, outputs too.
        token = DEFAULT_STORAGE.set(storage_options)
        try:
            command(stores=Stores(store, chosen), **options)
        finally:
            DEFAULT_STORAGE.reset(token)

    flags = (click.option(flag, **settings) for flag, settings in _READ_OPTIONS.items())
    return together(click.argument("store", nargs=-1, required=True), *flags)(run)


@dataclass(frozen=True)
class ModelFile:
    path: str
    metric: str | None
    n_probe: int | None
    memory_budget: str | None

    def load(self, progress: bool, default_metric: str = "euclidean") -> Any:
        """A saved model, or one of plain centres."""
        from daskseed.api.fitting import Estimator
        from daskseed.files.archive import archive_format
        from daskseed.files.location import Location

        if self.path.lower().endswith((".npy", ".csv")) and not archive_format(Location(self.path)):
            model = Estimator.from_centers(self.path, self.metric or default_metric)
        else:
            model = Estimator.load(self.path)
        if self.metric not in (None, model.metric):
            raise click.UsageError(f"the model has the metric {model.metric}; leave out --metric.")
        vars(model).update(given({"progress": progress, "n_probe": self.n_probe, "memory_budget": self.memory_budget}))
        return model


def takes_model(command: Command) -> Command:
    """Add MODEL and its options. The command gets `model`."""

    @functools.wraps(command)
    def run(model: str, metric: str | None, n_probe: int | None, memory_budget: str | None, **options: Any) -> None:
        command(model=ModelFile(model, metric, n_probe, memory_budget), **options)

    metric = click.option("--metric", type=METRICS, help="For plain centres, which do not say. [default: euclidean]")
    return together(click.argument("model"), metric, n_probe, memory_budget)(run)


def reports(command: Command) -> Command:
    """Add the options that say what is printed. The command gets `summary`."""

    @functools.wraps(command)
    def run(is_json: bool, verbose: bool, **options: Any) -> None:
        if verbose:
            logging.getLogger("daskseed").setLevel(logging.DEBUG)
        command(summary=Summary(is_json), **options)

    return together(
        click.option("--json", "is_json", is_flag=True, help="Print one JSON object, also for an error."),
        click.option("-v", "--verbose", is_flag=True, help="Log each step on standard error."),
    )(run)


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

effort = click.option(
    "--effort", type=float, help="0 is the fastest sensible answer; more keeps improving. [default: 1]"
)
balance = click.option("--balance", type=float, help="From 0, the least cost, to 1, even cluster sizes. [default: 0]")
max_size = click.option(
    "--max-size", metavar="N", callback=_parse_max_size, help="The most rows in a cluster, or equal. [default: any]"
)
n_probe = click.option("--n-probe", type=int, help="Search only so many groups of centres. [default: all]")
sample_size = click.option(
    "--sample-size", type=int, help="The rows that `seed` samples. [default: 300 for each centre]"
)

sample_weight = click.option(
    "--sample-weight", metavar="PATH", help="A weight for each row, in a 1-D Zarr array or .npy file."
)
METRICS = choice("euclidean", "manhattan", "chebyshev", "cosine")
memory_budget = click.option(
    "--memory-budget", metavar="SIZE", help="What the driver, and one merge, may hold. [default: 1GB, or a model's own]"
)

clustering = together(
    click.option("--metric", type=METRICS, help="[default: euclidean, or a sample's own]"),
    click.option("--random-state", "--seed", type=click.IntRange(min=0), help="The random seed. [default: a new one]"),
    sample_weight,
    memory_budget,
)
