"""CSV and TSV, which Arrow splits into cells and turns into numbers.

Text has no random access, and its length is unknown until it has been read. So the read that
counts the rows spools their numbers, and no later read parses text again.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.files.location import File
from daskseed.sources.names import listing, positions
from daskseed.sources.options import CSV_OPTIONS, TABLE_OPTIONS, Options
from daskseed.sources.source import Source, check_not_empty
from daskseed.sources.tables.arrow import column_values, compute, pa
from daskseed.sources.tables.columns import Column, Roles, choose_roles
from daskseed.sources.tables.csv_cells import (
    cell_batches,
    check_quotes,
    is_filled,
    layout_of,
    one_ahead,
    without_blank_rows,
)
from daskseed.sources.tables.csv_layout import (
    CsvLayout,
    is_number,
)
from daskseed.sources.tables.csv_numbers import column_numbers, shows_decimals, with_gaps
from daskseed.sources.tables.filters import compared_values, matching_rows, only_match_text
from daskseed.sources.tables.spool import Batch, spooled_source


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
    layouts = ((file, layout) for file in files if (layout := layout_of(file, options)))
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
        for name in roles.filter_names
        if any(isinstance(value, str) and not is_number(value) for value in compared_values(roles.filters or (), name))
    ]


def _read_as_numbers(roles: Roles) -> list[str]:
    compared = [name for name in roles.filter_names if not only_match_text(roles.filters or (), name)]
    return [*roles.names, *compared, *([roles.weight.name] if roles.weight else [])]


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
        return column_numbers(with_gaps(cells, places, options.nodata_text), places, layout, file, rows)

    def vectors(column: Column) -> np.ndarray:
        if not column.is_list:
            return numbers([column.name])
        texts = compute.utf8_trim(cells.column(place[column.name]), "[] \t\r\n")
        lists = compute.ascii_split_whitespace(compute.replace_substring(texts, ",", " "))
        try:
            lists = compute.if_else(is_filled(texts), lists, None).cast(pa.list_(pa.float64()))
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
            return compute.if_else(is_filled(texts), compute.utf8_trim_whitespace(texts), None)
        values = numbers([name]).ravel()
        if dtype.kind == "i" and (np.abs(values) >= 2**53).any():
            with suppress(pa.ArrowInvalid):
                return compute.if_else(np.isnan(values), None, compute.utf8_trim_whitespace(texts)).cast(pa.int64())
        return pa.array(values, from_pandas=True)

    for parsed in one_ahead(cell_batches(file, layout, options)):
        cells = without_blank_rows(parsed, keep_separators=options.missing in ("skip", "impute"))
        rows = np.arange(first_row, first_row + len(cells))
        check_quotes(cells, layout, file, first_row)
        for j in layout.unnamed:
            if (filled := is_filled(cells.column(j))).any():
                raise layout.extra_cells(file.name, [texts[int(filled.argmax())].as_py() for texts in cells.columns])
        is_mark_known = is_mark_known or shows_decimals(cells, [place[n] for n in _read_as_numbers(roles)], layout)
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
