import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from numpy import float32, int32, int64

cupy = pytest.importorskip("cupy")
from cupy.cuda import compiler  # noqa: E402

from gpuforest.kernels import cuda  # noqa: E402
from gpuforest.kernels.cuda import cupy_internals  # noqa: E402


class Pair(NamedTuple):
    values: np.ndarray
    step: int32


@cuda.kernel
def add(pair):
    i = cuda.global_index()
    if i < len(pair.values):
        pair.values[i] += pair.step


def test_views_empty_arrays_and_zero_blocks(gpu):
    table = gpu.xp.zeros((3, 2), int32)
    add.launch(1, 32, Pair(table[1:], int32(1)))
    add.launch(1, 32, Pair(gpu.xp.zeros(0, int32), int32(1)))
    add.launch(0, 32, Pair(table, int32(1)))
    assert table.tolist() == [[0, 0], [1, 1], [1, 1]]


def test_bad_arguments_are_named(gpu):
    table = gpu.xp.zeros((3, 2), int32)
    for args, message in [
        (Pair(np.zeros(3, int32), int32(1)), "add: Pair.values is a NumPy array"),
        (Pair(table[:, 0], int32(1)), "add: Pair.values must be C-contiguous"),
        (Pair(table, 1), "add: Pair.step is a Python int"),
        (Pair(table, np.float16(1)), "not float16"),
        ([table], "add: argument 1 must be .* not list"),
    ]:
        with pytest.raises(TypeError, match=message):
            add.launch(1, 32, args)
    with pytest.raises(TypeError, match="takes 1 positional arguments but 2"):
        add.launch(1, 32, table, table)


@pytest.mark.parametrize(("blocks", "threads"), [(-1, 32), (2**31, 32), (1, 0), (1, 1025)])
def test_launch_limits(blocks, threads):
    with pytest.raises(ValueError, match=f"got {blocks} of {threads}"):
        add.launch(blocks, threads)


def test_each_device_loads_its_own_copy(card):
    card.n_devices = 2
    first = cupy.zeros(2, int32)
    add.launch(1, 32, Pair(first, int32(1)))
    with cupy.cuda.Device(1):
        second = cupy.zeros(2, int32)
        add.launch(1, 32, Pair(second, int32(2)))
        with pytest.raises(TypeError, match="is on cuda:0, but the current device is cuda:1"):
            add.launch(1, 32, Pair(first, int32(1)))
    assert (first.tolist(), second.tolist()) == ([1, 1], [2, 2])


def test_compiles_once_for_each_set_of_types(card):
    fresh = cuda.kernel(add.function)
    with mock.patch.object(compiler, "compile_using_nvrtc", wraps=compiler.compile_using_nvrtc) as compiles:
        for size, dtype in [(1, int32), (9, int32), (1, int64), (2, int32)]:
            fresh.launch(size, 32, Pair(cupy.zeros(size, dtype), int32(size)))
    assert compiles.call_count == 2
    assert card.launches == {"add": 4}
    assert card.synchronizations == card.uploads == 0


@cuda.kernel
def reach(array, index):
    array[index] = len(array) >> 28


def test_offsets_pass_32_bits(card):
    array = cupy.zeros(2**31 + 8, np.uint8)  # its pages are never touched
    reach.launch(1, 1, array, int64(2**31 + 3))
    assert array[2**31 + 3].item() == 8


def blend(values):
    values[0] = values[1] * values[2] + values[3]


@pytest.fixture
def loaded_binaries(tmp_path):
    """The real NVRTC and disk cache, up to the driver's door."""
    binaries = []
    module = mock.create_autospec(cupy.cuda.Module, instance=True)
    module.load = binaries.append
    with (
        mock.patch.object(cupy.cuda, "Module", return_value=module),
        mock.patch.object(cupy.cuda.runtime, "getDevice", return_value=0),
        mock.patch.multiple(
            compiler,
            _get_arch=lambda: "86",
            _get_arch_for_options_for_nvrtc=compiler._get_arch_for_options_for_nvrtc.__wrapped__,
            _kernel_cache_backend=type(compiler._kernel_cache_backend)(str(tmp_path)),
        ),
    ):
        yield binaries


def source_of_blend():
    blender = cuda.kernel(blend)
    return blender._source(32, (tuple, np.dtype(float32).str)), blender.name


def test_machine_code_is_kept_in_cupys_cache(loaded_binaries):
    source, name = source_of_blend()
    cupy_internals.load(source, name)
    with mock.patch.object(compiler, "compile_using_nvrtc", side_effect=AssertionError):
        cupy_internals.load(source, name)
    first, second = loaded_binaries
    assert first == second
    assert first.startswith(b"\x7fELF")
    assert b"\0" + name.encode() + b"\0" in first


def test_floats_are_neither_fused_nor_flushed(loaded_binaries):
    with mock.patch.object(compiler, "_use_ptx", True):
        cupy_internals.load(*source_of_blend())
    instructions = re.findall(r"\b[\w.]+\.f32\b", loaded_binaries[0].decode())
    assert {"mul.rn.f32", "add.rn.f32"} <= set(instructions)
    assert not [name for name in instructions if "ftz" in name or "fma" in name]


def test_translating_warns_of_nothing():
    script = "from tests.kernels.test_launch import source_of_blend; source_of_blend()"
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True, cwd=Path(__file__).parents[2])
