"""Quick trials of the kernel learner on random folds, which settle the features that the learners read."""

from typing import cast

import numpy as np

from gpuforest.context.channels import Channels
from gpuforest.context.design import KERNEL_SCALES, Design
from gpuforest.context.features import FINE
from gpuforest.runtime.device import Array, Device, to_host
from gpuforest.trees.bags import Samples
from gpuforest.validation.holdout import thinned

_MOST_PIXELS = 1500
_N_FOLDS = 3
_FEW_BANDS = 3
_LEAST_GAIN = 0.25, 0.02  # from brightness: of the errors, and of the pixels
_LEAST_HELP = 0.1  # from the averages, as a share of the errors
_FEWEST_ERRORS = 50  # to tell that the averages do not help


def choose_design(channels: Channels, table: Array, codes: np.ndarray, seed: int, device: Device) -> Design:
    """Brightness is read only if it mends a good part of the errors, and more of them than luck would.

    Pixels count as mixed if the averages hardly help even here, where they give the place away.
    """
    kept = thinned(codes, _MOST_PIXELS, seed, even_share=0.5)
    table, (classes, codes) = table[device.put(kept)], np.unique(codes[kept], return_inverse=True)
    if len(codes) < _N_FOLDS * len(classes):
        return Design(channels, brightness=bool(channels.spectral.sum() <= _FEW_BANDS))
    fold_of = np.empty(len(codes), int)
    fold_of[np.lexsort((np.random.default_rng(seed).random(len(codes)), codes))] = (
        np.arange(len(codes)) % _N_FOLDS
    )

    def errors(design: Design, scales: tuple[int, ...]) -> np.ndarray:
        wrong = np.empty(len(codes), bool)
        for held in (fold_of == number for number in range(_N_FOLDS)):
            train, test, known = device.put((np.flatnonzero(~held), np.flatnonzero(held), codes[~held]))
            kernel = design.kernel(table[train], Samples.real(known, len(classes)), seed, device, scales)
            columns = cast(Array, kernel.columns)
            shares = kernel.shares(kernel.similarity.placed(table[test], columns, device))
            wrong[held] = to_host(shares.argmax(axis=1)) != codes[held]
        return wrong

    # Through the wider averages, the place would tell the classes apart without any brightness.
    without, given = (errors(Design(channels, brightness), (FINE,)) for brightness in (False, True))
    least = max(
        _LEAST_GAIN[0] * without.sum(), _LEAST_GAIN[1] * len(codes), 1.5 * np.sqrt(np.sum(without != given))
    )
    design = Design(channels, brightness=bool(without.sum() - given.sum() > least))
    smooth = errors(design, KERNEL_SCALES).sum()
    mixed = design._replace(mixed=True)
    return (
        mixed if smooth >= _FEWEST_ERRORS and smooth > (1 - _LEAST_HELP) * errors(mixed, ()).sum() else design
    )
