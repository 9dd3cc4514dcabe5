"""The file of a command's --plot."""

from collections.abc import Iterable
from typing import Any

from daskseed.extras import require


class Picture:
    def __init__(self, path: str, overwrite: bool, inputs: Iterable[str]) -> None:
        from daskseed.files.output import plain_output

        self._output = plain_output(path, (".png", ".svg", ".pdf"), overwrite, inputs)
        require("matplotlib", "plot").use("agg")

    def save(self, ax: Any) -> str:
        with self._output.drafting() as draft:
            ax.figure.savefig(draft.path)
            self._output.commit(draft)
        return self._output.name
