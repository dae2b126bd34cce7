"""How much each learner counts, near the labels and away from them."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from gpuforest.context.learners import softmax
from gpuforest.runtime.device import Array

_FOREIGN = 0.4  # at this distance the place trees, which cannot extrapolate, have lost half their say


class Opinions(NamedTuple):
    """Each learner's float32 (pixels, classes) shares, and the pixels' distances from the training places."""

    shares: tuple[Array | None, ...]  # None for a learner that the model lacks
    distances: Array | None


class Blend(NamedTuple):
    """Probabilities are the softmax of `sharpness` × a weighted mean of the learners' square roots."""

    context: float  # the place trees' weight, from 0 to 1
    sharpness: float
    others: tuple[float, ...] = (1.0, 0.0, 0.0)  # how the kernel, band trees and discriminant share the rest
    far: "Blend | None" = None  # takes over, the less a pixel's surroundings are like a training pixel's
    reach: float = 0.1  # the distance at which the two count alike

    @property
    def weights(self) -> np.ndarray:
        return self.sharpness * np.array([self.context, *((1 - self.context) * np.array(self.others))])

    def weights_at(self, distances: Array | None) -> list[Array]:
        """Each learner's float32 weight: one number, or a column with one for each pixel."""
        weights = list(self.weights.astype(np.float32))
        if self.far is None or distances is None:
            return weights
        near, *far = parts_at(distances[:, np.newaxis], self.reach)
        return [
            near * close + part * away
            for close, away, part in zip(weights, self.far.weights.astype(np.float32), far, strict=True)
        ]

    def probabilities(self, opinions: Opinions) -> Array:
        return softmax(logits(self.weights_at(opinions.distances), opinions.shares))


def logits(weights: Sequence[Array], shares: Sequence[Array | None]) -> Array:
    terms = [weight * np.sqrt(own) for weight, own in zip(weights, shares, strict=True) if own is not None]
    return reduce(add, reversed(terms))  # the place trees last, as when they are asked apart


def parts_at(distances: Array, reach: float) -> list[Array]:
    """How much the near blend counts, and then each learner of the far one."""

    def within(limit: float) -> Array:
        square = distances * distances * np.float32(limit**-2)
        return 1 / (1 + square * square)

    near = within(reach)
    return [near, (1 - near) * within(_FOREIGN), *[1 - near] * 3]
