from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuforest as gf
from gpuforest.io.cubes import file_cube, sources
from gpuforest.kernels.transposing import copy_to_pixels


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", "f8", np.longdouble])
def test_any_memory_order_is_copied_to_pixels(dtype):
    random = np.random.default_rng(0)
    for shape in (9, 515, 11), (16, 16, 16), (3, 7, 20), (10, 20, 7), (1, 17, 9):
        values = random.integers(250, size=shape).astype(dtype)
        for order in permutations(range(3)):
            stored = values.transpose(order).copy().transpose(np.argsort(order))
            for own in stored, stored[::-1], stored[:, ::-1], stored[:, 1:, 1:]:
                pixels = np.zeros(own.shape, dtype)
                copy_to_pixels(own, pixels)
                assert_array_equal(pixels, own)


@pytest.mark.parametrize(("interleave", "axes"), [("bsq", (2, 0, 1)), ("bil", (0, 2, 1)), ("bip", (0, 1, 2))])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("more", ["", "bbl = {" + ",".join("1110011111111") + "}", "data ignore value = 7"])
def test_a_big_cube_reads_as_a_small_one_from_many_threads(
    interleave, axes, order, more, tmp_path, monkeypatch
):
    values = np.random.default_rng(0).integers(1, 3000, (60, 45, 13)).astype(f"{order}u2")
    values.transpose(axes).tofile(tmp_path / "c.img")
    (tmp_path / "c.hdr").write_text(
        "ENVI\nsamples = 45\nlines = 60\nbands = 13\ndata type = 12\n"
        f"interleave = {interleave}\nbyte order = {int(order == '>')}\n{more}\n"
    )
    scene = gf.open_scene(tmp_path / "c.hdr")
    expected = np.where(values == 7, np.nan, values) if "ignore" in more else values[:, :, scene.kept_bands]
    monkeypatch.setattr(file_cube, "_WORTH_COMPILING", 0)
    monkeypatch.setattr(sources, "_MAPPED_BYTES", 50_000)
    with ThreadPoolExecutor(4) as pool:
        strips = list(pool.map(lambda top: scene.cube[top : top + 15, 2:], range(0, 60, 15)))
    assert_array_equal(np.concatenate(strips), expected[:, 2:])
