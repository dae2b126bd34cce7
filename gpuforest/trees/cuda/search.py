"""Scoring the candidates of nodes beyond a warp's size: a team for each node and candidate.

A node's samples are grouped by class. So one histogram of bins in shared memory serves each class
in turn, however many there are, and the first warp adds it to running sums that stay in registers.
The team that finishes a node's last candidate goes on to split it, so a depth is one launch.
"""

from typing import NamedTuple

from numpy import float32, int32, int64

from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array
from gpuforest.trees import rules
from gpuforest.trees.bags import class_of, row_of, weight_of
from gpuforest.trees.cuda import queues, teams
from gpuforest.trees.cuda.queues import Batch, Queue
from gpuforest.trees.cuda.splitting import child, split
from gpuforest.trees.cuda.teams import WARPS, Team, member, sync, team_size, warp_min, warp_running_sum
from gpuforest.trees.rules import CONSTANT, REJECTED, Growth, Sides
from gpuforest.trees.views import N_BINS, View, read

_PER_LANE = N_BINS // cuda.WARP
_CELLS = N_BINS + cuda.WARP  # a gap after each lane's bins keeps the lanes in different memory banks
_MESSAGES = 3
_UNFINISHED = int64(-1)  # no rank is negative


class Shared(NamedTuple):
    """A team's shared memory."""

    weights: Array  # the histogram; all 0 between uses
    counts: Array  # the same for numbers of samples
    message: Array  # from one thread to the others: where a class ends, a candidate's rank, the node's rank


@cuda.kernel_for(resident_threads=512)
def search(batch: Batch, work: tuple[Queue, Number], depth: Number) -> None:
    """`work` is the queue, and the most candidates that any forest in it has."""
    queue, width = work
    cells, messages = (
        cuda.shared_array(int32, WARPS * 2 * _CELLS),
        cuda.shared_array(int64, WARPS * _MESSAGES),
    )
    per_warp = cuda.shared_array(int32, WARPS)
    queues.open_round(queue, depth)
    for cell in range(cuda.thread_index(), WARPS * 2 * _CELLS, teams.BLOCK):
        cells[cell] = 0
    for phase in range(2):
        cuda.sync_threads()
        team, own = Team(phase == 0, per_warp), phase * cuda.warp_index()
        shared = Shared(
            cells[2 * own * _CELLS : (2 * own + 1) * _CELLS],
            cells[(2 * own + 1) * _CELLS : (2 * own + 2) * _CELLS],
            messages[own * _MESSAGES : (own + 1) * _MESSAGES],
        )
        n_tasks = int64(queues.n_waiting(queue, depth, team)) * width
        for task in range(int64(teams.team_index(team)), n_tasks, teams.team_count(team)):
            entry = queues.entry_of(queue, depth, team.is_block, task // width)
            _try_candidate(batch, queue, team, entry, int32(task % width), shared)


def _try_candidate(
    batch: Batch, queue: Queue, team: Team, entry: Number, slot: Number, shared: Shared
) -> None:
    node = queues.node_at(queue, entry)
    view, growth = queues.forest_of(batch, node)
    if slot >= growth.n_candidates:
        return
    leads, found = slot == 0, CONSTANT
    # If its own feature is constant, the first team looks past the candidates, in case they all are.
    while found == CONSTANT and slot < growth.n_features:
        found = _rank(view, growth, team, node.key, slot, queues.samples_of(batch, node, node.depth), shared)
        if member(team) == 0:
            cuda.atomic_min(queue.ranks, 3 * entry + int32(slot >= growth.n_candidates), found)
        slot = max(slot + 1, growth.n_candidates) if leads else growth.n_features
    if member(team) == 0:
        shared.message[2] = _sign_off(queue.ranks[3 * entry : 3 * entry + 3], growth.n_candidates)
    sync(team)
    best = shared.message[2]
    if best >= REJECTED:
        if member(team) == 0:
            queues.leave_for_last(batch, node)
    elif best != _UNFINISHED:
        n_left = split(batch, view, growth, team, node, best)
        if member(team) < 2:
            queues.dispatch(batch, growth, queue, node.depth + 1, child(node, n_left, member(team)))


def _sign_off(ranks: Array, n_candidates: Number) -> Number:
    """Count one candidate as done. The last team to do so gets the node's rank."""
    cuda.thread_fence()
    if cuda.atomic_add(ranks, 2, 1) < n_candidates - 1:
        return _UNFINISHED
    cuda.thread_fence()
    best = cuda.atomic_min(ranks, 0, CONSTANT)  # this changes nothing, and reads past the cache
    return best if best != CONSTANT else cuda.atomic_min(ranks, 1, CONSTANT)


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
    start = int32(0)
    while start < len(samples):
        _fill(view, growth, team, view.feature_offsets[feature], samples, start, shared)
        sync(team)
        start = int32(shared.message[0])
        if member(team) < cuda.WARP:
            _add_class(shared.weights, sums)
        sync(team)
    if member(team) < cuda.WARP:
        found = _best(view, growth, (feature, key, slot), len(samples), sums, shared.counts)
        if cuda.lane_index() == 0:
            shared.message[1] = found
    sync(team)
    return shared.message[1]


def _cell(value: Number) -> Number:
    return value + value // _PER_LANE


def _fill(
    view: View, growth: Growth, team: Team, offset: Number, samples: Array, start: Number, shared: Shared
) -> None:
    """Add the class that begins at `start` to the histogram, and tell where it ends."""
    code = class_of(samples[start])
    at = start + member(team)
    # Atomic additions to one cell are serial, and class vectors are mostly 0, so runs are summed first.
    value, weight = int32(0), int32(0)
    while at < len(samples) and class_of(samples[at]) == code:
        new = read(view, row_of(samples[at]), offset)
        if new != value and weight > 0:
            cuda.atomic_add(shared.weights, _cell(value), weight)
            weight = int32(0)
        value = new
        weight += int32(weight_of(samples[at]))
        if rules.limits_leaves(growth):
            cuda.atomic_add(shared.counts, _cell(value), 1)
        at += team_size(team)
    if weight > 0:
        cuda.atomic_add(shared.weights, _cell(value), weight)
    if at <= len(samples) and class_of(samples[at - 1]) == code:
        shared.message[0] = at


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
