"""Trees as lists of steps that a set of rows can take with no branch. A step is one split, in an int64:

        63    62    56 55     48 47         40 39        32 31       16 15       0
    | guarded | parity | own set | right bound | left bound | high rung | low rung |

Leaves are numbered from the left. A split's own set is the rows whose leaf lies to its right, and its
bounds are the sets of its nearest ancestors on either side. Steps come depth first, so each depth needs
one place for a set. The split that follows the first n leaves has as its parity n's trailing zeros or,
where classes are spelled out, the bits in which the class changes there.

At a guarded step it may pay to see whether any row comes by, since the subtree is large.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import int32, int64, uint16, uint64

from gpuforest.kernels.cpu import Number, entry, rule
from gpuforest.kernels.lanes import LANES, aligned_zeros, spread, store
from gpuforest.trees.cpu.ladders import rungs_of
from gpuforest.trees.nodes import WHOLE_VOTE, Trees, link_of, payload_of, read_share

ALL_ROWS, NO_ROWS = 0, 1  # the places of the root's bounds
N_PLACES = 256
MOST_STEPS = (1 << 15) - 1  # of a tree
GUARDED = int64(-1 << 63)
_WORTH_A_GUARD = 12  # splits


class Steps(NamedTuple):
    """A run of trees. Each has as many items in every array as it has leaves."""

    starts: np.ndarray
    steps: np.ndarray
    subtrees: np.ndarray  # int32 for each step: the splits from it down, over 16 bits for its first leaf
    leaves: np.ndarray  # uint16: a row of votes in whole lanes or, if all leaves are pure, just the class
    class_bits: Number  # 0 unless classes are spelled out

    @classmethod
    def empty(cls, n_leaves: int, width: int, class_bits: int) -> "Steps":
        leaves = aligned_zeros(n_leaves * width, uint16).reshape(n_leaves, width)
        return cls(
            np.empty(0, int64),
            np.empty(n_leaves, int64),
            np.empty(n_leaves, int32),
            leaves,
            int64(class_bits),
        )


@entry
def list_steps(trees: Trees, first: int, span: tuple[int, int], out: Steps, waiting: np.ndarray) -> bool:
    """Fill this span of a run that starts with tree `first`. False if a tree is too deep for the places."""
    for number in range(span[0], span[1]):
        tree, start = first + number, out.starts[number]
        nodes, shares = trees.nodes[trees.node_starts[tree] :], trees.shares[trees.share_starts[tree] :]
        node, left, right, own = nodes[0], ALL_ROWS, NO_ROWS, NO_ROWS + 1
        place, n_leaves, n_waiting, parent = start, 0, 0, uint64(0)
        while True:
            while node >= 0:
                if own == N_PLACES:
                    return False
                out.steps[uint64(place)] = rungs_of(node) | left << 32 | right << 40 | own << 48
                out.subtrees[uint64(place)] = n_leaves
                waiting[uint64(n_waiting)] = place
                waiting[uint64(n_waiting + 1)] = nodes[uint64(link_of(node) + 1)]
                node, right, own = nodes[uint64(link_of(node))], own, own + 1
                place, n_waiting = place + 1, n_waiting + 2
            _write_leaf(payload_of(node), shares, trees.n_classes, out.leaves, start + n_leaves)
            if n_leaves > 0:
                parity: Number = trailing_zeros(n_leaves)  # type: ignore[call-arg]
                if out.class_bits:
                    parity = change_of_class(out.leaves, start + n_leaves - 1, int64(1))
                out.steps[parent] |= parity << 56
            n_leaves += 1
            if n_waiting == 0:
                break
            n_waiting -= 2
            parent, node = uint64(waiting[uint64(n_waiting)]), waiting[uint64(n_waiting + 1)]
            left, right = own_set(out.steps[parent]), right_bound(out.steps[parent])
            out.subtrees[parent] |= (place - int64(parent) - 1) << 17 | (node >= 0) << 16
            own = left + 1
        if start + n_leaves < out.starts[number + 1]:  # some nodes hang from none
            return False
        _guard(out.steps, out.subtrees, start, place)
    return True


@rule
def _guard(steps: np.ndarray, subtrees: np.ndarray, start: int, stop: int) -> None:
    """`subtrees` come with twice the splits on the left, and 1 more if there are any on the right."""
    for at in range(stop - 1, start - 1, -1):
        own = subtrees[uint64(at)]
        left = own >> 17
        right = (subtrees[uint64(at + 1 + left)] >> 16) * (own >> 16 & 1)
        subtrees[uint64(at)] = (1 + left + right) << 16 | own & 0xFFFF
        if left + right >= _WORTH_A_GUARD:
            # A child that is nearly all of its parent would seldom be empty alone.
            steps[uint64(at + 1)] |= GUARDED * (left >= _WORTH_A_GUARD and 2 * right >= _WORTH_A_GUARD)
            steps[uint64(at + 1 + left)] |= GUARDED * (right >= _WORTH_A_GUARD and 2 * left >= _WORTH_A_GUARD)


@rule
def _write_leaf(
    payload: Number, shares: np.ndarray, n_classes: Number, leaves: np.ndarray, leaf: int
) -> None:
    width = leaves.shape[1]
    if width == 1:
        leaves[uint64(leaf), 0] = payload
        return
    for lane in range(0, width, LANES):
        store(leaves, leaf * width + lane, spread(0))
    if payload < n_classes:
        leaves[uint64(leaf), uint64(payload)] = WHOLE_VOTE
        return
    place, last = payload - n_classes, False
    while not last:
        code, share, last = read_share(shares[uint64(place)])
        leaves[uint64(leaf), uint64(code)] += share
        place += 1


@rule
def change_of_class(leaves: np.ndarray, leaf: Number, distance: Number) -> Number:
    return int64(leaves[uint64(leaf), 0] ^ leaves[uint64(leaf + distance), 0])


@rule
def left_bound(step: Number) -> Number:
    return (step >> 32) & 0xFF


@rule
def right_bound(step: Number) -> Number:
    return (step >> 40) & 0xFF


@rule
def own_set(step: Number) -> Number:
    return (step >> 48) & 0xFF


@rule
def parity_of(step: Number) -> Number:
    return (step >> 56) & 0x7F
