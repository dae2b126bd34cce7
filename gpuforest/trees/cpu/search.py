"""The search for a node's split, eight candidate features at a time, one in each vector lane.

Nothing is sorted. A small node tries each sample's value against every other sample. A larger one
fills a histogram of bins and classes, and sweeps it.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, inf, int32, int64, uint8, uint64

from gpuforest.kernels.cpu import Number, rule
from gpuforest.kernels.lanes import (
    LANES,
    aligned_zeros,
    as_float,
    first_eight,
    gather,
    lane_of,
    load,
    prefetch,
    spread,
    store,
    where,
)
from gpuforest.trees import rules
from gpuforest.trees.bags import class_of, row_of, weight_of
from gpuforest.trees.rules import CONSTANT, REJECTED, Growth, Sides
from gpuforest.trees.views import N_BINS, View, blend, read, sample_offset

_CACHED_POSITIONS = 1 << 17
_CACHED_BINS = 1 << 23
_AHEAD = 6  # samples

Found = tuple[Number, int, np.ndarray]  # the best rank, its feature, and that feature's bins


class Scratch(NamedTuple):
    """One thread's memory for searching. Classes are numbered within the node."""

    values: np.ndarray  # two buffers of each sample's lanes: those with the best split, and those being tried
    weights: np.ndarray
    places: np.ndarray  # (samples, 3): each one's offset, its partner's, and the partner's share
    class_ends: np.ndarray
    class_weights: np.ndarray
    features: np.ndarray  # by lane
    offsets: np.ndarray
    thresholds: np.ndarray
    histogram: np.ndarray  # (bins, classes and one for counts, lanes); all 0 between uses
    running: np.ndarray

    @classmethod
    def of(cls, n_samples: int, n_classes: int) -> "Scratch":
        return cls(
            values=np.empty((2, (n_samples + 1) * LANES), uint8),
            weights=np.empty(n_samples, int32),
            places=np.empty((n_samples, 3), int64),
            class_ends=np.empty(n_classes, int64),
            class_weights=np.empty(n_classes, int32),
            features=np.empty(LANES, int64),
            offsets=np.empty(LANES, int64),
            thresholds=np.empty(LANES, int32),
            histogram=aligned_zeros(N_BINS * (n_classes + 2) * LANES, int32),
            running=aligned_zeros((n_classes + 1) * LANES, int32),
        )


class Tried(NamedTuple):
    """A node with eight of its features."""

    values: np.ndarray
    size: int
    n_classes: int
    low: Number  # each lane's lowest bin
    high: Number


class Best(NamedTuple):
    """In each lane. The score is infinite while there is no split."""

    score: Number
    threshold: Number


@rule
def draw_split(view: View, growth: Growth, key: Number, node: np.ndarray, scratch: Scratch) -> Found:
    """A completely random split. The feature's bins come back side by side."""
    values = scratch.values[0]
    for slot in range(growth.n_features):
        feature = rules.candidate(growth, key, slot)
        offset = view.feature_offsets[uint64(feature)]
        if len(view.positions) > _CACHED_POSITIONS:  # or the threshold's search would wait for each line
            for at in range(0, N_BINS, 16):
                prefetch(view.positions, view.feature_bands[uint64(feature)] * N_BINS + at)
        low, high = N_BINS, 0
        for i in range(len(node)):
            value = read(view, row_of(node[i]), offset)
            values[i] = value
            low, high = min(low, value), max(high, value)
        if low < high:
            threshold = rules.random_threshold(view, feature, key, slot, low, high)
            return rules.rank(float32(0), slot, threshold), feature, values
    return CONSTANT, 0, values


@rule
def find_split(view: View, growth: Growth, key: Number, node: np.ndarray, scratch: Scratch) -> Found:
    """The best split. The feature's bins come back LANES apart."""
    n_classes = _list_classes(node, scratch)
    _list_places(view, node, scratch.places)
    best, feature, values = CONSTANT, 0, scratch.values[0]
    slot, spare = 0, 0
    while rules.keeps_searching(growth, slot, best):
        stop = int(growth.n_candidates if slot < growth.n_candidates else growth.n_features)
        live = min(stop - slot, LANES)
        for lane in range(LANES):
            scratch.features[lane] = rules.candidate(growth, key, slot + lane * (lane < live))
            scratch.offsets[lane] = view.feature_offsets[uint64(scratch.features[lane])]
        tried = _gather(view, node, n_classes, scratch, scratch.values[spare])
        if growth.random_thresholds:
            found = _try_random(view, growth, key, slot, live, tried, scratch)
        elif tried.size * (tried.size + 3 * n_classes) < N_BINS * (3 * n_classes + 4):
            found = _try_each_value(growth, tried, scratch)
        else:
            found = _try_each_bin(growth, tried, scratch)
        winner = -1
        for lane in range(LANES):
            score = lane_of(found.score, lane)
            own = rules.rank(score, slot + lane, lane_of(found.threshold, lane)) if score < inf else REJECTED
            varies = lane_of(tried.low, lane) < lane_of(tried.high, lane)
            wins = (lane < live) & varies & (own < best) & ((slot < growth.n_candidates) | (best == CONSTANT))
            best, winner = (own if wins else best), (lane if wins else winner)
        if winner >= 0:
            feature, values, spare = scratch.features[winner], tried.values[winner:], 1 - spare
        slot += live
    return best, feature, values


@rule
def _list_classes(node: np.ndarray, scratch: Scratch) -> Number:
    number, previous, weight = 0, class_of(node[0]), 0
    for i in range(len(node)):
        number += class_of(node[i]) != previous
        previous = class_of(node[i])
        weight += weight_of(node[i])
        scratch.weights[i] = weight_of(node[i])
        scratch.class_ends[uint64(number)] = i + 1
        scratch.class_weights[uint64(number)] = weight
    for k in range(number, 0, -1):
        scratch.class_weights[uint64(k)] -= scratch.class_weights[uint64(k - 1)]
    return number + 1


@rule
def _list_places(view: View, node: np.ndarray, places: np.ndarray) -> None:
    """Of blended windows. In a large scene, looking them up for every eight features misses the cache."""
    for i in range(len(node) if len(view.mix) > 0 else 0):
        row = uint64(row_of(node[i]))
        places[i, 0], places[i, 1] = sample_offset(view, row), view.partner_offsets[row]
        places[i, 2] = view.mix[row]


@rule
def _gather(view: View, node: np.ndarray, n_classes: int, scratch: Scratch, values: np.ndarray) -> Tried:
    offsets, places = first_eight(scratch.offsets), scratch.places
    low, high = spread(N_BINS), spread(0)
    n_foreseen = len(node) - _AHEAD if len(view.mix) > 0 and len(view.buffer) > _CACHED_BINS else 0
    for i in range(len(node)):
        if i < n_foreseen:
            for lane in range(LANES):
                prefetch(view.buffer, places[i + _AHEAD, 0] + scratch.offsets[lane])
                prefetch(view.buffer, places[i + _AHEAD, 1] + scratch.offsets[lane])
        own = places[i, 0] if len(view.mix) > 0 else sample_offset(view, row_of(node[i]))
        value = gather(view.buffer, own, offsets)
        if len(view.mix) > 0 and places[i, 1] != own:
            value = blend(value, gather(view.buffer, places[i, 1], offsets), int32(places[i, 2]))
        store(values, i * LANES, value)
        low, high = min(low, value), max(high, value)
    return Tried(values, len(node), n_classes, low, high)


@rule
def _no_sides() -> Sides:
    zero = spread(float32(0))
    return Sides(zero, zero, zero, zero)


@rule
def _add_class(sides: Sides, left: Number, weight: Number) -> Sides:
    return rules.add_class(sides, as_float(left), as_float(weight - left))


@rule
def _score(growth: Growth, tried: Tried, sides: Sides, n_left: Number) -> Number:
    """Infinite, or NaN, where a side is too small."""
    score = rules.impurity(sides)
    if rules.limits_leaves(growth):
        return where(rules.large_enough(growth, n_left, tried.size - n_left, sides), score, inf)
    return score


@rule
def _count_left(growth: Growth, tried: Tried, threshold: Number) -> Number:
    n_left = spread(0)
    for i in range(tried.size if rules.limits_leaves(growth) else 0):
        n_left = n_left + where(load(tried.values, i * LANES) <= threshold, 1, 0)
    return n_left


@rule
def _score_two(
    growth: Growth, tried: Tried, first: Number, second: Number, scratch: Scratch
) -> tuple[Number, Number]:
    """The scores of two thresholds, which share each load."""
    sides, other_sides, i = _no_sides(), _no_sides(), 0
    for k in range(tried.n_classes):
        left, other_left = spread(0), spread(0)
        while i < scratch.class_ends[k]:
            value, weight = load(tried.values, i * LANES), scratch.weights[uint64(i)]
            left = left + where(value <= first, weight, 0)
            other_left = other_left + where(value <= second, weight, 0)
            i += 1
        sides = _add_class(sides, left, scratch.class_weights[k])
        other_sides = _add_class(other_sides, other_left, scratch.class_weights[k])
    return (
        _score(growth, tried, sides, _count_left(growth, tried, first)),
        _score(growth, tried, other_sides, _count_left(growth, tried, second)),
    )


@rule
def _try_random(
    view: View, growth: Growth, key: Number, slot: int, live: int, tried: Tried, scratch: Scratch
) -> Best:
    for lane in range(live):
        low, high = lane_of(tried.low, lane), lane_of(tried.high, lane)
        scratch.thresholds[lane] = rules.random_threshold(
            view, scratch.features[lane], key, slot + lane, low, high
        )
    threshold = load(scratch.thresholds, 0)
    return Best(_score_two(growth, tried, threshold, threshold, scratch)[0], threshold)


@rule
def _better(best: Best, score: Number, threshold: Number) -> Best:
    wins = (score < best.score) | ((score == best.score) & (threshold < best.threshold))
    return Best(where(wins, score, best.score), where(wins, threshold, best.threshold))


@rule
def _try_each_value(growth: Growth, tried: Tried, scratch: Scratch) -> Best:
    best = Best(spread(inf), spread(0))
    for i in range(0, tried.size, 2):
        first, second = load(tried.values, i * LANES), load(tried.values, min(i + 1, tried.size - 1) * LANES)
        scores = _score_two(growth, tried, first, second, scratch)
        best = _better(_better(best, scores[0], first), scores[1], second)
    return best


@rule
def _try_each_bin(growth: Growth, tried: Tried, scratch: Scratch) -> Best:
    """Each lane counts bins from its own lowest. An empty bin scores as the one below, which wins the tie."""
    n_classes, histogram, running = tried.n_classes, scratch.histogram, scratch.running
    limited = rules.limits_leaves(growth)
    pitch = ((n_classes + limited) | 1) * LANES  # odd, so that bins spread over the cache's sets
    n_bins, start = 0, 0
    for k in range(n_classes):
        _fill(histogram[k * LANES :], pitch, tried, start, scratch.class_ends[k], scratch.weights)
        start = scratch.class_ends[k]
        store(running, k * LANES, spread(0))
    if limited:
        _fill(histogram[n_classes * LANES :], pitch, tried, 0, tried.size, None)
    for lane in range(LANES):
        n_bins = max(n_bins, lane_of(tried.high - tried.low, lane) + 1)
    score, threshold, n_left = spread(inf), spread(0), spread(0)
    for number in range(n_bins):
        sides = _no_sides()
        for k in range(n_classes):
            left = load(running, k * LANES) + _take(histogram, number * pitch + k * LANES)
            store(running, k * LANES, left)
            sides = _add_class(sides, left, scratch.class_weights[k])
        if limited:
            n_left = n_left + _take(histogram, number * pitch + n_classes * LANES)
        new = _score(growth, tried, sides, n_left)
        score, threshold = min(new, score), where(new < score, number, threshold)
    return Best(score, threshold + tried.low)


@rule
def _fill(
    histogram: np.ndarray, pitch: int, tried: Tried, start: int, stop: int, weights: np.ndarray | None
) -> None:
    for i in range(start, stop):
        weight = 1 if weights is None else weights[uint64(i)]
        cells = (load(tried.values, i * LANES) - tried.low) * pitch
        for lane in range(LANES):
            histogram[uint64(np.uint32(lane_of(cells, lane))) + uint64(lane)] += weight


@rule
def _take(histogram: np.ndarray, start: int) -> Number:
    weights = load(histogram, start)
    store(histogram, start, spread(0))
    return weights
