"""Register tiles: the inner loops of the nearest-centre search, written as LLVM vector code.

A *panel* holds a few dozen rows transposed, so that one vector is one column of several rows. Six
centres are measured against a panel at a time, with every running sum in a register, and the
search for the smallest needs no operation across lanes. LLVM's own vectoriser does not find this
shape. `plain_tiles` has the same functions as loops, and is the place to read what they compute.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from daskseed.kernels.norms import LARGEST, PRODUCTS, SQUARES
from daskseed.kernels.target import SQUARED_LENGTH
from daskseed.kernels.vectors import INT32, INT64, VECTORS, Vectors, intrinsic

_LINE_BYTES = 64
_PREFETCHED_BYTES = 512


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
        totals = [cgutils.alloca_once_value(builder, code.type(None)) for _ in range(VECTORS)]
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
                start = code.at(out, builder.add(first, INT64(c)), code.length(out, 1), column)
                for v, cost in enumerate(costs):
                    code.store(cost, builder.gep(start, [INT64(v * code.lanes)]))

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
        with cgutils.for_range_slice(builder, INT64(0), count, INT64(code.lanes)) as (first, _):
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
        return builder.fptosi(builder.extract_element(first_place, INT32(0)), INT64)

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
        kind = ir.FunctionType(ir.VoidType(), [pointer, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        stop = code.smaller(width, INT64(_PREFETCHED_BYTES * 8 // code.bits))
        with cgutils.for_range_slice(builder, INT64(0), stop, INT64(_LINE_BYTES * 8 // code.bits)) as (j, _):
            # For reading, into the second level of cache, as data.
            builder.call(function, [builder.bitcast(code.at(rows, i, width, j), pointer), *map(INT32, (0, 2, 1))])

    return types.void(rows, types.int64), emit


@intrinsic
def transpose_square(_: Any, rows: Any, picks: Any, panel: Any, lane: Any, column: Any) -> Any:
    """Copy a vector of columns, from a vector of the picked rows, into the panel; or as many as are left of either."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Vectors(context, builder, signature, args)
        rows, picks, panel, lane, column = code.args
        side = INT64(code.lanes)
        n_columns = code.smaller(builder.sub(code.length(rows, 1), column), side)
        n_rows = code.smaller(builder.sub(code.length(picks, 0), lane), side)
        last = builder.sub(n_rows, INT64(1))
        numbers = [builder.load(code.at(picks, code.smaller(INT64(i), last), 1, lane)) for i in range(code.lanes)]
        starts = [code.at(rows, number, code.length(rows, 1), column) for number in numbers]

        def line(i: Any) -> Any:
            return code.at(panel, builder.add(column, i), code.length(panel, 1), lane)

        with builder.if_else(builder.icmp_signed("==", code.smaller(n_rows, n_columns), side)) as (whole, ragged):
            with whole:
                for i, vector in enumerate(code.transposed(list(map(code.load, starts)))):
                    code.store(vector, line(INT64(i)))
            with ragged:
                mask = code.first_lanes(n_columns)
                square = [code.masked("load", code.type, start, INT32(1), mask, code.type(None)) for start in starts]
                held = cgutils.alloca_once(builder, code.type, code.lanes)
                for i, vector in enumerate(code.transposed(square)):
                    builder.store(vector, builder.gep(held, [INT64(i)]))
                with cgutils.for_range(builder, n_columns) as loop:
                    vector = builder.load(builder.gep(held, [loop.index]))
                    with builder.if_else(builder.icmp_signed("==", n_rows, side)) as (full, short):
                        with full:
                            code.store(vector, line(loop.index))
                        with short:
                            code.masked(
                                "store", ir.VoidType(), vector, line(loop.index), INT32(1), code.first_lanes(n_rows)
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
        whole = builder.and_(width, INT64(-wide.lanes))
        result = cgutils.alloca_once_value(builder, narrow.type(None))

        def combine(code: Vectors, norm: int, total: Any, size: Any) -> Any:
            return code.call("maximum", total, size) if norm == LARGEST else builder.fadd(total, size)

        def add_columns(code: Vectors, norm: int, slot: Any, start: Any, stop: Any) -> None:
            with cgutils.for_range_slice(builder, start, stop, INT64(code.lanes)) as (j, _):
                gap = builder.fsub(code.load(code.at(rows, i, width, j)), code.load(code.at(centers, c, width, j)))
                size = builder.fmul(gap, gap) if norm == SQUARES else code.call("fabs", gap)
                builder.store(combine(code, norm, builder.load(slot), size), slot)

        for norm in wide.for_each_norm(chosen_norm):
            with builder.if_then(builder.icmp_signed(">", whole, INT64(0))):
                slot = cgutils.alloca_once_value(builder, wide.type(None))
                add_columns(wide, norm, slot, INT64(0), whole)
                total = builder.load(slot)
                for step in (4, 2, 1):
                    total = combine(wide, norm, total, wide.shuffle(total, total, [lane ^ step for lane in range(8)]))
                builder.store(narrow.shuffle(total, total, [0]), result)
            add_columns(narrow, norm, result, whole, width)
        return builder.extract_element(builder.load(result), INT32(0))

    return types.float64(rows, types.int64, centers, types.int64, norm), emit
