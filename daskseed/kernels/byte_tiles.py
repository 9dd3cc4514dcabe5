"""The inner loops of the searches that skip centres, as LLVM vector code. `screen` and `boxes` say what they are for.

Here it is the centres that fill a panel, so that a search of one row wastes no lanes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from daskseed.kernels.target import TARGET
from daskseed.kernels.vectors import INT32, INT64, Vectors, intrinsic

_HAS_VNNI = TARGET.byte_lanes == 16
_LANES = TARGET.byte_lanes or 8
_VECTORS = 4 if _HAS_VNNI else 2

TILE_ROWS = 6 if _HAS_VNNI else 4
PANEL_CENTERS = _LANES * _VECTORS
ROW_LEVELS = 127 if _HAS_VNNI else 63
"""A row's codes reach this far each way. AVX2 adds pairs of products in 16 bits, which 8-bit rows would overflow."""
FAN_OUT = 16
"""The boxes in a node."""
FACTOR, BIAS = range(2)
"""The lines of a panel's terms."""

_SUMS = ir.VectorType(INT32, _LANES)


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}"), operands)


def _add_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each 32-bit lane the four products of its bytes."""
    if _HAS_VNNI:
        return _call(builder, "avx512.vpdpbusd.512", _SUMS, sums, unsigned, signed)
    as_bytes = (builder.bitcast(vector, ir.VectorType(ir.IntType(8), 4 * _LANES)) for vector in (unsigned, signed))
    pairs = _call(builder, "avx2.pmadd.ub.sw", ir.VectorType(ir.IntType(16), 2 * _LANES), *as_bytes)
    return builder.add(sums, _call(builder, "avx2.pmadd.wd", _SUMS, pairs, pairs.type([1] * 2 * _LANES)))


@intrinsic
def score_tile(
    _: Any, codes: Any, scales: Any, visitors: Any, first: Any, panels: Any, terms: Any, panel: Any, room: Any
) -> Any:
    """Score `TILE_ROWS` visitors, from the `first` on, against one panel of centres.

    A score is ``bias + scale * factor * (the product of the codes)``. `room` has the scores, by the panel's slot, the
    visitor's place and the centre's; the least of them, by the visitor's place and the slot; and that slot.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Vectors(context, builder, signature, args, types.float32, _LANES)
        codes, scales, visitors, first, panels, terms, panel, room = code.args
        scores, minima = (
            context.make_array(signature.args[-1][i])(context, builder, builder.extract_value(room, i)) for i in (0, 1)
        )
        slot = builder.extract_value(room, 2)
        quads = code.length(codes, 1)
        places = [builder.add(first, INT64(r)) for r in range(TILE_ROWS)]
        rows = [builder.load(builder.gep(visitors.data, [place])) for place in places]
        # A panel's first line takes the rows' offset, which makes their codes unsigned, out of the sums again.
        lines = code.at(panels, panel, builder.mul(code.length(panels, 1), INT64(PANEL_CENTERS)), 0)

        def line(number: Any) -> list[Any]:
            start = builder.bitcast(builder.gep(lines, [builder.mul(number, INT64(PANEL_CENTERS))]), _SUMS.as_pointer())
            return [builder.load(builder.gep(start, [INT64(v)]), align=1) for v in range(_VECTORS)]

        offsets = line(INT64(0))
        totals = [[cgutils.alloca_once_value(builder, offset) for offset in offsets] for _ in rows]
        starts = [code.at(codes, row, quads, 0) for row in rows]
        with cgutils.for_range(builder, quads) as loop:
            columns = line(builder.add(loop.index, INT64(1)))
            for start, sums in zip(starts, totals, strict=True):
                quad = builder.insert_element(_SUMS(None), builder.load(builder.gep(start, [loop.index])), INT32(0))
                quad = code.shuffle(quad, quad, [0] * _LANES)
                for column, total in zip(columns, sums, strict=True):
                    builder.store(_add_products(builder, builder.load(total), quad, column), total)

        for row, place, sums in zip(rows, places, totals, strict=True):
            scale = code.spread(builder.load(builder.gep(scales.data, [row])))
            number = builder.add(builder.mul(slot, code.length(minima, 0)), place)
            least = None
            for v, total in enumerate(sums):
                factor, bias = (
                    code.load(code.at(terms, panel, 2 * PANEL_CENTERS, term * PANEL_CENTERS + v * _LANES))
                    for term in (FACTOR, BIAS)
                )
                product = builder.fmul(builder.sitofp(builder.load(total), code.type), factor)
                score = code.call("fmuladd", product, scale, bias)
                code.store(score, code.at(scores, number, PANEL_CENTERS, v * _LANES))
                least = score if least is None else code.pick(score, "<", least)
            least = builder.extract_element(code.least_lane(least), INT32(0))
            builder.store(least, code.at(minima, place, code.length(minima, 1), slot))

    return types.void(codes, scales, visitors, types.int64, panels, terms, types.int64, room), emit


@intrinsic
def take_least(_: Any, table: Any, i: Any, count: Any) -> Any:
    """Strike out the least of ``table[i, :count]`` with infinity. Gives its place, its value, and the next least value.

    `count` is a constant, and a whole number of vectors.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None
    result = types.Tuple([types.int64, table.dtype, table.dtype])

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = Vectors(context, builder, signature, args, lanes=count.literal_value)
        place = code.at(code.args[0], code.args[1], count.literal_value, 0)
        values = code.load(place)
        least = _least_of(code, values)
        is_least = builder.bitcast(builder.fcmp_unordered("==", values, code.spread(least)), ir.IntType(code.lanes))
        first = builder.and_(is_least, builder.neg(is_least))
        infinite = code.spread(code.scalar(float("inf")))
        rest = builder.select(builder.bitcast(first, ir.VectorType(ir.IntType(1), code.lanes)), infinite, values)
        code.store(rest, place)
        number = builder.cttz(is_least, ir.IntType(1)(0))
        number = number if code.lanes == 64 else builder.zext(number, INT64)
        return context.make_tuple(builder, result, [number, least, _least_of(code, rest)])

    return result(table, types.int64, count), emit


@intrinsic
def places_below(_: Any, table: Any, i: Any, count: Any, limit: Any) -> Any:
    """A bit for each of ``table[i, :count]``, which is set if the value is below the limit. `count` is a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = Vectors(context, builder, signature, args, lanes=count.literal_value)
        values = code.load(code.at(code.args[0], code.args[1], code.lanes, 0))
        bits = builder.bitcast(builder.fcmp_ordered("<", values, code.spread(args[3])), ir.IntType(code.lanes))
        return bits if code.lanes == 64 else builder.zext(bits, INT64)

    return types.int64(table, types.int64, count, table.dtype), emit


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    return types.int64(bits), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(1))


def _least_of(code: Vectors, values: Any) -> Any:
    while (half := values.type.count // 2) > 0:
        orders = (ir.VectorType(INT32, half)(list(range(start, start + half))) for start in (0, half))
        low, high = (code.builder.shuffle_vector(values, values, order) for order in orders)
        values = code.pick(low, "<", high)
    return code.builder.extract_element(values, INT32(0))


@intrinsic
def box_costs(_: Any, rows: Any, i: Any, boxes: Any, node: Any, table: Any, level: Any) -> Any:
    """Write to ``table[level]`` a row's least cost in each box of a node, whose lines are each column's two bounds.

    For a box that is a point, and below eight columns, that is `tiles.cost` to the last bit.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Vectors(context, builder, signature, args, types.float64, FAN_OUT)
        rows, i, boxes, node, table, level = code.args
        width = code.length(rows, 1)
        total = cgutils.alloca_once_value(builder, code.type(None))
        with cgutils.for_range(builder, width) as loop:
            value = builder.load(code.at(rows, i, width, loop.index))
            value = code.spread(value if value.type == code.scalar else builder.fpext(value, code.scalar))
            column = builder.add(builder.mul(node, width), loop.index)
            low, high = (code.load(code.at(boxes, column, 2 * FAN_OUT, start)) for start in (0, FAN_OUT))
            gap = builder.fsub(value, code.pick(code.pick(value, "<", high), ">", low))
            builder.store(builder.fadd(builder.load(total), builder.fmul(gap, gap)), total)
        code.store(builder.load(total), code.at(table, level, FAN_OUT, 0))

    return types.void(rows, types.int64, boxes, types.int64, table, types.int64), emit
