"""`daskseed info` and `daskseed convert`."""

from contextlib import AbstractContextManager
from typing import Any

import click

from daskseed.cli import options
from daskseed.cli.stores import Stores
from daskseed.cli.summary import Summary, spread


@click.command()
@options.reads_data
@options.reports
def info(stores: Stores, summary: Summary) -> None:
    """Print what would be clustered in STORE, and the block plan; or what a model or a sample holds.

    It reads metadata alone, except that a CSV file is read to count its rows.
    """
    from daskseed.api.fitting import Estimator
    from daskseed.files.archive import archive_format
    from daskseed.files.kinds import MODEL
    from daskseed.files.location import Location

    if len(stores.paths) == 1 and archive_format(Location(stores.paths[0])) == MODEL.format:
        _show_model(Estimator.load(stores.paths[0]), summary)
        return
    data = stores.open()
    if isinstance(data, list):
        raise click.UsageError("info takes one sample, or data without samples.")
    facts = {"features": data.shape[1], "columns": data.columns, "reads": data.source.opening_reads}
    if (sample := data.sample) is not None:
        facts |= {"rows": sample.n_rows, "sampled_rows": len(sample), "k": sample.k, "metric": sample.metric}
        summary.show(None, sample._facts(), format="sample", **facts)
    else:
        facts |= {"rows": data.shape[0], "id": data.source.schema.id_names, "blocks": data.source.plan.n_blocks}
        summary.show(None, data._facts(), format=data.source.kind, dtype=data.dtype, **facts)


def _show_model(model: Any, summary: Summary) -> None:
    from daskseed.sources.names import listing

    features = model._features
    sizes = model.cluster_sizes_
    lines = {
        "format": "daskseed model",
        "centres": f"{len(sizes):,}",
        "features": f"{features.width:,}" + (f" ({listing(features.columns)})" if features.columns else ""),
        "metric": model.metric,
        "scaling": "none" if features.scaling is None else "that of the fitted data",
        "rows": f"{sizes.sum():,}",
        "cluster sizes": spread(sizes) + ", held by prices" * bool(model.prices_.any()),
        "cost": f"{model.inertia_:.6g}",
        "read with": ", ".join(f"{name}={value!r}" for name, value in features.reading.items()) or "no options",
    }
    facts = {"rows": sizes.sum(), "skipped": model.n_skipped_, "reads": 0, "random_state": model.random_state}
    facts |= {"k": len(sizes), "features": features.width, "columns": features.columns, "metric": model.metric}
    summary.show(
        None, lines, format="model", cost=model.inertia_, cluster_sizes=sizes, read_with=features.reading, **facts
    )


@click.command()
@options.overwrite
@options.reads_data
@click.argument("output")
@options.runs_graphs
@options.reports
def convert(
    stores: Stores,
    output: str,
    cluster: AbstractContextManager[None],
    summary: Summary,
    overwrite: bool,
    progress: bool,
) -> None:
    """Write the features of STORE to OUTPUT, a well-chunked Zarr store with checksums."""
    from daskseed.api import conversion
    from daskseed.files.kinds import DATA
    from daskseed.files.output import Output

    file = Output(output, DATA, overwrite, stores.inputs())
    with cluster:
        data = stores.open()
        report = conversion.convert(data, output, overwrite, progress)
        lines = {"store": file.name}
        if data.source.schema.id_names or data.source.schema.grid:
            lines["note"] = "ids and coordinates stay in the source; fit on the copy, and predict on the source"
        summary.show(report, lines, output=file.name)
