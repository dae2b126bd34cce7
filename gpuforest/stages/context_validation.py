"""Spatially blocked validation inside the training labels: it sets the blend, and estimates accuracy.

Out-of-bag votes could do neither, because a pixel's neighbours are in the bag and share its context.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from gpuforest.device import Device, to_host
from gpuforest.progress import Advance
from gpuforest.stages.batches import in_batches
from gpuforest.stages.context import Blend, blended, fit_kernel, fit_trees, thinned
from gpuforest.stages.context_features import ContextFeatures, Described
from gpuforest.trees.forests import class_vectors
from gpuforest.validation.pixels import block_ids, default_block_size
from gpuforest.validation.splits import Fold, block_folds

BUFFER = 4
DEFAULT_BLEND = Blend(context=1.0, sharpness=10.0)

_N_TREES = 40
_FEWEST_TESTED = 40
_MOST_PIXELS = 1 << 15  # on a side of a fold
_MOST_SCORES = 1 << 22
_PULL = 0.04  # of the default blend, per squared unit of a learner's weight × sharpness
_LEAST_WEIGHTS = 0.1, 0.2  # with less, the trees or the kernel change too few pixels to repay their time


class BlockedAccuracy(NamedTuple):
    """Accuracy, as fractions, on blocks of the training labels that were held out in turn."""

    overall_accuracy: float
    average_accuracy: float
    n_pixels: int
    block_size: int
    buffer: int
    untested_classes: tuple[int, ...]  # they lie too close together to be both learned and held out


class HeldOut(NamedTuple):
    """What each learner made of pixels whose block it had not seen."""

    by_trees: np.ndarray  # float32 (pixels, classes)
    by_kernel: np.ndarray
    codes: np.ndarray
    blocks: np.ndarray
    block_size: int


def hold_out_blocks(
    features: ContextFeatures,
    pixels: Described,
    points: np.ndarray,
    codes: np.ndarray,
    n_folds: int,
    seed: int,
    device: Device,
    advance: Advance,
) -> HeldOut | None:
    """None if too few pixels can be tested. `points` are the pixels' rows and columns."""
    n_classes, block_size = int(codes.max()) + 1, default_block_size(points, BUFFER)
    rows, cols = points.T
    folds = block_folds(rows, cols, codes, n_folds, block_size=block_size, buffer=BUFFER, random_state=seed)
    step = -(-len(codes) // min(_MOST_PIXELS, _MOST_SCORES // n_classes))
    folds = [
        Fold(
            train[thinned(codes[train], _MOST_PIXELS, seed)], test[np.isin(codes[test], codes[train])][::step]
        )
        for train, test in folds
    ]
    folds = [fold for fold in folds if len(fold.test)]
    tested = np.concatenate([np.empty(0, np.intp), *(fold.test for fold in folds)])
    if len(tested) < _FEWEST_TESTED or len(np.unique(codes[tested])) < 2:
        return None

    def opinions(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        (train, test), known = device.put(fold), codes[fold.train]
        trees = fit_trees(pixels.wide[train], known, n_classes, _N_TREES, seed, device)
        by_trees = to_host(class_vectors(trees.votes(pixels.wide[test], device)))
        kernel = fit_kernel(features, pixels.near[train], known, n_classes, seed, device)
        by_kernel = in_batches(
            lambda batch: to_host(kernel.scores(pixels.near[test[batch]])),
            len(test),
            kernel.similarity.bytes_per_row,
            device,
        )
        advance()
        return by_trees, np.concatenate(by_kernel)

    by_trees, by_kernel = map(np.concatenate, zip(*map(opinions, folds), strict=True))
    return HeldOut(by_trees, by_kernel, codes[tested], block_ids(points[tested], block_size), block_size)


def choose_blend(held: HeldOut | None, context: float | None) -> Blend:
    """The likeliest blend, drawn toward the default the more, the less evidence there is.

    A `context` that is given stays, and only the sharpness is fitted.
    """
    if held is None:
        return DEFAULT_BLEND if context is None else DEFAULT_BLEND._replace(context=context)
    roots = np.sqrt([held.by_trees, held.by_kernel], dtype=np.float64)
    if context is None:
        weights = _likeliest_weights(roots, held, np.array([DEFAULT_BLEND.sharpness, 0.0]))
        context = float(weights[0] / weights.sum()) if weights.any() else DEFAULT_BLEND.context
        if context < _LEAST_WEIGHTS[0] or 1 - context < _LEAST_WEIGHTS[1]:
            context = float(round(context))
    mean = context * roots[:1] + (1 - context) * roots[1:]
    (sharpness,) = _likeliest_weights(mean, held, np.array([DEFAULT_BLEND.sharpness]))
    return Blend(round(context, 3), round(max(float(sharpness), 1.0), 2))


def _likeliest_weights(roots: np.ndarray, held: HeldOut, default: np.ndarray) -> np.ndarray:
    """Weights of at least 0 for (learners, pixels, classes) scores under a softmax."""
    # Pixels of one class in one block are mostly right or wrong together, so they count as one.
    evidence = len(np.unique(held.blocks * roots.shape[2] + held.codes)) / len(held.codes)
    truth = np.arange(len(held.codes)), held.codes

    def loss_and_slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.einsum("l,lpc->pc", weights, roots), axis=1)
        errors = np.exp(logs)
        errors[truth] -= 1
        shift = weights - default
        return (
            _PULL * shift @ shift - evidence * logs[truth].sum(),
            2 * _PULL * shift + evidence * np.einsum("lpc,pc->l", roots, errors),
        )

    return minimize(loss_and_slope, default, jac=True, bounds=[(0, None)] * len(default)).x


def blocked_accuracy(held: HeldOut, blend: Blend, class_ids: np.ndarray) -> BlockedAccuracy:
    right = blended(blend, held.by_trees, held.by_kernel).argmax(axis=1) == held.codes
    sizes = np.bincount(held.codes, minlength=len(class_ids))
    recalls = np.bincount(held.codes, right, len(class_ids))[sizes > 0] / sizes[sizes > 0]
    untested = tuple(class_ids[sizes == 0].tolist())
    return BlockedAccuracy(
        float(right.mean()), float(recalls.mean()), len(right), held.block_size, BUFFER, untested
    )
