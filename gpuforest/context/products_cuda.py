"""What a GPU makes of the products of rows and anchors, in one pass over them."""

import cupy
from numpy import float32, inf

from gpuforest.context.pixel_rules import similarity
from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array

_THREADS = 256
_FAR = float32(inf)


def nearest(products: Array, rows: Array, offsets: Array) -> Array:
    """`products` are (anchors, rows)."""
    out = cupy.empty(len(rows), float32)
    _find_least.launch(cuda.blocks_for(len(rows), _THREADS), _THREADS, products, rows, offsets, out)
    return out


def to_similarities(products: Array, rows: Array, offsets: Array, peak: float32) -> Array:
    """In place. `products` are (rows, anchors)."""
    _invert.launch(cuda.blocks_for(len(rows) * cuda.WARP, _THREADS), _THREADS, products, rows, offsets, peak)
    return products


@cuda.kernel
def _find_least(products: Array, rows: Array, offsets: Array, out: Array) -> None:
    row = cuda.global_index()
    if row < len(out):
        least, width = _FAR, len(rows) // len(out)
        for anchor in range(len(offsets)):
            least = min(least, products[anchor * len(out) + row] + offsets[anchor])
        for at in range(row * width, (row + 1) * width):
            least += rows[at] * rows[at]
        out[row] = least


@cuda.kernel
def _invert(products: Array, rows: Array, offsets: Array, peak: Number) -> None:
    """A warp for each row."""
    row, n_anchors = cuda.global_index() // cuda.WARP, len(offsets)
    if row * n_anchors < len(products):
        square, width = float32(0), len(rows) // (len(products) // n_anchors)
        for at in range(row * width + cuda.lane_index(), (row + 1) * width, cuda.WARP):
            square += rows[at] * rows[at]
        for step in range(5):
            square += cuda.shuffle_xor(square, 1 << step)
        for anchor in range(cuda.lane_index(), n_anchors, cuda.WARP):
            at = row * n_anchors + anchor
            products[at] = similarity(products[at], square, offsets[anchor], peak)
