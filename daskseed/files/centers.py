"""Centres as `.npy`, or as CSV for a spreadsheet."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from daskseed.errors import ArgumentError
from daskseed.files.atomic import check_output, staged


def check_centers_output(path: str, overwrite: bool, source: str) -> None:
    check_output(path, overwrite, source)
    if Path(path).suffix.lower() not in (".npy", ".csv"):
        raise ArgumentError(f"cannot tell a format from the output's name, {path}; end it in .npy or .csv.")


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_centers(path: str, centers: np.ndarray, columns: Sequence[str] | None, overwrite: bool) -> None:
    with staged(path, overwrite) as draft:
        if Path(path).suffix.lower() == ".npy":
            with open(draft, "wb") as binary:
                np.save(binary, centers)
            return
        with open(draft, "w", newline="", encoding="utf-8") as text:
            writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(map(_as_text, columns or [f"x{j}" for j in range(centers.shape[1])]))
            writer.writerows(center.tolist() for center in centers)
