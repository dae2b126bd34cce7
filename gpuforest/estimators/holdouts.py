"""Scoring any scene classifier on held-out parts of its labels, beside a plain pixel forest."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from sklearn.base import BaseEstimator, clone

from gpuforest.estimators.scene_classifier import Training
from gpuforest.runtime.device import Array, Device, to_host
from gpuforest.trees.bags import Samples
from gpuforest.trees.bins import fit_bins
from gpuforest.trees.forests import ForestParameters, grow, vote
from gpuforest.trees.views import table_view
from gpuforest.validation.estimate import BlockedAccuracy, held_out_accuracy
from gpuforest.validation.holdout import (
    Holdout,
    Labelled,
    hold_out_blocks,
    hold_out_new_ground,
    likely_fields,
    thinned,
)
from gpuforest.validation.pixels import Pixels
from gpuforest.validation.splits import Fold

Estimates = tuple[BlockedAccuracy | None, BlockedAccuracy | None]  # near the labels, and on new ground

E = TypeVar("E", bound=BaseEstimator)

_N_REFITS = 3
_LIGHTER = 10
_FEWEST_TREES = 10
_PIXEL_FOREST = ForestParameters(n_trees=30)
_MOST_FOREST_ROWS = 1 << 13
_MOST_VALUES = 1 << 23  # of spectra, held at once


class Holdouts:
    """Folds near the labels and on new ground, of the `kept` training pixels. Either may be None."""

    def __init__(self, training: Training, kept: np.ndarray, n_folds: int) -> None:
        self._training, self._kept, self.codes = training, kept, training.codes[kept]
        points = np.column_stack([training.rows, training.cols])
        fields = likely_fields(Pixels(points, training.codes))
        labelled = Labelled(points[kept], self.codes, fields[kept], training.scenes[kept])
        self.near = hold_out_blocks(labelled, n_folds, training.seed)
        self.far = hold_out_new_ground(labelled, n_folds, training.seed)

    def estimates(self, predict: Callable[[Holdout], np.ndarray], device: Device) -> Estimates:
        """`predict` gives the class code of each pixel that a holdout tests."""
        if self.near is None and self.far is None:
            return None, None
        by_pixel = self._pixel_forest(device)

        def score(holdout: Holdout | None) -> BlockedAccuracy | None:
            if holdout is None:
                return None
            truth, plain = self.codes[holdout.tested], np.concatenate(list(map(by_pixel, holdout.folds)))
            return held_out_accuracy(holdout, truth, predict(holdout), plain, self._training.classes)

        return score(self.near), score(self.far)

    def with_whole_priors(self, shares: np.ndarray, fold: Fold) -> np.ndarray:
        """Corrected (..., classes) shares: a fold lacks what it tests, so it leans away from the truth."""
        whole, own = (
            np.bincount(codes, minlength=shares.shape[-1]) / len(codes)
            for codes in (self.codes, self.codes[fold.train])
        )
        weighted = shares * (whole / np.where(own > 0, own, np.inf)).astype(np.float32)
        return weighted * (shares.sum(axis=-1) / weighted.sum(axis=-1).clip(1e-30))[..., np.newaxis]

    def _pixel_forest(self, device: Device) -> Callable[[Fold], np.ndarray]:
        training, kept = self._training, self._kept
        used = np.unique(
            np.concatenate(
                [
                    side
                    for held in (self.near, self.far)
                    if held
                    for fold in held.folds
                    for side in self._sides(fold)
                ]
            )
        )
        step = max(_MOST_VALUES // training.reader.shape[2], 1)

        def spectra(pixels: np.ndarray) -> Array:
            return training.spectra(kept[pixels])

        first = spectra(used[:: -(-len(used) // step)])
        bins = fit_bins(first, device)
        parts = (
            [first] if len(first) == len(used) else map(spectra, np.array_split(used, -(-len(used) // step)))
        )
        encoded = device.xp.concatenate([bins.encode(part, device) for part in parts])

        def predict(fold: Fold) -> np.ndarray:
            train, test = self._sides(fold)
            known, new = (
                table_view(encoded[device.put(np.searchsorted(used, side))], bins.positions)
                for side in (train, test)
            )
            samples = Samples.real(device.put(self.codes[train]), training.n_classes)
            (grown,) = grow(known, samples, _PIXEL_FOREST, [training.seed], device)
            return self.with_whole_priors(to_host(vote(grown.forest, new, device)), fold).argmax(axis=1)

        return predict

    def _sides(self, fold: Fold) -> Fold:
        return Fold(fold.train[thinned(self.codes[fold.train], _MOST_FOREST_ROWS, 0)], fold.test)


def estimate_by_refitting(training: Training, refit: Callable[[Fold], Array], device: Device) -> Estimates:
    """`refit` learns from some training pixels, and gives the class probabilities of others."""
    with training.progress.stage("validation", 2 * _N_REFITS) as advance:
        holdouts = Holdouts(training, np.arange(len(training.codes)), _N_REFITS)

        def predict(fold: Fold) -> np.ndarray:
            shares = holdouts.with_whole_priors(to_host(refit(fold)), fold)
            advance()
            return shares.argmax(axis=1)

        return holdouts.estimates(lambda held: np.concatenate(list(map(predict, held.folds))), device)


def with_fewer_trees(estimator: E) -> E:
    """An unfitted copy that is quick enough to fit on every fold."""
    counts = {
        name: value
        for name, value in estimator.get_params().items()
        if name.endswith(("_trees", "n_estimators"))
    }
    fewer = {
        name: max(count // _LIGHTER, min(count, _FEWEST_TREES)) for name, count in counts.items() if count
    }
    return clone(estimator).set_params(**fewer)
