"""The file of a command's --plot."""

from collections.abc import Iterable
from typing import Any

import click

from daskseed.extras import require


class Picture:
    def __init__(self, path: str, overwrite: bool, inputs: Iterable[str]) -> None:
        from daskseed.files.kinds import PLAIN
        from daskseed.files.output import Output

        self._output = Output(path, PLAIN, overwrite, inputs)
        if self._output.suffix not in (".png", ".svg", ".pdf"):
            raise click.UsageError(f"cannot tell a format from --plot {path}; end it in .png, .svg or .pdf.")
        require("matplotlib", "plot").use("agg")

    def save(self, ax: Any) -> str:
        with self._output.drafting() as draft:
            ax.figure.savefig(draft.path)
            self._output.commit(draft)
        return self._output.name
