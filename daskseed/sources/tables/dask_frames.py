"""Dask DataFrames. After a shuffle their rows change order from one computation to the next.

So weights join the frame as a column, and labels are computed from its partitions: both stay with their rows.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from dask.task_spec import List, Task, TaskRef

from daskseed.errors import ArgumentError
from daskseed.sources.formats import is_a
from daskseed.sources.names import positions
from daskseed.sources.options import Options
from daskseed.sources.plan import plan_parts
from daskseed.sources.source import Opened, Source, Uncounted, bytes_per_row, check_not_empty
from daskseed.sources.tables.blocks import table_source
from daskseed.sources.tables.columns import HEAD_ROWS, Column, Roles
from daskseed.sources.tables.filters import check_some_match
from daskseed.sources.tables.frames import LoadFrames, filtered, frame_roles, frame_schema

_WEIGHT = Column("daskseed sample_weight", np.dtype(np.float64))
_FAN_IN = 8


class _IndexSummary(NamedTuple):
    digest: int  # of the labels, in any order
    counts_from_zero: bool

    @staticmethod
    def total(parts: Sequence["_IndexSummary"]) -> "_IndexSummary":
        return _IndexSummary(sum(part[0] for part in parts) % 2**64, all(part[1] for part in parts))


def _summarize_index(part: pd.DataFrame | pd.Series) -> _IndexSummary:
    digest = int(pd.util.hash_pandas_object(part.index).to_numpy().sum())
    return _IndexSummary(digest, part.index.equals(pd.RangeIndex(len(part))))


@dataclass(frozen=True, eq=False)
class PartitionedFrame:
    """A frame's columns that are used, and what counting it showed."""

    frame: Any
    roles: Roles
    head: pd.DataFrame
    lengths: Sequence[int]
    index: _IndexSummary

    def matches_by_index(self, weights: Any) -> bool:
        """A frame that was read from files numbers each one's rows from 0, so its index tells no row from another."""
        restarts = self.index.counts_from_zero and len(self.lengths) > 1
        return is_a(weights, "dask.dataframe:Series", "pandas:Series") and not restarts

    def with_weights(self, weights: Any) -> Opened:
        weights = weights.astype(np.float64)
        if is_a(weights, "pandas:Series"):
            if not weights.index.is_unique:
                raise _other_index()
            frame = self.frame.map_partitions(
                _with_weights,
                dask.delayed(weights),
                meta=_with_weights(self.head[list(self.frame.columns)].iloc[:0], weights),
            )
            own_index = [_summarize_index(weights)]
        else:
            frame = self.frame.assign(**{_WEIGHT.name: weights})
            own_index = [dask.delayed(_summarize_index)(part) for part in weights.to_delayed()]
        parts = frame.to_delayed()

        def finish(counts: tuple[Sequence[int], Sequence[_IndexSummary]]) -> Source:
            lengths, summaries = counts
            # With known divisions, labels are in order and a Series with more of them is no danger.
            is_same = (
                _IndexSummary.total(summaries).digest == self.index.digest
                or self.frame.known_divisions
                or self.roles.filters
            )
            if sum(lengths) != sum(self.lengths) or not is_same:
                raise _other_index()
            roles = replace(self.roles, weight=_WEIGHT)
            return _source(PartitionedFrame(frame, roles, self.head, lengths, self.index), parts)

        # Lining the weights up may regroup the partitions, so they are counted again.
        return Uncounted(([dask.delayed(len)(part) for part in parts], own_index), finish)


def _with_weights(frame: pd.DataFrame, weights: pd.Series) -> pd.DataFrame:
    return frame.assign(**{_WEIGHT.name: weights.reindex(frame.index).to_numpy()})


def _other_index() -> ArgumentError:
    return ArgumentError("sample_weight has another index than the data; make it a column, and name that with weight=.")


def _first_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.head(HEAD_ROWS).copy()


def _earlier(*heads: pd.DataFrame) -> pd.DataFrame:
    return next((head for head in heads if len(head)), heads[0])


def _matching(frame: pd.DataFrame, options: Options) -> int:
    """The rows of a partition that meet the filters. The features are not chosen yet, so none is looked at."""
    if not options.filters:
        return len(frame)
    names = [str(name) for name in (*frame.columns, *frame.index.names)]
    places = [positions([name], names)[0] for group in options.filters for name, _, _ in group]
    if None in places:
        return 0  # choosing the roles reports the name
    exact = iter(names[place] for place in places if place is not None)
    filters = tuple(tuple((next(exact), operator, value) for _, operator, value in group) for group in options.filters)
    return len(filtered(frame, Roles((), filters=filters)))


def open_dask_frame(frame: Any, options: Options) -> Opened:
    """One read counts the partitions' rows, and fetches the first few."""
    parts = frame.to_delayed()
    heads = [dask.delayed(_first_rows)(part) for part in parts]
    while len(heads) > 1:
        heads = [dask.delayed(_earlier)(*heads[i : i + _FAN_IN]) for i in range(0, len(heads), _FAN_IN)]
    count = dask.delayed(functools.partial(_matching, options=options))

    def finish(counts: tuple[Sequence[int], Sequence[_IndexSummary], pd.DataFrame]) -> Source:
        lengths, indexes, head = counts
        check_not_empty(len(head), len(head.columns))
        roles = frame_roles(head, options)
        check_some_match(sum(lengths), roles.filters)
        # Choosing the columns lets Dask leave the others unread.
        used = set(roles.all_names)
        chosen = frame[[name for name in head.columns if str(name) in used]]
        narrow = chosen.to_delayed()
        # Dask may regroup the partitions of a narrower frame, and then the counts would not hold.
        is_alike = len(narrow) == len(parts) == chosen.npartitions
        if roles.filters:
            keep = functools.partial(filtered, roles=roles)
            chosen = chosen.map_partitions(keep, meta=head[list(chosen.columns)].iloc[:0])
        return _source(
            PartitionedFrame(chosen, roles, head, lengths, _IndexSummary.total(indexes)), narrow if is_alike else parts
        )

    return Uncounted(
        ([count(part) for part in parts], [dask.delayed(_summarize_index)(part) for part in parts], heads[0]), finish
    )


def _source(frame: PartitionedFrame, parts: Sequence[Any]) -> Source:
    roles = frame.roles
    lengths = frame.lengths
    plan, spans = plan_parts(lengths, bytes_per_row(roles.dtype, roles.width))
    load = LoadFrames(roles)

    def piece(block: int) -> List:
        own = range(len(parts))[spans[block]]
        return List(
            plan.region(block)[0].start,
            *(Task(None, filtered, TaskRef(parts[i].key), roles) for i in own if lengths[i]),
        )

    schema = frame_schema(frame.head, roles, frame=frame)
    return table_source("Dask DataFrame", plan, load, piece, schema, graph=dict(parts[0].dask), opening_reads=1)
