"""Machine operations that numba has no name for. LLVM picks each processor's own instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_LONG = ir.IntType(64)


def _load_vector(context: Any, builder: Any, kind: Any, array: Any, start: Any, lanes: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.load(builder.bitcast(builder.gep(data, [start]), vector.as_pointer()), align=1, typ=vector)


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The index of the lowest set bit of a mask that is not 0."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def nonzero_mask(typing: Any, array: Any, start: Any) -> Any:
    """A bit for each of the 64 items from `start` that is not 0."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = _load_vector(context, builder, array, *args, lanes=64)
        return builder.bitcast(builder.icmp_unsigned("!=", items, items.type(None)), _LONG)

    return types.int64(array, types.int64), emit


@intrinsic
def count_below(typing: Any, array: Any, value: Any) -> Any:
    """How many of the array's first 32 items are below the value."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = _load_vector(context, builder, array, args[0], _LONG(0), lanes=32)
        first_lane = builder.insert_element(items.type(None), args[1], _LONG(0))
        values = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), 32)([0] * 32))
        mask = builder.bitcast(builder.icmp_signed("<", items, values), ir.IntType(32))
        return builder.zext(builder.ctpop(mask), _LONG)

    return types.uint64(array, array.dtype), emit
