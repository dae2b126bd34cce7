"""Copying bands that are stored apart into pixels, several times faster than NumPy does."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from gpuforest.kernels.cpu import entry, read_only

_SIDE = 8
_WIDTH = 2 * _SIDE  # two squares, each in its own half of the registers
_COLUMNS = 512  # copied for all bands before the next ones, so that their pixels stay in the cache

intrinsic: Any = extending.intrinsic


def copy_to_pixels(stored: np.ndarray, pixels: np.ndarray) -> None:
    """`pixels[:] = stored`, for (rows, cols, bands) of one dtype. `pixels` has its bands side by side."""
    size = stored.itemsize
    if stored.strides[0] == size:
        stored, pixels = stored.swapaxes(0, 1), pixels.swapaxes(0, 1)
    if (
        size > 8
        or stored.strides[1] != size
        or pixels.strides[2] != size
        or min(stored.shape[1] // 2, stored.shape[2]) < _SIDE
    ):
        pixels[:] = stored
        return
    _copy_squares(read_only(stored.view(f"u{size}")), pixels.view(f"u{size}"))


@intrinsic
def _copy_square(_: Any, stored: Any, pixels: Any, row: Any, col: Any, band: Any) -> Any:
    """Eight bands of 16 pixels, turned in registers: three rounds of interleaving transpose them."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        item = context.get_value_type(stored.dtype)

        def line(which: int, axis: int, step: int, length: int) -> Any:
            kind, place = signature.args[which], list(args[2:])
            array = context.make_array(kind)(context, builder, args[which])
            corner = cgutils.get_item_pointer(context, builder, kind, array, place)
            stride = builder.extract_value(array.strides, axis)
            start = builder.gep(
                builder.bitcast(corner, cgutils.voidptr_t), [builder.mul(stride, stride.type(step))]
            )
            return builder.bitcast(start, ir.VectorType(item, length).as_pointer())

        def picked(one: Any, other: Any, places: list[int]) -> Any:
            return builder.shuffle_vector(one, other, ir.VectorType(ir.IntType(32), len(places))(places))

        half = _SIDE // 2
        weaves = [
            [square + first + k // 2 + k % 2 * _WIDTH for square in (0, _SIDE) for k in range(_SIDE)]
            for first in (0, half)
        ]
        lines = [builder.load(line(0, 2, step, _WIDTH), align=1) for step in range(_SIDE)]
        for _ in range(3):
            lines = [picked(lines[k], lines[k + half], weave) for k in range(half) for weave in weaves]
        for square in 0, _SIDE:
            for step, values in enumerate(lines, square):
                own = picked(values, values, list(range(square, square + _SIDE)))
                builder.store(own, line(1, 1, step, _SIDE), align=1)

    return types.none(stored, pixels, types.intp, types.intp, types.intp), lower


@entry
def _copy_squares(stored: np.ndarray, pixels: np.ndarray) -> None:
    """The last square along an axis overlaps the one before."""
    rows, cols, bands = stored.shape
    for row in range(rows):
        for left in range(0, cols, _COLUMNS):
            for band in range(0, bands, _SIDE):
                for col in range(left, min(left + _COLUMNS, cols), _WIDTH):
                    _copy_square(stored, pixels, row, min(col, cols - _WIDTH), min(band, bands - _SIDE))
