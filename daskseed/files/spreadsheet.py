"""Text in a CSV file that a spreadsheet must not run."""

import re

FORMULA = r"^(\s*[=+\-@])"
"""A spreadsheet runs a cell that starts so, unless an apostrophe comes first."""
HARMLESS_ID = r"^[+\-@][A-Za-z0-9 _.\-]*$"
"""It starts as a formula does, but can call nothing; and with an apostrophe, an id would no longer join."""


def as_text(cell: str) -> str:
    return re.sub(FORMULA, r"'\1", cell)


def as_written(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell[1:]) else cell
