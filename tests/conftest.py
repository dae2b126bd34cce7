import os
from pathlib import Path

import pytest

import gpuforest as gf


@pytest.fixture(scope="session")
def pines():
    return gf.datasets.load_indian_pines()


@pytest.fixture(scope="session")
def data():
    """The folder of public sample files, which do not ship with the project."""
    if "GPUFOREST_DATA" not in os.environ:
        pytest.skip("GPUFOREST_DATA does not name the folder of sample files")
    return Path(os.environ["GPUFOREST_DATA"])
