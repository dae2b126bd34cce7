"""Growing forests together. The host queues launch after launch, and looks back only now and then."""

from collections.abc import Iterator, Sequence

import cupy
import numpy as np
from numpy import int32, int64

from gpuforest.kernels import cuda
from gpuforest.runtime.budget import in_halving_batches, require_memory
from gpuforest.runtime.device import Array, Device, to_host
from gpuforest.trees import rules
from gpuforest.trees.bags import Bags
from gpuforest.trees.cuda import queues
from gpuforest.trees.cuda.bagging import count_bags, fill_bags
from gpuforest.trees.cuda.packing import pack
from gpuforest.trees.cuda.queues import MEDIUM, SMALL, Batch, Node, Queue
from gpuforest.trees.cuda.search import search
from gpuforest.trees.cuda.splitting import descend
from gpuforest.trees.cuda.subtrees import finish
from gpuforest.trees.cuda.teams import BLOCK, WARPS, blocks_for_tasks
from gpuforest.trees.nodes import Forest, join, starts_of
from gpuforest.trees.rules import ForestPlan, GrowingTrees
from gpuforest.trees.views import View

_DEPTHS = 4  # between looks at the queue's lengths
_BYTES_PER_SAMPLE = 64  # in a bag: two buffers, the trees with their gaps, and the queues or the packed trees
_LARGEST_BATCH = 4 << 30  # bytes; fills any card, and more would only swell the memory pool


def grow(
    view: View, bags: Bags, keys: Array, plans: Sequence[ForestPlan], device: Device
) -> Iterator[Forest]:
    """A batch is as many whole forests as fit, or else a part of one."""
    counts = count_bags(bags, keys)
    per_tree = int(counts.sum(axis=1).max()) * _BYTES_PER_SAMPLE
    require_memory(per_tree, "growing a tree", device)
    most_trees = min(device.budget(), _LARGEST_BATCH) // per_tree

    def grow_batch(some: Sequence[ForestPlan]) -> list[Forest]:
        trees = slice(some[0].trees.start, some[-1].trees.stop)
        bag_starts = starts_of(counts[trees].sum(axis=1))
        growing = _grow_with_gaps(view, bags, keys[trees], counts[trees], some)
        return pack(growing, bag_starts, some)

    def grow_forests(forests: slice) -> list[Forest]:
        plan, *others = plans[forests]
        if others:
            return grow_batch(plans[forests])

        def grow_part(part: slice) -> Forest:
            return grow_batch([plan._replace(trees=plan.trees[part])])[0]

        return [join(in_halving_batches(grow_part, len(plan.trees), most_trees))]

    for forests in in_halving_batches(
        grow_forests, len(plans), most_trees // max(len(plan.trees) for plan in plans)
    ):
        yield from forests


def _grow_with_gaps(
    view: View, bags: Bags, keys: Array, counts: np.ndarray, plans: Sequence[ForestPlan]
) -> GrowingTrees:
    sizes = counts.sum(axis=1)
    n = int(sizes.sum())
    forests = np.repeat(np.arange(len(plans)), [len(plan.trees) for plan in plans])
    is_scored = np.array([not rules.needs_no_score(plan.growth) for plan in plans])[forests]
    settings = (
        np.array([[*plan.growth, plan.first_feature] for plan in plans]).clip(max=2**31 - 1).astype(int32)
    )

    lengths = cupy.zeros(13, int32)
    scored = Queue.of(2 * (int(sizes[is_scored].sum()) // (SMALL + 1)), lengths[:6], scored=True)
    unscored = Queue.of(2 * (int(sizes[~is_scored].sum()) // (SMALL + 1)), lengths[6:12])
    trees = GrowingTrees(cupy.zeros(2 * n, int64), cupy.empty(2 * n, int32), cupy.zeros(n, int32))
    buffers = cupy.empty(2 * n, int64)
    fill_bags(bags, keys, counts, buffers)
    batch = cuda.bind(Batch(view, cupy.asarray(settings), buffers, trees, Queue.of(n // 2, lengths[12:])))
    roots = cupy.asarray(np.column_stack([sizes.cumsum() - sizes, sizes, forests]).astype(int32))
    _plant.launch(cuda.blocks_for(len(keys), BLOCK), BLOCK, batch, roots, keys, scored, unscored)

    if len(unscored.keys):
        largest, queue = int(sizes[~is_scored].max()), cuda.bind(unscored)
        for round_ in range(_halvings(largest, MEDIUM) + 1):
            descend.launch(blocks_for_tasks(len(unscored.keys) // 2), BLOCK, batch, queue, int32(round_))
    if len(scored.keys):
        n_candidates = max(int(plan.growth.n_candidates) for plan in plans)
        _search_depths(batch, scored, n_candidates, _halvings(int(sizes[is_scored].max()), SMALL))
    finish.launch(blocks_for_tasks(cuda.blocks_for(n // 2, WARPS)), BLOCK, batch)
    return trees


def _halvings(size: int, limit: int) -> int:
    """How often a size must be halved to come within the limit."""
    return (size // (limit + 1)).bit_length()


def _search_depths(batch: cuda.Bound, queue: Queue, n_candidates: int, least_depth: int) -> None:
    blocks, bound = (
        blocks_for_tasks(len(queue.keys) // 2 * n_candidates),
        cuda.bind((queue, int32(n_candidates))),
    )
    depths = range(least_depth + _DEPTHS)
    while True:
        for depth in depths:
            search.launch(blocks, BLOCK, batch, bound, int32(depth))
        if not to_host(queue.lengths).reshape(3, 2)[depths.stop % 3].any():
            return
        depths = range(depths.stop, depths.stop + _DEPTHS)


@cuda.kernel
def _plant(batch: Batch, roots: Array, keys: Array, scored: Queue, unscored: Queue) -> None:
    tree = cuda.global_index()
    if tree < len(keys):
        start = roots[3 * tree]
        root = Node(start, roots[3 * tree + 1], 2 * start, int32(0), roots[3 * tree + 2], keys[tree])
        _, growth = queues.forest_of(batch, root)
        queues.dispatch(batch, growth, unscored if rules.needs_no_score(growth) else scored, int32(0), root)
