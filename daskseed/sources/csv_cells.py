"""What the first rows of a CSV file say: where the header is, and which columns hold numbers.

DuckDB's own guess would take a title that a spreadsheet has padded with separators for the header,
and would not keep an id such as 007 or NA as it is written.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskseed.errors import DataError
from daskseed.sources.columns import HEAD_ROWS, Column
from daskseed.sources.source import Options, check_not_empty, listing, same_name

MISSING = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "nan")

_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
_WHOLE = re.compile(r"[+-]?\d+")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_TRUTH = ("true", "false")


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in _TRUTH


def share_of_values(rows: Sequence[Sequence[str | None]]) -> float:
    """The share of numbers among the cells of the later rows."""
    cells = [cell.strip() for row in rows[len(rows) // 2 :] for cell in row if cell]
    return sum(map(_is_value, cells)) / max(len(cells), 1)


@dataclass(frozen=True)
class Heading:
    rows: int  # above the data, blank ones apart
    columns: list[Column]
    cells: dict[str, list[str]]  # the first values of each column, without the missing ones
    decimal_comma: bool

    def place(self, name: str) -> int:
        return [column.name for column in self.columns].index(name)

    def head(self, column: Column) -> np.ndarray:
        return np.array(self.cells[column.name][:HEAD_ROWS], np.float64)

    def as_number(self, name: str, cell: str) -> str:
        """SQL that gives a cell's text in the form that casts to a number."""
        if self.cells[name] and self.cells[name][0].lower() in _TRUTH:
            return f"try_cast(trim({cell}) AS BOOLEAN)"
        if any("," in text for text in self.cells[name]) and not self.decimal_comma:
            example = next(text for text in self.cells[name] if "," in text)
            raise DataError(
                f"in column {name!r}, the comma of {example!r} could mark decimals or thousands; "
                "save it with a decimal point."
            )
        # Beside decimal commas a point would mark thousands, so it must not cast.
        return f"translate({cell}, ',.', '.?')" if self.decimal_comma else cell


def _header_row(rows: Sequence[Sequence[str]], options: Options, name: str) -> int | None:
    """The first full row, if it holds names."""
    body = [
        [cell for cell in column if cell.lower() not in MISSING] for column in zip(*rows[len(rows) // 2 :], strict=True)
    ]
    numeric = [j for j, cells in enumerate(body) if 2 * sum(map(_is_value, cells)) > len(cells)]
    # pandas leaves the first name blank, for its index.
    needed = [j for j, cells in enumerate(body) if cells and j] or [0]
    at, *later = [i for i, row in enumerate(rows) if all(row[j] for j in needed)] or [0]
    if later and rows[at][-1] and not rows[later[0]][-1] and not any(map(_is_value, rows[later[0]])):
        at = later[0]  # the commas of a title made it wider than the header
    if len(body) == 1:  # a title is as wide as the header, so the header is the last row of words
        at = max(next((i for i, row in enumerate(rows) if _is_value(row[0])), 1) - 1, 0)
    row, asked = rows[at], [*(options.columns or ()), *filter(None, [options.id])]
    if not numeric or any(not _is_value(row[j]) and row[j].lower() not in MISSING for j in numeric):
        return at
    if any(not _is_value(rows[0][j]) and rows[0][j].lower() not in MISSING for j in numeric):
        return 0  # a header that leaves some names blank
    if any(same_name(cell, wanted) for cell in row for wanted in asked):
        return at
    named = [j for j in numeric if row[j]]
    if len(rows) > 1 and _numbers_are_names([row[j] for j in named], [body[j] for j in named], not row[0], name):
        return at
    return None


def _numbers_are_names(first: Sequence[str], columns: Sequence[Sequence[str]], indexed: bool, name: str) -> bool:
    """Names can be numbers too: pandas' 0, 1, 2, or years, or wavelengths. They run one way."""

    def numbers(cells: Sequence[str]) -> np.ndarray:
        return np.array([cell.replace(",", ".") for cell in cells if _NUMBER.fullmatch(cell)], np.float64)

    values = numbers(first)
    if len(values) < max(2, len(first)) or len(set(np.sign(np.diff(values)))) > 1 or values[0] == values[1]:
        return False
    whole = all(map(_WHOLE.fullmatch, first))
    counted = whole and values.tolist() == list(range(len(values)))
    unlike = whole and not any(all(map(_WHOLE.fullmatch, column)) for column in columns)
    if (counted and (unlike or indexed)) or ((counted or unlike) and len(values) > 3):
        return True
    apart = all(
        len(below) >= 10 and abs(value - np.median(below)) > 3 * np.ptp(below)
        for value, below in zip(values, map(numbers, columns), strict=True)
    )
    if counted or apart or (unlike and len(columns[0]) >= 10):
        raise DataError(
            f"the first line of {name}, {listing(first)}, could be a header or a row; "
            "if it is a header, name its columns with columns=, and if not, put a header above it."
        )
    return False


def find_heading(first_rows: Sequence[Sequence[str | None]], options: Options, name: str) -> Heading:
    rows = [[(cell or "").strip() for cell in row] for row in first_rows]
    check_not_empty(len(rows), len(rows) and 1)
    at = _header_row(rows, options, name)
    body = rows if at is None else rows[at + 1 :]
    check_not_empty(len(body), len(rows[0]))
    if at is not None and not rows[at][-1] and (extra := next((row for row in body if row[-1]), None)):
        header = listing(list(filter(None, rows[at])))
        raise DataError(
            f"{name} has more cells in the row {listing(extra)} than names in the header {header}; "
            "name every column, and quote any value that holds the separator."
        )
    columns, cells = [], {}
    for j, column in enumerate(zip(*body, strict=True)):
        title, filled = "" if at is None else rows[at][j], [cell for cell in column if cell.lower() not in MISSING]
        words = [cell for cell in filled if not _is_value(cell)]
        # A few words among numbers are mistakes, which the read reports with their rows.
        dtype = None if 2 * len(words) > len(filled) else np.dtype(int if all(map(_WHOLE.fullmatch, filled)) else float)
        unused = not title and ((at is not None and not j) or not any(column))
        columns.append(
            Column(title or f"column{j}", dtype, f"text such as {words[0]!r}" if words else "", is_index=unused)
        )
        cells[columns[-1].name] = filled
    numbers = [cell for column in columns if column.dtype is not None for cell in cells[column.name] if _is_value(cell)]
    decimal_comma = any("," in cell and not _GROUPED.fullmatch(cell) for cell in numbers)
    return Heading(0 if at is None else at + 1, columns, cells, decimal_comma)
