"""How results show in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape


def html_table(title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    def line(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    body = line(header, "th") * bool(header) + "".join(line(row, "td") for row in rows)
    # A notebook would set text between dollar signs as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(title)}</caption>{body}</table>'
