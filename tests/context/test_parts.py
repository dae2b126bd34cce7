import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge

from gpuforest.context import noise
from gpuforest.context.blend_fitting import HeldOut, choose_blend
from gpuforest.context.channels import fit_channels
from gpuforest.context.features import PIXEL, UNIT
from gpuforest.context.kernel_ridge import fit_kernel_ridge
from gpuforest.context.learners import fit_discriminant, fit_places
from gpuforest.context.noise import NeighbourDifferences
from gpuforest.runtime.device import Device
from gpuforest.scene.tiles import TileReader, Window
from gpuforest.stages.reduction import Moments
from gpuforest.trees.bags import Samples
from gpuforest.validation.holdout import thinned

CPU = Device()


def test_with_every_row_a_landmark_it_is_kernel_ridge_regression():
    random = np.random.default_rng(0)
    table, weights = random.integers(-3000, 3000, (150, 6)).astype(np.int16), np.arange(1.0, 7)
    codes = table[:100, 3:].argmax(axis=1)
    ours = fit_kernel_ridge(table[:100], np.arange(6), weights, Samples.real(codes, 3), 0, CPU)
    squares = cdist(table * weights, table[:100] * weights, "sqeuclidean")
    kernel = 1 / (1 + squares / squares[:100].mean() / 4)
    theirs = KernelRidge(alpha=0.05, kernel="precomputed").fit(kernel[:100], np.eye(3)[codes])
    placed = ours.similarity.placed(table, np.arange(6), CPU)
    assert_allclose(ours.shares(placed), theirs.predict(kernel).clip(0, 1), atol=0.03)
    assert_array_equal(np.vstack([ours.shares(row[np.newaxis]) for row in placed]), ours.shares(placed))


def test_the_discriminant_is_scikit_learns_but_for_its_shrinkage():
    random = np.random.default_rng(0)
    codes = random.choice(3, 3000, p=[0.6, 0.3, 0.1])
    placed = np.rint(40 * (random.normal(size=(3000, 5)) + np.eye(3, 5)[codes])).astype(np.float32)
    ours = fit_discriminant(placed, Samples.real(codes, 4), limit=300, temperature=1).shares(placed)
    assert_allclose(
        ours[:, :3], LinearDiscriminantAnalysis().fit(placed, codes).predict_proba(placed), atol=0.04
    )
    assert not ours[:, 3].any()


def test_places_cover_even_a_small_field():
    random = np.random.default_rng(0)
    table = np.r_[random.normal(0, 100, (1500, 4)), random.normal(5000, 20, (3, 4))].astype(np.int16)
    places = fit_places(table, np.zeros(len(table), int), np.arange(4), 0, CPU)
    assert places.distances(table, CPU).max() < 0.05
    beyond = table[-1:] + np.int16(2048)
    assert_allclose(places.distances(beyond, CPU), cdist(beyond, table).min() / 2 / UNIT, atol=0.03)


@pytest.mark.parametrize("most", [1, 40, 500, 10_000])
def test_thinning_keeps_every_class_and_the_proportions(most):
    codes = np.repeat([0, 2, 3], [3000, 1000, 1])
    kept = thinned(codes, most, seed=0)
    assert len(kept) == np.clip(most, 3, len(codes))
    assert (np.diff(kept) > 0).all()
    assert set(codes[kept]) == {0, 2, 3}
    assert most < 500 or (codes[kept] == 0).mean() == pytest.approx(0.75, abs=0.06)


def test_a_small_scene_gives_all_its_differences_and_a_large_one_an_even_sample(monkeypatch):
    strip = np.array([[[5], [3], [3]], [[1], [np.nan], [9]]], np.float32)
    differences = NeighbourDifferences()
    differences.add(strip)
    assert differences.sample().ravel().tolist() == [-2, -4, 6]

    monkeypatch.setattr(noise, "_MOST_PAIRS", 600)
    monkeypatch.setattr(noise, "_PAIR_VALUES_AT_A_TIME", 100)
    differences = NeighbourDifferences()
    for slope in (1, 2, 3, 4):
        differences.add(slope * np.indices((32, 32)).sum(axis=0)[..., np.newaxis])
    counts = np.bincount(differences.sample().ravel().astype(int))[1:]
    assert 200 <= counts.sum() <= 600
    assert_allclose(counts, counts.mean(), rtol=0.1)


def channels_of(cube, wavelengths=None):
    differences, pixels = NeighbourDifferences(), cube.reshape(-1, cube.shape[2])
    differences.add(cube)
    return fit_channels(Moments().add(pixels), differences.sample(), pixels[::7], wavelengths, 6)


def table_of(cube, features):
    table = features.layers(TileReader(cube, CPU), Window(0, 0, *cube.shape[:2])).table(
        np.arange(cube[..., 0].size), CPU
    )
    return table.reshape(*cube.shape[:2], -1).astype(float)


@pytest.mark.parametrize("gain", [1e-3, 0.5, 3, 1e4])
def test_a_gain_moves_the_brightness_alone_and_by_its_logarithm(pines, gain):
    cube = pines.cube[:30, :30, ::5].astype(float)
    features = channels_of(cube).features
    change = (table_of(cube * gain, features) - table_of(cube, features))[..., : features.n_channels]
    assert_allclose(change[..., features.columns([PIXEL], features.shapes)], 0, atol=2)
    assert_allclose(change[..., 0] / UNIT, np.log(gain), rtol=0.01)


def test_the_unit_of_a_band_changes_no_feature(pines):
    cube = pines.cube[:40, :40, ::5].astype(float)
    other = cube * 10.0 ** np.random.default_rng(0).integers(-3, 4, 40)
    one, two = (table_of(each, channels_of(each).features) for each in (cube, other))
    assert np.mean(abs(one - two) <= 2) > 0.99


def test_layers_are_told_by_their_wavelengths_or_by_what_the_spectrum_leaves(pines):
    cube, random = pines.cube[:, :, ::4].astype(float), np.random.default_rng(0)
    height = pines.labels % 5 + random.normal(0, 0.3, cube.shape[:2])
    noise = random.normal(size=cube.shape[:2])
    assert channels_of(cube).spectral.all()
    assert channels_of(np.dstack([noise, cube, noise**2])).spectral.all()
    assert np.flatnonzero(~channels_of(np.dstack([height, cube, height**2, -height])).spectral).tolist() == [
        0,
        51,
        52,
    ]
    assert channels_of(np.dstack([cube[..., :3], height]), np.r_[1, 2, 3, np.nan]).spectral.tolist() == [
        1,
        1,
        1,
        0,
    ]


def test_differences_from_neighbours_by_hand():
    cube = np.random.default_rng(0).normal(50, 1, (6, 7, 3))
    cube[2, 2] = np.nan
    features = channels_of(cube).features
    near = table_of(cube, features)
    own = near[..., features.detailed]
    for place, (above, below, left, right) in {
        (4, 4): own[[3, 5, 4, 4], [4, 4, 3, 5]],
        (0, 6): own[[0, 1, 0, 0], [6, 6, 5, 6]],  # a corner
        (2, 3): own[[1, 3, 2, 2], [3, 3, 3, 4]],  # beside the hole
    }.items():
        expected = np.r_[own[place] - (above + below + left + right) / 4, above - below, left - right] / 2
        assert_allclose(near[place][5 * features.n_channels :], expected, atol=1)


def drawn(weights, distance, evidence, n=6000):
    """Opinions at random, and classes that follow a known blend of them."""
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.ones(3), (4, n)).astype(np.float32)
    truth = softmax(np.tensordot(weights, np.sqrt(shares), 1), axis=1)
    codes = (truth.cumsum(axis=1)[:, :2] < random.random((n, 1))).sum(axis=1)
    return HeldOut(shares, np.full(n, distance, np.float32), codes, np.full(n, evidence / n))


@pytest.mark.parametrize(("near", "far"), [((6, 0, 0, 0), (0, 2, 1, 0)), ((1, 4, 0, 1), (0, 0, 0, 3))])
def test_the_blends_behind_the_classes_are_found(near, far):
    blend = choose_blend(drawn(near, 0, 1e5), drawn(far, 5, 1e5), 1, None)
    assert_allclose(blend.weights, near, atol=0.4)
    assert_allclose(blend.far.weights[1:], far[1:], atol=0.4)


def test_many_pixels_in_few_fields_are_little_evidence():
    assert choose_blend(drawn((0, 4, 0, 0), 0, 1), None, 1, None).context > 0.6


def test_a_given_context_holds_at_every_distance():
    blend = choose_blend(drawn((1, 4, 0, 1), 0, 1000), None, 1, 0.25)
    assert (blend.context, blend.far.context) == (0.25, 0.25)


def test_beside_whole_fields_it_is_less_sure_than_beside_parts_of_fields():
    blocks, fields = drawn((12, 0, 0, 0), 0, 100), drawn((1, 1, 1, 1), 0.3, 20)
    whole, parts = (choose_blend(blocks, fields, partial, None) for partial in (0, 1))
    assert whole.sharpness < parts.sharpness / 2
    assert whole.reach < parts.reach
    assert whole.context > 0.5  # the map still agrees with the labels themselves
