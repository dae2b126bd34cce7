"""A batch of growing trees on the device, and the queues of its nodes.

All bags lie end to end in two buffers, and a node at depth d is a range of buffer d % 2.

A launch is a round: it reads one half of a queue and fills the other. Waiting nodes never overlap,
so a half has room for them all:

    | medium nodes ->              <- large nodes |

Three pairs of lengths take turns. A round reads one, counts into the next, and zeroes the third.
"""

from typing import NamedTuple

import cupy
from numpy import int32, int64, uint64

from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array
from gpuforest.trees import rules
from gpuforest.trees.cuda.teams import Team
from gpuforest.trees.rules import CONSTANT, GrowingTrees, Growth
from gpuforest.trees.views import View

SMALL = cuda.WARP  # a node of up to this many samples has its whole subtree grown by one warp
MEDIUM = 2048  # up to this many a warp is the node's team, and beyond it a block is
_PLACES = 5  # the fields of a node but its key
_SETTINGS = len(Growth._fields) + 1


class Node(NamedTuple):
    start: Number  # int32, like all but the key
    size: Number
    slot: Number
    depth: Number
    forest: Number
    key: Number


class Queue(NamedTuple):
    places: Array  # int32
    keys: Array
    lengths: Array  # int32
    # Three int64 for each node that is scored: its candidates' best rank, the rank of the first varying
    # feature past them, and how many candidates are done.
    ranks: Array

    @classmethod
    def of(cls, capacity: int, lengths: Array, scored: bool = False) -> "Queue":
        places, ranks = cupy.empty(_PLACES * capacity, int32), cupy.empty(3 * capacity * scored, int64)
        return cls(places, cupy.empty(capacity, uint64), lengths, ranks)


class Batch(NamedTuple):
    view: View
    settings: Array  # int32, for each forest: its `Growth`, then where its features start in the view
    buffers: Array
    trees: GrowingTrees
    last: Queue  # small nodes, and leaves of any size; it has one length, and is read once at the end


def forest_of(batch: Batch, node: Node) -> tuple[View, Growth]:
    """The features that a node's forest reads, and how it grows."""
    own = batch.settings[node.forest * _SETTINGS : len(batch.settings)]
    growth = Growth(own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7], own[8])
    buffer, n_samples, sample_offsets, partner_offsets, mix, offsets, bands, positions = batch.view
    first = own[_SETTINGS - 1]
    offsets, bands = offsets[first : len(offsets)], bands[first : len(bands)]
    return View(buffer, n_samples, sample_offsets, partner_offsets, mix, offsets, bands, positions), growth


def samples_of(batch: Batch, node: Node, depth: Number) -> Array:
    start = int64(depth & 1) * (len(batch.buffers) >> 1) + node.start
    return batch.buffers[start : start + node.size]


def is_leaf(batch: Batch, growth: Growth, node: Node) -> Number:
    samples = samples_of(batch, node, node.depth)
    return rules.must_stop(growth, node.size, node.depth, samples[0], samples[node.size - 1])


def length_index(round_: Number, is_large: Number) -> Number:
    return round_ % 3 * 2 + is_large


def open_round(queue: Queue, round_: Number) -> None:
    if cuda.global_index() < 2:
        queue.lengths[length_index(round_ + 2, cuda.thread_index())] = 0


def n_waiting(queue: Queue, round_: Number, team: Team) -> Number:
    return queue.lengths[length_index(round_, int32(team.is_block))]


def entry_of(queue: Queue, round_: Number, is_large: Number, number: Number) -> Number:
    half = int32(len(queue.keys) >> 1)
    return (round_ & 1) * half + (half - 1 - int32(number) if is_large else int32(number))


def node_at(queue: Queue, entry: Number) -> Node:
    place = queue.places[_PLACES * entry : _PLACES * entry + _PLACES]
    return Node(place[0], place[1], place[2], place[3], place[4], queue.keys[entry])


def _write(queue: Queue, entry: Number, node: Node) -> None:
    place = queue.places[_PLACES * entry : _PLACES * entry + _PLACES]
    place[0], place[1], place[2], place[3], place[4], queue.keys[entry] = node
    if len(queue.ranks) > 0:
        queue.ranks[3 * entry], queue.ranks[3 * entry + 1], queue.ranks[3 * entry + 2] = CONSTANT, CONSTANT, 0


def leave_for_last(batch: Batch, node: Node) -> None:
    _write(batch.last, cuda.atomic_add(batch.last.lengths, 0, 1), node)


def dispatch(batch: Batch, growth: Growth, queue: Queue, round_: Number, node: Node) -> None:
    """Queue a new node for that round, or for the end."""
    if node.size == 1:  # so that `last` needs room for only half the samples
        rules.make_leaf(batch.trees, growth, node.slot, node.start, samples_of(batch, node, node.depth), 0, 1)
    elif node.size <= SMALL or is_leaf(batch, growth, node):
        leave_for_last(batch, node)
    else:
        is_large = node.size > MEDIUM
        number = cuda.atomic_add(queue.lengths, length_index(round_, int32(is_large)), 1)
        _write(queue, entry_of(queue, round_, is_large, number), node)
