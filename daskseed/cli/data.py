"""`daskseed info` and `daskseed convert`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import click

from daskseed.cli import options
from daskseed.cli.summary import show, summary


@click.command()
@options.reads_data
def info(store: str, open_data: Callable[[], Any]) -> None:
    """Print what would be clustered in STORE, and the block plan.

    It reads metadata alone, except that a CSV file is read to count its rows.
    """
    from dask.utils import format_bytes

    from daskseed.sources.source import listing

    data = open_data()
    source, plan = data.source, data.source.plan
    axes = " × ".join(
        f"{name} {length:,}".strip()
        for name, length in zip(source.dims or [""] * len(plan.shape), plan.shape, strict=True)
    )
    block_size = format_bytes(int(plan.largest * source.row_bytes))
    lines = {
        "source": source.name,
        "format": source.kind,
        "rows": f"{plan.n_rows:,}" + (f" ({axes})" if len(plan.shape) > 1 else ""),
        "features": f"{source.width:,}" + (f" ({listing(source.columns)})" if source.columns else ""),
        "id": source.id_name and repr(source.id_name),
        "type": f"{source.stored_type}, measured as {source.dtype}",
        "non-zeros": None if source.nonzeros is None else f"{source.nonzeros:,.1f} a row",
        "size": f"{format_bytes(int(plan.n_rows * source.row_bytes))} as floats",
        "missing values": "their rows are skipped" if data.skip_missing else "are an error",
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
    open_data: Callable[[], Any],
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
    with cluster, summary() as lines:
        data = open_data()
        conversion.convert(data, output, overwrite, progress)
        lines["store"] = output
        if data.source.id_name or data.source.dims:
            lines["note"] = "ids and coordinates stay in the source; fit on the copy, and predict on the source"
