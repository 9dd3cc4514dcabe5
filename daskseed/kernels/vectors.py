"""Emitting LLVM vector code, for the intrinsics in `tiles` and `byte_tiles`."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from daskseed.kernels.norms import ABSOLUTES, NORMS, PRODUCTS, SQUARES
from daskseed.kernels.target import LABEL, LEAST, SECOND, TARGET

VECTORS = TARGET.vectors
_CENTERS = 6

# Callers leave out an intrinsic's first parameter, which a type checker cannot know.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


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
        self.rows = self.lanes * VECTORS
        self.scalar = context.get_value_type(dtype)
        self.type = ir.VectorType(self.scalar, self.lanes)

    def length(self, array: Any, axis: int) -> Any:
        return self.builder.extract_value(array.shape, axis)

    def at(self, array: Any, row: Any, width: Any, column: Any) -> Any:
        """Point to ``array[row, column]``, where a row has `width` items."""
        row, width, column = (INT64(v) if isinstance(v, int) else v for v in (row, width, column))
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
        numbers = ir.VectorType(INT64, self.lanes)
        first = self.builder.insert_element(numbers(None), count, INT32(0))
        return self.builder.icmp_signed(
            "<", numbers(list(range(self.lanes))), self.shuffle(first, first, [0] * self.lanes)
        )

    def masked(self, name: str, result: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        symbol = f"llvm.masked.{name}.v{self.lanes}f{self.bits}.p0"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, symbol), operands)

    def shuffle(self, left: Any, right: Any, order: list[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(INT32, self.lanes)(order))

    def spread(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.type(None), scalar, INT32(0))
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
        left = builder.and_(width, INT64(self.lanes - 1))
        whole = builder.sub(width, left)
        with cgutils.for_range_slice(builder, INT64(0), whole, INT64(self.lanes)) as (j, _):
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
        totals = [[cgutils.alloca_once_value(builder, self.type(None)) for _ in range(VECTORS)] for _ in range(count)]
        starts = [self.at(centers, builder.add(first, INT64(c)), width, 0) for c in range(count)]
        with cgutils.for_range(builder, width) as loop:
            columns = [self.load(self.at(panel, loop.index, self.rows, v * self.lanes)) for v in range(VECTORS)]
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
        whole = builder.sub(stop, builder.urem(stop, INT64(_CENTERS)))
        even = builder.and_(stop, INT64(-2))
        for norm in norms:
            for start, end, count in ((INT64(0), whole, _CENTERS), (whole, even, 2), (even, stop, 1)):
                with cgutils.for_range_slice(builder, start, end, INT64(count)) as (first, _):
                    consume(first, self.tile(norm, panel, centers, first, count))

    def state(self, line: int, v: int) -> Any:
        """Point to a vector of the search's state, which is the last argument."""
        return self.at(self.args[-1], line, self.rows, v * self.lanes)

    def start_search(self) -> None:
        for v in range(VECTORS):
            for line, value in ((LEAST, math.inf), (SECOND, math.inf), (LABEL, 0.0)):
                self.store(self.type([value] * self.lanes), self.state(line, v))

    def keep_two_least(self, first: Any, tile: list[list[Any]]) -> None:
        builder = self.builder
        for v in range(VECTORS):
            slots = [self.state(line, v) for line in (LEAST, SECOND, LABEL)]
            best, second, label = (self.load(slot) for slot in slots)
            for c, costs in enumerate(tile):
                number = self.spread(builder.sitofp(builder.add(first, INT64(c)), self.scalar))
                label = builder.select(builder.fcmp_ordered("<", costs[v], best), number, label)
                second = self.pick(self.pick(costs[v], ">", best), "<", second)
                best = self.pick(costs[v], "<", best)
            for value, slot in zip((best, second, label), slots, strict=True):
                self.store(value, slot)
