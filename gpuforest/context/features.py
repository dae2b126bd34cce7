"""A pixel's features for ContextForest: its channels, the same smoothed within its field, and local detail.

A row of the table is int16, in 2048ths of a standard deviation:

    channels | smoothed: fine | middle | broad | sharp | three differences from the neighbours
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuforest.context.filter import Scale, find_edges, pitch_for, smooth
from gpuforest.context.pixel_rules import Shading, gather_rows, to_channels
from gpuforest.context.rows import InPlace
from gpuforest.runtime.device import Array, Device
from gpuforest.scene.tiles import TileReader, Window
from gpuforest.stages.reduction import Projection

UNIT = 2048
PIXEL, FINE, MIDDLE, BROAD, SHARP = range(5)
_SCALES = {FINE: Scale(5, 2), MIDDLE: Scale(16, 3), BROAD: Scale(48, 4), SHARP: Scale(32, 3)}
# How many rows or columns away a pixel can affect the features of another.
REACH = max(_SCALES[BROAD].reach, _SCALES[FINE].reach + _SCALES[SHARP].reach)


@dataclass(frozen=True, eq=False)
class ContextFeatures:
    """The channels, in order. Those called shapes are divided by the brightness.

    brightness, if `log_brightness` | `n_layers` | quiet ones, the last `n_quiet_shapes` of them shapes |
    `n_principal` | `n_shapes`
    """

    projection: Projection  # the channels, and then the brightness less 1
    n_principal: int
    n_shapes: int
    guide_weights: Array  # float32: the first channels, thus weighted, show where the edges are
    n_quiet_shapes: int = 0
    n_layers: int = 0
    log_brightness: bool = False
    least_brightness: float = 0.1
    damping: float = 0.0  # of the quiet shapes' mean square is added to the brightness's square

    @property
    def n_channels(self) -> int:
        return self.projection.n_components - 1

    @property
    def shapes(self) -> np.ndarray:
        return np.arange(self.n_channels - self.n_quiet_shapes - self.n_shapes, self.n_channels)

    @property
    def detailed(self) -> np.ndarray:
        """The channels whose differences from the neighbours are taken: those of most variance."""
        strong = np.arange(self.n_channels - self.n_principal - self.n_shapes, self.n_channels)
        return np.r_[0, strong] if self.log_brightness else strong

    @property
    def width(self) -> int:
        return 5 * self.n_channels + 3 * len(self.detailed)

    def columns(self, scales: Sequence[int], channels: np.ndarray, differences: bool = False) -> np.ndarray:
        """Where these channels are in the table at each of these scales, and then the differences."""
        smoothed = np.add.outer(np.array(scales, np.int64) * self.n_channels, channels).ravel()
        return np.r_[smoothed, 5 * self.n_channels : self.width] if differences else smoothed

    def layers(self, reader: TileReader, wanted: Window) -> "Layers":
        """Of a window and all that it sees. They are right for the window's own pixels."""
        device, seen = reader.device, wanted.grown(REACH, reader.shape)
        shading = Shading.of(
            len(self.shapes), self.n_quiet_shapes, self.damping, self.least_brightness, self.log_brightness
        )
        layers = device.xp.empty((5, *seen.shape, pitch_for(self.n_channels)), np.int16)
        image, valid, inner = layers[PIXEL], device.xp.empty(seen.shape, bool), wanted.inside(seen)
        for rows, projected in self.projection.project_strips(reader, seen):
            to_channels(projected, shading, UNIT, image[rows], valid[rows], device)
        guiding = inner.grown(_SCALES[SHARP].reach, seen.shape)
        edges = find_edges(image, valid, self.guide_weights, seen.inside(seen), device)
        for scale, part in (FINE, guiding), (MIDDLE, inner), (BROAD, inner):
            smooth(image, edges, _SCALES[scale], part, device, layers[scale])
        # With the noise gone, fainter edges show: those between like crops.
        edges = find_edges(layers[FINE], valid, self.guide_weights * np.float32(2), guiding, device)
        smooth(image, edges, _SCALES[SHARP], inner, device, layers[SHARP])
        return Layers(seen, layers, self.n_channels, valid, device.put(self.detailed))


class Layers(NamedTuple):
    seen: Window
    values: Array  # int16 (scales, rows, cols, at least the channels)
    n_channels: int
    valid: Array
    detailed: Array

    def table(self, cells: Array, device: Device) -> Array:
        """The features of some pixels of the window that is seen, which are numbered row by row."""
        return gather_rows(self.values, self.n_channels, self.valid, self.detailed, cells, device)

    def in_place(self, cells: Array) -> InPlace:
        """Their `table` but for the differences, with no copy made. This is for a CPU."""
        offsets = np.add.outer(np.arange(len(self.values)) * self.values[0].size, np.arange(self.n_channels))
        return InPlace(self.values.ravel(), cells * self.values.shape[3], offsets.ravel())
