"""The labelled pixels of a map as short arrays, so that work grows with the labels and not the scene."""

from typing import NamedTuple

import numpy as np
import scipy


class Pixels(NamedTuple):
    """Pixels in row-major order."""

    points: np.ndarray  # (n, 2): row and column
    classes: np.ndarray  # (n,)


def labelled_pixels(labels: np.ndarray, name: str = "labels") -> Pixels:
    rows, cols = np.nonzero(labels)
    if rows.size == 0:
        raise ValueError(f"{name} has no labelled pixel: all {labels.size:,} are 0")
    return Pixels(np.column_stack([rows, cols]), labels[rows, cols])


def point_tree(points: np.ndarray) -> "scipy.spatial.KDTree":
    """Unbalanced, which is far quicker to build on a grid."""
    return scipy.spatial.KDTree(points, balanced_tree=False, compact_nodes=False)


def within_reach(points: np.ndarray, others: np.ndarray, reach: int) -> np.ndarray:
    """Which of `points` have one of `others` at most `reach` rows and `reach` columns away."""
    distances, _ = point_tree(others).query(points, p=np.inf, distance_upper_bound=reach + 0.5)
    return np.isfinite(distances)


def block_ids(points: np.ndarray, block_size: int) -> np.ndarray:
    """Each pixel's square of a grid that starts at the scene's corner, numbered densely."""
    rows, cols = (points // block_size).T
    return np.unique(rows * (cols.max() + 1) + cols, return_inverse=True)[1]


def default_block_size(points: np.ndarray, buffer: int) -> int:
    """The largest size that gives about 50 blocks with labels in them, yet is wide against the buffer."""
    wanted, smallest = min(50, len(points) // 2), max(4, 3 * buffer)
    size = int(np.ptp(points, axis=0).max() + 1) // 4
    while size > smallest and block_ids(points, size).max() + 1 < wanted:
        size = size * 4 // 5
    return max(size, smallest)


def field_ids(pixels: Pixels) -> np.ndarray:
    """Each pixel's field, numbered densely. A field is a patch of one class, joined at sides or corners."""
    rows, cols = pixels.points.T
    width = cols.max() + 2  # a spare column keeps one row's end from touching the next row's start
    places = rows * width + cols
    starts, ends = [], []
    for step in (1, width - 1, width, width + 1):
        found = np.searchsorted(places, places + step).clip(max=len(places) - 1)
        joined = (places[found] == places + step) & (pixels.classes[found] == pixels.classes)
        starts.append(np.flatnonzero(joined))
        ends.append(found[joined])
    edges = np.concatenate(starts), np.concatenate(ends)
    graph = scipy.sparse.coo_array((np.ones(len(edges[0]), bool), edges), shape=(len(places), len(places)))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
