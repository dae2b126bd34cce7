"""Machine operations that numba has no name for. LLVM picks each processor's own instructions."""

from typing import Any

from llvmlite import ir
from numba import extending, types

_LONG = ir.IntType(64)

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which its own types deny


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, start: Any, lanes: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _load(builder: Any, pointer: Any) -> Any:
    return builder.load(pointer, align=1, typ=pointer.type.pointee)


def _in_every_lane(builder: Any, value: Any, vector: Any) -> Any:
    first_lane = builder.insert_element(vector(None), value, _LONG(0))
    zeros = ir.VectorType(ir.IntType(32), vector.count)(None)
    return builder.shuffle_vector(first_lane, first_lane, zeros)


def _count_true(builder: Any, flags: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _LONG))


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The index of the lowest set bit of a mask that is not 0."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def nonzero_mask(typing: Any, array: Any, start: Any) -> Any:
    """A bit for each of the 64 items from `start` that is not 0."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = _load(builder, _vector_at(context, builder, array, args[0], args[1], 64))
        return builder.bitcast(builder.icmp_unsigned("!=", items, items.type(None)), _LONG)

    return types.int64(array, types.int64), emit


@intrinsic
def count_below(typing: Any, array: Any, value: Any) -> Any:
    """How many of the array's first 32 items are below the value."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = _load(builder, _vector_at(context, builder, array, args[0], _LONG(0), 32))
        return _count_true(builder, builder.icmp_signed("<", items, _in_every_lane(builder, args[1], items.type)))

    return types.uint64(array, array.dtype), emit


@intrinsic
def relabel_above(typing: Any, labels: Any, values: Any, start: Any, threshold: Any, old: Any, new: Any) -> Any:
    """Of the 64 byte labels from `start`, turn `old` to `new` where the value is above the threshold.

    Gives how many changed.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        place = _vector_at(context, builder, labels, args[0], args[2], 64)
        items = _load(builder, _vector_at(context, builder, values, args[1], args[2], 64))
        threshold, old, new = (_in_every_lane(builder, arg, items.type) for arg in args[3:])
        before = _load(builder, place)
        moves = builder.and_(
            builder.icmp_unsigned("==", before, old), builder.icmp_unsigned(">", items, threshold)
        )
        builder.store(builder.select(moves, new, before), place, align=1)
        return _count_true(builder, moves)

    return types.int64(labels, values, types.int64, types.uint8, types.uint8, types.uint8), emit
