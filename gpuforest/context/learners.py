"""ContextForest's learners, each of which reads some columns of the table of features."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuforest.context.features import UNIT
from gpuforest.context.lookup import list_bins, look_up
from gpuforest.context.pixel_rules import whole_columns
from gpuforest.context.products import EXACT, LARGEST, Anchors, Product
from gpuforest.context.rows import Rows
from gpuforest.runtime.batches import one_blas_thread
from gpuforest.runtime.device import Array, Device, array_module, to_host
from gpuforest.trees.bags import Samples
from gpuforest.trees.bins import Bins, fit_bins
from gpuforest.trees.forests import ForestParameters, grow, vote
from gpuforest.trees.nodes import Forest
from gpuforest.trees.views import table_view
from gpuforest.validation.holdout import thinned

_SHRINKAGE = 0.05  # of the features' mean variance is added to that within classes
_WORTH_A_LOOKUP = 16_000  # rows
_N_PLACES = 256
_PLACE_CANDIDATES = 2048
_PLACE_STEP = 32  # a 64th of a standard deviation


@dataclass(frozen=True)
class ContextTrees:
    """Extra trees on `columns`, or on the first ones, and on the mixes of `mixed` that `mix` holds."""

    bins: Bins
    forest: Forest
    columns: Array | None = None
    mixed: Array | None = None
    mix: Array | None = None  # float32 whole numbers (mixed, mixes)

    def votes(self, table: Rows, device: Device) -> Array:
        if self.mix is None and len(table) >= _WORTH_A_LOOKUP:
            bins = look_up(table, self._columns, self._lists, device)
        else:
            bins = self.bins.encode(_inputs(table, self._columns, self.mixed, self.mix, device), device)
        return vote(self.forest, table_view(bins, self.bins.positions), device)

    @cached_property
    def _columns(self) -> Array:
        edges = self.bins.edges
        return (
            array_module(edges).arange(len(edges), dtype=np.int64) if self.columns is None else self.columns
        )

    @cached_property
    def _lists(self) -> Array:
        return list_bins(self.bins.edges)


def fit_trees(
    table: Array,
    samples: Samples,
    n_trees: int,
    seed: int,
    device: Device,
    columns: np.ndarray,
    mixed: np.ndarray | None = None,
    mix: np.ndarray | None = None,
) -> ContextTrees:
    """Extra trees that each see every pixel."""
    if mix is not None:
        largest = np.abs(mix).sum(axis=0)
        mix = np.trunc(mix * (EXACT >> 12) / np.where(largest > 0, largest, 1)).astype(np.float32)
    reads = device.put((columns, mixed, mix))
    inputs = _inputs(table, *reads, device)
    bins = fit_bins(inputs, device)
    view = table_view(bins.encode(inputs, device), bins.positions)
    (grown,) = grow(
        view, samples, ForestParameters(n_trees, random_thresholds=True, rate=None), [seed], device
    )
    return ContextTrees(bins, grown.forest, *reads)


def _inputs(table: Rows, columns: Array, mixed: Array | None, mix: Array | None, device: Device) -> Array:
    inputs = whole_columns(table, columns, 0, 1, 1 << 15, device, spare=0 if mix is None else mix.shape[1])
    if mixed is not None and mix is not None:
        inputs[:, len(columns) :] = Product(mix).of(whole_columns(table, mixed, 0, 1 / 8, 1 << 12, device))
    return inputs


@dataclass(frozen=True)
class Discriminant:
    """Linear discriminant analysis. Its borders are flat, so they hold far outside the training pixels."""

    weights: Array  # float32 whole numbers (features, classes)
    scale: float
    offsets: Array  # float32 (classes,)

    def shares(self, placed: Array) -> Array:
        """float32 (rows, classes), from rows that `Similarity.placed` has made whole numbers."""
        return softmax(self._product.of(placed) * np.float32(self.scale) + self.offsets)

    @cached_property
    def _product(self) -> Product:
        return Product(self.weights)


def fit_discriminant(placed: Array, samples: Samples, limit: int, temperature: float) -> Discriminant:
    """No value in `placed` is larger than `limit`.

    Features are far from normal, so the model's own odds are too sharp, and `temperature` softens them.
    """
    xp = array_module(placed)
    rows, members = placed.astype(np.float64), samples.codes[:, np.newaxis] == xp.arange(samples.n_classes)
    scatter, sums, counts = to_host((rows.T @ rows, members.T.astype(np.float64) @ rows, members.sum(axis=0)))
    means = sums / np.maximum(counts, 1)[:, np.newaxis]
    within = (scatter - sums.T @ means) / len(rows)
    shrunk = within + (_SHRINKAGE * scatter.trace() / len(rows) / len(within) + 1) * np.eye(len(within))
    with one_blas_thread():
        weights = np.linalg.solve(shrunk, means.T) / temperature
    scale = (
        float(max(np.abs(weights).sum(axis=0).max() * limit / EXACT, np.abs(weights).max() / LARGEST)) or 1.0
    )
    offsets = np.where(counts > 0, np.log(np.maximum(counts, 1)) - (means.T * weights).sum(axis=0) / 2, -1e30)
    return Discriminant(
        xp.asarray(np.trunc(weights / scale), np.float32), scale, xp.asarray(offsets, np.float32)
    )


@dataclass(frozen=True)
class Places:
    """The broad surroundings of the training pixels. A pixel that shares one most likely shares its field."""

    columns: Array
    anchors: Array  # float32 whole numbers (places, columns)

    def distances(self, table: Rows, device: Device) -> Array:
        """To the nearest place, as float32 standard deviations for each column."""
        nearest = self._anchors.nearest(_coarse(table, self.columns, device))
        return np.sqrt(nearest / np.float32(len(self.columns))) * np.float32(_PLACE_STEP / UNIT)

    @cached_property
    def _anchors(self) -> Anchors:
        return Anchors(self.anchors)


def fit_places(table: Array, codes: np.ndarray, columns: np.ndarray, seed: int, device: Device) -> Places:
    """Each place is the training pixel that is farthest from all before it, so that no field is missed."""
    some, reads = device.put((thinned(codes, _PLACE_CANDIDATES, seed), columns))
    rows = to_host(_coarse(table[some], reads, device))
    squares, nearest, chosen = (rows * rows).sum(axis=1), np.full(len(rows), np.inf, np.float32), [0]
    while len(chosen) < min(_N_PLACES, len(rows)):
        np.minimum(nearest, squares + squares[chosen[-1]] - 2 * (rows @ rows[chosen[-1]]), out=nearest)
        chosen.append(int(nearest.argmax()))
    return Places(reads, device.put(rows[chosen]))


def _coarse(table: Rows, columns: Array, device: Device) -> Array:
    return whole_columns(table, columns, 0, 1 / _PLACE_STEP, math.isqrt(EXACT // 4 // len(columns)), device)


def softmax(logits: Array) -> Array:
    odds = array_module(logits).exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
