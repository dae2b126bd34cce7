"""The GPU's integer products against long doubles, and against the CPU's float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuforest.runtime.device import Device, resolve_device
from gpuforest.stages.reduction import Moments, Projection, principal_components

CPU = Device()


def awkward_pixels(n_pixels, n_bands):
    """Bands in units far apart, of both signs, with zeros, a denormal, a huge constant band and gaps."""
    random = np.random.default_rng(n_bands)
    units = 10.0 ** random.integers(-12, 12, n_bands)
    pixels = (random.normal(1, 1, (n_pixels, n_bands)) * units).astype(np.float32)
    pixels[::7, 0], pixels[1, 0], pixels[2], pixels[:, 1] = 0, 1e-42, 0, -3e38
    pixels[3, -1], pixels[-1, 0], pixels[5, 1] = np.nan, np.inf, -np.inf
    return pixels, units


@pytest.mark.parametrize(("n_pixels", "n_bands", "n_columns"), [(131, 3, 1), (260, 37, 35), (9, 1100, 5)])
def test_a_projection_is_the_exact_one_rounded(gpu_both_orders, n_pixels, n_bands, n_columns):
    gpu, (pixels, units) = gpu_both_orders, awkward_pixels(n_pixels, n_bands)
    matrix = np.random.default_rng(0).normal(size=(n_bands, n_columns)) / units[:, np.newaxis]
    matrix *= 10.0 ** np.linspace(-4, 4, n_columns)
    matrix[1], matrix[:, 3:4] = 0, 0
    with np.errstate(invalid="ignore"):
        expected = ((pixels.astype(np.longdouble) - units) @ matrix).astype(np.float32)
    expected[[3, 5, -1]] = np.nan
    assert_array_equal(Projection(units, matrix, matrix[0]).project(gpu.put(pixels), gpu).get(), expected)


def on_gpu(rows, matrix, gpu):
    return Projection(np.zeros(len(matrix)), matrix, matrix[0]).project(gpu.put(rows), gpu).get()


@pytest.mark.parametrize("n_bands", [1023, 2100])
def test_the_largest_terms_do_not_overflow(gpu, n_bands):
    pixels = np.full((2, n_bands), np.nextafter(np.float32(2), np.float32(0)))
    matrix = np.full((n_bands, 2), np.nextafter(2, 0)) * [1, -1]
    assert_array_equal(on_gpu(pixels, matrix, gpu), np.float32(pixels @ matrix))


def test_components_are_the_cpus_in_any_batch_and_dtype(gpu, pines):
    pixels = pines.cube.reshape(-1, 200)[::70]
    projection = principal_components(Moments().add(pixels), 30)
    expected = projection.project(pixels, CPU)
    assert_array_equal(projection.project(gpu.put(pixels), gpu).get(), expected)
    assert_array_equal(projection.project(gpu.put(pixels.astype("f4"))[7:90:2], gpu).get(), expected[7:90:2])
    assert projection.project(gpu.put(pixels[:0]), gpu).shape == (0, 30)


@pytest.mark.parametrize(("dtype", "order"), [(bool, "C"), (np.float16, "C"), (np.float32, "F")])
def test_a_table_is_not_copied_whole(card, dtype, order):
    pixels = np.asarray(np.random.default_rng(0).random((600, 50)).round(), dtype, order)
    gpu = resolve_device("cuda", memory_limit=pixels.nbytes + 40_000)
    projection = principal_components(Moments().add(gpu.put(pixels)), 2)
    with gpu.use():
        assert_array_equal(projection.project(gpu.put(pixels), gpu).get(), projection.project(pixels, CPU))


def test_similarities_times_coefficients_are_as_precise_as_float32_holds(gpu):
    random = np.random.default_rng(0)
    similarities = random.integers(0, 2**14 + 1, (150, 256)).astype(np.float32)
    coefficients = random.normal(0, 1e-4, (256, 7)).astype(np.float32).astype(np.float64)
    found = on_gpu(similarities, coefficients, gpu)
    assert_array_equal(found, np.float32(similarities.astype(np.longdouble) @ coefficients))


@pytest.mark.parametrize(("n_pixels", "n_bands"), [(2100, 3), (70, 32), (70, 40)])
def test_moments_are_as_precise_as_float64(gpu_both_orders, n_pixels, n_bands):
    pixels, _ = awkward_pixels(n_pixels, n_bands)
    valid = pixels[np.isfinite(pixels).all(axis=1)].astype(np.longdouble)
    moments = Moments().add(gpu_both_orders.put(pixels)).add(gpu_both_orders.put(pixels[3:4]))
    expected, spread = np.cov(valid.T), np.where(valid.std(axis=0) > 0, valid.std(axis=0), 1)
    assert moments.count == n_pixels - 3
    assert np.abs((moments.mean - valid.mean(axis=0)) / spread).max() < 1e-14
    assert np.abs((moments.covariance - expected) / np.outer(spread, spread)).max() < 1e-13
    assert not moments.covariance[1].any()


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float16, np.float32, np.int32])
def test_moments_hold_a_types_whole_range_and_follow_other_batches(gpu, dtype):
    limits = np.finfo(dtype) if np.dtype(dtype).kind == "f" else np.iinfo(dtype)
    pixels = np.array([[limits.max, limits.min]] * 1100 + [[limits.min, limits.max]], dtype)
    moments = Moments().add(gpu.put(pixels)).add(gpu.put(pixels.astype(np.float64)))
    assert_allclose(moments.covariance, np.cov(np.vstack([pixels, pixels]).astype(float).T), rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_no_kernel_spills(card, dtype):
    gpu = resolve_device("cuda")
    pixels = gpu.put(np.arange(12, dtype=dtype).reshape(4, 3))
    principal_components(Moments().add(pixels), 1).project(pixels, gpu)
    assert len(card.launches) == 5
    assert [key for key, used in card.resources.items() if used.spilled_bytes or used.stack_bytes] == []
