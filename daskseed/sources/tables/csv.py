"""CSV and TSV, which Arrow splits into cells and turns into numbers.

Text has no random access, and its length is unknown until it has been read. So the read that
counts the rows spools their numbers, and no later read parses text again.
"""

import bisect
import io
import itertools
import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from fsspec.compression import compr

from daskseed.errors import ArgumentError, DataError
from daskseed.extras import require
from daskseed.files.location import File
from daskseed.sources.names import listing, positions
from daskseed.sources.options import CSV_OPTIONS, SET_OPERATORS, TABLE_OPTIONS, Options
from daskseed.sources.source import Source, check_not_empty
from daskseed.sources.tables.arrow import column_values, compute, pa
from daskseed.sources.tables.columns import Column, Roles, choose_roles
from daskseed.sources.tables.csv_layout import (
    GROUPED,
    MISSING,
    THOUSANDS,
    WHITESPACE,
    CsvLayout,
    find_layout,
    is_number,
    words_of,
)
from daskseed.sources.tables.filters import matching_rows, only_match_text
from daskseed.sources.tables.spool import Batch, spooled_source

arrow_csv = require("pyarrow.csv", "tables")

# The layout is found from this many lines, or from fewer if they are long.
_HEAD_LINES = 1000
_LEAST_HEAD_LINES = 30
_HEAD_CHARACTERS = 2**18
_PARSED_CHARACTERS = 2**22
_LONGEST_MARK = 3
_LAST_LINE = "\0end"
_WORDS = {**dict.fromkeys(MISSING, "nan"), "true": "1", "false": "0"}


def open_csv(files: Sequence[File], options: Options) -> Source:
    options.allow("a CSV file", *TABLE_OPTIONS, *CSV_OPTIONS)
    # How a model's file was spelt is only a hint. Text in a wrong code page reads without an error, and text that
    # is not UTF-8 does not; so UTF-8 goes first.
    hints = options.remembered.intersection(CSV_OPTIONS)
    errors = {}
    for unused in dict.fromkeys([hints & {"encoding"}, frozenset(), hints]):
        try:
            spelling: dict[str, Any] = dict.fromkeys(unused)
            return _open(files, replace(options, **spelling, remembered=options.remembered - unused))
        except (ArgumentError, DataError) as error:
            errors[unused] = error
    raise errors[frozenset()]


def _open(files: Sequence[File], options: Options) -> Source:
    layouts = ((file, layout) for file in files if (layout := _layout(file, options)))
    first = next(layouts, None)
    check_not_empty(int(first is not None), int(first is not None))
    assert first is not None
    roles = _roles(first[1], options)

    def batches() -> Iterator[Batch]:
        for file, layout in itertools.chain([first], layouts):
            _check_columns(roles, first[1], file, layout, options)
            yield from _batches(file, layout, roles, options)

    return spooled_source("CSV", batches(), roles)


def _roles(layout: CsvLayout, options: Options) -> Roles:
    roles = choose_roles(layout.columns, options, layout.head)
    layout.check_decimal(_read_as_numbers(roles))
    return replace(roles, features=tuple(replace(column, dtype=np.dtype(np.float64)) for column in roles.features))


def _check_columns(roles: Roles, first: CsvLayout, file: File, layout: CsvLayout, options: Options) -> None:
    """Check that a file has the first file's columns, in any order."""
    named = [[column.name for column in each.columns if not column.is_index] for each in (layout, first)]
    has_others = options.columns is None and options.model_names is None and None in positions(*named)
    if has_others or None in positions(roles.all_names, layout.names):
        raise DataError(
            f"{file.name} has other columns than the first file: {listing(named[0])}; make the files agree."
        )
    layout.check_decimal(_read_as_numbers(roles))


def _compared_with_words(roles: Roles) -> list[str]:
    return [
        name
        for group in roles.filters or ()
        for name, relation, value in group
        if any(isinstance(own, str) and not is_number(own) for own in (value if relation in SET_OPERATORS else [value]))
    ]


def _read_as_numbers(roles: Roles) -> list[str]:
    compared = [name for name in roles.filter_names if not only_match_text(roles.filters or (), name)]
    return [*roles.names, *compared, *([roles.weight.name] if roles.weight else [])]


@contextmanager
def _opened(file: File, options: Options) -> Iterator[Any]:
    """The file's bytes. Python's gzip checks their length and checksum."""
    with file.reading(), file.open() as stream:
        try:
            yield compr["gzip"](stream, mode="rb") if file.name.lower().endswith(".gz") else stream
        except UnicodeError:
            raise _encoding_error(file, options) from None


def _encoding_error(file: File, options: Options) -> DataError:
    return DataError(
        f"{file.name} is not {options.encoding or 'UTF-8'} text; "
        'give its encoding, such as encoding="cp1252" or encoding="utf-16".'
    )


def _lines(stream: Any, options: Options) -> Iterator[str]:
    with io.TextIOWrapper(stream, options.encoding or "utf-8", newline="") as text:
        yield next(text, "").removeprefix("\ufeff")
        yield from text


def _layout(file: File, options: Options) -> CsvLayout | None:
    """None for a file without rows, as an empty partition leaves."""
    head: list[str] = []
    size = 0
    least = _LEAST_HEAD_LINES + int(options.header or 0)
    with _opened(file, options) as stream:
        for line in _lines(stream, options):
            head.append(line)
            size += len(line)
            if len(head) >= least and (len(head) >= least + _HEAD_LINES or size > _HEAD_CHARACTERS):
                break
    return find_layout(head, options, file.name)


class _Text(io.RawIOBase):
    """A file as UTF-8 that Arrow can split, with a last line of our own, which an open quote would swallow."""

    def __init__(self, stream: Any, layout: CsvLayout, options: Options) -> None:
        self._text = io.TextIOWrapper(stream, options.encoding or "utf-8", newline="")
        self._layout = layout
        self._rest = f"\n{_LAST_LINE}\n"

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        # A character takes up to 4 bytes, and the line is read to its end.
        text = self._text.read(size // 8) + self._text.readline()
        if not text:
            text = self._rest
            self._rest = ""
        elif self._layout.sep == WHITESPACE:  # Arrow splits at one character
            text = "".join(
                "\t".join(words_of(line)) + "\n"
                for line in re.split("\r\n?|\n", text.removesuffix("\n").removesuffix("\r"))
            )
            text = re.sub(r'(?<!\S)"([^\s"]*)"(?!\S)', r"\1", text) if '"' in text else text
        elif self._layout.has_space_before_quotes:
            text = re.sub(f'(?<={re.escape(self._layout.sep)}) +"', '"', text)
        return text.encode()

    def close(self) -> None:
        self._text.close()


def _cells(file: File, layout: CsvLayout, options: Options) -> Generator[Any, None, None]:
    """The rows below the header, as Arrow batches of text. A short row is padded with nulls."""
    names = list(map(str, range(len(layout.columns))))
    # A block must hold a whole row, and all the lines above the first.
    block_size = 8 * max(_PARSED_CHARACTERS, 64 * layout.longest_line)
    reading = arrow_csv.ReadOptions(
        use_threads=False, block_size=block_size, skip_rows=layout.lines_above, column_names=names
    )
    sep = layout.sep.replace(WHITESPACE, "\t")
    # Between spaces, a quote mark is part of a word.
    quote = '"' if layout.sep != WHITESPACE else False
    parsing = arrow_csv.ParseOptions(delimiter=sep, quote_char=quote, newlines_in_values=True, pad_short_rows=True)
    converting = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    with _opened(file, options) as stream, _Text(stream, layout, options) as text:
        try:
            for cells in arrow_csv.open_csv(text, reading, parsing, converting):
                if len(cells) and cells.column(0)[-1].as_py() == _LAST_LINE:
                    yield cells[:-1]
                    return
                yield cells
        except pa.ArrowInvalid as error:
            raise _parse_error(str(error), file) from None
    raise _open_quote(file)


def _one_ahead(batches: Generator[Any, None, None]) -> Iterator[Any]:
    """Split the next batch into cells on another thread, while this one's are turned into numbers."""
    with closing(batches), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _parse_error(message: str, file: File) -> DataError:
    if "straddl" in message:
        return _open_quote(file)
    cause = re.sub(r"^CSV parse error: Row #", "line ", message)
    return DataError(f"cannot split {file.name} into cells ({cause}); correct it, or give its separator as sep=.")


def _open_quote(file: File, where: str = "") -> DataError:
    return DataError(
        f"{file.name} has a quote that is not closed{where}, and that swallows the rows below; correct it."
    )


def _check_quotes(cells: Any, layout: CsvLayout, file: File, first_row: int) -> None:
    """An open quote may be closed by the one that opens a later cell. The cell that results holds the rows between."""
    for texts in cells.columns:
        data = texts.buffers()[2]
        if data is None or not any((np.frombuffer(data, np.uint8) == end).any() for end in b"\r\n"):
            continue
        for row in compute.indices_nonzero(compute.match_substring_regex(texts, "[\r\n]")).to_pylist():
            text = texts[row].as_py()
            inner = [line.split(layout.sep) for line in text.splitlines()[1:-1]]
            holds_rows = len(inner) > 1 and all(
                len(line) == len(layout.columns) > 1 and any(map(is_number, line)) for line in inner
            )
            if holds_rows or (text.endswith('"') and text.count('"') % 2):
                raise _open_quote(file, f" in row {first_row + row}")


def _is_filled(texts: Any) -> np.ndarray:
    return np.asarray(compute.binary_length(compute.utf8_trim_whitespace(texts)).fill_null(0)) > 0


def _without_blank_rows(cells: Any, keep_separators: bool) -> Any:
    """A row of separators alone is blank to a spreadsheet, and to pandas a row of missing values."""
    blank = np.flatnonzero(~_is_filled(cells.column(0)))
    for texts in cells.columns[1:]:
        if not len(blank):
            return cells
        own = texts.take(blank)
        blank = blank[np.asarray(own.is_null()) if keep_separators else ~_is_filled(own)]
    if not len(blank) or (keep_separators and cells.num_columns == 1):
        return cells
    return cells.take(np.delete(np.arange(len(cells)), blank))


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


def _with_gaps(cells: Any, places: Sequence[int], mark: str | None) -> Any:
    for j in places if mark is not None else ():
        is_gap = compute.equal(compute.utf8_trim_whitespace(cells.column(j)), mark)
        cells = cells.set_column(j, str(j), compute.if_else(is_gap, "nan", cells.column(j)))
    return cells


def _numbers(cells: Any, places: Sequence[int], layout: CsvLayout, file: File, rows: np.ndarray) -> np.ndarray:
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
        return _open_quote(file, f" in row {rows[row]}")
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


def _shows_decimals(cells: Any, places: Sequence[int], layout: CsvLayout) -> bool:
    """For a file whose first lines had no point: whether these rows have one that cannot be for thousands."""
    pointed = {j: cells.column(j).filter(compute.match_substring(cells.column(j), ".")) for j in places}
    pointed = {j: compute.utf8_trim_whitespace(texts) for j, texts in pointed.items() if len(texts)}
    if all(
        compute.all(compute.match_substring_regex(texts, f"^{GROUPED.pattern}$")).as_py() for texts in pointed.values()
    ):
        for j, texts in pointed.items():
            raise layout.unclear(j, texts[0].as_py())
    return bool(pointed)


def _batches(file: File, layout: CsvLayout, roles: Roles, options: Options) -> Iterator[Batch]:
    names = roles.all_names
    place = {name: j for name, j in zip(names, positions(names, layout.names), strict=True) if j is not None}
    codes = [name for name in roles.filter_names if name in roles.ids or layout.holds_codes(place[name])]
    codes = [name for name in codes if only_match_text(roles.filters or (), name)]
    # A column that is empty in the first lines is text if it is compared with words.
    codes += [name for name in _compared_with_words(roles) if not layout.cells[place[name]]]
    has_vectors = any(column.is_list for column in roles.features)
    is_mark_known = layout.unclear_mark != "."
    first_row = 0

    def numbers(names: Sequence[str]) -> np.ndarray:
        places = [place[name] for name in names]
        return _numbers(_with_gaps(cells, places, options.nodata_text), places, layout, file, rows)

    def vectors(column: Column) -> np.ndarray:
        if not column.is_list:
            return numbers([column.name])
        texts = compute.utf8_trim(cells.column(place[column.name]), "[] \t\r\n")
        lists = compute.ascii_split_whitespace(compute.replace_substring(texts, ",", " "))
        try:
            lists = compute.if_else(_is_filled(texts), lists, None).cast(pa.list_(pa.float64()))
        except pa.ArrowInvalid as error:
            # NumPy prints a long array with ... in its middle.
            raise DataError(
                f"a vector in column {column.name!r} of {file.name} is not whole ({error}); save it again."
            ) from None
        return column_values(lists, column, int(rows[0]))

    def compared(name: str) -> Any:
        """A column as a table would hold it: with nulls for its gaps, and with all the digits of whole numbers."""
        texts = cells.column(place[name])
        dtype = layout.columns[place[name]].dtype
        if dtype is None or name in codes:
            return compute.if_else(_is_filled(texts), compute.utf8_trim_whitespace(texts), None)
        values = numbers([name]).ravel()
        if dtype.kind == "i" and (np.abs(values) >= 2**53).any():
            with suppress(pa.ArrowInvalid):
                return compute.if_else(np.isnan(values), None, compute.utf8_trim_whitespace(texts)).cast(pa.int64())
        return pa.array(values, from_pandas=True)

    for parsed in _one_ahead(_cells(file, layout, options)):
        cells = _without_blank_rows(parsed, keep_separators=options.missing in ("skip", "impute"))
        rows = np.arange(first_row, first_row + len(cells))
        _check_quotes(cells, layout, file, first_row)
        for j in layout.unnamed:
            if (filled := _is_filled(cells.column(j))).any():
                raise layout.extra_cells(file.name, [texts[int(filled.argmax())].as_py() for texts in cells.columns])
        is_mark_known = is_mark_known or _shows_decimals(cells, [place[n] for n in _read_as_numbers(roles)], layout)
        first_row += len(cells)
        if roles.filters:
            matching = matching_rows(pa.table({name: compared(name) for name in roles.filter_names}), roles.filters)
            cells = cells.take(matching)
            rows = rows[matching]
        if len(cells):
            values = roles.matrix(vectors, len(cells)) if has_vectors else numbers(roles.names)
            if roles.nodata is not None:
                # A float32 is written with fewer digits than it takes to tell it from other float64s.
                with np.errstate(over="ignore"):
                    short = float(str(np.float32(roles.nodata)))
                is_float32 = np.float32(short) == np.float64(roles.nodata)
                values = np.where(np.isin(values, [roles.nodata, short if is_float32 else np.nan]), np.nan, values)
            weights = None if roles.weight is None else numbers([roles.weight.name]).ravel()
            yield Batch(values, {name: cells.column(place[name]) for name in roles.ids}, weights, file.name, rows)
