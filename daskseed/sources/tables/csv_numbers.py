"""The cells of a CSV file as numbers, or an error that names the one that is not."""

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np

from daskseed.errors import DataError
from daskseed.files.location import File
from daskseed.sources.tables.arrow import compute, pa
from daskseed.sources.tables.csv_cells import open_quote
from daskseed.sources.tables.csv_layout import (
    GROUPED,
    MISSING,
    THOUSANDS,
    CsvLayout,
    is_number,
)

_LONGEST_MARK = 3
_WITH_POINT = r"^\s*[+-]?(\d+\.\d*|\.\d+)([eE][+-]?\d+)?\s*$"
_WORDS = {**dict.fromkeys(MISSING, "nan"), "true": "1", "false": "0"}


def _as_numbers(texts: Any, decimal: str) -> Any:
    """Raises `ArrowInvalid` for a cell that is neither a number nor a word for a missing one."""
    if decimal != ".":
        # Beside another decimal mark, a point would mark thousands; so it must not cast.
        texts = compute.replace_substring(compute.replace_substring(texts, ".", "?"), decimal, ".")
    try:
        return texts.cast(pa.float64())
    except pa.ArrowInvalid:
        texts = compute.utf8_lower(compute.utf8_trim(compute.utf8_trim_whitespace(texts), '"'))
        meanings = pa.array(_WORDS.values()).take(compute.index_in(texts, pa.array(_WORDS.keys())))
        return compute.coalesce(meanings, texts).cast(pa.float64())


def _are_numbers(texts: Any, layout: CsvLayout) -> bool:
    try:
        _as_numbers(texts, layout.decimal)
    except pa.ArrowInvalid:
        return False
    return True


def with_gaps(cells: Any, places: Sequence[int], mark: str | None) -> Any:
    for j in places if mark is not None else ():
        is_gap = compute.equal(compute.utf8_trim_whitespace(cells.column(j)), mark)
        cells = cells.set_column(j, str(j), compute.if_else(is_gap, "nan", cells.column(j)))
    return cells


def column_numbers(cells: Any, places: Sequence[int], layout: CsvLayout, file: File, rows: np.ndarray) -> np.ndarray:
    """Some columns as rows × columns of float64. They are cast as one, since there may be thousands."""
    try:
        numbers = _as_numbers(pa.chunked_array([cells.column(j) for j in places]), layout.decimal)
    except pa.ArrowInvalid:
        raise _not_a_number(cells, places, layout, file, rows) from None
    return np.asarray(numbers.to_numpy()).reshape(len(places), -1).T


def _not_a_number(cells: Any, places: Sequence[int], layout: CsvLayout, file: File, rows: np.ndarray) -> DataError:
    j = next(j for j in places if not _are_numbers(cells.column(j), layout))
    texts = cells.column(j)
    row = bisect.bisect_left(range(len(texts)), True, key=lambda last: not _are_numbers(texts[: last + 1], layout))
    word = texts[row].as_py()
    if "\n" in word:
        return open_quote(file, f" in row {rows[row]}")
    remedy = "correct it" + (", or give the header's line as header=" if not rows[row] else "")
    if THOUSANDS.fullmatch(word.strip()):
        remedy = "save the file without thousands separators"
    elif is_number(word.strip()):
        remedy += ", or give the decimal mark as decimal="
    elif len(word) <= _LONGEST_MARK:
        remedy += f', or pass nodata="{word.strip()}" if it marks a gap'
    return DataError(
        f"row {rows[row]}, column {layout.names[j]!r} of {file.name} holds {word!r}, which is not a number; {remedy}."
    )


def shows_decimals(cells: Any, places: Sequence[int], layout: CsvLayout) -> bool:
    """For a file whose first lines had no point: whether these rows have one that cannot be for thousands."""
    unclear = None
    for j in places:
        # A file of whole numbers is searched to its end, so the pattern sees only the cells with a point.
        texts = cells.column(j).filter(compute.match_substring(cells.column(j), "."))
        numbers = compute.utf8_trim_whitespace(texts.filter(compute.match_substring_regex(texts, _WITH_POINT)))
        if not len(numbers):
            continue
        if not compute.all(compute.match_substring_regex(numbers, f"^{GROUPED.pattern}$")).as_py():
            return True
        unclear = unclear or layout.unclear(j, numbers[0].as_py())
    if unclear:
        raise unclear
    return False
