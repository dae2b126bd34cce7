import numpy as np
import pytest

from benchmarks import synthetic


@pytest.mark.parametrize("name", synthetic.LAYOUTS)
def test_the_stated_class_sizes_are_the_true_maps(name, data):
    layout = synthetic.LAYOUTS[name]
    labels = synthetic._true_labels(layout)
    assert labels.shape == layout.shape[:2]
    assert tuple(np.bincount(labels.ravel())[1:]) == layout.class_sizes


def test_a_bare_checkout_gets_fields_of_the_same_sizes(monkeypatch):
    monkeypatch.delenv("GPUFOREST_DATA", raising=False)
    scene, layout = synthetic.synthetic_scene("salinas"), synthetic.LAYOUTS["salinas"]
    assert scene.cube.shape == layout.shape
    assert tuple(np.bincount(scene.labels.ravel())[1:]) == layout.class_sizes
    assert (scene.labels[1:, 1:] == scene.labels[:-1, :-1]).mean() > 0.9
    assert np.linalg.matrix_rank(scene.cube[::16].reshape(-1, 204).astype(float)) == 204
