"""Voting: a block of rows goes down each tree together, so the processor overlaps their loads."""

from typing import NamedTuple

import numpy as np
from numpy import int32, int64, uint64

from gpuforest.device import Device
from gpuforest.kernels.cpu import Number, entry, in_parallel, read_only, rule, spans
from gpuforest.trees.bags import Bags, open_bag, out_of_bag
from gpuforest.trees.nodes import WHOLE_VOTE, Trees, feature_of, payload_of, read_share, step_down
from gpuforest.trees.views import View, read, sample_offset

_BLOCK = 2048  # rows
_SMALL_JOB = 20_000  # row-trees that take less time than waking a thread
_STEPS = 3  # between checks for a leaf


class Walkers(NamedTuple):
    """Each row's place in the current tree, and the rows that have yet to reach a leaf."""

    voters: np.ndarray
    moving: np.ndarray
    at: np.ndarray
    offsets: np.ndarray


def vote(trees: Trees, view: View, bags: Bags, keys: np.ndarray, device: Device) -> np.ndarray:
    n_rows = int(view.n_samples)
    votes = np.zeros((n_rows, trees.n_classes), int32)
    n_threads = device.n_threads if n_rows * len(trees.node_starts) > _SMALL_JOB else 1
    n_blocks = max(-(-n_rows // (_BLOCK * n_threads)), 1) * n_threads
    job = read_only((trees, view, bags, keys))

    def vote_block(span: tuple[int, int]) -> None:
        walkers = Walkers(*np.empty((4, span[1] - span[0]), int64))
        _vote_block(*job, span[0], walkers, votes[slice(*span)])

    in_parallel(vote_block, spans(n_rows, max(-(-n_rows // n_blocks), 1)), n_threads)
    return votes


@entry
def _vote_block(
    trees: Trees, view: View, bags: Bags, keys: np.ndarray, top: int, walkers: Walkers, votes: np.ndarray
) -> None:
    n_voters = len(votes)
    for row in range(n_voters):
        walkers.voters[row] = row
        walkers.offsets[row] = sample_offset(view, top + row)
    for tree in range(len(trees.node_starts) - 1):
        if len(keys):
            n_voters = _list_left_out(bags, keys[tree], top, len(votes), walkers.voters)
        nodes = trees.nodes[trees.node_starts[tree] :]
        _walk(nodes, view, top, n_voters, walkers)
        shares = trees.shares[trees.share_starts[tree] :]
        for i in range(n_voters):
            row = uint64(walkers.voters[i])
            _add_leaf(payload_of(nodes[uint64(walkers.at[row])]), shares, votes[row])


@rule
def _list_left_out(bags: Bags, tree_key: Number, top: Number, n_rows: Number, voters: np.ndarray) -> Number:
    bag_key, anchor = open_bag(bags, tree_key)
    count = 0
    for row in range(n_rows):
        voters[uint64(count)] = row
        count += out_of_bag(bags, bag_key, anchor, top + row)
    return count


@rule
def _walk(nodes: np.ndarray, view: View, top: Number, n_moving: Number, walkers: Walkers) -> None:
    moving = walkers.moving
    for i in range(n_moving):
        moving[i] = walkers.voters[i]
        walkers.at[uint64(moving[i])] = 0
    while n_moving:
        still = 0
        for i in range(n_moving):
            row = moving[i]
            at = walkers.at[uint64(row)]
            node = nodes[uint64(at)]
            for _ in range(_STEPS):
                at = step_down(at, node, read(view, top + row, view.feature_offsets[feature_of(node)]))
                node = nodes[uint64(at)]
            walkers.at[uint64(row)] = at
            moving[uint64(still)] = row
            still += node >= 0
        n_moving = still


@rule
def _add_leaf(payload: Number, shares: np.ndarray, votes: np.ndarray) -> None:
    if payload < len(votes):
        votes[uint64(payload)] += WHOLE_VOTE
        return
    index, last = payload - len(votes), False
    while not last:
        code, share, last = read_share(shares[uint64(index)])
        votes[code] += share
        index += 1
