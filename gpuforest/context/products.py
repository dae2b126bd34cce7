"""Rows of small whole numbers times a matrix of them, which is exact, and what the learners make of it.

A GPU multiplies whole tables as float32. A CPU takes a few rows at a time as int16, which is twice as
quick, and keeps only what is wanted of their products.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int16, int32, int64, uint64

from gpuforest.context.pixel_rules import similarity
from gpuforest.kernels.cpu import Number, entry, read_only
from gpuforest.kernels.lanes import LANES, lane_of, load, spread
from gpuforest.kernels.panels import ROWS, in_panels, multiply, room_for
from gpuforest.runtime.device import Array, is_cupy

EXACT = 1 << 24  # whole numbers up to here add exactly in float32, in any order
LARGEST = (1 << 15) - 1  # of a value in a matrix
_BEYOND = 1 << 29  # the offset of an anchor that only fills up a panel
_PRODUCTS, _NEAREST, _SCORES = range(3)


class _Job(NamedTuple):
    wanted: Number
    depth: Number
    panels: np.ndarray
    offsets: np.ndarray  # int32, for every column of the panels
    peak: Number
    coefficients: np.ndarray  # in panels too


class Product:
    """With a float32 (features, columns) matrix. Rows may have more features, which are left out."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix
        self._job = None
        if not is_cupy(matrix):
            if np.abs(matrix).max(initial=0) > LARGEST:
                raise ValueError("the model is damaged: a learner's weights are out of range")
            nothing = np.empty(0, int32), float32(0), in_panels(np.zeros((1, 1)))
            self._job = _Job(int64(_PRODUCTS), int64(len(matrix)), in_panels(matrix.astype(int16)), *nothing)

    def of(self, rows: Array) -> Array:
        if self._job is None:
            return rows[:, : len(self._matrix)] @ self._matrix
        return _on_cpu(self._job, rows, self._matrix.shape[1])


class Anchors(Product):
    """Distances from float32 (anchors, features), or a Cauchy kernel of them with this `width` and `top`."""

    def __init__(
        self, anchors: Array, width: int = 0, top: int = 0, coefficients: Array | None = None
    ) -> None:
        super().__init__(anchors.T * float32(-2))
        self._offsets = (anchors * anchors).sum(axis=1) + float32(width**2)
        self._peak, self._coefficients = float32(top * width**2), coefficients
        if self._job is not None:
            n_columns = room_for(self._job.panels)[1].shape[1]
            offsets = np.pad(
                self._offsets.astype(int32), (0, n_columns - len(anchors)), constant_values=_BEYOND
            )
            self._job = self._job._replace(offsets=offsets, peak=self._peak)
            if coefficients is not None:
                self._job = self._job._replace(coefficients=in_panels(coefficients))

    def nearest(self, rows: Array) -> Array:
        """Each row's squared distance from its nearest anchor."""
        if self._job is not None:
            return _on_cpu(self._job._replace(wanted=int64(_NEAREST)), rows, 1).ravel()
        from gpuforest.context.products_cuda import nearest

        return nearest(self._matrix.T @ rows.T, rows, self._offsets)

    def similarities(self, rows: Array) -> Array:
        """float32 whole numbers (rows, anchors)."""
        if self._job is None:
            from gpuforest.context.products_cuda import to_similarities

            return to_similarities(self.of(rows), rows, self._offsets, self._peak)
        squares = np.einsum("ij,ij->i", rows, rows)[:, np.newaxis]
        return similarity(self.of(rows), squares, self._offsets, self._peak)

    def scores(self, rows: Array) -> Array:
        """The similarities times the float64 coefficients, summed as float64 does and rounded to float32."""
        assert self._coefficients is not None
        if self._job is not None:
            return _on_cpu(self._job._replace(wanted=int64(_SCORES)), rows, self._coefficients.shape[1])
        from gpuforest.stages.products_cuda import product

        return product(self.similarities(rows), self._coefficients)


def _on_cpu(job: _Job, rows: np.ndarray, n_columns: int) -> np.ndarray:
    out = np.empty((len(rows), n_columns), float32)
    room = *room_for(job.panels), np.empty(ROWS, float32), *room_for(job.coefficients)
    _multiply_rows(job, read_only(np.ascontiguousarray(rows, float32)), *room, out)
    return out


@entry
def _multiply_rows(
    job: _Job,
    rows: np.ndarray,
    whole: np.ndarray,
    products: np.ndarray,
    squares: np.ndarray,
    near: np.ndarray,
    scores: np.ndarray,
    out: np.ndarray,
) -> None:
    for top in range(0, len(rows), ROWS):
        count = min(len(rows) - top, ROWS)
        for k in range(count):
            square = int32(0)
            for j in range(job.depth):
                value = int32(rows[uint64(top + k), j])
                whole[k, j], square = int16(value), int32(square + value * value)
            squares[k] = square
        multiply(whole, job.panels, products)
        if job.wanted == _SCORES:
            for k in range(count):
                own = squares[k]
                for j in range(near.shape[1]):
                    near[k, j] = float64(
                        similarity(float32(products[k, j]), own, float32(job.offsets[j]), job.peak)
                    )
            multiply(near, job.coefficients, scores)
        for k in range(count):
            row = uint64(top + k)
            if job.wanted == _NEAREST:
                least = spread(2 * _BEYOND)
                for j in range(0, len(job.offsets), LANES):
                    least = min(least, load(products, k * len(job.offsets) + j) + load(job.offsets, j))
                nearest = lane_of(least, 0)
                for lane in range(1, LANES):
                    nearest = min(nearest, lane_of(least, lane))
                out[row, 0] = float32(nearest) + squares[k]
            elif job.wanted == _SCORES:
                for j in range(out.shape[1]):
                    out[row, j] = scores[k, j]
            else:
                for j in range(out.shape[1]):
                    out[row, j] = products[k, j]
