"""What a window sees where there is no pixel: a mirror past the border, the nearest data in a hole."""

import numpy as np

from gpuforest.device import Array, array_module


def mirrored(indices: np.ndarray, length: int) -> np.ndarray:
    """Indices folded into range(length), as many times as it takes."""
    folded = indices % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)


def nearest_valid(valid: Array, reach: int) -> Array:
    """For each pixel of a (rows, cols) mask, the flat index of the pixel that stands in for it.

    That is itself if it is valid, or else a valid one within `reach`: the nearest in the nearest
    row that has one. The reach is bounded so that a tile gives the same answer as the whole scene.
    """
    xp = array_module(valid)
    own = xp.arange(valid.size).reshape(valid.shape)
    if bool(valid.all()):
        return own
    source = _spread(_spread(xp.where(valid, own, -1).T, reach).T, reach)
    return xp.where(source < 0, own, source)


def _spread(source: Array, reach: int) -> Array:
    """Each -1 replaced by the nearest other value within `reach` along the first axis."""
    xp = array_module(source)
    spread = source.copy()
    for distance in range(1, min(reach, len(source) - 1) + 1):
        spread[distance:] = xp.where(spread[distance:] < 0, source[:-distance], spread[distance:])
        spread[:-distance] = xp.where(spread[:-distance] < 0, source[distance:], spread[:-distance])
    return spread
