import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest.context.filter import Scale, find_edges, pitch_for, smooth
from gpuforest.runtime.device import Device, to_host
from gpuforest.scene.tiles import Window

CPU = Device()
WEIGHTS = np.array([1 / 20_000, 1 / 30_000], np.float32)


def scene(shape, channels=3):
    random = np.random.default_rng(0)
    image = random.integers(-32767, 32768, (*shape, channels)).astype(np.int16)
    return image, random.random(shape) > 0.05


def filtered(image, valid, scale, device=CPU, weights=WEIGHTS, wanted=None):
    n, whole = image.shape[2], Window(0, 0, *valid.shape)
    image, valid, weights = device.put(
        (np.pad(image, ((0, 0), (0, 0), (0, pitch_for(n) - n))), valid, weights)
    )
    out, wanted = device.xp.full_like(image, 77), wanted or whole
    smooth(image, find_edges(image, valid, weights, whole, device), scale, wanted, device, out)
    return to_host(out)[wanted.slices][..., :n]


def by_definition(image, valid, scale):
    """Every pair of pixels on a line is compared."""
    guide = image[..., :2].astype(float) * WEIGHTS
    for radius in (scale.radius, scale.radius / 2, scale.radius / 4):
        for _ in "xy":
            edges = np.floor(64 * np.maximum(np.linalg.norm(np.diff(guide, axis=1), axis=2) - 0.8, 0)) / 64
            steps = np.where(valid[:, 1:] & valid[:, :-1], 1 + scale.edge_cost * edges, 1e6)
            places = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))
            near = np.abs(places[:, :, None] - places[:, None]) <= radius
            image = np.rint(near @ image.astype(float) / near.sum(axis=2, keepdims=True))
            image, guide, valid = image.swapaxes(0, 1), guide.swapaxes(0, 1), valid.T
    return image


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (40, 37)])
@pytest.mark.parametrize("scale", [Scale(5, 2), Scale(48, 1)])
@pytest.mark.parametrize("channels", [3, 8, 19])
def test_it_is_the_normalised_convolution(shape, scale, channels):
    image, valid = scene(shape, channels)
    assert_array_equal(filtered(image, valid, scale, Device(n_threads=2)), by_definition(image, valid, scale))


def test_noise_goes_and_an_edge_stays():
    fields = np.where(np.arange(40) < 17, -9000, 9000)[None, :, None]
    image = (fields + np.random.default_rng(0).normal(0, 300, (40, 40, 2))).astype(np.int16)
    result = filtered(image, np.ones((40, 40), bool), Scale(16, 3), weights=np.full(2, 1 / 500, np.float32))
    assert np.abs(result - fields).max() < 150


def test_missing_pixels_have_no_effect():
    image, valid = scene((30, 30))
    blanked = image * valid[..., None]
    assert_array_equal(
        filtered(image, valid, Scale(16, 1))[valid], filtered(blanked, valid, Scale(16, 1))[valid]
    )


def test_the_reach_is_all_that_a_tile_needs():
    scale, flat = Scale(5, 2), np.zeros(1, np.float32)
    image, valid = scene((40, 40))[0], np.ones((40, 40), bool)
    whole = filtered(image, valid, scale, weights=flat)[20, 20]
    for margin in (scale.reach, scale.reach - 1):
        tile = np.s_[20 - margin : 21 + margin, 20 - margin : 21 + margin]
        centre = filtered(image[tile], valid[tile], scale, weights=flat)[margin, margin]
        assert np.array_equal(centre, whole) == (margin == scale.reach)


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (140, 3)])
def test_the_gpu_gives_the_same(gpu_both_orders, shape):
    image, valid = scene(shape)
    for scale in (Scale(5, 2), Scale(48, 1)):
        assert_array_equal(filtered(image, valid, scale, gpu_both_orders), filtered(image, valid, scale))


@pytest.mark.parametrize("wanted", [Window(0, 0, 1, 1), Window(31, 40, 35, 47), Window(3, 60, 70, 90)])
def test_a_part_is_as_in_the_whole(gpu, wanted):
    (image, valid), faint = scene((70, 90)), WEIGHTS / 3
    whole = filtered(image, valid, Scale(16, 1), weights=faint)
    for device in CPU, gpu:
        assert_array_equal(filtered(image, valid, Scale(16, 1), device, faint, wanted), whole[wanted.slices])


def test_running_sums_may_wrap_around():
    image = np.full((1, 70_000, 8), 32767, np.int16)
    assert_array_equal(filtered(image, np.ones(image.shape[:2], bool), Scale(48, 1)), image)
