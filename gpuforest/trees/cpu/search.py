"""The search for a node's split.

A candidate's values are gathered once. For a best split they are then put in order without
sorting, by whichever way is cheapest for the node, and swept with running sums of squares.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, int64, uint64

from gpuforest.kernels.cpu import Number, rule
from gpuforest.kernels.intrinsics import count_below, lowest_bit, nonzero_mask
from gpuforest.trees import rules
from gpuforest.trees.bags import class_of, row_of, weight_of
from gpuforest.trees.rules import CONSTANT, REJECTED, Growth
from gpuforest.trees.views import N_BINS, View, read

_FEW = 32  # samples that one vector comparison can rank


class Scratch(NamedTuple):
    """One thread's memory for searching. `seen`, `counts` and `histogram` are all 0 between uses."""

    values: np.ndarray  # two buffers of a candidate's bins: the best so far, and the one being tried
    members: np.ndarray  # each sample's weight and its class's number within the node
    ordered: np.ndarray  # the same with the bin, in order of bin
    totals: np.ndarray  # the weight of each class in the node
    left: np.ndarray  # the same, up to a threshold
    keys: np.ndarray
    seen: np.ndarray
    counts: np.ndarray
    histogram: np.ndarray
    bins: np.ndarray  # the bins that hold a sample
    sums: np.ndarray  # up to each of those: the weight, and the sums of squares on the left and right

    @classmethod
    def of(cls, n_samples: int, n_classes: int) -> "Scratch":
        return cls(
            values=np.empty((2, n_samples), np.uint8),
            members=np.empty(n_samples, int64),
            ordered=np.empty(n_samples, int64),
            totals=np.empty(n_classes + 4, int64),
            left=np.empty(n_classes + 4, int64),
            keys=np.empty(_FEW, np.int16),
            seen=np.zeros(N_BINS, np.uint8),
            counts=np.zeros(N_BINS, np.uint32),
            histogram=np.zeros(N_BINS * (n_classes + 4), np.int32),
            bins=np.empty(N_BINS, np.uint8),
            sums=np.empty(N_BINS * 3, int64),
        )


class Tally(NamedTuple):
    size: Number
    n_classes: Number
    weight: Number
    squares: Number


@rule
def find_split(
    view: View, growth: Growth, key: Number, node: np.ndarray, scratch: Scratch
) -> tuple[Number, ...]:
    """The best rank, its feature, and which buffer of `scratch.values` holds that feature's bins."""
    unscored = rules.needs_no_score(growth)
    tally = Tally(len(node), 0, 0, 0) if unscored else _tally(node, scratch)
    best, best_feature, spare, slot = CONSTANT, 0, 0, 0
    while rules.keeps_searching(growth, slot, best):
        feature = rules.candidate(growth, key, slot)
        values = scratch.values[spare]
        low, high = _gather(view, feature, node, values)
        if low < high:
            if growth.random_thresholds:
                threshold = rules.random_threshold(view, feature, key, slot, low, high)
                if unscored:
                    return rules.rank(float32(0), slot, threshold), feature, spare
                found = _rank_at(growth, values, tally, scratch, slot, threshold)
            else:
                found = _best_rank(growth, values, tally, scratch, slot, high - low + 1)
            if found < best:
                best, best_feature, spare = found, feature, 1 - spare
        slot += 1
    return best, best_feature, 1 - spare


@rule
def _gather(view: View, feature: Number, node: np.ndarray, values: np.ndarray) -> tuple[Number, Number]:
    offset = view.feature_offsets[uint64(feature)]
    low, high = N_BINS, 0
    for i in range(len(node)):
        value = read(view, row_of(node[i]), offset)
        values[i] = value
        low, high = min(low, value), max(high, value)
    return low, high


@rule
def _tally(node: np.ndarray, scratch: Scratch) -> Tally:
    """Number the classes that are present, and weigh them."""
    number, previous, weight = 0, class_of(node[0]), 0
    for i in range(len(node)):
        number += class_of(node[i]) != previous
        previous = class_of(node[i])
        weight += weight_of(node[i])
        scratch.totals[uint64(number)] = weight
        scratch.members[i] = (weight_of(node[i]) << 32) | (number << 8)
    squares, before = 0, 0
    for k in range(number + 1):
        total = scratch.totals[k] - before
        before += total
        scratch.totals[k] = total
        squares += total * total
    scratch.totals[uint64(number + 1)] = 0
    return Tally(len(node), number + 1, weight, squares)


@rule
def _number_of(member: Number) -> Number:
    return (member >> 8) & 0xFFFF


@rule
def _rank_at(
    growth: Growth, values: np.ndarray, tally: Tally, scratch: Scratch, slot: Number, threshold: Number
) -> Number:
    # Classes are contiguous, so a running sum gives each one's weight without adding in memory.
    weight = 0
    for i in range(tally.size):
        member = scratch.members[i]
        weight += (member >> 32) & ((values[i] - threshold - 1) >> 63)
        scratch.left[_number_of(member)] = weight
    if rules.limits_leaves(growth):
        n_left = 0
        for i in range(tally.size):
            n_left += values[i] <= threshold
        if not rules.large_enough(growth, n_left, tally.size - n_left, weight, tally.weight - weight):
            return REJECTED
    squares_left, squares_right, before = 0, 0, 0
    for k in range(tally.n_classes):
        left = scratch.left[k] - before
        before += left
        right = scratch.totals[k] - left
        squares_left += left * left
        squares_right += right * right
    return rules.rank(
        rules.impurity(weight, squares_left, tally.weight - weight, squares_right), slot, threshold
    )


@rule
def _best_rank(
    growth: Growth, values: np.ndarray, tally: Tally, scratch: Scratch, slot: Number, spread: Number
) -> Number:
    size = tally.size
    if size > _FEW and tally.n_classes <= 4:
        n_bins = _sweep_few_classes(values, tally, scratch)
    elif size > _FEW and 2 * size > min(spread, size) * tally.n_classes:
        n_bins = _sweep_histogram(values, tally, scratch)
    else:
        if size <= _FEW:
            _order_by_comparing(values, size, scratch)
        else:
            _order_by_counting(values, size, scratch)
        n_bins = _sweep_ordered(tally, scratch)
    first, stop = 0, n_bins - 1
    if rules.limits_leaves(growth):
        first, stop = _allowed_range(growth, values, tally, n_bins, scratch)
    best = REJECTED
    sums = scratch.sums
    for j in range(max(first, 0), stop):
        left = sums[3 * j]
        score = rules.impurity(left, sums[3 * j + 1], tally.weight - left, sums[3 * j + 2])
        best = min(best, rules.rank(score, slot, scratch.bins[j]))
    return best


@rule
def _allowed_range(
    growth: Growth, values: np.ndarray, tally: Tally, n_bins: Number, scratch: Scratch
) -> tuple[Number, Number]:
    """Which of the listed bins leave enough samples on both sides."""
    for i in range(tally.size):
        scratch.counts[values[i]] += 1
    first, stop, n_left = n_bins, 0, 0
    for j in range(n_bins):
        n_left += scratch.counts[scratch.bins[j]]
        scratch.counts[scratch.bins[j]] = 0
        left = scratch.sums[3 * j]
        if rules.large_enough(growth, n_left, tally.size - n_left, left, tally.weight - left):
            first, stop = min(first, j), j + 1
    return first, stop


@rule
def _list_seen_bins(scratch: Scratch) -> Number:
    n_bins = 0
    for base in range(0, N_BINS, 64):
        mask = nonzero_mask(scratch.seen, base)
        while mask:
            scratch.bins[uint64(n_bins)] = base + lowest_bit(mask)
            n_bins += 1
            mask &= mask - 1
    for each in range(N_BINS):
        scratch.seen[each] = 0
    return n_bins


@rule
def _record(scratch: Scratch, j: Number, weight: Number, squares_left: Number, squares_right: Number) -> None:
    scratch.sums[uint64(3 * j)] = weight
    scratch.sums[uint64(3 * j + 1)] = squares_left
    scratch.sums[uint64(3 * j + 2)] = squares_right


@rule
def _fill_histogram(values: np.ndarray, size: Number, width: Number, scratch: Scratch) -> Number:
    for i in range(size):
        member, value = scratch.members[i], values[i]
        scratch.histogram[uint64(value * width + _number_of(member))] += member >> 32
        scratch.seen[value] = 1
    return _list_seen_bins(scratch)


@rule
def _take(histogram: np.ndarray, cell: Number) -> Number:
    weight = histogram[uint64(cell)]
    histogram[uint64(cell)] = 0
    return weight


@rule
def _sweep_few_classes(values: np.ndarray, tally: Tally, scratch: Scratch) -> Number:
    """Most nodes hold up to four classes, whose running weights fit in registers."""
    n_bins = _fill_histogram(values, tally.size, 4, scratch)
    histogram, totals = scratch.histogram, scratch.totals
    all_a, all_b, all_c, all_d = totals[0], totals[1], totals[2], totals[3]
    a = b = c = d = 0
    for j in range(n_bins):
        cell = scratch.bins[j] * 4
        a += _take(histogram, cell)
        b += _take(histogram, cell + 1)
        squares_left, squares_right = a * a + b * b, (all_a - a) ** 2 + (all_b - b) ** 2
        if tally.n_classes > 2:
            c += _take(histogram, cell + 2)
            d += _take(histogram, cell + 3)
            squares_left += c * c + d * d
            squares_right += (all_c - c) ** 2 + (all_d - d) ** 2
        _record(scratch, j, a + b + c + d, squares_left, squares_right)
    return n_bins


@rule
def _sweep_histogram(values: np.ndarray, tally: Tally, scratch: Scratch) -> Number:
    width = tally.n_classes
    n_bins = _fill_histogram(values, tally.size, width, scratch)
    sums = scratch.sums
    for j in range(3 * n_bins):
        sums[j] = 0
    for k in range(width):
        left, total = 0, scratch.totals[k]
        for j in range(n_bins):
            left += _take(scratch.histogram, scratch.bins[j] * width + k)
            sums[3 * j] += left
            sums[3 * j + 1] += left * left
            sums[3 * j + 2] += (total - left) * (total - left)
    return n_bins


@rule
def _order_by_comparing(values: np.ndarray, size: Number, scratch: Scratch) -> None:
    keys = scratch.keys
    for i in range(_FEW):
        keys[i] = 0x7FFF
    for i in range(size):
        keys[i] = values[i] * _FEW + i
    for i in range(size):
        scratch.ordered[count_below(keys, keys[i])] = scratch.members[i] | values[i]


@rule
def _order_by_counting(values: np.ndarray, size: Number, scratch: Scratch) -> None:
    counts = scratch.counts
    for i in range(size):
        counts[values[i]] += 1
        scratch.seen[values[i]] = 1
    before = 0
    for j in range(_list_seen_bins(scratch)):
        count = counts[scratch.bins[j]]
        counts[scratch.bins[j]] = before
        before += count
    for i in range(size):
        value = values[i]
        place = counts[value]
        counts[value] = place + 1
        scratch.ordered[place] = scratch.members[i] | value
    for each in range(N_BINS):
        counts[each] = 0


@rule
def _sweep_ordered(tally: Tally, scratch: Scratch) -> Number:
    for k in range(tally.n_classes):
        scratch.left[k] = 0
    weight, squares_left, squares_right = 0, 0, tally.squares
    j, previous = -1, -1
    for i in range(tally.size):
        member = scratch.ordered[i]
        moved, k, value = member >> 32, _number_of(member), member & 0xFF
        left = scratch.left[k]
        scratch.left[k] = left + moved
        gain = moved * (2 * left + moved)
        weight += moved
        squares_left += gain
        squares_right += gain - 2 * moved * scratch.totals[k]
        j += value != previous
        previous = value
        scratch.bins[uint64(j)] = value
        _record(scratch, j, weight, squares_left, squares_right)
    return j + 1
