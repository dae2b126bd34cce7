"""Kernel ridge regression onto class indicators, through a fixed number of landmark rows (Nyström's method).

It draws the smooth, oblique borders between mixed pixels that trees only approach in steps.

Inputs and similarities are rounded to small whole numbers. Float matrix products of those are exact,
so a row's scores do not depend on its batch or its device.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpuforest.context.pixel_rules import whole_columns
from gpuforest.context.products import EXACT, Anchors
from gpuforest.runtime.batches import in_batches, one_blas_thread
from gpuforest.runtime.device import Array, Device, to_host
from gpuforest.trees.bags import Samples
from gpuforest.validation.holdout import thinned

_N_LANDMARKS = 256
_RIDGE = 0.05
_SPREAD = 192  # the distance between two training rows, on average
_WIDTH = 2 * _SPREAD  # so wide a kernel is nearly linear, and holds outside the training rows
_SAME = 1 << 14  # a row's similarity to itself


@dataclass(frozen=True)
class Similarity:
    """A Cauchy kernel between rows and the landmarks."""

    centre: Array  # float32 (features,)
    scale: Array  # float32 (features,)
    landmarks: Array  # float32 (landmarks, features), already placed
    width: int = 96  # rows this far apart have a similarity of a half

    @property
    def limit(self) -> int:
        """Placed values are so small that the sum of a row's squares is exact in float32."""
        return math.isqrt(EXACT // len(self.centre))

    def placed(self, table: Array, columns: Array, device: Device) -> Array:
        """Columns of an int16 table, centred, scaled and rounded to whole float32 numbers."""
        return whole_columns(table, columns, self.centre, self.scale, self.limit, device)

    def anchors(self, coefficients: Array | None = None) -> Anchors:
        return Anchors(self.landmarks, self.width, _SAME, coefficients)


@dataclass(frozen=True)
class KernelRidge:
    similarity: Similarity
    coefficients: Array  # float64 (landmarks, classes)
    columns: Array | None = None  # those of the table that it reads

    def shares(self, placed: Array) -> Array:
        """float32 (rows, classes): estimates of each class's probability, cut to lie from 0 to 1."""
        return self._anchors.scores(placed).clip(0, 1)

    @cached_property
    def _anchors(self) -> Anchors:
        return self.similarity.anchors(self.coefficients)


def fit_kernel_ridge(
    table: Array, columns: np.ndarray, weights: np.ndarray, samples: Samples, seed: int, device: Device
) -> KernelRidge:
    """`weights` scale the `columns` against each other."""
    xp, reads = device.xp, device.put(columns)
    own = table.take(reads, axis=1)
    spread = math.sqrt(2 * np.sum(to_host(own.var(axis=0, dtype=np.float64)) * weights**2))
    centre = own.mean(axis=0, dtype=np.float64).astype(np.float32)
    scale = device.put((weights * _SPREAD / (spread or 1.0)).astype(np.float32))
    similarity = Similarity(centre, scale, centre[:0], _WIDTH)
    landmarks = thinned(to_host(samples.codes), _N_LANDMARKS, seed, even_share=0.5)
    similarity = replace(similarity, landmarks=similarity.placed(table[device.put(landmarks)], reads, device))
    anchors = similarity.anchors()

    def products(batch: slice) -> np.ndarray:
        near = anchors.similarities(similarity.placed(table[batch], reads, device.alone)).astype(np.float64)
        indicators = (samples.codes[batch, np.newaxis] == xp.arange(samples.n_classes)) * float(_SAME)
        return to_host(xp.hstack([near.T @ near, near.T @ indicators]))

    bytes_per_row = 12 * sum(similarity.landmarks.shape) + 9 * samples.n_classes
    gram, targets = np.hsplit(sum(in_batches(products, len(table), bytes_per_row, device)), [len(landmarks)])
    with one_blas_thread():
        among = to_host(anchors.similarities(similarity.landmarks))
        # Rounding, and landmarks that coincide, could leave the system singular but for the added diagonal.
        penalty = _RIDGE * _SAME * (among + 16 * np.eye(len(among)))
        coefficients = np.linalg.solve(gram + penalty, targets) / _SAME
    return KernelRidge(similarity, device.put(coefficients.astype(np.float32).astype(np.float64)), reads)
