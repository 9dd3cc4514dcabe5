"""Register tiles: the inner loops of the nearest-centre search, written as LLVM vector code.

A *panel* holds a few dozen rows transposed, so that one vector is one column of several rows. Six
centres are measured against a panel at a time, with every running sum in a register, and the
search for the smallest needs no operation across lanes. LLVM's own vectoriser does not find this
shape. `plain_tiles` has the same functions as loops, and is the place to read what they compute.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from daskseed.kernels.norms import ABSOLUTES, LARGEST, NORMS, PRODUCTS, SQUARES
from daskseed.kernels.target import LABEL, LEAST, SECOND, SQUARED_LENGTH, TARGET

_VECTORS = TARGET.vectors
_CENTERS = 6
_LINE_BYTES = 64
_PREFETCHED_BYTES = 512

# Callers leave out an intrinsic's first parameter, which a type checker cannot know.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)


def _argument(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if not isinstance(kind, types.Array):
        return None if kind == types.none else value
    if kind.layout != "C":
        raise TypeError(f"the tiles work out addresses themselves, so they need arrays in C order, not {kind}")
    return context.make_array(kind)(context, builder, value)


class Vectors:
    """Emits vector instructions for one float type."""

    def __init__(
        self, context: Any, builder: Any, signature: Any, args: Any, dtype: Any = None, lanes: int = 0
    ) -> None:
        self.builder = builder
        self.args = [_argument(context, builder, *pair) for pair in zip(signature.args, args, strict=True)]
        dtype = dtype or signature.args[0].dtype
        self.bits = dtype.bitwidth
        self.lanes = lanes or TARGET.vector_bytes * 8 // self.bits
        self.rows = self.lanes * _VECTORS
        self.scalar = context.get_value_type(dtype)
        self.type = ir.VectorType(self.scalar, self.lanes)

    def length(self, array: Any, axis: int) -> Any:
        return self.builder.extract_value(array.shape, axis)

    def at(self, array: Any, row: Any, width: Any, column: Any) -> Any:
        """Point to ``array[row, column]``, where a row has `width` items."""
        row, width, column = (_INT64(v) if isinstance(v, int) else v for v in (row, width, column))
        return self.builder.gep(array.data, [self.builder.add(self.builder.mul(row, width), column)])

    def load(self, pointer: Any) -> Any:
        """Load a vector, widening it if the array holds narrower floats."""
        stored = ir.VectorType(pointer.type.pointee, self.lanes)
        vector = self.builder.load(self.builder.bitcast(pointer, stored.as_pointer()), align=1)
        return vector if stored == self.type else self.builder.fpext(vector, self.type)

    def store(self, value: Any, pointer: Any) -> None:
        """Store a vector, narrowing it if the array holds narrower floats."""
        stored = ir.VectorType(pointer.type.pointee, self.lanes)
        value = value if stored == self.type else self.builder.fptrunc(value, stored)
        self.builder.store(value, self.builder.bitcast(pointer, stored.as_pointer()), align=1)

    def first_lanes(self, count: Any) -> Any:
        """A mask for loads and stores."""
        numbers = ir.VectorType(_INT64, self.lanes)
        first = self.builder.insert_element(numbers(None), count, _INT32(0))
        return self.builder.icmp_signed(
            "<", numbers(list(range(self.lanes))), self.shuffle(first, first, [0] * self.lanes)
        )

    def masked(self, name: str, result: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        symbol = f"llvm.masked.{name}.v{self.lanes}f{self.bits}.p0"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, symbol), operands)

    def shuffle(self, left: Any, right: Any, order: list[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(_INT32, self.lanes)(order))

    def spread(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.type(None), scalar, _INT32(0))
        return self.shuffle(first, first, [0] * self.lanes)

    def call(self, name: str, *operands: Any) -> Any:
        kind = ir.FunctionType(self.type, [self.type] * len(operands))
        symbol = f"llvm.{name}.v{self.lanes}f{self.bits}"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, symbol), operands)

    def pick(self, left: Any, relation: str, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(relation, left, right), left, right)

    def smaller(self, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", left, right), left, right)

    def transposed(self, square: list[Any]) -> list[Any]:
        """Interleaving the two halves of a square, log2(lanes) times, transposes it."""
        half = self.lanes // 2
        orders = [[start + i // 2 + self.lanes * (i % 2) for i in range(self.lanes)] for start in (0, half)]
        for _ in range(half.bit_length()):
            square = [self.shuffle(square[i], square[i + half], order) for i in range(half) for order in orders]
        return square

    def least_lane(self, vector: Any) -> Any:
        """The least of a vector's values, in every lane."""
        for bit in range(self.lanes.bit_length() - 1):
            vector = self.pick(
                vector, "<", self.shuffle(vector, vector, [lane ^ 1 << bit for lane in range(self.lanes)])
            )
        return vector

    def add_up(self, norm: int, total: Any, left: Any, right: Any) -> Any:
        if norm == PRODUCTS:
            return self.call("fmuladd", left, right, total)
        difference = self.builder.fsub(left, right)
        if norm == SQUARES:
            return self.call("fmuladd", difference, difference, total)
        size = self.call("fabs", difference)
        return self.builder.fadd(total, size) if norm == ABSOLUTES else self.pick(size, ">", total)

    def for_each_part(self, narrow: "Vectors", width: Any) -> Iterator[tuple["Vectors", Any]]:
        """Emit the caller's code in a loop over a row's whole vectors, and then in one over the rest."""
        builder = self.builder
        # Written so, the second loop is known to be short, and LLVM spends no time on vectorising it.
        left = builder.and_(width, _INT64(self.lanes - 1))
        whole = builder.sub(width, left)
        with cgutils.for_range_slice(builder, _INT64(0), whole, _INT64(self.lanes)) as (j, _):
            yield self, j
        with cgutils.for_range(builder, left) as loop:
            yield narrow, builder.add(whole, loop.index)

    def for_each_norm(self, chosen: Any) -> Iterator[int]:
        """Emit the caller's code once for each norm, under a branch on the one chosen at run time; see `for_tiles`."""
        if chosen is None:
            yield SQUARES
            return
        for norm in NORMS:
            with self.builder.if_then(self.builder.icmp_signed("==", chosen, chosen.type(norm))):
                yield norm

    def tile(self, norm: int, panel: Any, centers: Any, first: Any, count: int) -> list[list[Any]]:
        """Measure `count` centres against the panel: a list of vectors for each centre."""
        builder = self.builder
        width = self.length(centers, 1)
        totals = [[cgutils.alloca_once_value(builder, self.type(None)) for _ in range(_VECTORS)] for _ in range(count)]
        starts = [self.at(centers, builder.add(first, _INT64(c)), width, 0) for c in range(count)]
        with cgutils.for_range(builder, width) as loop:
            columns = [self.load(self.at(panel, loop.index, self.rows, v * self.lanes)) for v in range(_VECTORS)]
            for start, slots in zip(starts, totals, strict=True):
                value = self.spread(builder.load(builder.gep(start, [loop.index])))
                for column, slot in zip(columns, slots, strict=True):
                    builder.store(self.add_up(norm, builder.load(slot), column, value), slot)
        return [[builder.load(slot) for slot in slots] for slots in totals]

    def sweep(self, consume: Callable[[Any, list[list[Any]]], None], norms: Iterable[int]) -> None:
        """Measure every centre against the panel, and hand each tile to `consume`."""
        builder = self.builder
        panel, centers = self.args[:2]
        stop = self.length(centers, 0)
        whole = builder.sub(stop, builder.urem(stop, _INT64(_CENTERS)))
        even = builder.and_(stop, _INT64(-2))
        for norm in norms:
            for start, end, count in ((_INT64(0), whole, _CENTERS), (whole, even, 2), (even, stop, 1)):
                with cgutils.for_range_slice(builder, start, end, _INT64(count)) as (first, _):
                    consume(first, self.tile(norm, panel, centers, first, count))

    def state(self, line: int, v: int) -> Any:
        """Point to a vector of the search's state, which is the last argument."""
        return self.at(self.args[-1], line, self.rows, v * self.lanes)

    def start_search(self) -> None:
        for v in range(_VECTORS):
            for line, value in ((LEAST, math.inf), (SECOND, math.inf), (LABEL, 0.0)):
                self.store(self.type([value] * self.lanes), self.state(line, v))

    def keep_two_least(self, first: Any, tile: list[list[Any]]) -> None:
        builder = self.builder
        for v in range(_VECTORS):
            slots = [self.state(line, v) for line in (LEAST, SECOND, LABEL)]
            best, second, label = (self.load(slot) for slot in slots)
            for c, costs in enumerate(tile):
                number = self.spread(builder.sitofp(builder.add(first, _INT64(c)), self.scalar))
                label = builder.select(builder.fcmp_ordered("<", costs[v], best), number, label)
                second = self.pick(self.pick(costs[v], ">", best), "<", second)
                best = self.pick(costs[v], "<", best)
            for value, slot in zip((best, second, label), slots, strict=True):
                self.store(value, slot)


@intrinsic
def keep_two_nearest(_: Any, panel: Any, centers: Any, norm: Any, state: Any) -> Any:
    """Search by differences, so that nothing cancels far from the origin."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Vectors(context, builder, signature, args)
        code.start_search()
        code.sweep(code.keep_two_least, code.for_each_norm(code.args[2]))

    return types.void(panel, centers, norm, state), emit


@intrinsic
def keep_two_least_products(_: Any, panel: Any, centers: Any, state: Any) -> Any:
    """Search by dot products."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Vectors(context, builder, signature, args)
        code.start_search()
        code.sweep(code.keep_two_least, [PRODUCTS])

    return types.void(panel, centers, state), emit


@intrinsic
def shift_panel(_: Any, panel: Any, origin: Any, state: Any) -> Any:
    """Subtract ``origin[0]`` from the panel's rows, and write their squared lengths to the state."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Vectors(context, builder, signature, args)
        panel, origin, _ = code.args
        totals = [cgutils.alloca_once_value(builder, code.type(None)) for _ in range(_VECTORS)]
        with cgutils.for_range(builder, code.length(origin, 1)) as loop:
            offset = code.spread(builder.load(builder.gep(origin.data, [loop.index])))
            for v, total in enumerate(totals):
                place = code.at(panel, loop.index, code.rows, v * code.lanes)
                code.store(shifted := builder.fsub(code.load(place), offset), place)
                builder.store(code.add_up(PRODUCTS, builder.load(total), shifted, shifted), total)
        for v, total in enumerate(totals):
            code.store(builder.load(total), code.state(SQUARED_LENGTH, v))

    return types.void(panel, origin, state), emit


@intrinsic
def write_costs(_: Any, panel: Any, centers: Any, norm: Any, out: Any, column: Any) -> Any:
    """Write the cost of each centre and panel row to ``out[centre, column + row]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Vectors(context, builder, signature, args)
        out, column = code.args[3:]

        def consume(first: Any, tile: list[list[Any]]) -> None:
            for c, costs in enumerate(tile):
                start = code.at(out, builder.add(first, _INT64(c)), code.length(out, 1), column)
                for v, cost in enumerate(costs):
                    code.store(cost, builder.gep(start, [_INT64(v * code.lanes)]))

        code.sweep(consume, code.for_each_norm(code.args[2]))

    return types.void(panel, centers, norm, out, column), emit


@intrinsic
def cheapest_to_join(_: Any, table: Any, i: Any, masses: Any, count: Any, weight: Any) -> Any:
    """The first of `count` columns at which ``table[i] * (masses / (masses + weight))`` is least.

    Both arrays must have room to the end of the last vector.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = Vectors(context, builder, signature, args)
        table, i, masses, count, weight = code.args
        infinite = code.spread(code.scalar(math.inf))
        end = code.spread(builder.sitofp(count, code.scalar))
        least = cgutils.alloca_once_value(builder, infinite)
        places = cgutils.alloca_once_value(builder, code.type(None))
        with cgutils.for_range_slice(builder, _INT64(0), count, _INT64(code.lanes)) as (first, _):
            mass = code.load(builder.gep(masses.data, [first]))
            damping = builder.fdiv(mass, builder.fadd(mass, code.spread(weight)))
            score = builder.fmul(code.load(code.at(table, i, code.length(table, 1), first)), damping)
            columns = builder.fadd(code.spread(builder.sitofp(first, code.scalar)), code.type(list(range(code.lanes))))
            wins = builder.and_(
                builder.fcmp_ordered("<", score, builder.load(least)), builder.fcmp_ordered("<", columns, end)
            )
            builder.store(builder.select(wins, score, builder.load(least)), least)
            builder.store(builder.select(wins, columns, builder.load(places)), places)
        is_least = builder.fcmp_ordered("==", builder.load(least), code.least_lane(builder.load(least)))
        first_place = code.least_lane(builder.select(is_least, builder.load(places), infinite))
        return builder.fptosi(builder.extract_element(first_place, _INT32(0)), _INT64)

    return types.int64(table, types.int64, masses, types.int64, table.dtype), emit


@intrinsic
def add_difference(_: Any, out: Any, o: Any, keep: Any, factor: Any, rows: Any, i: Any, centers: Any, c: Any) -> Any:
    """``out[o] = keep * out[o] + factor * (rows[i] - centers[c])``, where `out` may be `centers`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        wide, narrow = (Vectors(context, builder, signature, args, lanes=lanes) for lanes in (0, 1))
        out, o, keep, factor, rows, i, centers, c = wide.args
        width = wide.length(rows, 1)
        for code, j in wide.for_each_part(narrow, width):
            gap = builder.fsub(code.load(code.at(rows, i, width, j)), code.load(code.at(centers, c, width, j)))
            kept = builder.fmul(code.spread(keep), code.load(code.at(out, o, width, j)))
            code.store(builder.fadd(kept, builder.fmul(code.spread(factor), gap)), code.at(out, o, width, j))

    return types.void(out, types.int64, out.dtype, out.dtype, rows, types.int64, centers, types.int64), emit


@intrinsic
def add_row(_: Any, sums: Any, label: Any, weight: Any, rows: Any, i: Any) -> Any:
    """``sums[label] += weight * rows[i]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        wide, narrow = (Vectors(context, builder, signature, args, types.float64, lanes) for lanes in (8, 1))
        sums, label, weight, rows, i = wide.args
        width = wide.length(rows, 1)
        for code, j in wide.for_each_part(narrow, width):
            place = code.at(sums, label, width, j)
            term = builder.fmul(code.spread(weight), code.load(code.at(rows, i, width, j)))
            code.store(builder.fadd(code.load(place), term), place)

    return types.void(sums, types.int64, types.float64, rows, types.int64), emit


@intrinsic
def prefetch(_: Any, rows: Any, i: Any) -> Any:
    """Have the start of a row fetched from memory while other work goes on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Vectors(context, builder, signature, args)
        rows, i = code.args
        width = code.length(rows, 1)
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        stop = code.smaller(width, _INT64(_PREFETCHED_BYTES * 8 // code.bits))
        with cgutils.for_range_slice(builder, _INT64(0), stop, _INT64(_LINE_BYTES * 8 // code.bits)) as (j, _):
            # For reading, into the second level of cache, as data.
            builder.call(function, [builder.bitcast(code.at(rows, i, width, j), pointer), *map(_INT32, (0, 2, 1))])

    return types.void(rows, types.int64), emit


@intrinsic
def transpose_square(_: Any, rows: Any, picks: Any, panel: Any, lane: Any, column: Any) -> Any:
    """Copy a vector of columns, from a vector of the picked rows, into the panel; or as many as are left of either."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Vectors(context, builder, signature, args)
        rows, picks, panel, lane, column = code.args
        side = _INT64(code.lanes)
        n_columns = code.smaller(builder.sub(code.length(rows, 1), column), side)
        n_rows = code.smaller(builder.sub(code.length(picks, 0), lane), side)
        last = builder.sub(n_rows, _INT64(1))
        numbers = [builder.load(code.at(picks, code.smaller(_INT64(i), last), 1, lane)) for i in range(code.lanes)]
        starts = [code.at(rows, number, code.length(rows, 1), column) for number in numbers]

        def line(i: Any) -> Any:
            return code.at(panel, builder.add(column, i), code.length(panel, 1), lane)

        with builder.if_else(builder.icmp_signed("==", code.smaller(n_rows, n_columns), side)) as (whole, ragged):
            with whole:
                for i, vector in enumerate(code.transposed(list(map(code.load, starts)))):
                    code.store(vector, line(_INT64(i)))
            with ragged:
                mask = code.first_lanes(n_columns)
                square = [code.masked("load", code.type, start, _INT32(1), mask, code.type(None)) for start in starts]
                held = cgutils.alloca_once(builder, code.type, code.lanes)
                for i, vector in enumerate(code.transposed(square)):
                    builder.store(vector, builder.gep(held, [_INT64(i)]))
                with cgutils.for_range(builder, n_columns) as loop:
                    vector = builder.load(builder.gep(held, [loop.index]))
                    with builder.if_else(builder.icmp_signed("==", n_rows, side)) as (full, short):
                        with full:
                            code.store(vector, line(loop.index))
                        with short:
                            code.masked(
                                "store", ir.VoidType(), vector, line(loop.index), _INT32(1), code.first_lanes(n_rows)
                            )

    return types.void(rows, picks, panel, lane, column), emit


@intrinsic
def cost(_: Any, rows: Any, i: Any, centers: Any, c: Any, norm: Any) -> Any:
    """The cost of ``rows[i]`` at ``centers[c]`` in float64: the value that defines every result.

    It is summed in one fixed order, so a row's cost does not depend on the block that holds it.
    NaN in either row gives NaN.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide, narrow = (Vectors(context, builder, signature, args, types.float64, lanes) for lanes in (8, 1))
        rows, i, centers, c, chosen_norm = wide.args
        width = wide.length(rows, 1)
        whole = builder.and_(width, _INT64(-wide.lanes))
        result = cgutils.alloca_once_value(builder, narrow.type(None))

        def combine(code: Vectors, norm: int, total: Any, size: Any) -> Any:
            return code.call("maximum", total, size) if norm == LARGEST else builder.fadd(total, size)

        def add_columns(code: Vectors, norm: int, slot: Any, start: Any, stop: Any) -> None:
            with cgutils.for_range_slice(builder, start, stop, _INT64(code.lanes)) as (j, _):
                gap = builder.fsub(code.load(code.at(rows, i, width, j)), code.load(code.at(centers, c, width, j)))
                size = builder.fmul(gap, gap) if norm == SQUARES else code.call("fabs", gap)
                builder.store(combine(code, norm, builder.load(slot), size), slot)

        for norm in wide.for_each_norm(chosen_norm):
            with builder.if_then(builder.icmp_signed(">", whole, _INT64(0))):
                slot = cgutils.alloca_once_value(builder, wide.type(None))
                add_columns(wide, norm, slot, _INT64(0), whole)
                total = builder.load(slot)
                for step in (4, 2, 1):
                    total = combine(wide, norm, total, wide.shuffle(total, total, [lane ^ step for lane in range(8)]))
                builder.store(narrow.shuffle(total, total, [0]), result)
            add_columns(narrow, norm, result, whole, width)
        return builder.extract_element(builder.load(result), _INT32(0))

    return types.float64(rows, types.int64, centers, types.int64, norm), emit
