"""Several sources with the same features, as their rows one after another."""

import itertools
import math
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse
from dask.task_spec import List

from daskseed.errors import MismatchError
from daskseed.extras import require
from daskseed.files.location import File
from daskseed.kernels.rows import as_rows, float_type, stack
from daskseed.sources.names import listing
from daskseed.sources.plan import Region, extents, plan_parts
from daskseed.sources.schema import Origin, Piece, RowIds, Schema
from daskseed.sources.selection import match_features
from daskseed.sources.source import Loaded, Source, bytes_per_row


class _Run(NamedTuple):
    """Some blocks of one source that together hold consecutive rows: one of a table, or a strip of a cube's tiles."""

    source: int
    start: int  # in that source
    n_rows: int
    blocks: range


def _runs(number: int, source: Source) -> list[_Run]:
    plan = source.plan
    across = math.prod(plan.grid[1:])
    edges = (plan.edges[0] * math.prod(plan.shape[1:])).tolist()
    spans = enumerate(itertools.pairwise(edges))
    return [_Run(number, start, stop - start, range(i * across, (i + 1) * across)) for i, (start, stop) in spans]


@dataclass(frozen=True, repr=False)
class _LoadRuns:
    """A piece is a list with an item for each run: the run, and then the piece of each of its blocks."""

    sources: Sequence[Source]
    names: Sequence[str]
    dtype: np.dtype
    is_sparse: bool
    id_names: tuple[str, ...]

    def __call__(self, piece: Sequence[Any], offsets: np.ndarray | None) -> Loaded:
        parts = [self._load(_Run(*run), pieces) for run, *pieces in piece]
        values = [scipy.sparse.csr_array(part.values) if self.is_sparse else part.values for part in parts]
        absent = None
        if any(part.absent is not None for part in parts):
            absent = np.concatenate(
                [np.zeros(p.values.shape[0], bool) if p.absent is None else p.absent for p in parts]
            )
        return Loaded(stack(values), absent, frozenset().union(*(part.gap_marks for part in parts))).take(offsets)

    def _load(self, run: _Run, pieces: Sequence[Any]) -> Loaded:
        source = self.sources[run.source]
        if len(pieces) == 1:
            loaded = source.load(pieces[0], None)
            return loaded._replace(values=as_rows(loaded.values, self.dtype))
        values = np.empty((run.n_rows, source.width), self.dtype)
        absent = np.zeros(run.n_rows, bool)
        marks: frozenset[tuple[str, str]] = frozenset()
        strip = (-1, *source.plan.shape[1:])
        for block, piece in zip(run.blocks, pieces, strict=True):
            loaded = source.load(piece, None)
            region: Region = source.plan.region(block)
            tile = (slice(None), *region[1:])
            rows: Any = as_rows(loaded.values, self.dtype)
            values.reshape(*strip, source.width)[tile] = rows.reshape(*extents(region), -1)
            absent.reshape(strip)[tile] = False if loaded.absent is None else loaded.absent.reshape(extents(region))
            marks |= loaded.gap_marks
        return Loaded(values, absent, marks)

    def ids(self, piece: Sequence[Any]) -> RowIds:
        """A row that is in no file is known by its piece's name."""
        found = []
        for own, first, *_ in piece:
            run = _Run(*own)
            load_ids = self.sources[run.source].load_ids
            ids = load_ids(first) if load_ids and len(run.blocks) == 1 else RowIds({})
            names = np.full(run.n_rows, self.names[run.source], object)
            found.append(RowIds(ids.columns, names, run.start + np.arange(run.n_rows)) if ids.files is None else ids)
        columns = {}
        if self.id_names:
            pa = require("pyarrow", "tables")
            tables = [pa.table([ids.columns[name] for name in self.id_names], self.id_names) for ids in found]
            columns = dict(zip(self.id_names, pa.concat_tables(tables, promote_options="permissive"), strict=True))
        files, rows = (np.concatenate([getattr(ids, name) for ids in found]) for name in ("files", "rows_in_file"))
        return RowIds(columns, files, rows)


def named(source: Any, files: Sequence[File]) -> Source:
    """A source that is known by its files."""
    origin = replace(source.origin, name=files[0].name, files=tuple(files))
    return cast(Source, replace(source, origin=origin))


def _name(number: int, origin: Origin) -> str:
    """Several files go by the whole words that their names start with, such as their folder."""
    if len(origin.files) < 2:
        return origin.name or f"piece {number}"
    start = posixpath.commonprefix([file.name for file in origin.files])
    return re.sub(r"[/_.-]?[^/_.-]*$", "", start, count=1) or origin.files[0].name


def _check_alike(sources: Sequence[Source], names: Sequence[str]) -> None:
    # A sample has neither ids nor gaps, and fits beside any piece.
    pieces = [(name, source) for name, source in zip(names, sources, strict=True) if source.kind != "sample"]
    facts = {
        "has {} features": lambda source: source.width,
        "has the id {}": lambda source: "" if source.schema.ids_are_optional else listing(source.schema.id_names),
        "has weights: {}": lambda source: source.weights is not None,
        "skips rows with gaps: {}": lambda source: source.skips_missing,
        "has been through map: {}": lambda source: source.schema.is_mapped,
    }
    for text, fact in facts.items():
        for (before, earlier), (name, source) in itertools.pairwise(pieces):
            if fact(source) != fact(earlier):
                own, others = (text.format(fact(each)) for each in (source, earlier))
                raise MismatchError(f"{name} {own}, but {before} {others}; read all the pieces alike.")


def concatenated(given: Sequence[Source]) -> Source:
    """Small pieces share a block. Each piece's features are taken by name, in the first one's order."""
    first = given[0]
    names = [_name(number, source.origin) for number, source in enumerate(given)]
    _check_alike(given, names)
    sources = [match_features(source, first.schema.columns, first.width, "first piece") for source in given]
    types = {source.stored_type for source in sources}
    stored_type = first.stored_type if len(types) == 1 else np.result_type(*map(float_type, types))
    nonzeros = None
    if any(source.nonzeros is not None for source in sources):
        filled = [source.width if source.nonzeros is None else source.nonzeros for source in sources]
        nonzeros = float(np.average(filled, weights=[source.n_rows for source in sources]))
    id_names = first.schema.id_names if len({source.schema.id_names for source in sources}) == 1 else ()

    runs = [run for number, source in enumerate(sources) for run in _runs(number, source)]
    plan, spans = plan_parts([run.n_rows for run in runs], bytes_per_row(stored_type, first.width, nonzeros))
    graph = {key: task for source in sources for key, task in source.graph.items()}
    items = List if graph else lambda *values: values

    def piece(block: int) -> Any:
        return items(*(items(tuple(run), *map(sources[run.source].piece_of, run.blocks)) for run in runs[spans[block]]))

    load = _LoadRuns(
        [each.for_tasks() for each in sources], names, float_type(stored_type), nonzeros is not None, id_names
    )
    schema = Schema(
        first.schema.columns,
        first.schema.other_names,
        is_table=all(source.schema.is_table for source in sources),
        has_lost_places=any(source.schema.has_lost_places for source in sources),
        is_picked=any(source.schema.is_picked for source in sources),
        id_names=id_names,
        ids_are_optional=first.schema.ids_are_optional,
        pieces=tuple(Piece(name, source.n_rows) for name, source in zip(names, sources, strict=True)),
        piece_sources=tuple(sources),
        is_mapped=any(source.schema.is_mapped for source in sources),
    )
    origins = [source.origin for source in sources]
    origin = Origin(
        inputs=tuple(name for own in origins for name in own.inputs),
        location=first.origin.location,
        files=tuple(file for own in origins for file in own.files),
        watches=tuple(watch for own in origins for watch in own.watches),
        is_local_path=all(own.is_local_path for own in origins),
    )
    return Source(
        "pieces",
        plan,
        first.width,
        stored_type,
        load,
        piece,
        graph,
        load.ids,
        weights=None if first.weights is None else Weighed(sources),
        schema=schema,
        origin=origin,
        nonzeros=nonzeros,
        missing=next((source.missing for source in sources if source.skips_missing), first.missing),
        has_gaps=any(source.has_gaps for source in sources),
        in_memory=all(source.in_memory for source in sources),
        shipped=any(source.shipped for source in sources),
        remote=any(source.remote for source in sources),
        opening_reads=max(source.opening_reads for source in sources),
        read_copies=1 + max(source.read_copies for source in sources),
    )


class Weighed(NamedTuple):
    """Stands for the weights of some pieces, until they are opened."""

    sources: Sequence[Source]
