"""Folds inside the training labels: blocks beside other labels, and whole fields or scenes away from them.

Out-of-bag votes can stand in for neither, because a pixel's neighbours are in the bag and share its context.
"""

from typing import NamedTuple

import numpy as np
import scipy

from gpuforest.validation.groups import deal
from gpuforest.validation.pixels import (
    Pixels,
    block_ids,
    default_block_size,
    field_ids,
    point_tree,
    within_reach,
)
from gpuforest.validation.splits import Fold

BUFFER = 4
_FEWEST_TESTED = 40
_FEWEST_SCENES = 3
_MOST_PIXELS = 1 << 15  # on a side of a fold
_MOST_SCORES = 1 << 22
_LARGEST_POINT = 9  # pixels: a patch this small marks a spot in a field, and does not outline it
_N_NEIGHBOURS = 6


class Labelled(NamedTuple):
    """Where the training pixels are, on the host."""

    points: np.ndarray  # (pixels, 2): row and column
    codes: np.ndarray
    fields: np.ndarray
    scenes: np.ndarray


class Holdout(NamedTuple):
    folds: list[Fold]
    held_out: str  # "blocks", "fields" or "scenes"
    block_size: int
    clusters: np.ndarray  # for each tested pixel; those of one cluster are mostly right or wrong together

    @property
    def tested(self) -> np.ndarray:
        return np.concatenate([fold.test for fold in self.folds])


def likely_fields(pixels: Pixels) -> np.ndarray:
    """Each pixel's field: a patch of one class, or scattered points of one class that are neighbours."""
    patches = field_ids(pixels)
    sizes = np.bincount(patches)
    spots = np.unique(patches, return_index=True)[1][sizes <= _LARGEST_POINT]
    others = np.union1d(spots, np.flatnonzero(sizes[patches] > _LARGEST_POINT))
    nearest = point_tree(pixels.points[others]).query(
        pixels.points[spots], range(1, min(_N_NEIGHBOURS + 1, len(others)) + 1)
    )[1]
    starts, ends = np.broadcast_arrays(spots[:, np.newaxis], others[nearest])
    # A spot joins other spots only: beside an outlined field, it lies outside it.
    joined = (pixels.classes[starts] == pixels.classes[ends]) & (sizes[patches[ends]] <= _LARGEST_POINT)
    links = patches[starts[joined]], patches[ends[joined]]
    graph = scipy.sparse.coo_array((np.ones(len(links[0]), bool), links), shape=(len(sizes), len(sizes)))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1][patches]


def hold_out_blocks(labelled: Labelled, n_folds: int, seed: int) -> Holdout | None:
    """None if too few pixels can be tested."""
    size = default_block_size(labelled.points, BUFFER)
    blocks = block_ids(labelled.points, size)
    return _hold_out(
        labelled, blocks, blocks * (labelled.codes.max() + 1) + labelled.codes, "blocks", size, n_folds, seed
    )


def hold_out_new_ground(labelled: Labelled, n_folds: int, seed: int) -> Holdout | None:
    """Whole scenes if there are enough that share classes, and otherwise whole fields."""
    size = default_block_size(labelled.points, BUFFER)
    fields, scenes = (np.unique(ids, return_inverse=True)[1] for ids in (labelled.fields, labelled.scenes))
    if scenes.max() + 1 >= _FEWEST_SCENES and (
        held := _hold_out(labelled, scenes, fields, "scenes", size, n_folds, seed)
    ):
        return held
    # Small fields that lie side by side go together, or the buffers would leave little to learn from.
    centres = np.column_stack(
        [np.bincount(fields, axis) // np.bincount(fields) for axis in labelled.points.T]
    )
    groups = block_ids(centres[fields].astype(np.int64), size)
    return _hold_out(labelled, groups, fields, "fields", size, n_folds, seed)


def _hold_out(
    labelled: Labelled,
    groups: np.ndarray,
    clusters: np.ndarray,
    name: str,
    size: int,
    n_folds: int,
    seed: int,
) -> Holdout | None:
    points, codes = labelled.points, labelled.codes
    step = -(-len(codes) // min(_MOST_PIXELS, _MOST_SCORES // (codes.max() + 1)))
    dense = np.unique(codes, return_inverse=True)[1]
    fold_of = deal(groups, dense, [1 / n_folds] * n_folds, np.random.default_rng(seed))[groups]
    folds = []
    for number in np.unique(fold_of):
        # A class that lies in this fold alone cannot be tested. It trains, so that it competes as it will.
        held = (fold_of == number) & np.isin(codes, codes[fold_of != number])
        train, test = np.flatnonzero(~held), np.flatnonzero(held)
        train = train[~within_reach(points[train], points[test], BUFFER)]
        if len(test := test[np.isin(codes[test], codes[train])][::step]):
            folds.append(Fold(train[thinned(codes[train], _MOST_PIXELS, seed)], test))
    tested = np.concatenate([np.empty(0, np.intp), *(fold.test for fold in folds)])
    if len(tested) < _FEWEST_TESTED or len(np.unique(codes[tested])) < 2:
        return None
    return Holdout(folds, name, size, np.unique(clusters[tested], return_inverse=True)[1])


def thinned(codes: np.ndarray, most: int, seed: int, even_share: float = 0.1) -> np.ndarray:
    """The rising indices of `most` random samples, or of all if there are no more.

    `even_share` of them go evenly to the classes, and at least one to each, so that no rare class is lost.
    """
    if len(codes) <= most:
        return np.arange(len(codes))
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    by_class = np.argsort(codes[shuffled], kind="stable")
    sizes = np.bincount(codes)
    place_in_class = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    sure = np.zeros(len(codes), bool)
    sure[by_class] = place_in_class < even_share * most / np.count_nonzero(sizes)
    return np.sort(shuffled[np.argsort(~sure, kind="stable")[: max(most, sure.sum())]])
