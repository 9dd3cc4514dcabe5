"""`daskseed info` and `daskseed convert`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import click

from daskseed.cli import options
from daskseed.cli.summary import Summary, show


@click.command()
@options.reads_data
def info(store: str, open_data: Callable[..., Any]) -> None:
    """Print what would be clustered in STORE, and the block plan.

    It reads metadata alone, except that a CSV file is read to count its rows.
    """
    from dask.utils import format_bytes

    from daskseed.sources.names import listing

    data = open_data()
    source = data.source
    plan = data.source.plan
    dims = source.schema.grid and source.schema.grid.dims
    axes = " × ".join(
        f"{name} {length:,}".strip() for name, length in zip(dims or [""] * len(plan.shape), plan.shape, strict=True)
    )
    block_size = format_bytes(int(plan.largest * source.row_bytes))
    lines = {
        "source": source.origin.name,
        "format": source.kind,
        "rows": f"{plan.n_rows:,}" + (f" ({axes})" if len(plan.shape) > 1 else ""),
        "features": f"{source.width:,}" + (f" ({listing(data.columns)})" if data.columns else ""),
        "id": listing(source.schema.id_names),
        "type": f"{source.stored_type}, measured as {source.dtype}",
        "non-zeros": None if source.nonzeros is None else f"{source.nonzeros:,.1f} a row",
        "size": f"{format_bytes(int(plan.n_rows * source.row_bytes))} as floats",
        "missing values": "their rows are skipped" if source.skips_missing else "are an error",
        "scaling": "standardised" if data.standardize else None,
        "blocks": f"{plan.n_blocks:,} of up to {plan.largest:,} rows ({block_size})",
    }
    show({name: value for name, value in lines.items() if value})


@click.command()
@options.overwrite
@options.reads_data
@click.argument("output")
@options.runs_graphs
def convert(
    store: str,
    output: str,
    open_data: Callable[..., Any],
    cluster: AbstractContextManager[None],
    overwrite: bool,
    progress: bool,
) -> None:
    """Write the features of STORE to OUTPUT, a well-chunked Zarr store with checksums."""
    from daskseed.api import conversion
    from daskseed.files.kinds import DATA
    from daskseed.files.output import Output
    from daskseed.sources.location import local_paths

    Output(output, DATA, overwrite, local_paths(store))
    with cluster:
        summary = Summary()
        data = open_data()
        report = conversion.convert(data, output, overwrite, progress)
        lines: dict[str, object] = {"store": output}
        if data.source.schema.id_names or data.source.schema.grid:
            lines["note"] = "ids and coordinates stay in the source; fit on the copy, and predict on the source"
        summary.show(report, lines)
