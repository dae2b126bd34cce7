"""A pixel's features for ContextForest: its components, then the same smoothed at wider and wider scales.

Components are of three kinds: minimum noise fraction, principal, and shape, which shade does not change.
Features are int16, in 2048ths of a standard deviation.
"""

from dataclasses import dataclass

import numpy as np

from gpuforest.device import Array, Device, array_module, to_host
from gpuforest.stages.batches import in_batches
from gpuforest.stages.context_filter import Scale, find_edges, smooth
from gpuforest.stages.reduction import (
    Moments,
    Projection,
    minimum_noise_fraction,
    principal_components,
    shape_components,
)

SCALES = (Scale(5, 2), Scale(16, 3), Scale(48, 4))
UNIT = 2048

_N_PRINCIPAL = 5
_N_SHAPE = 5
_N_GUIDES = 8
_LEAST_BRIGHTNESS = 0.1  # of the mean's; a darker pixel's shape is mostly noise
_MOST_PAIRS = 1 << 16
_MOST_PAIR_VALUES = 1 << 24


class NeighbourDifferences:
    """An even sample, of bounded size, of the differences between pixels that share a side."""

    def __init__(self) -> None:
        self._parts: list[Array] = []
        self._step = 1
        self._skip = 0

    def add(self, strip: Array) -> None:
        """Take in (rows, cols, bands) values."""
        xp = array_module(strip)
        for first, second in ((strip[:, :-1], strip[:, 1:]), (strip[:-1], strip[1:])):
            height, width, n_bands = first.shape
            pairs = xp.arange(self._skip, max(height * width, self._skip), self._step)
            self._skip = (self._skip - height * width) % self._step
            rows, cols = pairs // max(width, 1), pairs % max(width, 1)
            exact = np.result_type(strip.dtype, np.float32)
            with np.errstate(invalid="ignore", over="ignore"):
                differences = second[rows, cols].astype(exact, copy=False) - first[rows, cols]
            # Equal neighbours are fill or resampling, and say nothing about noise.
            self._parts.append(differences[xp.isfinite(differences).all(axis=1) & differences.any(axis=1)])
            while sum(map(len, self._parts)) > min(_MOST_PAIRS, _MOST_PAIR_VALUES // n_bands):
                self._parts = [self.sample()[::3].copy()]
                self._step *= 3  # odd, so that it does not fall in with the width of a tile

    def sample(self) -> Array:
        """(pairs, bands)."""
        return array_module(self._parts[0]).concatenate(self._parts)


@dataclass(frozen=True, eq=False)
class ContextFeatures:
    projection: Projection  # the plain components, the last `n_shapes` of them for shape; then brightness
    n_shapes: int
    guide_weights: Array  # float32: the first components, thus weighted, show where the edges are

    @property
    def n_channels(self) -> int:
        return self.projection.n_components - 1

    def at(self, projected: Array, rows: Array, cols: Array, n_scales: int, device: Device) -> Array:
        """int16 (pixels, (1 + n_scales) × n_channels) of some valid pixels of a projected image.

        They are right if the image holds all that the scene has within `reach(n_scales)` of them.
        """
        xp = device.xp
        image = self._channels(projected, device)
        table = xp.empty((len(rows), 1 + n_scales, self.n_channels), np.int16)
        table[:, 0] = image[rows, cols]
        if n_scales:
            edges = find_edges(image, ~xp.isnan(projected[..., 0]), self.guide_weights, device)
        for index, scale in enumerate(SCALES[:n_scales], 1):
            table[:, index] = smooth(image, edges, scale, device)[rows, cols]
        return table.reshape(len(rows), (1 + n_scales) * self.n_channels)

    def _channels(self, projected: Array, device: Device) -> Array:
        xp = device.xp
        pixels = projected.reshape(-1, self.n_channels + 1)
        channels = xp.empty((len(pixels), self.n_channels), np.int16)

        def convert(batch: slice) -> None:
            values = pixels[batch, :-1] * np.float32(UNIT)
            brightness = xp.maximum(pixels[batch, -1:] + np.float32(1), np.float32(_LEAST_BRIGHTNESS))
            values[:, self.n_channels - self.n_shapes :] /= brightness
            xp.copyto(values, np.float32(0), where=xp.isnan(values))
            channels[batch] = xp.rint(xp.clip(values, -32767, 32767, out=values), out=values)

        in_batches(convert, len(pixels), 16 * self.n_channels, device)
        return channels.reshape(*projected.shape[:2], self.n_channels)


def reach(n_scales: int) -> int:
    """How many rows or columns away a pixel can affect the features of another."""
    return SCALES[n_scales - 1].reach if n_scales else 0


def fit_context_features(moments: Moments, differences: Array, n_components: int) -> ContextFeatures:
    """From a scene's moments and its `NeighbourDifferences`. The result holds host arrays."""
    quiet = minimum_noise_fraction(moments, Moments().add(differences), n_components)
    principal = principal_components(moments, _N_PRINCIPAL)
    shape = shape_components(moments, _N_SHAPE)
    matrix = np.hstack([quiet.matrix, principal.matrix, shape.matrix[:, 1:], shape.matrix[:, :1]])
    variance = np.hstack([quiet.variance, principal.variance, shape.variance[1:], shape.variance[:1]])
    return ContextFeatures(
        Projection(moments.mean, matrix, variance), shape.n_components - 1, _guide_weights(quiet, differences)
    )


def _guide_weights(quiet: Projection, differences: Array) -> np.ndarray:
    """Cleaner components count for more, and the median difference between neighbours comes out as 1."""
    weights = quiet.variance[:_N_GUIDES] ** 0.25
    guides = differences @ array_module(differences).asarray(quiet.matrix[:, :_N_GUIDES] * weights)
    lengths = np.sqrt(to_host((guides * guides).sum(axis=1)))
    typical = np.median(lengths) if len(lengths) else 1.0
    return (weights / max(typical * UNIT, 1.0)).astype(np.float32)
