"""ContextForest from its features onward: the choice of context, and the forest."""

from dataclasses import dataclass

import numpy as np

from gpuforest.device import Array, Device, to_host
from gpuforest.stages.context_features import SCALES, ContextFeatures
from gpuforest.trees.bags import Samples
from gpuforest.trees.bins import Bins, fit_bins
from gpuforest.trees.forests import Recipe, class_vectors, grow, vote
from gpuforest.trees.nodes import Forest
from gpuforest.trees.views import table_view
from gpuforest.validation.splits import Fold

_VALIDATION_TREES = 32


@dataclass(frozen=True)
class ContextModel:
    features: ContextFeatures
    n_scales: int
    bins: Bins
    forest: Forest

    def probabilities(self, table: Array, device: Device) -> Array:
        view = table_view(self.bins.encode(table.astype(np.float32), device), self.bins.positions)
        return class_vectors(vote(self.forest, view, device))


def fit_context_model(
    features: ContextFeatures,
    n_scales: int,
    table: Array,
    samples: Samples,
    n_trees: int,
    seed: int,
    device: Device,
) -> ContextModel:
    values = table[:, : (1 + n_scales) * features.n_channels].astype(np.float32)
    bins = fit_bins(values, device)
    view = table_view(bins.encode(values, device), bins.positions)
    recipe = Recipe(n_trees, random_thresholds=True, rate=None)
    return ContextModel(features, n_scales, bins, grow(view, samples, recipe, [seed], device)[0].forest)


def choose_context(
    features: ContextFeatures, table: Array, samples: Samples, folds: list[Fold], seed: int, device: Device
) -> tuple[int, float]:
    """The number of scales that does best on the folds, and its accuracy."""
    scores = {}
    for n_scales in (len(SCALES), 0):
        right = []
        for fold in folds:
            train, test = device.put(fold)
            own = Samples.real(samples.codes[train], samples.n_classes)
            model = fit_context_model(features, n_scales, table[train], own, _VALIDATION_TREES, seed, device)
            guesses = model.probabilities(table[test, : (1 + n_scales) * features.n_channels], device)
            right.append(to_host(guesses.argmax(axis=1) == samples.codes[test]))
        scores[n_scales] = float(np.concatenate(right).mean())
    return max(scores.items(), key=lambda item: item[1])
