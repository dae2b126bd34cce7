"""Splitting nodes beyond a warp's size: a team moves a node's samples, and queues its children."""

from numpy import float32, int32

from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array
from gpuforest.trees import rules
from gpuforest.trees.bags import row_of
from gpuforest.trees.cuda import queues, teams
from gpuforest.trees.cuda.queues import MEDIUM, SMALL, Batch, Node, Queue, samples_of
from gpuforest.trees.cuda.teams import WARPS, Team, member, team_min, team_size
from gpuforest.trees.hashing import derive
from gpuforest.trees.nodes import split_node
from gpuforest.trees.rules import CONSTANT, Growth
from gpuforest.trees.views import MISSING, N_BINS, View, read


@cuda.kernel_for(resident_threads=768)
def descend(batch: Batch, queue: Queue, round_: Number) -> None:
    """Take completely random nodes down many depths.

    A warp goes on until only small nodes are left. A block follows the larger child while that is large,
    and queues the others. So the large nodes halve with each round, however deep the trees are.
    """
    per_warp = cuda.shared_array(int32, WARPS)
    queues.open_round(queue, round_)
    for phase in range(2):
        team = Team(phase == 0, per_warp)
        for number in range(
            teams.team_index(team), queues.n_waiting(queue, round_, team), teams.team_count(team)
        ):
            node = queues.node_at(queue, queues.entry_of(queue, round_, team.is_block, number))
            _follow(batch, queue, round_, team, node)


def _follow(batch: Batch, queue: Queue, round_: Number, team: Team, top: Node) -> None:
    """Lane i holds item i of the stack. The smaller child is taken first, so the stack stays short."""
    view, growth = queues.forest_of(batch, top)
    held, n_held = top, int32(1)
    while n_held > 0:
        n_held -= 1
        node = _from_lane(held, n_held)
        best = _draw_split(view, growth, team, node.key, samples_of(batch, node, node.depth))
        if best == CONSTANT:
            if member(team) == 0:
                queues.leave_for_last(batch, node)
            continue
        n_left = split(batch, view, growth, team, node, best)
        for is_smaller in range(2):
            new = child(node, n_left, int32(2 * n_left < node.size) ^ is_smaller)
            suits = new.size > MEDIUM and is_smaller == 0 if team.is_block else new.size > SMALL
            if suits and not queues.is_leaf(batch, growth, new):
                held = new if cuda.lane_index() == n_held else held
                n_held += 1
            elif member(team) == 0:
                queues.dispatch(batch, growth, queue, round_ + 1, new)


def _from_lane(node: Node, lane: Number) -> Node:
    start, size = cuda.shuffle(node.start, lane), cuda.shuffle(node.size, lane)
    slot, depth = cuda.shuffle(node.slot, lane), cuda.shuffle(node.depth, lane)
    return Node(start, size, slot, depth, node.forest, cuda.shuffle(node.key, lane))


def _draw_split(view: View, growth: Growth, team: Team, key: Number, samples: Array) -> Number:
    """A completely random tree's split, on the first feature that is not constant."""
    for slot in range(growth.n_features):
        feature = rules.candidate(growth, key, slot)
        offset = view.feature_offsets[feature]
        low, high = int32(N_BINS), int32(0)
        for at in range(member(team), int32(len(samples)), team_size(team)):
            value = read(view, row_of(samples[at]), offset)
            low, high = min(low, value), max(high, value)
        low, high = team_min(team, low), -team_min(team, -high)
        if low < high:
            return rules.rank(float32(0), slot, rules.random_threshold(view, feature, key, slot, low, high))
    return CONSTANT


def split(batch: Batch, view: View, growth: Growth, team: Team, node: Node, best: Number) -> Number:
    """Write the split of this rank, and give the size of its left side.

    The left side fills from the front and the right from the back, so that classes stay grouped.
    """
    slot, chosen = rules.read_rank(best)
    feature = rules.candidate(growth, node.key, slot)
    offset = view.feature_offsets[feature]
    source, target = samples_of(batch, node, node.depth), samples_of(batch, node, node.depth + 1)
    n_left, next_up = int32(0), int32(MISSING)
    for base in range(0, node.size, team_size(team)):
        at = base + member(team)
        sample = source[min(at, node.size - 1)]
        value = read(view, row_of(sample), offset)
        before, total = teams.count_where(team, at < node.size and value <= chosen)
        if at < node.size:
            target[n_left + before if value <= chosen else node.size - 1 - (at - n_left - before)] = sample
            next_up = min(next_up, value if value > chosen else next_up)
        n_left += total
    teams.sync(team)
    next_up = team_min(team, next_up)
    if member(team) == 0:
        threshold = rules.final_threshold(view, growth, feature, chosen, next_up)
        batch.trees.nodes[node.slot] = split_node(node.start + n_left, feature, threshold)
    return n_left


def child(node: Node, n_left: Number, side: Number) -> Node:
    middle = node.start + n_left
    start, size = (middle, node.size - n_left) if side == 1 else (node.start, n_left)
    return Node(start, size, 2 * middle - 1 + side, node.depth + 1, node.forest, derive(node.key, side))
