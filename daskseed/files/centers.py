"""Centres as `.npy`, or as CSV for a spreadsheet."""

import csv
from collections.abc import Sequence

import numpy as np

from daskseed.files.archive import archive_format, read_archive, write_archive
from daskseed.files.kinds import SCALING
from daskseed.files.location import Location
from daskseed.files.output import Output
from daskseed.files.spreadsheet import as_text
from daskseed.kernels.metrics import Scaling

_SCALING_SUFFIX = ".scaling"


def _beside(location: Location) -> Location:
    return Location(location.url + _SCALING_SUFFIX, location.options if location.remote else None)


def read_scaling(location: Location, centers: np.ndarray) -> Scaling | None:
    """The scaling beside a file of centres, if it is that of these centres."""
    beside = _beside(location)
    if (location.remote and "?" in location.url) or archive_format(beside) != SCALING.format:
        return None
    content = read_archive(beside, SCALING)
    own = content["centers"]
    is_same = own.shape == centers.shape and np.allclose(own, centers, atol=0, equal_nan=True)
    return Scaling(content["offset"], content["scale"]) if is_same else None


def write_centers(output: Output, centers: np.ndarray, columns: Sequence[str] | None, scaling: Scaling | None) -> None:
    """Plain centres cannot say how their data was scaled, so a second file does."""
    beside = _beside(output.location)
    with output.drafting() as draft:
        if output.suffix == ".npy":
            np.save(draft.path, centers)
        else:
            with open(draft.path, "w", newline="", encoding="utf-8") as text:
                writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
                writer.writerow(map(as_text, columns or [f"x{j}" for j in range(centers.shape[1])]))
                writer.writerows(center.tolist() for center in centers)
        # Only now, since earlier centres still need their own if that writing has failed.
        if scaling is not None:
            write_archive(Output(beside, SCALING, overwrite=True), {"centers": centers, **vars(scaling)})
        output.commit(draft)
        if scaling is None and archive_format(beside) == SCALING.format:
            beside.fs.rm_file(beside.path)
