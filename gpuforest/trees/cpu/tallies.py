"""From the parities that a tree has left to each row's votes, a few trees at a time."""

import numpy as np
from numpy import int64, uint16, uint64

from gpuforest.kernels.cpu import Number, rule
from gpuforest.kernels.lanes import LANES, SET_SIZE, WORD, append_bits, load, store
from gpuforest.trees.cpu.steps import Steps
from gpuforest.trees.nodes import WHOLE_VOTE

GROUP = 4
_NO_CLASS = 0xFFFF


@rule
def spell_out(parities: np.ndarray, n_bits: int, by_class: Number, reached: np.ndarray) -> None:
    """Each row's leaf's number or, `by_class`, its class."""
    for bit in range(n_bits - 1 if by_class else -1, -1, -1):
        # Set 2^b gathers all that have bit b, once the higher bits' have been folded onto the lower ones.
        half = LANES << bit
        for lower in range(LANES, half, LANES):
            rows = load(parities, half + lower)
            store(parities, lower, load(parities, lower) ^ rows)
            store(parities, half, load(parities, half) ^ rows)
    for word in range(LANES):
        for row in range(word * WORD, (word + 1) * WORD):
            reached[uint64(row)] = 0
        bits = int64(0)
        for bit in range(n_bits - 1, -1, -1):
            own = parities[uint64((1 << bit if by_class else bit) * LANES + word)]
            bits = own if by_class else bits ^ own
            append_bits(reached, word * WORD, bits)


@rule
def count_classes(reached: np.ndarray, n_trees: int, counts: np.ndarray) -> None:
    """Add a group's classes to the uint16 (classes, SET_SIZE) counts."""
    for row in range(n_trees * SET_SIZE, GROUP * SET_SIZE):
        reached[uint64(row)] = _NO_CLASS
    for code in range(len(counts)):
        for row in range(SET_SIZE):
            count = counts[code, row]
            for tree in range(GROUP):
                count = uint16(count + (reached[tree * SET_SIZE + row] == uint16(code)))
            counts[code, row] = count


@rule
def add_counts(counts: np.ndarray, first_row: int, votes: np.ndarray, top: int) -> None:
    for code in range(len(counts)):
        for row in range(first_row, SET_SIZE):
            votes[uint64(top + row), code] += WHOLE_VOTE * counts[code, uint64(row)]
        for row in range(SET_SIZE):
            counts[code, row] = 0


@rule
def add_leaves(
    run: Steps, group: int, count: int, reached: np.ndarray, first_row: int, votes: np.ndarray, top: int
) -> None:
    leaves, width = run.leaves, run.leaves.shape[1]
    if width == 1:
        for tree in range(count):
            first = run.starts[group + tree]
            for row in range(first_row, SET_SIZE):
                code = leaves[uint64(first + reached[uint64(tree * SET_SIZE + row)]), 0]
                votes[uint64(top + row), code] += WHOLE_VOTE
        return
    for row in range(count * SET_SIZE, GROUP * SET_SIZE):
        reached[uint64(row)] = 0
    starts = run.starts[group:]
    firsts = starts[0], starts[1], starts[min(2, count)], starts[min(3, count)]
    for lane in range(0, width, 2 * LANES):
        other = min(LANES, width - LANES - lane)
        for row in range(first_row, SET_SIZE):
            own = (top + row) * width + lane
            one, two = load(votes, own), load(votes, own + other)
            for tree in range(GROUP):
                source = (firsts[tree] + reached[uint64(tree * SET_SIZE + row)]) * width + lane
                one, two = one + load(leaves, source), two + load(leaves, source + other)
            store(votes, own, one)
            store(votes, own + other, two)
