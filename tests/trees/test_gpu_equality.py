"""From the same bins and seed, a GPU gives the CPU's trees and votes to the bit."""

import os
import subprocess
import sys

import numpy as np
import pytest

from gpuforest.runtime.device import resolve_device
from gpuforest.trees.bags import Samples
from gpuforest.trees.bins import fit_bins
from gpuforest.trees.forests import Request, class_vectors, grow, grow_together, share_votes, vote
from gpuforest.trees.views import table_view
from tests.trees.cases import CPU, KINDS, assert_same, awkward_table, changed, table_case, window_case

VIEWS = {
    "table": lambda: table_case(400, 6),
    "weighted table": lambda: table_case(400, 40, weighted=True),
    "windows": lambda: window_case(300, 0),
    "mixed windows": lambda: window_case(200, 200),
}


def everything(view, samples, recipe, device):
    view, samples = device.put((view, samples))
    results = []
    for grown in grow(view, samples, recipe, [1, 2**64 - 1], device):
        results += grown.forest, vote(grown.forest, view, device)
        if recipe.rate is not None:
            results.append(grown.out_of_bag_votes(view, device))
    return tuple(results)


def check(case, recipe, gpu):
    assert_same(everything(*case, recipe, gpu), everything(*case, recipe, CPU))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_on_every_view(gpu_both_orders, kind, view):
    check(VIEWS[view](), KINDS[kind], gpu_both_orders)


@pytest.mark.parametrize("n_classes", [7, 40])
@pytest.mark.parametrize("kind", KINDS)
def test_nodes_that_take_a_whole_block(gpu_both_orders, kind, n_classes):
    parameters = changed(KINDS[kind], n_trees=1, rate=None, max_depth=4, min_samples_leaf=n_classes // 7)
    check(table_case(5000, n_classes), parameters, gpu_both_orders)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "settings",
    [
        {"min_samples_leaf": 7},
        {"min_weight_fraction_leaf": 0.02},
        {"max_depth": 2},
        {"n_candidates": 9},
        {"n_candidates": 1},
        {"rate": 0.01},
    ],
    ids=str,
)
def test_stopping_rules(gpu, kind, settings):
    check(table_case(300, 4, weighted=True), changed(KINDS[kind], n_trees=2, **settings), gpu)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(2, 2), (32, 3), (33, 3), (100, 1)])
def test_tiny_tables(gpu, n_rows, n_classes):
    for recipe in KINDS.values():
        check(table_case(n_rows, n_classes), recipe, gpu)


def test_forests_grown_together_are_those_grown_alone(gpu_both_orders):
    view, samples = window_case(150, 100)
    requests = [
        Request(changed(KINDS[kind], rate=rate, n_trees=n_trees), seed, features)
        for seed, (kind, rate, n_trees, features) in enumerate(
            [
                ("random", 1.0, 2, range(9)),
                ("completely random", 1.0, 3, range(9, 45)),
                ("extra", 1.0, 1, None),
                ("random", 0.5, 2, range(30, 40)),
            ]
        )
    ]
    alone = tuple(grow(view.only(own), samples, kind, [seed], CPU)[0] for kind, seed, own in requests)
    for device in CPU, gpu_both_orders:
        assert_same(tuple(grow_together(device.put(view), samples, requests, device)), alone)


def test_a_deep_completely_random_tree_from_large_nodes(gpu_both_orders):
    parameters = changed(KINDS["completely random"], n_trees=1, rate=None, min_samples_split=25)
    check(table_case(9000, 7), parameters, gpu_both_orders)


@pytest.mark.parametrize("kind", KINDS)
def test_equal_rows_that_differ_in_class(gpu_both_orders, kind):
    """Only the 2 last of 150 features vary, so small nodes must look far for one, and often find none."""
    random = np.random.default_rng(0)
    table = np.zeros((90, 150), np.float32)
    table[:, -2:] = random.integers(0, 3, (90, 2))
    bins, codes = fit_bins(table, CPU), random.integers(0, 3, 90)
    view = table_view(bins.encode(table, CPU), bins.positions)
    parameters = changed(KINDS[kind], n_trees=2, rate=None, min_samples_split=2)
    check((view, Samples.real(codes, 3)), parameters, gpu_both_orders)
    (grown,) = grow(view, Samples.real(codes, 3), parameters, [0], CPU)
    shares = [np.bincount(codes[(table == row).all(axis=1)], minlength=3) for row in table]
    expected = shares / np.sum(shares, axis=1, keepdims=True)
    np.testing.assert_allclose(class_vectors(vote(grown.forest, view, CPU)), expected, atol=1e-4)


@pytest.mark.parametrize("n_classes", [1, 3, 16, 70])
def test_votes_become_the_same_shares(gpu_both_orders, n_classes):
    random = np.random.default_rng(0)
    votes = (random.integers(0, 1 << 24, (77, n_classes)) * (random.random((77, 1)) < 0.7)).astype(np.int32)
    for prior in None, random.random(n_classes).astype(np.float32):
        assert_same(share_votes(gpu_both_orders.put(votes), prior), share_votes(votes, prior))


def test_a_cpu_without_vector_extensions_agrees_too(gpu, pytestconfig):
    case = f"{__file__}::test_every_kind_on_every_view[forward-random-table]"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", case],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        capture_output=True,
        text=True,
    )
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("given", [np.ascontiguousarray, np.asfortranarray, np.float64])
def test_bins(gpu_both_orders, given):
    gpu = gpu_both_orders
    table = given(awkward_table(700, 4)[0])

    def binned(device):
        bins = fit_bins(device.put(table), device)
        return bins, bins.encode(device.put(table), device)

    assert_same(binned(gpu), binned(CPU))


def test_no_kernel_spills_and_the_host_waits_only_every_few_depths(card):
    gpu = resolve_device("cuda")
    view, samples = gpu.put(table_case(2100, 3))
    card.reset_counts()
    requests = [Request(changed(KINDS[kind], rate=None), 0) for kind in KINDS]
    grown, *_ = grow_together(view, samples, requests, gpu)
    assert card.synchronizations <= 3 + card.launches["search"] // 4
    assert card.launches["descend"] == 2
    vote(grown.forest, view, gpu)
    assert {name for name, _ in card.resources} >= {"search", "descend", "finish", "_vote"}
    assert [key for key, used in card.resources.items() if used.spilled_bytes or used.stack_bytes] == []
