import os
from pathlib import Path

import pytest

import gpuforest as gf
from tests.support.gpu import any_gpu, has_real_gpu, simulated_gpu, why_no_simulation


@pytest.fixture(scope="session")
def pines():
    return gf.datasets.load_indian_pines()


@pytest.fixture(scope="session")
def data():
    """The folder of public sample files, which do not ship with the project."""
    if "GPUFOREST_DATA" not in os.environ:
        pytest.skip("GPUFOREST_DATA does not name the folder of sample files")
    return Path(os.environ["GPUFOREST_DATA"])


def _need_simulation():
    if why_no_simulation():
        pytest.skip(why_no_simulation())


@pytest.fixture
def gpu():
    """The `Device` of a real GPU, or else of a simulated one."""
    if not has_real_gpu():
        _need_simulation()
    with any_gpu() as device:
        yield device


@pytest.fixture(params=["forward", "reverse"])
def gpu_both_orders(request):
    """`gpu`, twice: a simulated one runs its threads in each order."""
    if not has_real_gpu():
        _need_simulation()
    with any_gpu(reverse=request.param == "reverse") as device:
        yield device


@pytest.fixture
def card():
    """The `Card` of a simulated GPU, even beside a real one: its settings, and counts of its work."""
    _need_simulation()
    with simulated_gpu() as simulated:
        yield simulated


@pytest.fixture
def cuml_fits(card):
    """A stand-in for cuML on the simulated card, and the `forests` and `pcas` that it has fitted."""
    from tests.support.cuml import cuml_stand_in

    with cuml_stand_in() as fitted:
        yield fitted


@pytest.fixture(scope="session")
def corner(pines):
    """A small cube with few bands, and its training and test labels: seven classes of uneven size."""
    labels = pines.labels[14:44, :30]
    return pines.cube[14:44, :30, ::10], *gf.splits.random_split(labels, 0.5, random_state=0)
