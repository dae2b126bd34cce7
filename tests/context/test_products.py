"""The learners' products and the lists of bins, against plain NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuforest.context.lookup import list_bins, look_up
from gpuforest.context.products import Anchors, Product
from gpuforest.runtime.device import Device, to_host
from gpuforest.trees.bins import fit_bins

CPU = Device(n_threads=2)


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return CPU if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_anchors"), [(0, 3, 2), (1, 1, 1), (7, 5, 17), (70, 154, 40)]
)
def test_products_distances_and_scores(device, n_rows, n_features, n_anchors):
    random = np.random.default_rng(0)
    rows, anchors = (
        random.integers(-160, 161, (n, n_features)).astype(np.float32) for n in (n_rows, n_anchors)
    )
    coefficients, squares = random.normal(size=(n_anchors, 13)), cdist(rows, anchors, "sqeuclidean")
    given, placed, weights = device.put((rows, anchors, coefficients))
    longer = device.put(np.pad(rows, ((0, 0), (0, 3)), constant_values=9))
    assert_array_equal(to_host(Product(placed.T).of(longer)), rows @ anchors.T)
    assert_array_equal(to_host(Anchors(placed).nearest(given)), squares.min(axis=1))
    kernel = Anchors(placed, 384, 1 << 14, weights)
    near = to_host(kernel.similarities(given))
    assert_allclose(near, (1 << 14) / (1 + squares / 384**2), atol=0.501)
    assert_allclose(to_host(kernel.scores(given)), near.astype(float) @ coefficients, rtol=2e-7)


def test_weights_that_int16_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="damaged"):
        Product(np.full((2, 2), 40_000, np.float32))


def test_every_int16_is_listed_with_its_bin(device):
    random = np.random.default_rng(0)
    known = np.column_stack([random.normal(0, spread, 900) for spread in (0, 2, 2000, 1e5)])
    bins = fit_bins(known.clip(-32768, 32767).astype(np.int16), CPU)
    values = np.arange(-32768, 32768, 1 if device is CPU else 255).astype(np.int16)
    table, columns = np.column_stack([np.roll(values, k) for k in range(5)]), np.array([4, 0, 0, 2])
    found = look_up(*device.put((table, columns)), list_bins(device.put(bins.edges)), device)
    expected = [np.searchsorted(edges, table[:, k]) for edges, k in zip(bins.edges, columns, strict=True)]
    assert_array_equal(to_host(found).T, expected)
