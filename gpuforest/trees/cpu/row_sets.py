"""Voting with small trees: 512 rows pass every split at once, as a set with one bit for each row.

Each of a tree's `steps` finds the rows whose leaf lies to the right of its split:

    own set = right bound | (left bound & the rows above the threshold)

A row is in as many of these sets as its leaf's number. So bit b of that number is the parity of the
sets of every 2^b-th split, and no row is looked at alone until it gets its leaf's votes. The cost
grows with a tree's size and not with its depth, which suits thin trees of random thresholds.
Rows that are alike leave many subtrees empty, and those are passed over.
"""

import math
from functools import partial
from itertools import pairwise

import numpy as np
from numpy import int32, int64, uint16, uint64

from gpuforest.kernels.cpu import Number, entry, read_only, rule
from gpuforest.kernels.lanes import (
    LANES,
    SET_SIZE,
    WORD,
    aligned_zeros,
    append_bits,
    holds_any,
    load,
    store,
)
from gpuforest.runtime.threads import in_parallel, spans
from gpuforest.trees.cpu.ladders import FEATURE_WORDS, build_ladders, new_ladders, rows_above
from gpuforest.trees.cpu.steps import (
    ALL_ROWS,
    GUARDED,
    MOST_STEPS,
    N_PLACES,
    NO_ROWS,
    Steps,
    left_bound,
    list_steps,
    own_set,
    parity_of,
    right_bound,
)
from gpuforest.trees.nodes import WHOLE_VOTE, Trees, starts_of
from gpuforest.trees.views import View

_RUN_LEAVES = 1 << 17  # of the trees that are listed at once, which then stay in the cache
_MOST_FEATURES = 500
_MOST_MIXED_CLASSES = 64
_GROUP = 4  # trees whose votes are added together
_STEPS_PER_GUARD = 2  # that take as long
_SET_WORDS = (N_PLACES + MOST_STEPS.bit_length()) * LANES  # the parities follow the places


def sets_pay(trees: Trees, view: View) -> bool:
    """By rough nanoseconds for each row and tree, measured on one machine. The choice changes no vote."""
    n_rows, n_features, n_trees = int(view.n_samples), len(view.feature_offsets), len(trees.node_starts) - 1
    if n_rows < SET_SIZE or len(view.sample_offsets) or n_features > _MOST_FEATURES or n_trees == 0:
        return False
    mixed, n_leaves = len(trees.shares) > 0, len(trees.nodes) / 2 / n_trees
    if (mixed and trees.n_classes > _MOST_MIXED_CLASSES) or np.diff(trees.node_starts).max() > MOST_STEPS:
        return False
    per_leaf = 3.8 * math.ceil(n_rows / SET_SIZE) + (30 if mixed else 23)
    by_sets = 1.5 + n_leaves * per_leaf / n_rows + n_features / 4 / min(n_trees, _RUN_LEAVES / n_leaves)
    return by_sets < (0.8 if mixed else 0.44) * math.sqrt(n_leaves)


def vote_by_sets(trees: Trees, view: View, n_threads: int) -> np.ndarray | None:
    """int32 (rows, classes) for a plain view of at least SET_SIZE rows, or None if a tree is too deep."""
    trees, bins, offsets = read_only((trees, view.buffer, view.feature_offsets))
    n_rows, n_classes, mixed = int(view.n_samples), int(trees.n_classes), len(trees.shares) > 0
    width = -(-n_classes // LANES) * LANES if mixed else n_classes
    votes = aligned_zeros(n_rows * width, int32).reshape(n_rows, width)
    starts = starts_of((np.diff(trees.node_starts) + 1) // 2)
    n_runs = int(starts[-1]) // _RUN_LEAVES + 1
    cuts = starts.searchsorted(np.arange(n_runs + 1) * starts[-1] // n_runs)
    room = Steps.empty(int(np.diff(starts[cuts]).max()) + 1, width if mixed else 1)

    def list_some(first: int, run: Steps, span: tuple[int, int]) -> bool:
        return list_steps(trees, first, span, run, np.empty(2 * N_PLACES, int64))

    def vote_rows(run: Steps, span: tuple[int, int]) -> None:
        words = aligned_zeros(_SET_WORDS + len(offsets) * FEATURE_WORDS, int64)
        sets, ladders = words[:_SET_WORDS], new_ladders(words[_SET_WORDS:])
        sets[ALL_ROWS * LANES :][:LANES] = -1
        _vote_blocks(run, bins, offsets, span, sets, ladders, aligned_zeros(_GROUP * SET_SIZE, uint16), votes)

    tasks = spans(n_rows, -(-n_rows // (n_threads * SET_SIZE)) * SET_SIZE)
    for first, stop in pairwise(cuts.tolist()):
        run = room._replace(starts=starts[first : stop + 1] - starts[first])
        run.leaves[run.starts[-1]] = 0  # for the trees that the last group lacks
        some = spans(stop - first, (stop - first) // n_threads + 1)
        if not all(in_parallel(partial(list_some, first, run), some, n_threads)):
            return None
        in_parallel(partial(vote_rows, run), tasks, n_threads)
    return np.ascontiguousarray(votes[:, :n_classes])


@entry
def _vote_blocks(
    run: Steps,
    bins: np.ndarray,
    offsets: np.ndarray,
    span: tuple[int, int],
    sets: np.ndarray,
    ladders: np.ndarray,
    reached: np.ndarray,
    votes: np.ndarray,
) -> None:
    n_trees = len(run.starts) - 1
    for start in range(span[0], span[1], SET_SIZE):
        top, guards = min(start, len(votes) - SET_SIZE), GUARDED  # the last block overlaps the one before
        build_ladders(bins, top, offsets, ladders)
        saved = 0
        for group in range(0, n_trees, _GROUP):
            for tree in range(group, min(group + _GROUP, n_trees)):
                saved += _find_leaves(run, tree, guards, ladders, sets, reached[(tree - group) * SET_SIZE :])
            _add_leaves(run, group, reached, start - top, votes, top)
            guards *= saved >= 0


@rule
def _find_leaves(
    run: Steps, tree: int, guards: Number, ladders: np.ndarray, sets: np.ndarray, reached: np.ndarray
) -> int:
    """Gives about how many steps the guards have saved."""
    at, stop, saved = run.starts[tree], run.starts[tree + 1] - 1, 0
    n_bits = 0
    while (stop - at) >> n_bits:
        store(sets, (N_PLACES + n_bits) * LANES, load(sets, NO_ROWS * LANES))
        n_bits += 1
    while at < stop:
        step = run.steps[uint64(at)]
        left, right = load(sets, left_bound(step) * LANES), load(sets, right_bound(step) * LANES)
        if step & guards:
            saved -= _STEPS_PER_GUARD
            if not holds_any(left ^ right):  # then every split from here down has the bounds as its own set
                size, first = run.subtrees[uint64(at)] >> 16, run.subtrees[uint64(at)] & 0xFFFF
                changed = first ^ (first + size)
                for bit in range(n_bits):
                    if (changed ^ changed >> 1) >> bit & 1:
                        _flip(sets, bit, right)
                at, saved = at + size, saved + size
                continue
        own = right | (left & rows_above(ladders, step))
        store(sets, own_set(step) * LANES, own)
        _flip(sets, parity_of(step), own)
        at += 1
    for word in range(LANES):
        for row in range(word * WORD, (word + 1) * WORD):
            reached[uint64(row)] = 0
        bits = int64(0)
        for bit in range(n_bits - 1, -1, -1):
            bits ^= sets[uint64((N_PLACES + bit) * LANES + word)]
            append_bits(reached, word * WORD, bits)
    return saved


@rule
def _flip(sets: np.ndarray, parity: int, rows: Number) -> None:
    store(sets, (N_PLACES + parity) * LANES, load(sets, (N_PLACES + parity) * LANES) ^ rows)


@rule
def _add_leaves(
    run: Steps, group: int, reached: np.ndarray, first_row: int, votes: np.ndarray, top: int
) -> None:
    leaves, width, count = run.leaves, run.leaves.shape[1], min(len(run.starts) - 1 - group, _GROUP)
    if width == 1:
        for tree in range(count):
            first = run.starts[group + tree]
            for row in range(first_row, SET_SIZE):
                code = leaves[uint64(first + reached[uint64(tree * SET_SIZE + row)]), 0]
                votes[uint64(top + row), code] += WHOLE_VOTE
        return
    for row in range(count * SET_SIZE, _GROUP * SET_SIZE):
        reached[uint64(row)] = 0
    starts = run.starts[group:]
    firsts = starts[0], starts[1], starts[min(2, count)], starts[min(3, count)]
    for lane in range(0, width, 2 * LANES):
        other = min(LANES, width - LANES - lane)
        for row in range(first_row, SET_SIZE):
            own = (top + row) * width + lane
            one, two = load(votes, own), load(votes, own + other)
            for tree in range(_GROUP):
                source = (firsts[tree] + reached[uint64(tree * SET_SIZE + row)]) * width + lane
                one, two = one + load(leaves, source), two + load(leaves, source + other)
            store(votes, own, one)
            store(votes, own + other, two)
