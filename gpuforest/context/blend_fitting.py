"""How held-out pixels set the learners' weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from gpuforest.context.blend import Blend, Opinions, logits, parts_at
from gpuforest.runtime.batches import one_blas_thread

_SAME_PLACE = 0.04  # a pixel this near to a training pixel has practically the same surroundings
# Pairs are for labels that outline whole fields, and for labels that mark parts of fields.
_SHARE_IN_SAME_PLACE = 0.26, 0.36  # of the unlabelled pixels around the labels
_REACH = 0.06, 0.25
_MORE_ERRORS = 1.1, 1.5  # of the place trees than of all four, at which doubt starts, and is whole
_ALLOWANCE = 0.04  # errors, for each pixel, that both sides are given, since a few say little
# Default weights of the place trees, the kernel, the band trees and the discriminant.
_NEAR = np.array([[3.0, 0.6, 0.5, 0.4], [12.0, 0.1, 0.1, 0.1]])
_FAR = np.array([1.5, 1.3, 1.2, 1.0])
_PULL = np.array([[0.4, 2.0, 4.0, 4.0], [6.0, 6.0, 6.0, 6.0]])  # toward those near and far, per squared unit


class HeldOut(NamedTuple):
    """What the learners made of pixels that they had not seen, on the host."""

    shares: np.ndarray  # float32 (learners, pixels, classes)
    distances: np.ndarray
    codes: np.ndarray
    evidence: np.ndarray  # what each pixel is worth: those of one field are mostly right or wrong together

    @property
    def opinions(self) -> Opinions:
        return Opinions(tuple(self.shares), self.distances)


def partial_fields(distances: np.ndarray) -> float:
    """From 0 if the labels outline whole fields to 1 if their fields go on around them.

    `distances` are those of unlabelled pixels around the labels. Next to a whole field, such a pixel can
    share its averages and yet lie in another field, so held-out blocks, which lie inside fields, mislead.
    """
    share = np.mean(distances < _SAME_PLACE) if len(distances) else 1.0
    return float(np.interp(share, _SHARE_IN_SAME_PLACE, (0, 1)))


def choose_blend(
    blocks: HeldOut | None, fields: HeldOut | None, partial: float, context: float | None
) -> Blend:
    """The likeliest blend, drawn toward the default the more, the less evidence there is.

    `partial` is from `partial_fields`. A `context` that is given holds at every distance.
    """
    reach = round(float(np.interp(partial, (0, 1), _REACH)), 3)
    trust = 1.0 if fields is None else partial
    doubt = 0.0 if blocks is None else _doubt(blocks, reach)
    blocks = None if blocks is None else blocks._replace(evidence=trust * blocks.evidence)
    held = [each for each in (blocks, fields) if each is not None]
    default = np.array([(1 - doubt) * np.array([1 - trust, trust]) @ _NEAR + doubt * _FAR, _FAR])
    weights = _likeliest(held, reach, np.eye(default.size), default.ravel(), _PULL.ravel())
    near, far = (_as_blend(row, context) for row in weights.reshape(2, -1))
    if context is not None:
        shares = np.r_[near.weights / near.sharpness, far.weights / far.sharpness]
        mixes = np.kron(np.eye(2), np.ones(4)) * shares
        sharpness = _likeliest(held, reach, mixes, default.sum(axis=1), _PULL.min(axis=1)).clip(1).tolist()
        near, far = near._replace(sharpness=sharpness[0]), far._replace(sharpness=sharpness[1])
    return near._replace(far=far, reach=reach)


def _doubt(blocks: HeldOut, reach: float) -> float:
    """From 0 if the place trees are the best beside the labels, as is usual, to 1 if they plainly are not."""
    near = parts_at(blocks.distances, reach)[0]
    alone, together = (
        near @ (scores.argmax(axis=1) != blocks.codes) + _ALLOWANCE * near.sum() + 1
        for scores in (blocks.shares[0], logits(list(_FAR), list(blocks.shares)))
    )
    return float(np.interp(alone / together, _MORE_ERRORS, (0, 1)))


def _as_blend(weights: np.ndarray, context: float | None) -> Blend:
    others = weights[1:] + 1e-3  # never all 0
    total = weights[0] + others.sum()
    share = round(float(weights[0] / total), 3) if context is None else context
    return Blend(share, round(max(float(total), 1.0), 2), tuple((others / others.sum()).round(3).tolist()))


def _likeliest(
    held: Sequence[HeldOut], reach: float, mixes: np.ndarray, default: np.ndarray, pull: np.ndarray
) -> np.ndarray:
    """A factor of at least 0 for each row of `mixes`, which weighs the learners near and then far."""
    if not held:
        return default
    roots = np.sqrt(np.concatenate([each.shares for each in held], axis=1))
    distances, codes, evidence = (np.concatenate(column) for column in list(zip(*held, strict=True))[1:])
    near, *far = parts_at(distances, reach)
    parts, truth = np.array([[near] * 4, far]), (np.arange(len(codes)), codes)

    def loss_and_slope(factors: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.einsum("rl,rlp->lp", (factors @ mixes).reshape(2, -1), parts)
        logs = log_softmax(np.einsum("lp,lpc->pc", weights, roots), axis=1)
        errors = np.exp(logs)
        errors[truth] -= 1
        slopes = (parts * np.einsum("lpc,pc->lp", roots, errors)) @ evidence
        shift = factors - default
        return pull @ shift**2 - evidence @ logs[truth], 2 * pull * shift + mixes @ slopes.ravel()

    with one_blas_thread():
        return minimize(loss_and_slope, default, jac=True, bounds=[(0, None)] * len(default)).x
