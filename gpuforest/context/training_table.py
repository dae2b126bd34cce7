"""The features of the labelled pixels, and of some unlabelled ones around them."""

from functools import partial

import numpy as np

from gpuforest.context.features import ContextFeatures
from gpuforest.estimators.scene_classifier import Training
from gpuforest.runtime.budget import in_halving_batches
from gpuforest.runtime.device import Array
from gpuforest.scene.tiles import TILE, TileReader, pixels_by_tile

_N_AROUND = 2048
_AROUND = 80  # rows and columns from a labelled pixel


def describe_labels(training: Training, kept: np.ndarray, features: ContextFeatures) -> tuple[Array, Array]:
    """The tables of the `kept` training pixels, and of unlabelled pixels around them that have data."""
    random, shape = np.random.default_rng(training.seed), training.reader.shape[:2]
    labelled = np.column_stack([training.rows, training.cols])
    centres = labelled[random.choice(kept, _N_AROUND)]
    around = centres + random.integers(-_AROUND, _AROUND + 1, centres.shape)
    around = around[
        ((around // TILE == centres // TILE) & (around < shape)).all(axis=1)
    ]  # no other tile is read
    cells, taken = (np.ravel_multi_index(tuple(points.T), shape) for points in (around, labelled))
    cells = np.r_[taken[kept], np.setdiff1d(cells, taken)]
    table = describe(training.reader, features, *np.unravel_index(cells, shape))
    unlabelled = table[len(kept) :]
    return table[: len(kept)], unlabelled[unlabelled.any(axis=1)]


def describe(reader: TileReader, features: ContextFeatures, rows: np.ndarray, cols: np.ndarray) -> Array:
    """The table of these pixels, with all 0 for one that has no data. Only their surroundings are read."""
    device = reader.device
    table = device.xp.empty((len(rows), features.width), np.int16)

    def fill(in_tile: np.ndarray, batch: slice) -> None:
        own = in_tile[batch]
        ((box, _),) = pixels_by_tile(rows[own], cols[own])
        layers = features.layers(reader, box)
        seen = layers.seen
        cells, places = device.put(((rows[own] - seen.top) * seen.shape[1] + cols[own] - seen.left, own))
        table[places] = layers.table(cells, device) * layers.valid.ravel()[cells][:, np.newaxis]

    for _, in_tile in pixels_by_tile(rows, cols):
        # By row, so that half of the pixels take about half of the memory.
        in_halving_batches(partial(fill, in_tile[np.argsort(rows[in_tile])]), len(in_tile), len(in_tile))
    return table
