"""cuML's random forest. cuML only fits: its trees become our own nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from math import isqrt
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.device import Array, Device, gpu_problem
from gpuforest.trees.bags import Samples
from gpuforest.trees.forests import Recipe
from gpuforest.trees.nodes import MAX_TREES, join
from gpuforest.trees.views import N_BINS
from gpuforest.units.base import Table, Trained
from gpuforest.units.conversion import constant_forest, from_treelite
from gpuforest.units.folds import Fold, cross_fit
from gpuforest.units.forest import ForestModel


def require_cuml(device: Device) -> None:
    if find_spec("cuml") is None:
        raise ImportError(
            "engine='cuml' needs cuML, which is not installed: pip install 'gpuforest[rapids]' "
            "(on CUDA 12, pip install cuml-cu12), or use engine='native'"
        )
    if not device.is_gpu:
        raise RuntimeError(f"engine='cuml' trains on a GPU only: {gpu_problem() or 'device is cpu'}")


def import_cuml() -> ModuleType:
    """cuML, without its change of CuPy's allocator, which would hide our arrays from the memory budget."""
    import cupy

    allocator = cupy.cuda.get_allocator()
    try:
        return import_module("cuml")
    finally:
        cupy.cuda.set_allocator(allocator)


def hand_over(device: Device) -> None:
    """cuML works on a stream of its own, and allocates outside CuPy's pool."""
    device.synchronize()
    device.xp.get_default_memory_pool().free_all_blocks()


def forest_arguments(recipe: Recipe, shape: tuple[int, int], seed: int) -> dict[str, Any]:
    """`recipe` in cuML's terms. It would read a NumPy integer as a share, so all are Python's."""
    n_rows, n_features = shape
    if recipe.min_weight_fraction_leaf:
        raise ValueError(
            f"engine='cuml' needs min_weight_fraction_leaf=0, got {recipe.min_weight_fraction_leaf}"
        )
    if (recipe.rate or 1) > 1:
        raise ValueError(f"engine='cuml' needs max_samples of at most 1 times the rows, got {recipe.rate:g}")
    if recipe.n_trees > MAX_TREES:
        raise ValueError(f"a forest may have {MAX_TREES:,} trees, got {recipe.n_trees:,}")
    return {
        "n_estimators": int(recipe.n_trees),
        "bootstrap": recipe.rate is not None,
        "max_samples": max(float(recipe.rate or 1), 1 / n_rows),
        "max_depth": None if recipe.max_depth is None else min(int(recipe.max_depth), n_rows),
        "max_features": min(int(recipe.n_candidates or isqrt(n_features)), n_features),
        "min_samples_split": int(recipe.min_samples_split),
        "min_samples_leaf": int(recipe.min_samples_leaf),
        "n_bins": min(N_BINS, n_rows),
        "random_state": int(seed),
        "output_type": "cupy",
    }


def fit_cuml_forest(
    bins: Array, labels: Array, weights: Array | None, recipe: Recipe, seed: int, device: Device, **more: Any
) -> Any:
    """cuML's fitted forest. On bin codes each of its thresholds is exactly one of ours."""
    arguments = forest_arguments(recipe, bins.shape, seed)
    forest = import_cuml().ensemble.RandomForestClassifier(**arguments, **more)
    values = bins.astype(np.float32, order="F")
    hand_over(device)
    return forest.fit(values, labels, sample_weight=weights)


@dataclass(frozen=True)
class CumlUnit:
    """A random forest whose trees are shared out among the folds, so that it costs what one forest does."""

    recipe: Recipe
    n_folds: int

    def train(self, table: Table, samples: Samples, seeds: Sequence[int], device: Device) -> list[Trained]:
        fit = partial(self._fit, n_classes=samples.n_classes, device=device)
        trained = []
        for seed in seeds:
            parts, held_out, voted = cross_fit(fit, table, samples, self.n_folds, seed, device)
            trained.append(Trained(ForestModel(join([part.forest for part in parts])), held_out, voted))
        return trained

    def _fit(self, fold: Fold, n_classes: int, device: Device) -> ForestModel:
        n_trees = max(len(range(fold.number, self.recipe.n_trees, fold.n_folds)), 1)
        if len(fold.classes) == 1:
            forest = constant_forest(fold.classes[0], n_trees, n_classes, fold.table.bins.shape[1])
        else:
            recipe = replace(self.recipe, n_trees=n_trees)
            fitted = fit_cuml_forest(fold.table.bins, fold.labels, fold.weights, recipe, fold.seed, device)
            forest = from_treelite(fitted.as_treelite(), fold.classes, n_classes)
        return ForestModel(device.put(forest))
