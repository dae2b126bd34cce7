"""Dealing whole groups of pixels (blocks, fields) to sides so that each class is shared out evenly.

`groups` and `codes` give each pixel's group and class, both numbered densely.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from gpuforest.validation.pixels import point_tree, within_reach

TRAIN, TEST, FREE = 0, 1, -1
_ATTEMPTS = 20
_CANDIDATES = 40


def deal(
    groups: np.ndarray,
    codes: np.ndarray,
    shares: Sequence[float],
    rng: np.random.Generator,
    pinned: np.ndarray | None = None,
) -> np.ndarray:
    """Each group's side. A group goes where its classes are furthest behind `shares`, or where pinned."""
    # Each group's share of each class.
    parts = scipy.sparse.csr_array((1 / np.bincount(codes)[codes], (groups, codes)))
    sides = np.full(parts.shape[0], FREE) if pinned is None else pinned.copy()
    held = np.array([(sides == side) @ parts for side in range(len(shares))])
    # Weighty groups go first, so that light ones can even things out; the noise makes seeds differ.
    weight = np.maximum.reduceat(parts.data, parts.indptr[:-1]) * rng.exponential(size=len(sides))
    order = np.argsort(-weight)
    tie_breaks = rng.random((len(sides), len(shares))) * 1e-15
    for group in order[sides[order] == FREE]:
        row = slice(parts.indptr[group], parts.indptr[group + 1])
        classes, part = parts.indices[row], parts.data[row]
        fullness = (held[:, classes] + part / 2) @ part / shares + 1e-9 * held.sum(axis=1)
        sides[group] = np.argmin(fullness + tie_breaks[group])
        held[sides[group], classes] += part
    return sides


def deal_folds(
    points: np.ndarray,
    groups: np.ndarray,
    codes: np.ndarray,
    n_folds: int,
    buffer: int,
    rng: np.random.Generator,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and test pixels of each fold that has both. The buffer drops training pixels."""
    fold_of_pixel = deal(groups, codes, [1 / n_folds] * n_folds, rng)[groups]
    folds = []
    for fold in range(n_folds):
        train, test = np.flatnonzero(fold_of_pixel != fold), np.flatnonzero(fold_of_pixel == fold)
        if buffer:
            train = train[~within_reach(points[train], points[test], buffer)]
        if train.size and test.size:
            folds.append((train, test))
    return folds


def deal_train_and_test(
    points: np.ndarray,
    groups: np.ndarray,
    codes: np.ndarray,
    train_size: float,
    buffer: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Which pixels train. Each class gets training pixels, and test pixels past the buffer, if it can."""
    shares = (train_size, 1 - train_size)
    sides = deal(groups, codes, shares, rng)
    train = sides[groups] == TRAIN
    test = ~train
    test[test] = ~within_reach(points[test], points[train], buffer)
    if len(np.unique(codes[train])) == len(np.unique(codes[test])) == codes.max() + 1:
        return train
    options = _class_options(points, groups, codes, buffer, rng)
    attempts = (_pin_both_sides(options, sides, rng, patience) for patience in range(_ATTEMPTS))
    pinned, _ = min(attempts, key=lambda attempt: attempt[1])
    return deal(groups, codes, shares, rng, pinned)[groups] == TRAIN


# For one class: its groups, and for some of its pixels the groups that must all test if that pixel is to.
_Options = tuple[np.ndarray, list[np.ndarray]]


def _class_options(
    points: np.ndarray, groups: np.ndarray, codes: np.ndarray, buffer: int, rng: np.random.Generator
) -> list[_Options]:
    tree = point_tree(points)
    options = []
    for code in range(codes.max() + 1):
        members = np.flatnonzero(codes == code)
        outermost = members[[*points[members].argmin(axis=0), *points[members].argmax(axis=0)]]
        candidates = np.union1d(outermost, rng.permutation(members)[:_CANDIDATES])
        nearby = tree.query_ball_point(points[candidates], buffer + 0.5, p=np.inf)
        surroundings = sorted({tuple(np.unique(groups[near])) for near in nearby})
        options.append((np.unique(groups[members]), [np.array(near) for near in surroundings]))
    return options


def _pin_both_sides(
    options: list[_Options], sides: np.ndarray, rng: np.random.Generator, patience: float
) -> tuple[np.ndarray, int]:
    """Groups pinned to a side so that classes are on both, and how many classes still are not.

    Classes with few groups choose first. They keep close to `sides` at no `patience`, and roam with more.
    """
    pinned = np.full(len(sides), FREE)
    untested = 0
    choices = np.array([len(own) for own, _ in options])
    for code in np.argsort(choices + patience * rng.random(len(options)), kind="stable"):
        own, surroundings = options[code]
        usable = [
            near
            for near in surroundings
            if not (pinned[near] == TRAIN).any() and _leaves_each_class_a_group(options, pinned, near)
        ]
        if usable:
            costs = [(sides[near] == TRAIN).sum() + 0.1 * (pinned[near] == FREE).sum() for near in usable]
            pinned[usable[np.argmin(costs + patience * rng.random(len(usable)))]] = TEST
        untested += not usable
        if not (pinned[own] == TRAIN).any():
            free = own[pinned[own] == FREE]
            pinned[free[np.argmin(sides[free] + (patience + 0.5) * rng.random(len(free)))]] = TRAIN
    return pinned, untested


def _leaves_each_class_a_group(options: list[_Options], pinned: np.ndarray, testing: np.ndarray) -> bool:
    can_train = pinned != TEST
    can_train[testing] = False
    return all(can_train[own].any() for own, _ in options)
