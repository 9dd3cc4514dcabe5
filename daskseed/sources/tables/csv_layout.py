"""What the first lines of a CSV file say: its separator, its decimal mark, and where its header is.

Arrow's parser must be told all three. Each guess here has an option of `read` that replaces it.
"""

import csv
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskseed.errors import DataError
from daskseed.sources.names import listing, positions
from daskseed.sources.options import Options
from daskseed.sources.tables.columns import HEAD_ROWS, Column

logger = logging.getLogger("daskseed")

MISSING = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "nan")
WHITESPACE = r"\s+"
THOUSANDS = re.compile(r"[+-]?\d{1,3}(([,.'\s]\d{3}){2,}([.,]\d+)?|[,.'\s]\d{3}[.,]\d+|['\s]\d{3})")

_SEPARATORS = ",\t;|"
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)|true|false", re.IGNORECASE)
_VECTOR = re.compile(r"\[\s*[-+.\dn][-+.,\w\s]*\]")
_WHOLE = re.compile(r"[+-]?\d+")
_CODE = re.compile(r"[A-Za-z]+-?\d+|\d+[A-Za-z]+|\d{19,}")
_NAME = re.compile(r"[^\W\d][\w ()\[\]/%€$°-]*")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# A line of more numbers than this, in even steps, is no accident.
_MOST_BY_CHANCE = 3


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def words_of(line: str) -> list[str]:
    """Only spaces and tabs part words. A vocabulary may hold the other kinds of white space."""
    return line.split() if line.isascii() else list(filter(None, re.split(r"[ \t\r\n]+", line)))


def _is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING


class _Row(NamedTuple):
    cells: list[str]
    lines_above: int
    lines_through: int
    number: int  # as pandas counts lines for `header`: all but the empty ones


@dataclass(frozen=True)
class CsvLayout:
    name: str
    sep: str
    decimal: str
    lines_above: int  # the first row of data
    longest_line: int
    columns: list[Column]
    unnamed: list[int]  # the columns beyond the header's last name, which must be empty
    cells: list[list[str]]  # the first values of each column, without the missing ones
    unclear_mark: str | None  # a comma or a point that could mark decimals or thousands
    has_space_before_quotes: bool

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def head(self, column: Column) -> np.ndarray:
        return _as_floats(self.cells[self.names.index(column.name)][:HEAD_ROWS])

    def holds_codes(self, place: int) -> bool:
        """Whether a column holds more than numbers can tell: A7, too many digits, or 011 beside 11."""
        if any(map(_CODE.fullmatch, self.cells[place])):
            return True
        digits = [cell for cell in self.cells[place] if cell.isdecimal()]
        shortest = min(map(len, digits), default=0)
        return any(cell.startswith("0") and len(cell) > shortest for cell in digits)

    def check_decimal(self, names: Sequence[str]) -> None:
        if (mark := self.unclear_mark) is None:
            return
        for j in positions(names, self.names):
            if j is not None and (marked := [cell for cell in self.cells[j] if mark in cell and is_number(cell)]):
                raise self.unclear(j, marked[0])

    def unclear(self, place: int, cell: str) -> DataError:
        mark = self.unclear_mark
        return DataError(
            f"in column {self.names[place]!r} of {self.name}, the {mark!r} of {cell!r} could mark decimals or "
            f'thousands; pass decimal="{mark}" for the one, or save it without thousands separators.'
        )

    def extra_cells(self, name: str, row: Sequence[str | None]) -> DataError:
        header = listing(self.names[: self.unnamed[0]])
        return DataError(
            f"{name} has more cells in the row {listing([cell for cell in row if cell is not None])} than names in the "
            f"header {header}; name every column, quote any value that holds the separator, or give that as sep=."
        )


def _split(lines: Sequence[str], sep: str) -> list[_Row]:
    """The rows that are not blank."""
    if sep == WHITESPACE:
        # numpy.savetxt puts a # before each line of its header.
        marked = next((i for i, line in enumerate(lines) if line.strip() and line[0] != "#"), len(lines))
        filled = [(i, cells) for i, line in enumerate(lines) if (cells := words_of(line[i < marked :]))]
        return [_Row(cells, i, i + 1, number) for number, (i, cells) in enumerate(filled)]
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")
    rows = []
    above = 0
    number = 0
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            rows.append(_Row(stripped, above, reader.line_num, number))
        if any(stripped) or len(cells) > 1:
            number += 1
        above = reader.line_num
    return rows


def _separator(lines: Sequence[str], decimal: str | None) -> str:
    """Of the separators that most rows have, the one that leaves the most text as numbers."""

    def later_rows(sep: str) -> list[list[str]]:
        rows = _split(lines, sep)
        return [row.cells for row in rows[len(rows) // 2 :]]

    def score(sep: str) -> int:
        rows = later_rows(sep)
        splits_most = 2 * sum(len(cells) > 1 for cells in rows) > len(rows)
        return sum(len(cell) for cells in rows for cell in cells if is_number(cell)) if splits_most else -1

    text = "".join(lines)
    # A quoted decimal comma can stand between commas.
    candidates = [sep for sep in _SEPARATORS if sep in text and (sep != decimal or '"' in text)]
    best = max(candidates, key=score, default=";" if decimal == "," else ",") if len(candidates) != 1 else candidates[0]
    if len(_VECTOR.findall(text)) > 1 and any(_VECTOR.fullmatch(cell) for cells in later_rows(best) for cell in cells):
        return best
    # A word of a vocabulary may hold a comma, where most lines hold none.
    if any(len(cells) > 1 for cells in later_rows(best)) and (score(best) >= 0 or score(WHITESPACE) <= 0):
        return best
    return WHITESPACE if score(WHITESPACE) > 0 else best if best in lines[-1] or decimal == "," else ","


def _filled_width(cells: Sequence[str]) -> int:
    return max((j + 1 for j, cell in enumerate(cells) if cell), default=0)


def _find_header(rows: Sequence[_Row], options: Options, name: str) -> tuple[int | None, int]:
    """The header's place among the rows, if there is one, and the place of the first row of data."""
    later = [row.cells for row in rows[len(rows) // 2 :]]
    width = max(map(_filled_width, later))
    body = [[cells[j] for cells in later if j < len(cells) and cells[j].lower() not in MISSING] for j in range(width)]
    numeric = [j for j, cells in enumerate(body) if 2 * sum(map(is_number, cells)) > len(cells)]
    grid = [row.cells + [""] * (width - len(row.cells)) for row in rows]
    has_number = [any(is_number(cells[j]) for j in numeric) for cells in grid]

    # A title is narrower than the table. pandas leaves the first name blank, for its index.
    needed = [j for j, cells in enumerate(body) if 2 * len(cells) > len(later) and j] or [0]
    full = [i for i, cells in enumerate(grid) if all(cells[j] for j in needed)] or [0]
    at = full.pop(0)
    # A title that is as wide shows by the names below it, and by a blank line, more commas or a #.
    while full and numeric and not has_number[at] and not has_number[full[0]] and _is_title(rows[at], rows[full[0]]):
        at = full.pop(0)
    first_numbers = has_number.index(True) if any(has_number) else len(rows)
    if options.header is True:
        # The header may be above the first full line, with some names blank.
        above = [i for i in range(first_numbers) if len(rows[i].cells) >= width < 2 * sum(map(bool, grid[i]))]
        if above and has_number[at]:
            if _runs_one_way(_as_floats([grid[at][j] for j in numeric])):
                raise DataError(
                    f"the header of {name} could be {listing(rows[above[-1]].cells)} or {listing(rows[at].cells)}; "
                    f"say which with header={rows[above[-1]].number} or header={rows[at].number}."
                )
            at = above[-1]
        return at, at + 1

    is_named = _holds_asked_names(grid[at], options)
    if not has_number[at] and (not numeric or any(_is_word(grid[at][j]) for j in numeric)):
        return at, at + 1
    worded = [i for i in range(first_numbers) if any(_is_word(grid[i][j]) for j in numeric)]
    if worded and not (at == first_numbers and is_named):  # a header that leaves some names blank, or else a title
        last = worded[-1]
        is_title = len(rows[last].cells) < width and rows[last + 1].lines_above > rows[last].lines_through
        if not is_title:
            return last, last + 1
    if is_named or (at <= first_numbers and _numbers_are_names(grid[at], numeric, body, len(rows) - at, name)):
        return at, at + 1
    return None, worded[-1] + 1 if worded else 0


def _holds_asked_names(cells: Sequence[str], options: Options) -> bool:
    # Whole numbers that could be the columns' positions say nothing of their names.
    named = () if options.picks and max(options.picks) < len(cells) else options.columns or ()
    asked = [*named, *(options.id or ()), *(options.model_names or ())]
    return any(place is not None for place in positions(asked, cells))


def _quotes_only_its_names(lines: Sequence[str], rows: Sequence[_Row]) -> bool:
    """Writers that quote text, and not numbers, mark a header even if its names are numbers."""
    first, *later = rows
    is_quoted = lines[first.lines_above].count('"') == 2 * len(first.cells) and "," not in "".join(first.cells)
    are_numbers = all(len(row.cells) == len(first.cells) and not any(map(_is_word, row.cells)) for row in later)
    return is_quoted and bool(later) and are_numbers and '"' not in "".join(lines[first.lines_through :])


def _is_word2vec(rows: Sequence[_Row], sep: str) -> bool:
    """Its first line gives the number of words and their width."""
    first = rows[0].cells
    is_pair = sep in (WHITESPACE, " ") and len(first) == 2 < len(rows[-1].cells) and all(map(str.isdecimal, first))
    return is_pair and int(first[1]) == _filled_width(rows[-1].cells) - 1


def _is_title(row: _Row, below: _Row) -> bool:
    is_apart = below.lines_above > row.lines_through
    is_wider = _filled_width(row.cells) > _filled_width(below.cells)
    # With one column a title is as wide as the header, so what counts is whether a name follows, or a bad value.
    name_follows = len(row.cells) == 1 and bool(_NAME.fullmatch(below.cells[0]))
    return (
        is_apart
        or is_wider
        or name_follows
        or (row.cells[0].startswith("#") and row.cells[0] != "#" and len(row.cells) == 1)
    )


def _as_floats(cells: Sequence[str]) -> np.ndarray:
    return np.array([cell.replace(",", ".") for cell in cells if is_number(cell) and cell[-1].isdigit()], np.float64)


def _runs_one_way(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _numbers_are_names(
    row: Sequence[str], numeric: Sequence[int], body: Sequence[Sequence[str]], n_rows: int, name: str
) -> bool:
    """Names can be numbers: pandas' 0, 1, 2, or years, or wavelengths. They run one way, unlike the rows below."""
    named = [j for j in numeric if is_number(row[j])]
    values = _as_floats([row[j] for j in named])
    steps = np.diff(values)
    has_name = any(_is_word(row[j]) and row[j][0].isalpha() for j in numeric)
    runs_one_way = len(values) == len(named) > 1 - has_name and _runs_one_way(values)
    if not runs_one_way or n_rows < 2:
        return False
    columns = [_as_floats(body[j]) for j in named]
    are_whole = all(_WHOLE.fullmatch(row[j]) for j in named)
    counted = are_whole and values.tolist() == list(range(len(values)))
    unlike = are_whole and not any(all(map(_WHOLE.fullmatch, body[j])) for j in named)
    apart = all(
        len(column) > 0 and abs(value - np.median(column)) > 3 * np.ptp(column)
        for value, column in zip(values, columns, strict=True)
    )
    is_long = len(values) > _MOST_BY_CHANCE
    # The rows of a counted array, such as numpy.arange makes, all look like a header.
    rows_count_too = (
        counted and len(columns[0]) > 0 and all(len(c) and c[0] == columns[0][0] + j for j, c in enumerate(columns))
    )
    if has_name and (counted or unlike or apart or (are_whole and len(steps) and (steps == 1).all())):
        return True
    if counted and not rows_count_too and (is_long or not row[0]):
        return True
    if unlike and is_long and (apart or len(set(steps)) == 1):
        return True
    if counted or has_name or (unlike and is_long) or ((unlike or apart) and len(columns[0]) >= 10):
        raise DataError(
            f"the first line of {name}, {listing([cell for cell in row if cell])}, could be a header or a row; "
            "say which with header=True or header=False."
        )
    return False


def find_layout(lines: Sequence[str], options: Options, name: str) -> CsvLayout | None:
    """The layout that the options give, or else the first lines show. None if the file has no rows."""
    sep = (options.sep or _separator(lines, options.decimal)).replace(r"\t", "\t")
    rows = _split(lines, sep)
    if options.nodata_text is not None:
        rows = [
            row._replace(cells=["nan" if cell == options.nodata_text else cell for cell in row.cells]) for row in rows
        ]
    if not rows:
        return None
    at: int | None
    if options.header is None and _is_word2vec(rows, sep):
        at, first = None, 1
    elif options.header is None and any(map(_VECTOR.fullmatch, rows[0].cells)):
        at, first = None, 0
    elif options.header is None and _quotes_only_its_names(lines, rows):
        at, first = 0, 1
    elif options.header is None or options.header is True:
        at, first = _find_header(rows, options, name)
        _mention_numbers(rows[:first] if at is None else rows[: at + (options.header is None or at > 0)], at, name)
    else:
        at = None if options.header is False else sum(row.number < options.header for row in rows)
        first = 0 if at is None else at + 1
    if first >= len(rows):
        return None

    header = [] if at is None else rows[at].cells
    if "header" in options.remembered and any(map(is_number, header)) and not _holds_asked_names(header, options):
        raise DataError(f"{name} has numbers on the line of the model's header; say where its own is with header=.")
    width = max(len(header), *(len(row.cells) for row in rows[first:]))
    titles = header + [""] * (width - len(header))
    body = zip(*(row.cells + [""] * (width - len(row.cells)) for row in rows[first:]), strict=True)
    columns = []
    cells = []
    for j, (title, texts) in enumerate(zip(titles, body, strict=True)):
        cells.append([cell for cell in texts if cell.lower() not in MISSING])
        is_unused = not title and ((at is not None and not j) or not any(texts))
        columns.append(_describe(title or f"column{j}", cells[-1], is_unused))

    numbers = [cell for column, own in zip(columns, cells, strict=True) if column.dtype is not None for cell in own]
    decimal, unclear = (options.decimal, None) if options.decimal else _decimal_mark(numbers, sep)
    above = rows[first - 1].lines_through if first else 0
    unnamed = [] if at is None else list(range(_filled_width(header), width))
    is_spaced = sep != " " and any(
        re.search(f'^[^"]*("[^"]*"[^"]*)*{re.escape(sep)} +"', line) for line in lines if ' "' in line
    )
    layout = CsvLayout(name, sep, decimal, above, max(map(len, lines)), columns, unnamed, cells, unclear, is_spaced)
    if extra := next((row for row in rows[first:] if unnamed and _filled_width(row.cells) > unnamed[0]), None):
        raise layout.extra_cells(name, extra.cells)
    return layout


def _decimal_mark(numbers: Sequence[str], sep: str) -> tuple[str, str | None]:
    """The decimal mark, and any mark that could as well be for thousands."""
    if commas := [cell for cell in numbers if "," in cell and is_number(cell)]:
        return (".", ",") if all(map(GROUPED.fullmatch, commas)) else (",", None)
    # Semicolons come from countries that write a thousand as 1.000.
    points = (cell for cell in numbers if "." in cell and is_number(cell))
    return ".", "." if sep == ";" and all(map(GROUPED.fullmatch, points)) else None


def _describe(name: str, cells: Sequence[str], is_unused: bool) -> Column:
    if cells and _VECTOR.fullmatch(cells[0]):
        width = len(words_of(cells[0][1:-1].replace(",", " ")))
        return Column(name, np.dtype(float), is_list=True, width=width, is_index=is_unused)
    words = [cell for cell in cells if not is_number(cell)]
    # A few words among numbers are mistakes, which the read reports with their rows.
    if 2 * len(words) > len(cells) and not all(map(THOUSANDS.fullmatch, words)):
        return Column(name, None, f"text such as {words[0]!r}", is_index=is_unused)
    return Column(name, np.dtype(int if all(map(_WHOLE.fullmatch, cells)) else float), is_index=is_unused)


def _mention_numbers(rows: Sequence[_Row], header: int | None, name: str) -> None:
    """A line of numbers that is taken for a title or a header is not passed over in silence."""
    for i, row in enumerate(rows):
        numbers = [is_number(cell) for cell in row.cells if cell]
        if all(numbers) or (any(numbers) and i != header):
            role = "its header" if i == header else "a title"
            logger.warning(
                "Line %d of %s holds numbers, and is taken as %s; header= settles it.", row.lines_above + 1, name, role
            )
