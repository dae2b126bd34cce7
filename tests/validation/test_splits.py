import itertools
import warnings

import numpy as np
import pytest
from scipy import ndimage

import gpuforest as gf
from gpuforest.validation.splits import OneSidedClassWarning, Split

pytestmark = pytest.mark.filterwarnings("ignore::gpuforest.validation.splits.OneSidedClassWarning")

# Pixels and training pixels per class, from the paper's Table 1.
TABLE_1 = {
    "indian_pines": (
        [46, 1428, 830, 237, 483, 730, 28, 478, 20, 972, 2455, 593, 205, 1265, 386, 93],
        [28, 857, 498, 142, 290, 438, 17, 287, 12, 583, 1473, 356, 123, 759, 231, 56],
    ),
    "salinas": (
        [2009, 3726, 1976, 1394, 2678, 3959, 3579, 11271, 6203, 3278, 1068, 1927, 916, 1070, 7268, 1807],
        [1205, 2236, 1186, 836, 1607, 2375, 2147, 6762, 3722, 1967, 641, 1156, 550, 642, 4361, 1084],
    ),
    "pavia": (
        [6631, 18649, 2099, 3064, 1345, 5029, 1330, 3682, 947],
        [3979, 11189, 1260, 1838, 807, 3018, 798, 2209, 568],
    ),
}


def counts(labels, n_classes=16):
    return np.bincount(labels.ravel(), minlength=n_classes + 1)[1:]


def near(mask, reach):
    return ndimage.maximum_filter(mask != 0, size=2 * reach + 1, mode="constant")


@pytest.mark.parametrize("scene", TABLE_1)
def test_random_split_gives_the_papers_table(scene):
    sizes, published = TABLE_1[scene]
    labels = np.repeat(np.arange(1, len(sizes) + 1), sizes)[None]
    train, test = gf.splits.random_split(labels, 0.6, random_state=0)
    assert np.abs(counts(train, len(sizes)) - published).max() <= 1
    assert np.array_equal(train + test, labels)


@pytest.mark.parametrize("name", ["random_split", "block_split", "field_split"])
def test_a_seed_fixes_the_split(pines, name):
    first, again, other = (getattr(gf.splits, name)(pines.labels, random_state=s).train for s in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("share", [0.001, 0.999])
def test_small_classes_are_on_both_sides_and_a_lone_pixel_trains(share):
    with pytest.warns(OneSidedClassWarning, match="no test pixel of class 300"):
        split = gf.splits.random_split(np.array([[5.0, 5, np.nan, 300]]), share)
    assert (split.train == 5).sum() == (split.test == 5).sum() == 1
    assert (split.untested_classes, split.untrained_classes) == ((300,), ())


def test_count_split_halves_a_class_that_is_too_small(pines):
    train, _ = gf.splits.count_split(pines.labels, 28, random_state=0)
    assert counts(train).tolist() == [28] * 6 + [14, 28, 10] + [28] * 7


@pytest.mark.parametrize(("share", "buffer"), [(0.1, 0), (0.5, 2), (0.6, 0), (0.8, 3)])
def test_block_split_keeps_blocks_whole_and_classes_on_both_sides(pines, share, buffer):
    split = gf.splits.block_split(pines.labels, share, block_size=8, buffer=buffer, random_state=0)
    rows, cols = np.indices(pines.labels.shape) // 8
    blocks = rows * 100 + cols
    assert not set(blocks[split.train > 0]) & set(blocks[split.test > 0])
    assert np.array_equal(split.test, np.where(near(split.train, buffer), 0, pines.labels))
    assert (split.train > 0).sum() / 10249 == pytest.approx(share, abs=0.03)
    assert len(set(blocks[pines.labels == 7])) == 1
    assert (split.untested_classes, split.untrained_classes) == ((7,), ())


@pytest.mark.parametrize("seed", range(12))
def test_block_split_tests_as_many_classes_as_a_full_search(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, 6, (12, 12)) * (rng.random((12, 12)) < 0.12)
    best = 0
    for sides in itertools.product([0, 1], repeat=9):
        train = np.kron(np.reshape(sides, (3, 3)), np.ones((4, 4), int)) * labels
        if np.array_equal(counts(train) > 0, counts(labels) > 0):
            best = max(best, np.count_nonzero(counts(labels[~near(train, 1)])))
    split = gf.splits.block_split(labels, 0.6, block_size=4, buffer=1, random_state=seed)
    assert (np.count_nonzero(counts(split.test)), split.untrained_classes) == (best, ())


def test_field_split_keeps_fields_whole_and_names_classes_with_one(pines):
    with pytest.warns(OneSidedClassWarning, match="no test pixel of class 1, 4, 7, 8, 9, 13, 16$"):
        split = gf.splits.field_split(pines.labels, 0.5, random_state=0)
    for value in range(1, 17):
        fields, n_fields = ndimage.label(pines.labels == value, np.ones((3, 3)))
        assert not set(fields[split.train == value]) & set(fields[split.test == value])
        assert (n_fields == 1) == (value in split.untested_classes)


def test_field_split_takes_polygon_ids():
    polygons = np.repeat([[7, 9]], 3, axis=1)
    train, test = gf.splits.field_split(np.ones((1, 6), int), 0.5, fields=polygons, random_state=0)
    assert {*polygons[train > 0], *polygons[test > 0]} == {7, 9}
    assert train.sum() == test.sum() == 3


def test_mask_split_and_near_share_on_the_dase_split(pines, data):
    masks = np.load(data / "indian_pines" / "splits.npz")
    whole = gf.splits.mask_split(pines.labels, masks["dase_train"], masks["dase_test"])
    far = gf.splits.mask_split(pines.labels, masks["dase_train"], masks["dase_test"], buffer=4)
    assert [np.count_nonzero(side) for side in (*whole, far.test)] == [5528, 4711, 1376]
    assert whole.near_share(4) == pytest.approx(1 - 1376 / 4711)
    assert far.near_share(4) == 0


def test_near_share_counts_rows_and_columns():
    split = Split(np.diag([1, 0, 0, 0]), np.diag([0, 1, 1, 1]))
    assert [split.near_share(reach) for reach in range(4)] == pytest.approx([0, 1 / 3, 2 / 3, 1])


def test_block_folds_test_each_pixel_once_beyond_the_buffer(pines):
    rows, cols = np.nonzero(pines.labels)
    classes = pines.labels[rows, cols]
    folds = gf.splits.block_folds(rows, cols, classes, 4, block_size=10, buffer=2, random_state=0)
    assert np.array_equal(np.sort(np.concatenate([fold.test for fold in folds])), np.arange(len(rows)))
    for train, test in folds:
        held_out = np.zeros(pines.labels.shape, bool)
        held_out[rows[test], cols[test]] = True
        assert np.array_equal(train, np.flatnonzero(~near(held_out, 2)[rows, cols]))
        shares = (counts(classes[test]) / counts(classes))[counts(classes) > 400]
        assert np.abs(shares - 0.25).max() < 0.1


def test_block_folds_find_blocks_in_far_apart_clusters():
    rows, cols = np.indices((40, 40)).reshape(2, -1)
    folds = gf.splits.block_folds(
        np.r_[rows, rows + 10**6], np.r_[cols, cols + 10**6], np.repeat([0, 1], 1600)
    )
    assert len(folds) == 5
    assert all(fold.test.min() < 1600 <= fold.test.max() for fold in folds)


def test_block_folds_are_fewer_when_pixels_are_few():
    assert gf.splits.block_folds([0, 1], [0, 1], [1, 2]) == []
    assert len(gf.splits.block_folds([0, 50], [0, 50], [1, 2], buffer=2)) == 2


ONES = np.ones((4, 4), int)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gf.splits.random_split(ONES, 60), "between 0 and 1, got 60"),
        (lambda: gf.splits.random_split(ONES * 0), "no labelled pixel"),
        (lambda: gf.splits.random_split(ONES[0]), r"got shape \(4,\)"),
        (lambda: gf.splits.random_split(ONES / 2), "whole numbers, got 0.5"),
        (lambda: gf.splits.random_split(-ONES), "got -1"),
        (lambda: gf.splits.count_split(ONES, 0.5), "n_per_class .* got 0.5"),
        (lambda: gf.splits.block_split(ONES, block_size=9), "nothing is left to test"),
        (lambda: gf.splits.block_split(ONES, buffer=-1), "buffer .* got -1"),
        (lambda: gf.splits.mask_split(ONES, ONES, ONES), "share 16 pixels"),
        (lambda: gf.splits.mask_split(ONES, ONES[:2]), r"\(2, 4\).*\(4, 4\)"),
        (lambda: gf.splits.mask_split(ONES, np.eye(4), buffer=3), "0 to test beyond a buffer of 3"),
    ],
)
def test_bad_input_is_named(call, message):
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match=message):
        call()
