import re

import numpy as np
from click.testing import CliRunner
from matplotlib.image import imread

from gpuforest.cli import demo, main


def test_demo_with_few_trees(tmp_path, monkeypatch):
    models = demo._models("cpu", "native", None, 0)
    for model in models.values():
        counts = [name for name in model.get_params() if name.endswith(("_trees", "_estimators"))]
        model.set_params(**dict.fromkeys(counts, 5))
    monkeypatch.setattr(demo, "_models", lambda *settings: models)
    result = CliRunner().invoke(main, ["demo", "--out", str(tmp_path / "new"), "--device", "cpu"])
    assert result.exit_code == 0, result.output
    scores = dict(re.findall(r"^(\S.*?)  +(\d+\.\d\d) ", result.stdout, re.MULTILINE))
    assert list(scores) == ["ADA-Es-gcForest as published", *models, "Location only"]
    assert min(map(float, scores.values())) > 80
    assert "Device: cpu" in result.stdout
    assert "PCA" in result.stdout
    assert np.ptp(imread(tmp_path / "new" / "indian_pines.png")) == 1


def test_a_bad_device_is_refused_before_anything_is_written(tmp_path):
    result = CliRunner().invoke(main, ["demo", "--out", str(tmp_path / "new"), "--device", "tpu"])
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert not list(tmp_path.iterdir())
