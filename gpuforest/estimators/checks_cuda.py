"""A first look at a table's values on a GPU. CuPy's `any` would take longer than a forest's votes."""

import cupy
import numpy as np
from numpy import float32, int64

from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array
from gpuforest.stages.products_cuda import for_kernels

_THREADS, _VALUES_PER_THREAD = 256, 8
_LARGEST = np.finfo(float32).max


def is_ordinary(table: Array, allow_nan: bool) -> bool:
    """Whether every value is well within float32's range, or a NaN that is allowed."""
    if table.dtype.kind != "f":
        return True
    values, found = for_kernels(table.T if table.flags.f_contiguous else table), cupy.zeros(1, bool)
    blocks = cuda.blocks_for(values.size, _THREADS * _VALUES_PER_THREAD)
    _find_extremes.launch(blocks, _THREADS, values, np.bool_(allow_nan), found)
    return not found.get()[0]


@cuda.kernel
def _find_extremes(values: Array, allow_nan: Number, found: Array) -> None:
    for at in range(cuda.global_index(), len(values), int64(cuda.block_count()) * _THREADS):
        value = values[at]
        if value <= -_LARGEST or value >= _LARGEST or (value != value and not allow_nan):
            found[0] = True
