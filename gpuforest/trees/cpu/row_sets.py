"""Voting with small trees: 512 rows pass every split at once, as a set with one bit for each row.

Each of a tree's `steps` finds the rows whose leaf lies to the right of its split:

    own set = right bound | (left bound & the rows above the threshold)

A row is in as many of these sets as its leaf's number. So bit b of that number is the parity of the
sets of every 2^b-th split, and no row is looked at alone until it gets its leaf's votes. The cost
grows with a tree's size and not with its depth, which suits thin trees of random thresholds.
Rows that are alike leave many subtrees empty, and those are passed over.

Where leaves are pure and classes few, the same sets spell out each row's class instead: it is the first
leaf's, changed at every split whose set holds the row.
"""

import math
from functools import partial
from itertools import pairwise

import numpy as np
from numpy import int32, int64, uint16, uint64

from gpuforest.kernels.cpu import Number, entry, read_only, rule
from gpuforest.kernels.lanes import LANES, SET_SIZE, aligned_zeros, holds_any, load, store
from gpuforest.runtime.threads import in_parallel, spans
from gpuforest.trees.cpu.ladders import FEATURE_WORDS, build_ladders, new_ladders, rows_above
from gpuforest.trees.cpu.steps import (
    ALL_ROWS,
    GUARDED,
    MOST_STEPS,
    N_PLACES,
    NO_ROWS,
    Steps,
    change_of_class,
    left_bound,
    list_steps,
    own_set,
    parity_of,
    right_bound,
)
from gpuforest.trees.cpu.tallies import GROUP, add_counts, add_leaves, count_classes, spell_out
from gpuforest.trees.nodes import MAX_TREES, Trees, starts_of
from gpuforest.trees.views import View

_RUN_LEAVES = 1 << 17  # of the trees that are listed at once, which then stay in the cache
_MOST_FEATURES = 500
_MOST_MIXED_CLASSES = 64
_MOST_COUNTED_CLASSES = 32
_STEPS_PER_GUARD = 2  # that take as long
_SET_WORDS = (N_PLACES + _MOST_COUNTED_CLASSES) * LANES  # the parities follow the places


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
    by_class = not mixed and n_classes <= _MOST_COUNTED_CLASSES and len(starts) <= MAX_TREES
    class_bits = max(n_classes - 1, 1).bit_length() * by_class
    room = Steps.empty(int(np.diff(starts[cuts]).max()) + 1, width if mixed else 1, class_bits)

    def list_some(first: int, run: Steps, span: tuple[int, int]) -> bool:
        return list_steps(trees, first, span, run, np.empty(2 * N_PLACES, int64))

    def vote_rows(run: Steps, span: tuple[int, int]) -> None:
        words = aligned_zeros(_SET_WORDS + len(offsets) * FEATURE_WORDS, int64)
        sets, ladders = words[:_SET_WORDS], new_ladders(words[_SET_WORDS:])
        sets[ALL_ROWS * LANES :][:LANES] = -1
        rows = aligned_zeros((GROUP + n_classes * by_class) * SET_SIZE, uint16).reshape(-1, SET_SIZE)
        _vote_blocks(run, bins, offsets, span, sets, ladders, rows[:GROUP].ravel(), rows[GROUP:], votes)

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
    counts: np.ndarray,
    votes: np.ndarray,
) -> None:
    n_trees = len(run.starts) - 1
    for start in range(span[0], span[1], SET_SIZE):
        top, guards = min(start, len(votes) - SET_SIZE), GUARDED  # the last block overlaps the one before
        build_ladders(bins, top, offsets, ladders)
        saved = 0
        for group in range(0, n_trees, GROUP):
            count = min(n_trees - group, GROUP)
            for k in range(count):
                saved += _find_leaves(run, group + k, guards, ladders, sets, reached[k * SET_SIZE :])
            if run.class_bits:
                count_classes(reached, count, counts)
            else:
                add_leaves(run, group, count, reached, start - top, votes, top)
            guards *= saved >= 0
        add_counts(counts, start - top, votes, top)


@rule
def _find_leaves(
    run: Steps, tree: int, guards: Number, ladders: np.ndarray, sets: np.ndarray, reached: np.ndarray
) -> int:
    """Gives about how many steps the guards have saved."""
    start, stop, saved = run.starts[tree], run.starts[tree + 1] - 1, 0
    at, n_bits = start, run.class_bits
    while not run.class_bits and (stop - start) >> n_bits:
        n_bits += 1
    for parity in range(1 << n_bits if run.class_bits else n_bits):
        store(sets, (N_PLACES + parity) * LANES, load(sets, NO_ROWS * LANES))
    if run.class_bits:
        _flip(sets, int64(run.leaves[uint64(start), 0]), load(sets, ALL_ROWS * LANES))
    while at < stop:
        step = run.steps[uint64(at)]
        left, right = load(sets, left_bound(step) * LANES), load(sets, right_bound(step) * LANES)
        if step & guards:
            saved -= _STEPS_PER_GUARD
            if not holds_any(left ^ right):  # then every split from here down has the bounds as its own set
                size, first = run.subtrees[uint64(at)] >> 16, run.subtrees[uint64(at)] & 0xFFFF
                changed = first ^ (first + size)
                if run.class_bits:
                    _flip(sets, change_of_class(run.leaves, start + first, size), right)
                for bit in range(0 if run.class_bits else n_bits):
                    if (changed ^ changed >> 1) >> bit & 1:
                        _flip(sets, bit, right)
                at, saved = at + size, saved + size
                continue
        own = right | (left & rows_above(ladders, step))
        store(sets, own_set(step) * LANES, own)
        _flip(sets, parity_of(step), own)
        at += 1
    spell_out(sets[N_PLACES * LANES :], n_bits, run.class_bits, reached)
    return saved


@rule
def _flip(sets: np.ndarray, parity: Number, rows: Number) -> None:
    store(sets, (N_PLACES + parity) * LANES, load(sets, (N_PLACES + parity) * LANES) ^ rows)
