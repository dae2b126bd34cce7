"""A fitted ContextForest: four learners on one table of features, and their blend.

- Place trees see a pixel and all its averages. Beside the labels they are the best by far, but much of what
  they learn is where a class lies.
- Kernel ridge regression draws smooth borders, and does best where pixels are mixed or objects are small.
- Band trees see only the coarse shape of a pixel's spectrum, which changes little from scene to scene.
- A linear discriminant extrapolates.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuforest.context.blend import Blend, Opinions, logits
from gpuforest.context.features import MIDDLE, PIXEL, REACH, ContextFeatures, Layers
from gpuforest.context.kernel_ridge import KernelRidge
from gpuforest.context.learners import ContextTrees, Discriminant, Places
from gpuforest.context.rows import Rows
from gpuforest.runtime.batches import in_large_batches
from gpuforest.runtime.device import Array, Device
from gpuforest.scene.tiles import TILE, TileReader, Window
from gpuforest.trees.early_exit import lead
from gpuforest.trees.forests import class_vectors

_ROUNDING = 1e-3  # a lead within it could be a tie in float32


@dataclass(frozen=True)
class ContextModel:
    """A learner whose weight is 0 may be None."""

    features: ContextFeatures
    trees: ContextTrees | None
    kernel: KernelRidge | None
    blend: Blend
    band_trees: ContextTrees | None = None
    discriminant: Discriminant | None = None
    places: Places | None = None

    @property
    def margin(self) -> int:
        return REACH

    def tile_size(self, n_classes: int, device: Device) -> int:
        """On a GPU, as large as fits: a tile's wide margin is uploaded and smoothed more than once."""
        if not device.is_gpu:
            return TILE
        with device.use():
            room = device.budget() // (32 * self.features.n_channels + 8 * n_classes)
        return next((size for size in (4 * TILE, 2 * TILE) if (size + 2 * REACH) ** 2 <= room), TILE)

    def score_tile(
        self, reader: TileReader, tile: Window, n_classes: int, exact: bool
    ) -> tuple[Array, Array]:
        device, xp = reader.device, reader.device.xp
        layers = self.features.layers(reader, tile)
        inner = tile.inside(layers.seen)
        valid = layers.valid[inner.slices]
        rows, cols = xp.nonzero(valid)
        cells = (rows + inner.top) * layers.seen.shape[1] + cols + inner.left
        scores = xp.empty((len(cells), n_classes), np.float32)
        in_large_batches(
            partial(self._score, layers, cells, scores, exact, device.alone),
            len(cells),
            self.bytes_per_row(n_classes),
            device,
        )
        return valid, scores

    def _score(
        self, layers: Layers, cells: Array, scores: Array, exact: bool, device: Device, rows: slice
    ) -> None:
        # On a GPU, sorting out the decided pixels takes more passes and waits than their scores do.
        if exact or device.is_gpu or self.places is None or self.trees is None or self.kernel is None:
            scores[rows] = self.blend.probabilities(self.opinions(layers.table(cells[rows], device), device))
        else:
            distances = self.places.distances(layers.in_place(cells[rows]), device)
            scores[rows] = self._until_decided(layers, cells[rows], distances, device)

    def _until_decided(self, layers: Layers, cells: Array, distances: Array, device: Device) -> Array:
        """Scores whose largest is that of the probabilities. The place trees or the other learners, whichever
        mostly weigh more, go first, and the rest are asked only where they could still change the class."""
        weights = self.blend.weights_at(distances)

        def by_place(rows: Array | slice) -> Array:
            return logits([weights[0][rows]], [self._by_place(layers.in_place(cells[rows]), device)])

        def by_others(rows: Array | slice) -> Array:
            shares = self._by_others(layers.table(cells[rows], device), device)
            return logits([each[rows] for each in weights[1:]], shares)

        first, second, most, other = by_others, by_place, weights[0][:, 0], sum(weights[2:], weights[1])[:, 0]
        if 2 * np.count_nonzero(most > other) > len(cells):
            first, second, most = by_place, by_others, other
        scores = first(slice(None))
        if len(undecided := np.flatnonzero(lead(scores) <= most + _ROUNDING)):
            scores[undecided] += second(undecided)
        return scores

    def bytes_per_row(self, n_classes: int) -> int:
        """The most that `opinions` takes."""
        return 2800 + 48 * n_classes

    def opinions(self, table: Array, device: Device) -> Opinions:
        distances = None if self.places is None else self.places.distances(table, device)
        return Opinions((self._by_place(table, device), *self._by_others(table, device)), distances)

    def _by_place(self, table: Rows, device: Device) -> Array | None:
        return None if self.trees is None else class_vectors(self.trees.votes(table, device))

    def _by_others(self, table: Array, device: Device) -> tuple[Array | None, ...]:
        if self.kernel is None:
            return None, None, None
        columns = self.kernel.columns
        if columns is None:
            columns = device.put(
                self.features.columns((PIXEL, MIDDLE), np.arange(self.features.n_channels), True)
            )
        placed = self.kernel.similarity.placed(table, columns, device)
        return (
            self.kernel.shares(placed),
            None if self.band_trees is None else class_vectors(self.band_trees.votes(table, device)),
            None if self.discriminant is None else self.discriminant.shares(placed),
        )
