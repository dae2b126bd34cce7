"""Placing bins, a thread for each band, and binning tables, a thread for each value."""

import cupy
import numpy as np
from numpy import float32, int32, int64

from gpuforest.device import Array, Device
from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.kernels.cuda.batches import within_budget
from gpuforest.trees.edges import bin_of, place_bins
from gpuforest.trees.views import N_BINS

_THREADS = 256
_SORT_BYTES = 32  # per value: CuPy sorts along an axis with a 64-bit key beside each, and copies both


def place(table: Array, device: Device) -> tuple[Array, Array]:
    n_rows, n_bands = table.shape
    edges = cupy.empty((n_bands, N_BINS), float32)
    positions = cupy.empty((n_bands, N_BINS), int32)

    def place_some(start: int, stop: int) -> None:
        values = cupy.array(table[:, start:stop].T, float32, order="C")
        values.sort()
        _place.launch(stop - start, 1, values, int64(n_rows), edges[start:stop], positions[start:stop])

    within_budget(place_some, np.arange(n_bands + 1) * n_rows * _SORT_BYTES, device, "binning one feature")
    return edges, positions


@cuda.kernel
def _place(values: Array, length: Number, edges: Array, positions: Array) -> None:
    place_bins(values, length, cuda.block_index(), edges, positions)


def encode(table: Array, edges: Array, out: Array, device: Device) -> None:
    n_rows, n_bands = table.shape
    values = table.astype(float32, copy=False)
    by_column = values.flags.f_contiguous and not values.flags.c_contiguous
    values = values.T if by_column else cupy.ascontiguousarray(values)
    steps = (int64(1), int64(n_rows)) if by_column else (int64(n_bands), int64(1))
    by_row = out.flags.c_contiguous
    shape = int64(n_rows), int64(n_bands), np.bool_(by_row)
    blocks = cuda.blocks_for(out.size, _THREADS)
    _encode.launch(blocks, _THREADS, values, steps, shape, edges, out if by_row else out.T)


@cuda.kernel
def _encode(values: Array, steps: Number, shape: Number, edges: Array, out: Array) -> None:
    n_rows, n_bands, by_row = shape
    at = cuda.global_index()
    if at < len(out):
        row = at // n_bands if by_row else at % n_rows
        band = at % n_bands if by_row else at // n_rows
        out[at] = bin_of(values[row * steps[0] + band * steps[1]], edges, band)
