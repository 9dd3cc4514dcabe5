"""Labels as a table, beside each row's ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskseed.engine.job import Job
from daskseed.extras import require
from daskseed.files.kinds import LABEL_NAME, LABELS
from daskseed.files.output import Draft
from daskseed.kernels.centers import Centers
from daskseed.summaries.block import Block, Reduction
from daskseed.summaries.values import labels_in

pa = require("pyarrow", "tables")
parquet = require("pyarrow.parquet", "tables")


@dataclass
class _WriteParts(Reduction[None]):
    """A Parquet file for each block, named so that every reader takes them in row order."""

    draft: Draft
    centers: Centers
    has_ids: bool
    title = "writing labels"

    def summarize(self, block: Block) -> None:
        (rows,) = block.region
        columns = (
            dict(block.load_ids().columns)
            if self.has_ids and block.load_ids
            else {"row": np.arange(rows.start, rows.stop)}
        )
        columns[LABEL_NAME + "_" * (LABEL_NAME in columns)] = block.fill_out(labels_in(self.centers, block), -1)
        table = pa.table(
            columns, metadata={"format": LABELS.format, "version": str(LABELS.version), "columns": str(len(columns))}
        )
        with self.draft.writing():
            parquet.write_table(table, self.draft.path / f"part-{rows.start:020d}.parquet", write_page_checksum=True)

    def merge(self, summaries: Sequence[None]) -> None:
        return None


def write_parquet(job: Job, centers: Centers, draft: Draft) -> None:
    draft.path.mkdir()
    job.read(_WriteParts(draft, centers, bool(job.source.schema.id_names)))
