"""Eight numbers in one vector register, for numba. LLVM picks each processor's own instructions.

Lanes hold int32, float32 or bool. Arithmetic, comparisons, `min` and `max` work lane by lane, and a
plain number stands for itself in every lane, so a rule written for numbers takes lanes unchanged.
Lanes of int64 are a set of rows, with one bit for each.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 8
WORD = 64  # bits in each lane of a set, and bytes that `relabel_above` takes at once
SET_SIZE = LANES * WORD

_CACHE_LINE = 64
_INDEX = ir.IntType(32)

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which its own types deny


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@extending.register_model(Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


_INTS, _FLOATS, _FLAGS = Lanes(types.int32), Lanes(types.float32), Lanes(types.boolean)
_SET = Lanes(types.int64)


def repeated(builder: Any, value: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, count)(None))


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    return repeated(builder, context.cast(builder, value, given, wanted.dtype))


def _common(*kinds: Any) -> Lanes | None:
    found = {kind for kind in kinds if isinstance(kind, Lanes)}
    return found.pop() if len(found) == 1 else None


def _define(function: Any, emit: Callable[..., Any], result: Lanes | None = None) -> None:
    """Give a function of two arguments a meaning for lanes. `emit` takes (builder, is_float, a, b)."""

    def typer(a: Any, b: Any) -> Any:
        return _common(a, b) and (result or _common(a, b))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind: Any = _common(*signature.args)
        a, b = (_as_lanes(context, builder, *pair, kind) for pair in zip(args, signature.args, strict=True))
        return emit(builder, kind == _FLOATS, a, b)

    extending.type_callable(function)(lambda _: typer)
    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        extending.lower_builtin(function, *kinds)(lower)


def _instruction(on_ints: str, on_floats: str = "") -> Callable[..., Any]:
    return lambda builder, is_float, a, b: getattr(builder, on_floats if is_float else on_ints)(a, b)


def _comparison(sign: str) -> Callable[..., Any]:
    """NaN compares as false."""
    return lambda builder, is_float, a, b: (builder.fcmp_ordered if is_float else builder.icmp_signed)(
        sign, a, b
    )


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: builder.select(_comparison(sign)(builder, is_float, a, b), a, b)


_define(operator.add, _instruction("add", "fadd"))
_define(operator.sub, _instruction("sub", "fsub"))
_define(operator.mul, _instruction("mul", "fmul"))
_define(operator.truediv, _instruction("", "fdiv"))
_define(operator.and_, _instruction("and_"))
_define(operator.or_, _instruction("or_"))
_define(operator.xor, _instruction("xor"))
_define(operator.rshift, _instruction("ashr"))
_define(operator.lt, _comparison("<"), _FLAGS)
_define(operator.le, _comparison("<="), _FLAGS)
_define(operator.ge, _comparison(">="), _FLAGS)
_define(operator.eq, _comparison("=="), _FLAGS)
_define(min, _choice("<"))
_define(max, _choice(">"))


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """A number in every lane."""
    kind = _FLOATS if isinstance(value, types.Float) else _INTS
    return kind(value), lambda context, builder, _, args: _as_lanes(context, builder, args[0], value, kind)


@intrinsic
def as_float(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(_FLOATS))

    return _FLOATS(_INTS), emit


@intrinsic
def nearest_int(typing: Any, lanes: Any) -> Any:
    """As `np.rint`: a tie goes to the even number."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        rint = cgutils.get_or_insert_function(builder.module, kind, f"llvm.rint.v{LANES}f32")
        return builder.fptosi(builder.call(rint, args), context.get_value_type(_INTS))

    return _INTS(_FLOATS), emit


@intrinsic
def where(typing: Any, flags: Any, chosen: Any, other: Any) -> Any:
    kind = _common(chosen, other) or _INTS

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        both = zip(args[1:], (chosen, other), strict=True)
        return builder.select(args[0], *(_as_lanes(context, builder, *pair, kind) for pair in both))

    return kind(_FLAGS, chosen, other), emit


@intrinsic
def lane_of(typing: Any, lanes: Any, lane: Any) -> Any:
    return lanes.dtype(lanes, types.int64), lambda _, builder, __, args: builder.extract_element(*args)


def _item_at(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, start: Any, count: int = LANES) -> Any:
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(_item_at(context, builder, kind, array, start), vector.as_pointer())


def _load(builder: Any, pointer: Any) -> Any:
    return builder.load(pointer, align=1, typ=pointer.type.pointee)


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """Eight items of an array of integers: as int32, unless they are the int64 words of a set."""
    kind = _SET if array.dtype == types.int64 else _INTS

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = _load(builder, _vector_at(context, builder, array, args[0], args[1]))
        widen = builder.sext if array.dtype.signed else builder.zext
        return widen(items, context.get_value_type(kind))

    return kind(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        place = _vector_at(context, builder, array, args[0], args[1])
        builder.store(builder.trunc(args[2], place.type.pointee), place, align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, lanes), emit


@intrinsic
def first_eight(typing: Any, array: Any) -> Any:
    """An array's first items as a tuple, which can stay in registers."""
    kind = types.UniTuple(array.dtype, LANES)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places = (_item_at(context, builder, array, args[0], _INDEX(lane)) for lane in range(LANES))
        return context.make_tuple(builder, kind, [_load(builder, place) for place in places])

    return kind(array), emit


@intrinsic
def gather(typing: Any, array: Any, base: Any, offsets: Any) -> Any:
    """`array[base + offset]` of a uint8 array, for each of a tuple of eight offsets."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = _item_at(context, builder, array, args[0], args[1])
        items = ir.VectorType(ir.IntType(8), LANES)(None)
        for lane in range(LANES):
            item = _load(builder, builder.gep(start, [builder.extract_value(args[2], lane)]))
            items = builder.insert_element(items, item, _INDEX(lane))
        return builder.zext(items, context.get_value_type(_INTS))

    return _INTS(array, types.int64, offsets), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing an item into the cache."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        place = builder.bitcast(_item_at(context, builder, array, args[0], args[1]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, _INDEX(0), _INDEX(2), _INDEX(1)])  # data, to be read, for level 2
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


@intrinsic
def count_exceeded(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """How many of the 15 float32 items from `start` are not at least the value. It reads 16."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = _load(builder, _vector_at(context, builder, array, args[0], args[1], 16))
        flags = builder.fcmp_unordered("<", items, repeated(builder, args[2], 16))
        bits = builder.zext(builder.bitcast(flags, ir.IntType(16)), ir.IntType(64))
        return builder.ctpop(builder.and_(bits, bits.type(0x7FFF)))

    return types.int64(array, types.int64, types.float32), emit


@intrinsic
def relabel_above(
    typing: Any, labels: Any, values: Any, start: Any, threshold: Any, old: Any, new: Any
) -> Any:
    """Of the WORD byte labels from `start`, turn `old` to `new` where the value is above the threshold.

    Gives how many changed.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        place = _vector_at(context, builder, labels, args[0], args[2], WORD)
        items = _load(builder, _vector_at(context, builder, values, args[1], args[2], WORD))
        threshold, old, new = (repeated(builder, arg, WORD) for arg in args[3:])
        before = _load(builder, place)
        moves = builder.and_(
            builder.icmp_unsigned("==", before, old), builder.icmp_unsigned(">", items, threshold)
        )
        builder.store(builder.select(moves, new, before), place, align=1)
        return builder.ctpop(builder.bitcast(moves, ir.IntType(WORD)))

    return types.int64(labels, values, types.int64, types.uint8, types.uint8, types.uint8), emit


@intrinsic
def set_with_bit(typing: Any, array: Any, start: Any, bit: Any) -> Any:
    """The set of the SET_SIZE bytes from `start` that have this bit."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = _load(builder, _vector_at(context, builder, array, args[0], args[1], SET_SIZE))
        bits = repeated(builder, args[2], SET_SIZE)
        flags = builder.icmp_unsigned("==", builder.and_(items, bits), bits)
        return builder.bitcast(flags, context.get_value_type(_SET))

    return _SET(array, types.int64, types.uint8), emit


@intrinsic
def holds_any(typing: Any, rows: Any) -> Any:
    """1 if a set has any row, and else 0."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(SET_SIZE))
        return builder.zext(builder.icmp_unsigned("!=", bits, bits.type(0)), ir.IntType(64))

    return types.int64(_SET), emit


@intrinsic
def append_bits(typing: Any, numbers: Any, start: Any, word: Any) -> Any:
    """Double each of the WORD numbers from `start`, and add its own bit of the word."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        place = _vector_at(context, builder, numbers, args[0], args[1], WORD)
        before, flags = _load(builder, place), builder.bitcast(args[2], ir.VectorType(ir.IntType(1), WORD))
        builder.store(
            builder.sub(builder.add(before, before), builder.sext(flags, before.type)), place, align=1
        )
        return context.get_dummy_value()

    return types.void(numbers, types.int64, types.int64), emit


def aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """Zeros that start on a cache line. A vector that straddles two lines costs twice as much."""
    n_bytes = size * np.dtype(dtype).itemsize
    room = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:n_bytes].view(dtype)
