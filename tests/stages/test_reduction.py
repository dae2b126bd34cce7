import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from sklearn.decomposition import PCA

from gpuforest.runtime.device import Device
from gpuforest.scene.tiles import TileReader, Window
from gpuforest.stages.reduction import (
    Moments,
    Projection,
    least_noisy_axes,
    principal_components,
    whitened_axes,
)

CPU = Device()


def reduce(pixels, n_components=60):
    return principal_components(Moments().add(pixels), n_components).project(pixels, CPU)


def test_whitened_components_are_scikit_learns(pines):
    pixels = pines.cube.reshape(-1, 200)[::4]
    expected = PCA(60, whiten=True, svd_solver="full").fit_transform(pixels.astype(float))
    found = reduce(pixels)
    assert found.dtype == np.float32
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_streamed_moments_skip_missing_rows_and_survive_an_offset(offset):
    pixels = np.random.default_rng(0).normal(size=(500, 4)) + offset
    pixels[:60, 1], pixels[200, 3], pixels[201, 0] = np.nan, np.inf, -np.inf
    moments = Moments()
    for part in np.split(pixels, [0, 50, 61, 300]):
        moments.add(part)
    valid = pixels[np.isfinite(pixels).all(axis=1)]
    assert moments.count == 438
    assert_allclose(moments.mean, valid.mean(axis=0))
    assert_allclose(moments.covariance, np.cov((valid - offset).T), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.int64, np.float16, bool])
def test_no_dtype_wraps(dtype):
    pixels = np.random.default_rng(0).integers(0, 250, (100, 3)).astype(dtype)
    assert_allclose(Moments().add(pixels).covariance, np.cov(pixels.astype(float).T), atol=1e-9)


def test_missing_rows_stay_missing_at_any_batch_size(pines):
    pixels = pines.cube.reshape(-1, 200)[:900].astype(np.float32)
    pixels[3, 7], pixels[800, 0] = np.nan, np.inf
    projection = principal_components(Moments().add(pixels), 60)
    whole = projection.project(pixels, CPU)
    assert np.flatnonzero(~np.isfinite(whole).all(axis=1)).tolist() == [3, 800]
    assert np.isnan(whole[[3, 800]]).all()
    for limit in (1, 20_000):
        assert_array_equal(projection.project(pixels, Device(None, 2, limit)), whole)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1000])
def test_rounding_error_is_not_a_component(dtype, offset):
    random = np.random.default_rng(0)
    pixels = (random.normal(size=(400, 3)) @ random.normal(size=(3, 20)) + offset).astype(dtype)
    pixels[:, 5] = 0.1
    assert_allclose(np.cov(reduce(pixels).T), np.eye(3), atol=1e-4)


def test_degenerate_pixels_give_one_finite_component():
    assert_array_equal(reduce(np.full((1, 5), 0.1)), [[0]])
    assert_array_equal(reduce(np.full((7, 5), 0.1)), np.zeros((7, 1)))
    assert_allclose(reduce(np.array([[1.0, 2, 3], [2, 5, 3]])), [[-(0.5**0.5)], [0.5**0.5]])


@pytest.mark.parametrize("n_rows", [0, 3])
def test_no_valid_pixel_is_refused(n_rows):
    with pytest.raises(ValueError, match="no pixel"):
        reduce(np.full((n_rows, 2), np.nan))


def test_the_gpu_gives_the_same(gpu, pines):
    pixels = pines.cube.reshape(-1, 200)[:3000].astype(np.float32)
    pixels[5, 5] = np.nan
    projection = principal_components(Moments().add(gpu.put(pixels)), 20)
    assert_allclose(projection.project(gpu.put(pixels), gpu).get(), reduce(pixels, 20), atol=1e-5)


def test_minimum_noise_fraction_solves_the_generalised_eigenproblem(pines):
    cube = pines.cube[..., ::5].astype(float)
    pixels, differences = cube.reshape(-1, 40), np.diff(cube, axis=1).reshape(-1, 40)
    found = least_noisy_axes(
        whitened_axes(Moments().add(pixels), np.eye(40), 40), Moments().add(differences), 6
    )
    axes = eigh(differences.T @ differences / len(differences), np.cov(pixels.T))[1]
    assert_allclose(np.abs(found), np.abs(axes[:, :6]), atol=1e-6)


def test_threads_change_no_bit(pines):
    pixels = pines.cube.reshape(-1, 200)
    np.testing.assert_array_equal(Moments(1).add(pixels).covariance, Moments(3).add(pixels).covariance)


def test_a_few_axes_of_many_bands_are_the_leading_ones():
    pixels = np.random.default_rng(0).normal(size=(300, 700))
    variance, axes = Moments().add(pixels).leading_axes(5)
    _, singular, expected = np.linalg.svd(pixels - pixels.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(variance, singular[:5] ** 2 / 299)
    np.testing.assert_allclose(np.abs(expected[:5] @ axes), np.eye(5), atol=1e-8)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", ">f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_window_is_projected_as_its_pixels_are(dtype, order):
    cube = np.random.default_rng(0).normal(100, 9, (40, 70, 15)).astype(dtype, order=order)
    if cube.dtype.kind == "f":
        cube[5, 9, 3], cube[6, 9, 14], cube[7, 9, :2] = np.nan, np.inf, (np.inf, -np.inf)
    projection, window = principal_components(Moments().add(cube.reshape(-1, 15)), 13), Window(3, 4, 39, 67)
    for given in cube, cube[::-1], np.broadcast_to(cube[:1], cube.shape):
        expected = projection.project(given[window.slices].reshape(-1, 15), CPU)
        found = projection.project_window(TileReader(given, Device(n_threads=2)), window)
        assert_allclose(found.reshape(-1, 13), expected, atol=1e-6)


@pytest.mark.parametrize("n_columns", [1, 2, 8, 9, 10, 17])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_last_column_that_repeats_the_first_is_projected_too(n_columns, repeats):
    random = np.random.default_rng(0)
    cube, matrix = random.normal(size=(5, 7, 11)), random.normal(size=(11, n_columns))
    matrix[:, -1] = matrix[:, 0 if repeats else -1]
    found = Projection(cube[0, 0], matrix, matrix[0]).project_window(
        TileReader(cube, CPU), Window(0, 0, 5, 7)
    )
    assert_allclose(found, (cube - cube[0, 0]) @ matrix, atol=1e-6)
