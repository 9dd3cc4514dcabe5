"""The text of a CSV file, split into cells by Arrow."""

import io
import re
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from fsspec.compression import compr

from daskseed.errors import DataError
from daskseed.extras import require
from daskseed.files.location import File
from daskseed.sources.options import Options
from daskseed.sources.tables.arrow import compute, pa
from daskseed.sources.tables.csv_layout import (
    WHITESPACE,
    CsvLayout,
    find_layout,
    is_number,
    words_of,
)

arrow_csv = require("pyarrow.csv", "tables")

# The layout is found from this many lines, or from fewer if they are long.
_HEAD_LINES = 1000
_LEAST_HEAD_LINES = 30
_HEAD_CHARACTERS = 2**18
_PARSED_CHARACTERS = 2**22
_LAST_LINE = "\0end"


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


def layout_of(file: File, options: Options) -> CsvLayout | None:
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


def cell_batches(file: File, layout: CsvLayout, options: Options) -> Generator[Any, None, None]:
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
    raise open_quote(file)


def one_ahead(batches: Generator[Any, None, None]) -> Iterator[Any]:
    """Split the next batch into cells on another thread, while this one's are turned into numbers."""
    with closing(batches), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _parse_error(message: str, file: File) -> DataError:
    if "straddl" in message:
        return open_quote(file)
    cause = re.sub(r"^CSV parse error: Row #", "line ", message)
    return DataError(f"cannot split {file.name} into cells ({cause}); correct it, or give its separator as sep=.")


def open_quote(file: File, where: str = "") -> DataError:
    return DataError(
        f"{file.name} has a quote that is not closed{where}, and that swallows the rows below; correct it."
    )


def check_quotes(cells: Any, layout: CsvLayout, file: File, first_row: int) -> None:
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
                raise open_quote(file, f" in row {first_row + row}")


def is_filled(texts: Any) -> np.ndarray:
    return np.asarray(compute.binary_length(compute.utf8_trim_whitespace(texts)).fill_null(0)) > 0


def without_blank_rows(cells: Any, keep_separators: bool) -> Any:
    """A row of separators alone is blank to a spreadsheet, and to pandas a row of missing values."""
    blank = np.flatnonzero(~is_filled(cells.column(0)))
    for texts in cells.columns[1:]:
        if not len(blank):
            return cells
        own = texts.take(blank)
        blank = blank[np.asarray(own.is_null()) if keep_separators else ~is_filled(own)]
    if not len(blank) or (keep_separators and cells.num_columns == 1):
        return cells
    return cells.take(np.delete(np.arange(len(cells)), blank))
