"""Labels as a file, in the shape of the user's data."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from daskseed.api.results import LABEL_NAME, Centers
from daskseed.engine.scan import Scan
from daskseed.engine.writing import ChunkWriter, WriteRows, create_array
from daskseed.errors import ArgumentError
from daskseed.extras import require
from daskseed.files.kinds import LABELS
from daskseed.files.output import Draft, Output
from daskseed.sources.source import Source
from daskseed.summaries.block import Block, Read


def write_labels(scan: Scan, centers: Centers, path: str | os.PathLike[str], overwrite: bool) -> None:
    source, suffix = scan.source, Path(path).suffix.lower()
    if suffix not in ("", ".zarr", ".parquet"):
        raise ArgumentError(f"labels are written as Zarr or Parquet, not {suffix}; end the name in .zarr or .parquet.")
    as_table = suffix == ".parquet" or (source.is_table and suffix != ".zarr")
    if as_table and len(source.plan.shape) > 1:
        raise ArgumentError("a cube's labels are a map, not a table; end the output's name in .zarr.")
    if source.id_name is not None and not as_table:
        raise ArgumentError(f"a Zarr array has no place for id={source.id_name!r}; end the output's name in .parquet.")
    output = Output(path, LABELS, overwrite, source.inputs)
    with output.drafting() as draft:
        (_write_table if as_table else _write_array)(scan, centers, draft)
        output.commit(draft)


def _write_array(scan: Scan, centers: Centers, draft: Draft) -> None:
    source, plan = scan.source, scan.source.plan
    attributes: dict[str, Any] = {"format": LABELS.format, "version": LABELS.version, "n_clusters": len(centers.points)}
    folder, names = draft.path, None
    if source.coordinates is not None:
        folder, names = draft.path / LABEL_NAME, source.dims
        attributes |= _write_coordinates(source, draft.path)
    array = create_array(
        folder, plan.shape, plan.regular_chunks, np.int32, fill_value=-1, attributes=attributes, dimension_names=names
    )
    scan.read(WriteRows(ChunkWriter(array, draft), centers.labels, -1, "writing labels"))
    if source.coordinates is not None:
        with warnings.catch_warnings():
            # xarray warns of a store without consolidated metadata, and Zarr of one with it.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(str(draft.path))


def _write_coordinates(source: Source, draft: Path) -> dict[str, str]:
    """Write a cube's coordinates, and return the attributes that tie the labels to them."""
    cube = source.coordinates.to_dataset().drop_encoding()
    stacked = [dim for dim in source.dims if dim in cube.xindexes and cube.xindexes.is_multi(dim)]
    cube = cube.reset_index(stacked).reset_coords()
    cube.to_zarr(draft, mode="w-", zarr_format=3, consolidated=False, write_empty_chunks=True)
    links = {"coordinates": " ".join(map(str, cube.data_vars))} if cube.data_vars else {}
    projections = [str(name) for name, values in cube.items() if {"crs_wkt", "grid_mapping_name"} & set(values.attrs)]
    return links | ({"grid_mapping": projections[0]} if projections else {})


@dataclass
class _WriteParts(Read[None]):
    """A Parquet file for each block, named so that every reader takes them in row order."""

    draft: Draft
    centers: Centers
    id_name: str | None
    title = "writing labels"

    def summarize(self, block: Block) -> None:
        arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
        (rows,), name = block.region, self.id_name or "row"
        columns = {
            name: np.arange(rows.start, rows.stop) if self.id_name is None else block.ids,
            LABEL_NAME + "_" * (name == LABEL_NAME): block.fill_out(self.centers.labels(block), -1),
        }
        table = arrow.table(columns, metadata={"format": LABELS.format, "version": str(LABELS.version)})
        with self.draft.writing():
            parquet.write_table(table, self.draft.path / f"part-{rows.start:020d}.parquet", write_page_checksum=True)

    def merge(self, summaries: Sequence[None]) -> None:
        return None


def _write_table(scan: Scan, centers: Centers, draft: Draft) -> None:
    require("pyarrow", "tables")
    draft.path.mkdir()
    source = scan.source
    scan.source = replace(source, load=source.load_with_ids or source.load)
    scan.read(_WriteParts(draft, centers, source.id_name))
