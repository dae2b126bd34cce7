import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuforest as gf
from gpuforest.estimators.tile_mapping import _tile_threads
from gpuforest.runtime.device import Device

TILE = 512 * 512


@pytest.mark.parametrize(
    ("sizes", "device", "expected"),
    [
        ([TILE] * 96, Device(n_threads=16), 16),
        ([TILE] * 8, Device(n_threads=16), 8),
        ([TILE, 500, 500, 1], Device(n_threads=16), 1),
        ([TILE] * 100, Device(n_threads=16, memory_limit=700_000_000), 2),
        ([TILE] * 100, Device(n_threads=16, memory_limit=1000), 1),
    ],
)
def test_threads_take_a_tile_each_where_tiles_and_memory_go_round(sizes, device, expected):
    assert _tile_threads(sizes, 16, device) == expected


def test_any_number_of_threads_gives_the_same_map_and_probabilities(corner):
    cube, train, _ = corner
    model = gf.ContextForest(n_estimators=12, n_folds=None, device="cpu", random_state=0).fit(cube, train)
    wide = np.pad(
        cube, ((0, 40), (0, 994), (0, 0)), "symmetric"
    )  # two tiles, large enough for every shortcut
    expected = model.set_params(n_jobs=1).predict_proba(wide)
    for n_jobs in 1, 3, 16:
        assert_array_equal(model.set_params(n_jobs=n_jobs).predict_proba(wide), expected)
        assert_array_equal(model.predict(wide), model.classes_[expected.argmax(axis=2)])
