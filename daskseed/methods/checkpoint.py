"""The state of a fit, saved after each read so that a killed fit can resume."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from daskseed.errors import MismatchError
from daskseed.files.archive import read_archive, write_archive
from daskseed.files.kinds import CHECKPOINT
from daskseed.files.output import Output
from daskseed.kernels.keyed import Randomness, row_digests
from daskseed.methods.lloyd import Measured, Run
from daskseed.methods.problem import Problem, first_difference

_SPOTS, _ROWS_PER_SPOT = 4, 16


@dataclass
class State:
    """Which of the `n_init` runs is under way, how far it is, and the best of those before it."""

    number: int = 0
    run: Run | None = None
    winner: Run | None = None


def saved_seed(path: str | os.PathLike[str]) -> int | None:
    return int(read_archive(path, CHECKPOINT)["options"]["random_state"]) if Path(path).expanduser().exists() else None


def _spot_check(problem: Problem) -> str:
    """A digest of a few runs of rows, from the first to the last."""
    n = problem.scan.n_rows
    starts = np.linspace(0, max(n - _ROWS_PER_SPOT, 0), _SPOTS).astype(np.int64)
    table = problem.scan.gather(
        np.unique(np.minimum(starts[:, None] + np.arange(_ROWS_PER_SPOT), n - 1)), counted=False
    )
    return str(Randomness(0).child(table.numbers.tolist(), row_digests(table.rows).tolist()).key)


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], problem: Problem, options: dict[str, Any]) -> None:
        self._output = Output(path, CHECKPOINT, overwrite=True, inputs=problem.scan.source.inputs)
        self._path, self._options, self._spots = path, problem.identity() | options, _spot_check(problem)

    def load(self) -> State:
        if not Path(self._path).expanduser().exists():
            return State()
        content = read_archive(self._path, CHECKPOINT)
        difference = first_difference(content["options"], self._options)
        if difference is None and content["spots"] != self._spots:
            difference = "other data"
        if difference:
            raise MismatchError(
                f"the checkpoint {self._path} was made with {difference}; delete it, or choose another path."
            )
        return State(content["number"], _unpack(content, "run"), _unpack(content, "winner"))

    def save(self, state: State) -> None:
        content = {"options": self._options, "spots": self._spots, "number": state.number}
        write_archive(
            self._output,
            content | _pack(state.run, "run") | _pack(state.winner, "winner"),
        )


def _names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.name not in ("best", "labels")]


def _pack(run: Run | None, prefix: str) -> dict[str, Any]:
    parts = {prefix: run, f"{prefix}.best": run and run.best}
    return {f"{key}.{name}": getattr(part, name) for key, part in parts.items() if part for name in _names(part)}


def _unpack(content: dict[str, Any], prefix: str) -> Run | None:
    def build(kind: Any, key: str, **more: Any) -> Any:
        return (
            kind(**{name: content[f"{key}.{name}"] for name in _names(kind)}, **more)
            if f"{key}.centers" in content
            else None
        )

    run: Run | None = build(Run, prefix, best=build(Measured, f"{prefix}.best"))
    return run
