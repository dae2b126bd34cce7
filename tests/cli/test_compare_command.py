import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

import gpuforest as gf
from gpuforest.cli import main
from gpuforest.study import runner, writing
from tests.io import files


def run(arguments):
    return CliRunner().invoke(main, ["compare", *arguments.split()], catch_exceptions=False)


@pytest.fixture(autouse=True)
def _files(pines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(writing, "_write_figures", lambda wanted, path: {c.title: (0, b"") for c in wanted})
    np.save("cube.npy", pines.cube[10:42, 4:30, ::10])
    for name, side in zip(
        ("train", "test"), gf.splits.count_split(pines.labels[10:42, 4:30], 5), strict=True
    ):
        np.save(name, side)
    np.save("labels.npy", pines.labels[10:42, 4:30])


def test_a_named_scene_gets_the_published_figures(tmp_path):
    result = run("indian_pines -o study --methods rf --oversamplers smote,none --trees 2 --seeds 1")
    assert result.exit_code == 0
    assert "rf + smote" in result.stdout
    assert "| 80.07 | 83.63 | 829 |" in (tmp_path / "study/tables.md").read_text(encoding="utf-8")


def test_own_files_with_spatial_splits_and_the_ablation(tmp_path):
    run(
        "cube.npy labels.npy -o study --split blocks --block-size 4 --buffer 1 --ablation --trees 5 --seeds 1"
    )
    frame = pd.read_csv("study/results.csv")
    assert (len(frame), {*frame.split}, {*frame.buffer}, frame.error.count()) == (7, {"blocks"}, {1}, 0)
    assert "Ablation" in (tmp_path / "study/tables.tex").read_text(encoding="utf-8")


def test_test_labels_from_a_second_file(monkeypatch):
    monkeypatch.setattr(runner, "write_report", runner.write_results)
    run("cube.npy train.npy --test-labels test.npy -o study --methods svm --seeds 1")
    row = pd.read_csv("study/results.csv").iloc[0]
    assert [row.n_train, row.n_test] == [
        np.count_nonzero(np.load(f"{side}.npy")) for side in ("train", "test")
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("indian_pines -o study --methods rf,forest", "choose from rf"),
        ("cube.npy -o study", "needs labels"),
        ("indian_pines -o cube.npy", "not a folder"),
        ("indian_pines -o study --test-labels test.npy --split blocks", "--split blocks"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, cause):
    result = run(arguments)
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert cause in result.output
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("sides", ["train.gpkg --test-labels test.npy", "train.npy --test-labels test.gpkg"])
def test_the_label_field_is_for_whichever_side_is_a_vector_file(sides, monkeypatch):
    monkeypatch.setattr(runner, "write_report", runner.write_results)
    maps = {side: np.load(f"{side}.npy") for side in ("train", "test")}
    for side, labels in maps.items():
        rows, cols = np.nonzero(labels)
        points, codes = shapely.points(cols + 0.5, rows + 0.5), labels[rows, cols].tolist()
        files.write_vector(f"{side}.gpkg", points, crs=None, crop=codes, row=rows.tolist())
    assert run(f"cube.npy {sides} --label-field crop -o study --methods svm --seeds 1").exit_code == 0
    row = pd.read_csv("study/results.csv").iloc[0]
    assert [row.n_train, row.n_test] == list(map(np.count_nonzero, maps.values()))
