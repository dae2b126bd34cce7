"""An image's pixels times a float64 matrix on a CPU, with no float64 copy of more than a few of them."""

import numpy as np
from numpy import float32, float64, uint64
from numpy.lib.stride_tricks import as_strided

from gpuforest.kernels.cpu import entry, read_only
from gpuforest.kernels.lanes import prefetch
from gpuforest.kernels.panels import ROWS, in_panels, multiply, room_for
from gpuforest.runtime.threads import in_parallel, shares

_LINE = 64  # bytes
_FEWEST_PIXELS = 1024  # that are worth a thread


def panels_of(matrix: np.ndarray) -> np.ndarray:
    """A last column that repeats the first, as ContextForest's does, gets no panel of its own."""
    panels = in_panels(matrix)
    is_alone = (len(panels) - 1) * panels.shape[2] == matrix.shape[1] - 1 > 0
    return panels[:-1] if is_alone and np.array_equal(matrix[:, 0], matrix[:, -1]) else panels


def product(
    image: np.ndarray, panels: np.ndarray, mean: np.ndarray, n_columns: int, n_threads: int
) -> np.ndarray:
    """float32 `(image - mean) @ matrix`: NaN for a pixel with a non-finite value. Rows may lie apart."""
    if image.dtype.char in "?e" or not image.flags.aligned:  # no compiled code takes flags or half floats
        image = image.astype(float64)
    (n_rows, n_cols, n_bands), pitch = image.shape, image.strides[0] // image.itemsize
    values = as_strided(image, [(n_rows - 1) * pitch + n_cols * n_bands], [image.itemsize])
    given, out = read_only((values, panels, mean)), np.empty((n_rows, n_cols, n_columns), float32)

    def multiply_some(span: tuple[int, int]) -> None:
        _multiply_pixels(*given, pitch, span, *room_for(panels), out)

    in_parallel(multiply_some, shares(n_rows, n_threads, _FEWEST_PIXELS // n_cols + 1), n_threads)
    return out


@entry
def _multiply_pixels(
    values: np.ndarray,
    panels: np.ndarray,
    mean: np.ndarray,
    pitch: int,
    span: tuple[int, int],
    centred: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(span[0], span[1]):
        for left in range(0, out.shape[1], ROWS):
            count = min(out.shape[1] - left, ROWS)
            for k in range(count):
                start = row * pitch + (left + k) * len(mean)
                for band in range(len(mean)):
                    centred[k, band] = float64(values[uint64(start + band)]) - mean[band]
            for at in range(0, ROWS * len(mean), _LINE // values.itemsize):  # fetched while these multiply
                prefetch(values, row * pitch + (left + ROWS) * len(mean) + at)
            multiply(centred, panels, sums)
            for k in range(count):
                blank = sums[k, 0] - sums[k, 0]  # NaN unless every value was finite
                for column in range(min(out.shape[2], sums.shape[1])):
                    out[uint64(row), uint64(left + k), column] = float32(sums[k, column] + blank)
                if out.shape[2] > sums.shape[1]:
                    out[uint64(row), uint64(left + k), sums.shape[1]] = float32(sums[k, 0] + blank)
