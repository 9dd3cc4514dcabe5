"""The state of a fit, saved after each read so that a killed fit can resume."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from daskseed.engine.job import Job
from daskseed.errors import MismatchError
from daskseed.files.archive import read_archive, write_archive
from daskseed.files.kinds import CHECKPOINT
from daskseed.files.location import Location
from daskseed.files.output import Output, is_written
from daskseed.methods.identity import first_difference, identity, spot_check
from daskseed.methods.lloyd import Run
from daskseed.methods.solution import Solution, costs_by_weight
from daskseed.search.probing import probed
from daskseed.summaries.block import Both, Reduction
from daskseed.summaries.cost import Costs

S = TypeVar("S")

# The same rows in other blocks are summed in another order.
_ROUNDING = 1e-11


def saved_seed(path: Location) -> int | None:
    if not is_written(path):
        return None
    return int(read_archive(path, CHECKPOINT)["options"]["random_state"])


class Checkpoint:
    """The runs of a fit, by their number. Nothing that it loads is believed until a read has confirmed its cost."""

    def __init__(self, path: Location, job: Job, options: dict[str, Any], max_iter: int) -> None:
        self._path = path
        self._job = job
        self._options = identity(job) | options
        self._max_iter = max_iter
        self._content = read_archive(path, CHECKPOINT) if is_written(path) else None
        self._output = Output(path, CHECKPOINT, overwrite=True, inputs=job.source.origin.inputs)
        self._spots = spot_check(job)
        self._unconfirmed: Solution | None = None

    def load(self) -> dict[int, Run]:
        content = self._content
        self._content = None
        if content is None:
            return {}
        if difference := first_difference(content["options"], self._options):
            raise self._mismatch(difference)
        if content["spots"] != self._spots:
            raise self._mismatch("other data")
        runs = {number: _unpack(content, prefix) for number, prefix in _prefixes(content).items()}
        steps = max(run.reads - 1 for run in runs.values())
        if steps > self._max_iter:
            raise self._mismatch(f"{steps} steps, which is more than max_iter={self._max_iter}")
        self._unconfirmed = next((run.best for run in runs.values() if run.best), None)
        return {number: self._with_ending(run) for number, run in runs.items()}

    def _with_ending(self, run: Run) -> Run:
        """The run, ended or not as it would be under this call's `max_iter`."""
        if run.ending == "converged" or run.prices is not None:  # a run with a cap ends only by meeting it
            return run
        return replace(run, ending="max_iter" if run.reads > self._max_iter else None)

    def read(self, reduction: Reduction[S]) -> S:
        """Read the data. The first read after loading also measures the saved centres again."""
        if self._unconfirmed is None:
            return self._job.read(reduction)
        summary, costs = self._job.read(Both(reduction, self._costs(self._unconfirmed)))
        self._check(self._unconfirmed, costs[0])
        return summary

    def confirm(self) -> None:
        """Make the read that a fit which had finished already has not made."""
        if self._unconfirmed is not None:
            self._check(self._unconfirmed, self._job.read(self._costs(self._unconfirmed))[0])

    def _costs(self, solution: Solution) -> Costs:
        space = self._job.space
        return Costs([probed(space.embed(solution.centers), space.norm, self._options.get("n_probe"), solution.prices)])

    def _check(self, saved: Solution, cost: float) -> None:
        if not math.isclose(saved.cost, cost, rel_tol=_ROUNDING):
            raise self._mismatch(f"other data: its centres cost {saved.cost:.12g} then, and {cost:.12g} now")
        self._unconfirmed = None

    def _mismatch(self, difference: str) -> MismatchError:
        return MismatchError(
            f"the checkpoint {self._path} was made with {difference}; delete it, or choose another path."
        )

    def save(self, runs: Mapping[int, Run]) -> None:
        if self._unconfirmed is None:
            content: dict[str, Any] = {"options": self._options, "spots": self._spots, "runs": sorted(runs)}
            for number, run in runs.items():
                content |= _pack(run, f"run{number}") | _pack(run.best, f"run{number}.best")
            write_archive(self._output, content)


def _prefixes(content: Mapping[str, Any]) -> dict[int, str]:
    """The prefix of each run's entries. Version 1 held the run under way, and the best of those before it."""
    if content["version"] > 1:
        return {number: f"run{number}" for number in content["runs"]}
    prefixes = {content["number"] - 1: "winner", content["number"]: "run"}
    return {number: prefix for number, prefix in prefixes.items() if f"{prefix}.centers" in content}


def _saved_fields(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.name not in ("best", "labels")]


def _pack(part: Run | Solution | None, prefix: str) -> dict[str, Any]:
    return {} if part is None else {f"{prefix}.{name}": getattr(part, name) for name in _saved_fields(part)}


def _unpack(content: Mapping[str, Any], prefix: str) -> Run:
    def values(kind: Any, prefix: str) -> dict[str, Any]:
        return {name: content[f"{prefix}.{name}"] for name in _saved_fields(kind) if f"{prefix}.{name}" in content}

    best = values(Solution, f"{prefix}.best")
    if best:  # version 1 has no weights, and versions 1 and 2 have no costs
        best.setdefault("weights", best["sizes"].astype(np.float64))
        best.setdefault("costs", costs_by_weight(best["cost"], best["weights"]))
    return Run(**values(Run, prefix), best=Solution(**best) if best else None)
