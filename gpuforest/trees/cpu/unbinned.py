"""Voting straight from a table's values, for forests that would read few of its bins.

A bin is above a threshold just when its value is above that bin's edge, so the votes are the same.
One row goes down all the trees together, and its values stay in the cache meanwhile.
"""

import math

import numpy as np
from numpy import float32, int32, int64, uint64

from gpuforest.kernels.cpu import entry, read_only
from gpuforest.kernels.lanes import prefetch
from gpuforest.runtime.device import Device
from gpuforest.runtime.threads import in_parallel, spans
from gpuforest.trees.nodes import (
    WHOLE_VOTE,
    Forest,
    Trees,
    feature_of,
    link_of,
    payload_of,
    read_share,
    threshold_of,
)
from gpuforest.trees.views import MISSING

_PIECE = 1 << 18  # values
_STEPS_PER_CALL = 30_000  # whose extra cost is that of calling the binning at all
_VALUES_PER_STEP = 3.3  # which take as long to bin as a step takes longer without bins
_VALUES_PER_LINE = 16


def binning_pays(forest: Forest, n_rows: int) -> bool:
    """By rough costs, measured on one machine."""
    steps = forest.n_trees * 1.3 * math.log2(len(forest.nodes) / forest.n_trees + 1)
    return n_rows * (steps - forest.n_features / _VALUES_PER_STEP) > _STEPS_PER_CALL


def vote_on_values(forest: Forest, table: np.ndarray, edges: np.ndarray, device: Device) -> np.ndarray:
    """What `vote` gives on the table's bins."""
    if forest.n_features > min(table.shape[1], len(edges)):
        raise ValueError(f"the forest reads {forest.n_features:,} features, got {table.shape[1]:,}")
    votes = np.zeros((len(table), forest.n_classes), int32)
    # Where each node is often visited, its edge is listed beside it, so that a step need not wait for it.
    listed = forest.nodes if len(table) * forest.n_trees > len(forest.nodes) else forest.nodes[:0]
    trees, edges, limits = read_only((forest.trees, edges.ravel(), edges.ravel()[listed & 0xFFFFFFFF]))

    def vote_piece(span: tuple[int, int]) -> None:
        rows, pending = slice(*span), np.empty((3, forest.n_trees), int64)
        _vote_values(
            trees, read_only(np.ascontiguousarray(table[rows], float32)), edges, limits, pending, votes[rows]
        )

    in_parallel(vote_piece, spans(len(table), _PIECE // table.shape[1] + 1), device.n_threads)
    return votes


@entry
def _vote_values(
    trees: Trees,
    table: np.ndarray,
    edges: np.ndarray,
    limits: np.ndarray,
    pending: np.ndarray,
    votes: np.ndarray,
) -> None:
    n_trees, n_features = pending.shape[1], table.shape[1]
    moving, at, reached = pending[0], pending[1], pending[2]
    for row in range(len(table)):
        for feature in range(0, n_features, _VALUES_PER_LINE):
            prefetch(table, row * n_features + feature)
        for tree in range(n_trees):
            moving[tree], at[tree] = tree, trees.node_starts[tree]
        n_moving = n_trees
        while n_moving:
            still = 0
            for i in range(n_moving):
                tree, place = moving[i], uint64(at[i])
                node = trees.nodes[place]
                edge = limits[place] if len(limits) else edges[uint64(node & 0xFFFFFFFF)]
                right = (not table[row, uint64(feature_of(node))] <= edge) & (threshold_of(node) < MISSING)
                child = trees.node_starts[uint64(tree)] + link_of(node) + right
                moving[uint64(still)], at[uint64(still)], reached[uint64(tree)] = tree, child, node
                prefetch(trees.nodes, child)
                prefetch(limits, child)
                still += node >= 0
            n_moving = still
        for tree in range(n_trees):
            payload = payload_of(reached[tree])
            place, last = trees.share_starts[tree] + payload - trees.n_classes, payload < trees.n_classes
            if last:
                votes[row, uint64(payload)] += WHOLE_VOTE
            while not last:
                code, share, last = read_share(trees.shares[uint64(place)])
                votes[row, uint64(code)] += share
                place += 1
