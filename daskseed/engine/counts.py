"""What a read learns about the rows that it used and those that it skipped, and the errors that follow from that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskseed.errors import ArgumentError, DataError
from daskseed.sources.source import SKIP_BY_DEFAULT, Source

_MOST_NAMED = 5


class NoRowLeftError(DataError):
    features_with_values: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class RowCounts:
    usable: int
    weight: float
    incomplete: int = 0  # skipped rows that hold some values
    gaps: np.ndarray | None = None  # for each feature, how many of those rows lack it
    gap_marks: frozenset[tuple[str, str]] = frozenset()

    @staticmethod
    def total(parts: Sequence["RowCounts"]) -> "RowCounts":
        gaps = [part.gaps for part in parts if part.gaps is not None]
        return RowCounts(
            sum(part.usable for part in parts),
            sum(part.weight for part in parts),
            sum(part.incomplete for part in parts),
            np.sum(gaps, axis=0) if gaps else None,
            frozenset().union(*(part.gap_marks for part in parts)),
        )

    def check_marks(self) -> None:
        """Refuse a variable that marks its gaps in two ways: one of them is probably a real value."""
        for variable, mark in sorted(self.gap_marks):
            if mark != "NaN" and (variable, "NaN") in self.gap_marks:
                raise DataError(
                    f"{variable!r} holds both NaN and its declared no-data value, {mark}, which may be left over from "
                    f"before some arithmetic; pass nodata=False to daskseed.read if {mark} is a real value, "
                    f"or else nodata={mark}."
                )

    def check_some_left(self, source: Source) -> None:
        if not self.usable:
            blame = f" {self._blame(source)}" if self.incomplete else " No row holds any value"
            error = NoRowLeftError(
                f"nothing is left to cluster: all {source.n_rows:,} rows were skipped as missing.{blame}; "
                "check the features chosen."
            )
            error.features_with_values = None if self.gaps is None else np.flatnonzero(self.gaps < self.incomplete)
            raise error
        if not self.weight:
            raise no_weight()

    def check_most_left(self, source: Source, margin: float = 0.0) -> None:
        """Refuse to fit to a minority of the rows, unless the user has asked for skipping."""
        if source.missing == SKIP_BY_DEFAULT and self.incomplete > self.usable + margin:
            share = self.incomplete / (self.incomplete + self.usable)
            raise DataError(
                f"{share:.0%} of the rows that hold values lack some, and would be left out. {self._blame(source)}; "
                'choose other features, or pass missing="skip" to daskseed.read to go on without those rows, '
                'or missing="impute" to fill their gaps.'
            )

    def _blame(self, source: Source) -> str:
        assert self.gaps is not None
        names = source.schema.columns
        lacking = np.argsort(-self.gaps, kind="stable")[: np.count_nonzero(self.gaps)]
        shown = [
            f"{repr(names[j]) if names else f'feature {j}'} ({self.gaps[j] / (self.incomplete + self.usable):.0%})"
            for j in lacking[:_MOST_NAMED]
        ]
        more = f" and {len(lacking) - _MOST_NAMED:,} more" if len(lacking) > _MOST_NAMED else ""
        return f"Most often missing are {', '.join(shown)}{more}"


def no_weight() -> ArgumentError:
    return ArgumentError("sample_weight is zero for every usable row; at least one weight must be positive.")
