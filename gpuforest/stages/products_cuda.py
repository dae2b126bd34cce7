"""Rows times a float64 matrix on a GPU, in integers, since most cards do float64 at 1/64 of their speed.

Powers of two bring the terms of each sum onto one grid of up to 52 bits: one for each band, each row and
each column. A number on the grid is a high and a low limb, which multiply as int32 and add up as int64.
That is as precise as a float64 sum, and it is the same in any order, so a row's batch cannot matter.
"""

from typing import NamedTuple

import cupy
from numpy import float32, float64, int32, int64, nan

from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array

NOT_FINITE = 255  # the exponent of such a float32
_MISSING = 1 << 20  # the exponent of a row that holds one
_LEAST = -4096  # below any exponent
_FEWEST_WARPS, _MOST_WARPS = 4, 16
_SIDE = 4  # a thread sums this many rows by this many columns
_ROWS = _SIDE * cuda.WARP  # of a block
_PITCH = _ROWS + 1  # odd, so that a warp's 32 bands lie in 32 banks of shared memory


class Factor(NamedTuple):
    """A matrix on the grid."""

    highs: Array  # int32 (bands, width)
    lows: Array
    band_exponents: Array  # int32
    column_exponents: Array  # int32
    offsets: Array  # float64 (columns,): the mean times the matrix
    width: int32  # the columns, rounded up to whole threads
    bits: int32  # of a limb


def product(rows: Array, matrix: Array, mean: Array | None = None) -> Array:
    """float32 `(rows - mean) @ matrix`, for rows that float32 holds. A non-finite value makes its row NaN."""
    n_bands, n_columns = matrix.shape
    width = cuda.blocks_for(n_columns, _SIDE) * _SIDE
    factor = Factor(
        cupy.zeros((n_bands, width), int32),
        cupy.zeros((n_bands, width), int32),
        cupy.empty(n_bands, int32),
        cupy.empty(n_columns, int32),
        cupy.empty(n_columns, float64),
        int32(width),
        int32(min(26, (62 - n_bands.bit_length()) // 2)),
    )
    mean = cupy.zeros(n_bands, float64) if mean is None else cupy.ascontiguousarray(mean, float64)
    _place_matrix.launch(1, 512, cupy.ascontiguousarray(matrix, float64), mean, factor)
    out = cupy.empty((len(rows), n_columns), float32)
    across = cuda.blocks_for(width // _SIDE, _MOST_WARPS)
    n_warps = max(cuda.blocks_for(width // _SIDE, across), _FEWEST_WARPS)
    _multiply.launch(
        cuda.blocks_for(len(rows), _ROWS) * across,
        n_warps * cuda.WARP,
        for_kernels(rows),
        int64(len(rows)),
        factor,
        out,
    )
    return out


def for_kernels(values: Array) -> Array:
    """`values` in C order, and as float32 if they are half floats, which no kernel takes."""
    return cupy.ascontiguousarray(values, float32 if values.dtype.char == "e" else values.dtype)


def exponent_of(value: Number) -> Number:
    """A float32 is its 24-bit mantissa times 2 ** (exponent - 150)."""
    return max((float32(value).view(int32) >> 23) & 255, 1)


def on_grid(value: Number, shift: Number) -> Number:
    """A float32's mantissa, widened to 52 bits and then shifted down, with its sign."""
    bits = float32(value).view(int32)
    mantissa = (bits & 0x7FFFFF) | (0x800000 if bits & 0x7F800000 != 0 else 0)
    size = (int64(mantissa) << 28) >> min(shift, 63)
    return -size if bits < 0 else size


def limbs_of(whole: Number, bits: Number) -> tuple[Number, Number]:
    """The high limb is rounded to the nearest, so that low ones have either sign and their errors cancel."""
    high = (whole + (int64(1) << (bits - 1))) >> bits
    return int32(high), int32(whole - high * (int64(1) << bits))


def power_of_two(exponent: Number) -> Number:
    """As a float64: 0 or infinite beyond its range."""
    return (int64(min(max(exponent + 1023, 0), 2047)) << 52).view(float64)


def any_in_block(flags: Array, own: Number) -> Number:
    """Whether any thread's `own` is set. This is a barrier, and `flags` has an item for each warp."""
    in_warp = cuda.ballot(own)
    if cuda.lane_index() == 0:
        flags[cuda.warp_index()] = int32(in_warp != 0)
    cuda.sync_threads()
    return cuda.ballot(flags[cuda.lane_index() % len(flags)] != 0) != 0


def _largest_in_warp(value: Number) -> Number:
    for step in range(5):
        value = max(value, cuda.shuffle_xor(value, 1 << step))
    return value


def _wide_exponent(bits: Number) -> Number:
    """A float64 is its 53-bit mantissa times 2 ** (exponent - 1075). Denormals count as 0."""
    return int32((bits >> 52) & 2047)


@cuda.kernel
def _place_matrix(matrix: Array, mean: Array, factor: Factor) -> None:
    """One block. A warp takes a band at a time, and then a column at a time."""
    lane, n_warps = cuda.lane_index(), cuda.block_size() // cuda.WARP
    n_bands, n_columns = len(mean), len(factor.offsets)
    for band in range(cuda.warp_index(), n_bands, n_warps):
        top = int32(0)
        for column in range(lane, n_columns, cuda.WARP):
            top = max(top, _wide_exponent(matrix[band * n_columns + column].view(int64)))
        top = _largest_in_warp(top)
        if lane == 0:
            factor.band_exponents[band] = top
    cuda.sync_threads()
    for column in range(cuda.warp_index(), n_columns, n_warps):
        top, offset = int32(_LEAST), float64(0)
        for band in range(lane, n_bands, cuda.WARP):
            value = matrix[band * n_columns + column]
            offset += value * mean[band]
            if _wide_exponent(value.view(int64)) > 0:
                top = max(top, _wide_exponent(value.view(int64)) - factor.band_exponents[band])
        top = _largest_in_warp(top)
        for step in range(5):
            offset += cuda.shuffle_xor(offset, 1 << step)
        if lane == 0:
            factor.column_exponents[column], factor.offsets[column] = top, offset
        for band in range(lane, n_bands, cuda.WARP):
            bits = matrix[band * n_columns + column].view(int64)
            if _wide_exponent(bits) > 0:
                shift = top + factor.band_exponents[band] - _wide_exponent(bits) + 53 - 2 * factor.bits
                size = ((bits & (2**52 - 1)) | 2**52) >> min(shift, 63)
                high, low = limbs_of(-size if bits < 0 else size, factor.bits)
                at = band * factor.width + column
                factor.highs[at], factor.lows[at] = high, low


def _row_exponent(rows: Array, row: Number, factor: Factor) -> Number:
    """That of the row's largest term, found by the whole warp."""
    top, n_bands = 0, len(factor.band_exponents)
    for band in range(cuda.lane_index(), n_bands, cuda.WARP):
        exponent = exponent_of(rows[row * n_bands + band])
        top = max(top, _MISSING if exponent == NOT_FINITE else exponent + factor.band_exponents[band])
    return _largest_in_warp(top)


def _add_products(
    sums: Array, values: Array, weights: Array, at: Number, width: Number, count: Number
) -> None:
    """With a branch in this loop, the compiler widens the limbs first and takes four times the steps."""
    for k in range(count):
        own = weights[at + k * width : at + k * width + _SIDE]
        for i in range(_SIDE * _SIDE):
            value = values[k * _PITCH + i // _SIDE * cuda.WARP + cuda.lane_index()]
            sums[i] += int64(value) * int64(own[i % _SIDE])


@cuda.kernel_for(576)
def _multiply(rows: Array, n_rows: Number, factor: Factor, out: Array) -> None:
    """A block puts 32 bands of its rows on the grid at a time. Each warp then takes its own few columns."""
    highs, lows = cuda.shared_array(int32, cuda.WARP * _PITCH), cuda.shared_array(int32, cuda.WARP * _PITCH)
    n_warps = cuda.block_size() // cuda.WARP
    exponents, flags = cuda.shared_array(int32, _ROWS), cuda.shared_array(int32, _MOST_WARPS)[0:n_warps]
    lane, n_bands, n_columns = cuda.lane_index(), int32(len(factor.band_exponents)), len(factor.offsets)
    across = (factor.width // _SIDE + n_warps - 1) // n_warps
    first_row = int64(cuda.block_index() // across) * _ROWS
    first_column = (cuda.block_index() % across * n_warps + cuda.warp_index()) * _SIDE
    for i in range(cuda.warp_index(), _ROWS, n_warps):
        top = _row_exponent(rows, min(first_row + i, n_rows - 1), factor)
        if lane == 0:
            exponents[i] = top
    upper, lower = cuda.local_array(int64, _SIDE * _SIDE), cuda.local_array(int64, _SIDE * _SIDE)
    for i in range(_SIDE * _SIDE):
        upper[i], lower[i] = 0, 0
    for start in range(0, n_bands, cuda.WARP):
        cuda.sync_threads()
        band, has_low = min(start + lane, n_bands - 1), False
        to_grid = 52 - 2 * factor.bits - factor.band_exponents[band]
        for i in range(cuda.warp_index(), _ROWS, n_warps):
            value = rows[min(first_row + i, n_rows - 1) * n_bands + band]
            high, low = limbs_of(on_grid(value, exponents[i] - exponent_of(value) + to_grid), factor.bits)
            highs[lane * _PITCH + i], lows[lane * _PITCH + i] = high, low
            has_low = has_low or low != 0
        has_low = any_in_block(flags, has_low)  # whole numbers seldom have, which saves a third
        count = min(n_bands - start, int32(cuda.WARP)) if first_column < factor.width else int32(0)
        at = int64(start) * factor.width + first_column
        _add_products(upper, highs, factor.highs, at, factor.width, count)
        _add_products(lower, highs, factor.lows, at, factor.width, count)
        _add_products(lower, lows, factor.highs, at, factor.width, count if has_low else 0)
    for i in range(_SIDE * _SIDE):
        own, column = i // _SIDE * cuda.WARP + lane, first_column + i % _SIDE
        if first_row + own < n_rows and column < n_columns:
            unit = power_of_two(exponents[own] + factor.column_exponents[column] - 1148 - 2 * factor.bits)
            total = float32(float64(upper[i] + (lower[i] >> factor.bits)) * unit - factor.offsets[column])
            out[(first_row + own) * n_columns + column] = nan if exponents[own] == _MISSING else total
