"""Votes and bags, against a row-by-row walk in NumPy."""

import numpy as np
import pytest

from gpuforest.trees.bags import MAX_RATE, Samples, in_bag, open_bag, plan_bags, row_of, weight_of
from gpuforest.trees.bins import fit_bins
from gpuforest.trees.cpu import row_sets
from gpuforest.trees.cpu.unbinned import vote_on_values
from gpuforest.trees.forests import ForestParameters, derive_seeds, grow, vote
from gpuforest.trees.nodes import (
    WHOLE_VOTE,
    Forest,
    feature_of,
    leaf_node,
    link_of,
    payload_of,
    read_share,
    split_node,
    threshold_of,
)
from gpuforest.trees.views import table_view
from tests.trees.cases import CPU, KINDS, awkward_table, changed, spelled_out, table_case, window_case


def tree_votes(tree, table):
    at = np.zeros(len(table), int)
    while (moving := tree.nodes[at] >= 0).any():
        node = tree.nodes[at[moving]]
        at[moving] = link_of(node) + (table[moving, feature_of(node)] > threshold_of(node))
    leaves = np.zeros((len(tree.nodes), tree.n_classes), np.int32)
    for leaf in np.unique(at):
        index = payload_of(tree.nodes[leaf]) - tree.n_classes
        if last := index < 0:
            leaves[leaf, index] = WHOLE_VOTE
        while not last:
            code, share, last = read_share(tree.shares[index])
            leaves[leaf, code], index = share, index + 1
    return leaves[at]


def bag_weights(bags, key):
    weights = np.zeros(len(bags.first), int)
    with np.errstate(over="ignore"):
        bag = open_bag(bags, key)
        weights[row_of(bags.by_class)] = [weight_of(in_bag(bags, *bag, sample)) for sample in bags.by_class]
    return weights


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "case",
    [lambda: table_case(5000, 30), lambda: window_case(2100, 0), lambda: window_case(700, 500)],
    ids=["table", "windows", "mixed windows"],
)
def test_votes_are_the_sum_of_each_trees_leaf(kind, case):
    view, samples = case()
    forest, table = grow(view, samples, KINDS[kind], [0], CPU)[0].forest, spelled_out(view)
    expected = sum(tree_votes(forest.part(tree, tree + 1), table) for tree in range(forest.n_trees))
    np.testing.assert_array_equal(vote(forest, view, CPU), expected)
    for n_rows in (0, 1, 63, 64, 65, 1025):
        some = table_view(table[:n_rows], view.positions)
        np.testing.assert_array_equal(vote(forest, some, CPU), expected[:n_rows])


def walked(forest, table):
    return sum(tree_votes(forest.part(tree, tree + 1), table) for tree in range(forest.n_trees))


@pytest.mark.parametrize("n_classes", [1, 2, 9, 17, 40])
@pytest.mark.parametrize("leaves", ["pure", "mixed"])
def test_sets_of_rows_vote_as_single_rows_do(monkeypatch, n_classes, leaves):
    view, samples = table_case(1700, n_classes)
    kept = slice(85 if leaves == "pure" else 0, 700)  # the first rows are one row with several labels
    table = spelled_out(view)
    training = table_view(table[kept], view.positions), Samples.real(samples.codes[kept], n_classes)
    kind = changed(KINDS["extra" if leaves == "pure" else "completely random"], n_trees=19)
    forest = grow(*training, kind, [0], CPU)[0].forest
    assert (len(forest.shares) > 0) == (leaves == "mixed" and n_classes > 1)
    expected = walked(forest, table)
    for n_rows, n_threads, run_leaves in (512, 2, 1 << 17), (513, 1, 500), (1700, 3, 20):
        monkeypatch.setattr(row_sets, "_RUN_LEAVES", run_leaves)
        votes = row_sets.vote_by_sets(forest.trees, table_view(table[:n_rows], view.positions), n_threads)
        np.testing.assert_array_equal(votes, expected[:n_rows], strict=True)


@pytest.mark.parametrize(("first", "n_classes"), [(0, 6), (150, 6), (150, 32), (150, 33)])
def test_blocks_of_like_rows_that_leave_subtrees_empty_get_the_same_votes(first, n_classes):
    view, samples = table_case(3000, n_classes)
    table = spelled_out(view)
    training = table_view(table[first:], view.positions), Samples.real(samples.codes[first:], n_classes)
    forest = grow(*training, changed(KINDS["extra"], n_trees=10), [0], CPU)[0].forest
    assert (len(forest.shares) > 0) == (first == 0)
    table = np.vstack([table[np.argsort(table[:, 0])], table[200:212].repeat(300, axis=0)])
    votes = row_sets.vote_by_sets(forest.trees, table_view(table, view.positions), 2)
    np.testing.assert_array_equal(votes, walked(forest, table))


@pytest.mark.parametrize("depth", [254, 255, 256])
def test_a_chain_through_every_threshold_counts_the_bins_below(depth):
    nodes = [split_node(1, 0, 0)]
    for code in range(1, depth + 1):
        nodes += [leaf_node(code - 1), split_node(2 * code + 1, 0, code) if code < depth else leaf_node(code)]
    forest = Forest(
        np.array(nodes), np.array([0, len(nodes)]), np.empty(0, np.int32), np.zeros(2, int), 257, 1
    )
    bins = (np.arange(8192) % 256).astype(np.uint8)[:, np.newaxis]
    view = table_view(bins, np.zeros((1, 256), np.int32))
    assert row_sets.sets_pay(forest.trees, view)
    np.testing.assert_array_equal(vote(forest, view, CPU).argmax(axis=1), bins[:, 0].clip(0, min(depth, 255)))


@pytest.mark.parametrize("kind", KINDS)
def test_values_get_the_votes_of_their_bins(kind):
    table, codes = awkward_table(900, 5)
    bins = fit_bins(table, CPU)
    view = table_view(bins.encode(table, CPU), bins.positions)
    forest = grow(view, Samples.real(codes, 5), KINDS[kind], [0], CPU)[0].forest
    on_edges = bins.edges.T.clip(max=1e30)
    new = np.vstack([table, on_edges, np.nextafter(on_edges, np.float32(np.inf)), table * np.nan, -9 * table])
    for given in (
        new,
        np.asfortranarray(new, np.float64) * (1 + 1e-9),
        (10 * table[:, [0] * 9]).astype(np.int16),
    ):
        expected = walked(forest, bins.encode(given, CPU))
        np.testing.assert_array_equal(vote_on_values(forest, given, bins.edges, CPU), expected)


def test_windows_with_gaps_between_them_get_their_own_votes():
    view, samples = window_case(3000, 0)
    forest = grow(view, samples, KINDS["extra"], [0], CPU)[0].forest
    for n_kept in (2000, 1100):
        kept = np.random.default_rng(0).permutation(3000)[:n_kept]
        some = view._replace(n_samples=np.int64(n_kept), sample_offsets=view.sample_offsets[kept])
        np.testing.assert_array_equal(vote(forest, some, CPU), vote(forest, view, CPU)[kept])


@pytest.mark.parametrize("case", [lambda: table_case(2200, 5), lambda: window_case(300, 300)])
def test_a_tree_votes_only_for_samples_with_no_parent_in_its_bag(case):
    view, samples = case()
    (grown,) = grow(view, samples, ForestParameters(4, min_samples_split=11), [0], CPU)
    expected = 0
    for tree, key in enumerate(grown.keys):
        held = bag_weights(grown.bags, key) > 0
        np.testing.assert_array_equal(held, held[samples.first] & held[samples.second])
        left_out = ~held[samples.first] & ~held[samples.second]
        expected += tree_votes(grown.forest.part(tree, tree + 1), spelled_out(view)) * left_out[:, None]
    np.testing.assert_array_equal(grown.out_of_bag_votes(view, CPU), expected)


@pytest.mark.parametrize("rate", [0.5, 1.0, MAX_RATE])
def test_real_and_synthetic_samples_weigh_the_same_on_average(rate):
    first = np.arange(500)
    bags = plan_bags(Samples.real(np.zeros(500, int), 1).with_children(first, np.roll(first, 1)), rate)
    weights = np.array([bag_weights(bags, key) for key in derive_seeds(0, 12)]) / weight_of(bags.by_class[0])
    assert [weights[:, :500].mean(), weights[:, :500].var(), weights[:, 500:].mean()] == pytest.approx(
        [rate] * 3, 0.1
    )


def test_no_bag_is_empty_and_extreme_weights_stay_positive_and_bounded():
    weights = np.r_[1e-30, 0, np.full(998, 1e30)]
    bags = plan_bags(Samples.real(np.zeros(1000, int), 1, weights), 1e-6)
    assert sorted(row_of(bags.by_class)) == [0, *range(2, 1000)]
    assert weight_of(bags.by_class).min() == 1
    assert weight_of(bags.by_class).sum() * len(bags.steps) < 2**31
    assert all(bag_weights(bags, key).any() for key in derive_seeds(0, 3))


def test_a_forest_refuses_rows_that_are_too_short():
    view, samples = table_case(50, 2)
    forest = grow(view, samples, KINDS["extra"], [0], CPU)[0].forest
    with pytest.raises(ValueError, match="reads 9 features, got 8"):
        vote(forest, table_view(spelled_out(view)[:, :8], view.positions), CPU)
