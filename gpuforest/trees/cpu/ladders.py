"""The set of a block's rows that lie above any threshold, from three stored sets.

A ladder's rungs are the sets of rows in which half of a feature's byte is at least 0, 1, ... 16.
"""

import numpy as np

from gpuforest.kernels.cpu import Number, rule
from gpuforest.kernels.lanes import LANES, load, set_with_bit, store
from gpuforest.trees.nodes import feature_of

_RUNGS = 17
FEATURE_WORDS = 2 * _RUNGS * LANES


def new_ladders(words: np.ndarray) -> np.ndarray:
    """From zeros. The first rung of a ladder always holds every row, and the last one none."""
    words.reshape(-1, _RUNGS, LANES)[:, 0] = -1
    return words


@rule
def build_ladders(bins: np.ndarray, top: int, offsets: np.ndarray, ladders: np.ndarray) -> None:
    """Two for each feature: the low half's, then the high half's."""
    for half in range(2 * len(offsets)):
        ladder = half * _RUNGS * LANES
        bit, reach = 128 if half & 1 else 8, 8 * LANES
        while reach >= LANES:
            has_bit, at = set_with_bit(bins, top + offsets[half >> 1], bit), ladder + reach
            while at < ladder + 16 * LANES:
                store(ladders, at, load(ladders, at + reach) | (load(ladders, at - reach) & has_bit))
                at += 2 * reach
            bit, reach = bit >> 1, reach >> 1


@rule
def rungs_of(split: Number) -> Number:
    """The two rungs that `rows_above` reads for a split, in 16 bits each."""
    first = feature_of(split) * 2 * _RUNGS
    return (first + _RUNGS + ((split >> 4) & 15)) << 16 | (first + (split & 15) + 1)


@rule
def rows_above(ladders: np.ndarray, rungs: Number) -> Number:
    high, low = ((rungs >> 16) & 0xFFFF) * LANES, (rungs & 0xFFFF) * LANES
    return load(ladders, high + LANES) | (load(ladders, high) & load(ladders, low))
