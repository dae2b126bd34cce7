"""Scoring the candidates of nodes beyond a warp's size: a team for each node and candidate.

A node's samples are grouped by class. So a few histograms of bins in shared memory serve the classes
in turn, however many there are, and a warp adds each to running sums that stay in registers.
"""

from typing import NamedTuple

from numpy import float32, int32, int64

from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array
from gpuforest.scene.limits import MAX_CLASSES
from gpuforest.trees import rules
from gpuforest.trees.bags import class_of, weight_of
from gpuforest.trees.cuda import queues, runs, teams
from gpuforest.trees.cuda.queues import Batch, Queue
from gpuforest.trees.cuda.runs import Run
from gpuforest.trees.cuda.teams import WARPS, Team, member, warp_min, warp_running_sum
from gpuforest.trees.rules import CONSTANT, REJECTED, Growth, Sides
from gpuforest.trees.views import N_BINS, View

_PER_LANE = N_BINS // cuda.WARP
_CELLS = N_BINS + cuda.WARP  # a gap after each lane's bins keeps the lanes in different memory banks
_AT_ONCE = 2 * WARPS  # classes for which a block has histograms
_END = MAX_CLASSES  # the turn of places past a node's last sample


class Shared(NamedTuple):
    """A team's shared memory."""

    weights: Array  # the histograms; all 0 between uses
    counts: Array  # one more, of numbers of samples
    rank: Array  # from a block's first warp to the others


@cuda.kernel_for(resident_threads=512)
def search_large(batch: Batch, work: tuple[Queue, Number], depth: Number) -> None:
    """`work` is the queue, and the most candidates that any forest in it has."""
    cells, last = _emptied(cuda.shared_array(int32, (_AT_ONCE + 1) * _CELLS)), _AT_ONCE * _CELLS
    shared = Shared(cells[0:last], cells[last : last + _CELLS], cuda.shared_array(int64, 1))
    _try_all(batch, work, depth, Team(True, cells), shared)


@cuda.kernel_for(resident_threads=512)
def search_medium(batch: Batch, work: tuple[Queue, Number], depth: Number) -> None:
    cells, own = _emptied(cuda.shared_array(int32, 2 * WARPS * _CELLS)), 2 * cuda.warp_index() * _CELLS
    weights, counts = cells[own : own + _CELLS], cells[own + _CELLS : own + 2 * _CELLS]
    queues.open_round(work[0], depth)
    _try_all(batch, work, depth, Team(False, cells), Shared(weights, counts, cuda.shared_array(int64, 1)))


def _emptied(cells: Array) -> Array:
    for cell in range(cuda.thread_index(), int32(len(cells)), teams.BLOCK):
        cells[cell] = 0
    cuda.sync_threads()
    return cells


def _try_all(batch: Batch, work: tuple[Queue, Number], depth: Number, team: Team, shared: Shared) -> None:
    queue, width = work
    n_tasks = int64(queues.n_waiting(queue, depth, team)) * width
    for task in range(int64(teams.team_index(team)), n_tasks, teams.team_count(team)):
        entry = queues.entry_of(queue, depth, team.is_block, task // width)
        slot: Number = int32(task % width)
        node = queues.node_at(queue, entry)
        view, growth = queues.forest_of(batch, node)
        leads, found = slot == 0, CONSTANT if slot < growth.n_candidates else REJECTED
        # If its own feature is constant, the first team looks past the candidates, in case they all are.
        while found == CONSTANT and slot < growth.n_features:
            found = _rank(view, growth, team, node.key, slot, queues.samples_of(batch, node, depth), shared)
            if member(team) == 0:
                cuda.atomic_min(queue.ranks, 2 * entry + int32(slot >= growth.n_candidates), found)
            slot = max(slot + 1, growth.n_candidates) if leads else growth.n_features


def _rank(
    view: View, growth: Growth, team: Team, key: Number, slot: Number, samples: Array, shared: Shared
) -> Number:
    feature = rules.candidate(growth, key, slot)
    sums = Sides(  # at each of a lane's thresholds
        cuda.local_array(float32, _PER_LANE),
        cuda.local_array(float32, _PER_LANE),
        cuda.local_array(float32, _PER_LANE),
        cuda.local_array(float32, _PER_LANE),
    )
    for j in range(_PER_LANE):
        sums.left[j], sums.right[j], sums.pairs_left[j], sums.pairs_right[j] = 0, 0, 0, 0
    run = Run(cuda.local_array(int64, runs.PER_LANE), cuda.local_array(int32, runs.PER_LANE))
    if not team.is_block:
        _sum_by_warp(view, growth, view.feature_offsets[feature], samples, run, shared, sums)
        found = _best(view, growth, (feature, key, slot), len(samples), sums, shared.counts)
        cuda.sync_warp()
        return found
    _sum_by_block(view, growth, view.feature_offsets[feature], samples, run, shared, sums)
    if cuda.warp_index() == 0:
        found = _best(view, growth, (feature, key, slot), len(samples), sums, shared.counts)
        if cuda.lane_index() == 0:
            shared.rank[0] = found
    cuda.sync_threads()
    return shared.rank[0]


def _cell(value: Number) -> Number:
    return value + (value >> 3)


def _order_of(samples: Array) -> Number:
    """What turns each class into its turn, which rises along the samples whichever way the classes go."""
    return int32(MAX_CLASSES - 1 if class_of(samples[0]) > class_of(samples[len(samples) - 1]) else 0)


def _turn(sample: Number, order: Number) -> Number:
    return int32(class_of(sample)) ^ order


def _tally(
    growth: Growth, shared: Shared, held: tuple[Number, Number], first: Number, run: Run, k: Number
) -> tuple[Number, Number]:
    """Count a sample into the histogram from cell `first`, by way of the cell and weight that are `held`.

    Atomic additions to one cell are serial, and class vectors are mostly 0, so repeats are summed first.
    """
    (before, weight), cell = held, _cell(run.values[k])
    if first + cell != before:
        _release(shared, held)
        weight = int32(0)
    if rules.limits_leaves(growth):
        cuda.atomic_add(shared.counts, cell, 1)
    return first + cell, weight + int32(weight_of(run.samples[k]))


def _release(shared: Shared, held: tuple[Number, Number]) -> None:
    if held[1] > 0:
        cuda.atomic_add(shared.weights, held[0], held[1])


def _sum_by_warp(
    view: View, growth: Growth, offset: Number, samples: Array, run: Run, shared: Shared, sums: Sides
) -> None:
    """One histogram, which is emptied wherever a class ends."""
    order, size, turns = _order_of(samples), int32(len(samples)), cuda.local_array(int32, runs.PER_LANE)
    current, held = _turn(samples[0], order), (int32(0), int32(0))
    for start in range(0, size + 1, runs.RUN):
        runs.fetch(view, offset, samples, start, run)
        for k in range(runs.PER_LANE):
            turns[k] = _turn(run.samples[k], order) if runs.place_in(start, k) < size else _END
        last = cuda.shuffle(turns[runs.PER_LANE - 1], cuda.WARP - 1)
        while current < _END:
            following = last
            for k in range(runs.PER_LANE):
                if turns[k] == current:
                    held = _tally(growth, shared, held, int32(0), run, k)
                following = min(following, turns[k] if turns[k] > current else last)
            if current == last:
                break
            _release(shared, held)
            cuda.sync_warp()
            _add_class(shared.weights, sums)
            cuda.sync_warp()
            current, held = warp_min(following), (int32(0), int32(0))


def _sum_by_block(
    view: View, growth: Growth, offset: Number, samples: Array, run: Run, shared: Shared, sums: Sides
) -> None:
    """The block fills the histograms of several classes with no barrier, and its first warp empties them."""
    order, rest, team = _order_of(samples), samples, Team(True, shared.weights)
    while len(rest) > 0:
        first = _turn(rest[0], order)
        some, held = rest[0 : _count_before(rest, order, first + _AT_ONCE)], (int32(0), int32(0))
        for start in range(runs.run_of(team), int32(len(some)), runs.stride(team)):
            runs.fetch(view, offset, some, start, run)
            for k in range(runs.PER_LANE):
                if runs.place_in(start, k) < len(some):
                    held = _tally(
                        growth, shared, held, (_turn(run.samples[k], order) - first) * _CELLS, run, k
                    )
        _release(shared, held)
        cuda.sync_threads()
        for own in range(_turn(some[len(some) - 1], order) - first + 1 if cuda.warp_index() == 0 else 0):
            _add_class(shared.weights[own * _CELLS : (own + 1) * _CELLS], sums)  # an absent class adds 0
        cuda.sync_threads()
        rest = rest[len(some) : len(rest)]


def _count_before(samples: Array, order: Number, turn: Number) -> Number:
    """How many samples come before that turn. The first does."""
    low, high = int32(0), int32(len(samples))
    if _turn(samples[high - 1], order) < turn:
        return high
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if _turn(samples[middle], order) < turn else (low, middle)
    return high


def _take_running_sums(histogram: Array, running: Array) -> Number:
    """Empty a histogram into the sums up to each of this lane's bins, and give its total."""
    first = _cell(cuda.lane_index() * _PER_LANE)
    own = int32(0)
    for j in range(_PER_LANE):
        own += histogram[first + j]
        histogram[first + j] = 0
        running[j] = own
    through = warp_running_sum(own)
    for j in range(_PER_LANE):
        running[j] += through - own
    return cuda.shuffle(through, cuda.WARP - 1)


def _sides_at(sums: Sides, j: Number) -> Sides:
    return Sides(sums.left[j], sums.right[j], sums.pairs_left[j], sums.pairs_right[j])


def _add_class(histogram: Array, sums: Sides) -> None:
    left = cuda.local_array(int32, _PER_LANE)
    total = _take_running_sums(histogram, left)
    for j in range(_PER_LANE):
        sides = rules.add_class(_sides_at(sums, j), float32(left[j]), float32(total - left[j]))
        sums.left[j], sums.right[j], sums.pairs_left[j], sums.pairs_right[j] = sides


def _best(
    view: View, growth: Growth, drawn: tuple[Number, Number, Number], size: Number, sums: Sides, counts: Array
) -> Number:
    feature, key, slot = drawn
    first = cuda.lane_index() * _PER_LANE
    low: Number = N_BINS
    high: Number = N_BINS
    for j in range(_PER_LANE):
        low = min(low, first + j if sums.left[j] > 0 else N_BINS)
        high = min(high, first + j if sums.right[j] == 0 else N_BINS)
    low, high = warp_min(low), warp_min(high)
    n_left = cuda.local_array(int32, _PER_LANE)
    limited = rules.limits_leaves(growth)
    if limited:
        _take_running_sums(counts, n_left)
    if low == high:
        return CONSTANT
    if growth.random_thresholds != 0:
        low = int32(rules.random_threshold(view, feature, key, slot, low, high))
        high = low + 1
    # An empty bin scores as the last full one below it, which wins the tie.
    best = REJECTED
    for j in range(_PER_LANE):
        sides = _sides_at(sums, j)
        fits = not limited or rules.large_enough(growth, n_left[j], size - n_left[j], sides)
        if low <= first + j < high and fits:
            best = min(best, rules.rank(rules.impurity(sides), slot, first + j))
    return warp_min(best)
