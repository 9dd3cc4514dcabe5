"""Centres as `.npy`, or as CSV for a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence

import numpy as np

from daskseed.errors import ArgumentError
from daskseed.files.kinds import PLAIN
from daskseed.files.output import Output
from daskseed.files.spreadsheet import as_text


def centers_output(path: str, overwrite: bool, inputs: Iterable[str]) -> Output:
    output = Output(path, PLAIN, overwrite, inputs)
    if output.suffix not in (".npy", ".csv"):
        raise ArgumentError(f"cannot tell a format from the output's name, {path}; end it in .npy or .csv.")
    return output


def write_centers(output: Output, centers: np.ndarray, columns: Sequence[str] | None) -> None:
    with output.drafting() as draft:
        if output.suffix == ".npy":
            np.save(draft.path, centers)
        else:
            with open(draft.path, "w", newline="", encoding="utf-8") as text:
                writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
                writer.writerow(map(as_text, columns or [f"x{j}" for j in range(centers.shape[1])]))
                writer.writerows(center.tolist() for center in centers)
        output.commit(draft)
