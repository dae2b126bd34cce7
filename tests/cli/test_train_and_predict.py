import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import gpuforest as gf
from gpuforest.cli import main
from gpuforest.estimators.scene_mapper import SceneMapper
from gpuforest.io import container
from tests.io import files
from tests.models import small

METHODS = {"context": "ContextForest", "paper": "ADAEsGcForest"}


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def succeed(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def few_trees(method):
    return [f"--method={method}", *(f"--set={k}={v}" for k, v in small.SETTINGS[METHODS[method]].items())]


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, scene = tmp_path_factory.mktemp("files"), small.scene()
    cube, wavelengths = scene.cube, scene.wavelengths.tolist()

    def envi(name, values, **fields):
        fields = {"map_info": files.MAP_INFO, "wavelength": wavelengths} | fields
        return files.write_envi(folder / name, values, **fields)

    envi("cube.img", cube)
    files.truncate(envi("cut.img", cube))
    envi("fewer.img", cube[:, :, 1:], wavelength=wavelengths[1:])
    envi("shifted.img", cube, wavelength=[value + 40 for value in wavelengths])
    envi("offset.img", cube + 2000)
    envi("fill.img", np.full_like(cube, 7))
    envi("huge.img", cube, lines=10**9)
    files.write_raster(folder / "export.tif", cube)
    envi("export.img", cube, file_type="TIFF").unlink()
    files.truncate(files.write_mat(folder / "cut.mat", cube=cube))
    files.truncate(files.write_mat73(folder / "cut73.mat", cube=cube))
    files.write_raster(folder / "labels.tif", scene.labels)
    files.write_raster(folder / "one.tif", (scene.labels > 0).astype(np.uint8))
    files.write_raster(folder / "many.tif", np.arange(74 * 104, dtype=np.uint16).reshape(74, 104))
    boxes = [files.pixel_box(*box) for box in [((0, 5), (0, 6)), ((20, 24), (30, 35)), ((90, 95), (0, 5))]]
    files.write_vector(folder / "fields.gpkg", boxes, cover=["<b>oats", "=corn", "far"], code=[0, 4, 4])
    files.write_vector(folder / "away.gpkg", boxes[2:], cover=["far"])
    small.fitted("ContextForest").save(folder / "model")
    small.fitted("RandomForestClassifier").save(folder / "table-model")
    files.truncate(Path(shutil.copy(folder / "model", folder / "cut-model")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(container, "VERSION", container.VERSION + 1)
        small.fitted("ContextForest").save(folder / "new-model")
    for name in ("old.tif", "old-model"):
        (folder / name).write_text("an earlier result")
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "files"))


@pytest.mark.parametrize("method", METHODS)
def test_the_commands_give_the_map_that_python_does(method):
    trained = succeed("train", "cube.hdr", "labels.tif", "-o", "m", "--device=cpu", *few_trees(method))
    assert f"{np.count_nonzero(small.scene().labels)} labelled pixels" in trained
    assert "1,924 pixels mapped" in succeed("predict", "m", "cube.img", "-o", "map.tif", "--device=cpu")
    with rasterio.open("map.tif") as file:
        assert_array_equal(file.read(1), small.fitted(METHODS[method]).predict(small.scene()))
        assert (file.crs, file.transform) == (files.UTM, files.GRID)
    facts = json.loads(succeed("info", "m", "--json"))
    assert (facts["estimator"], facts["bands"]) == (METHODS[method], 10)


@pytest.mark.parametrize(("field", "names"), [("cover", ("<b>oats", "=corn")), ("code", ("0", "4"))])
def test_polygons_name_the_classes_of_the_map(field, names):
    trained = succeed("train", "cube.img", "fields.gpkg", "--label-field", field, "-o", "m")
    assert "1 of 3 features lie outside" in trained
    assert ("Class 'far' has no pixel" in trained) == (field == "cover")
    succeed("predict", "m", "cube.img", "-o", "map.img")
    assert gf.read_map("map.img").legend.names == names
    result = json.loads(succeed("evaluate", "map.img", "fields.gpkg", "--label-field", field, "--json"))
    assert (result["n_pixels"], result["overall_accuracy"]) == (50, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train cut.hdr labels.tif -o old-model", "cut.img is truncated"),
        ("train cut.mat labels.tif -o old-model", "cut.mat is truncated"),
        ("train cut73.mat labels.tif -o old-model", "cut73.mat is truncated"),
        ("train huge.img labels.tif -o old-model", "past the limit of 1,000,000,000"),
        ("train fill.img labels.tif -o old-model", "holds no spectra"),
        ("train absent.img labels.tif -o old-model", "absent.img does not exist"),
        ("train labels.tif cube.img -o old-model", "has 10 bands, but labels have one"),
        ("train cube.img away.gpkg -o old-model", "miss the scene"),
        ("train cube.img fields.gpkg --label-field kind -o old-model", "one of cover, code"),
        ("train cube.img one.tif -o old-model", "only one class"),
        ("train cube.img many.tif -o old-model", "past the limit of 4,096 classes"),
        ("train cube.img labels.tif -o old-model --set trees=3", "'trees'"),
        ("train cube.img labels.tif -o old-model --set n_components=many", "n_components must be an integer"),
        ("train cube.img labels.tif -o old-model --device gpu", "device must be"),
        ("train cube.img labels.tif -o cube.hdr", "one of the inputs"),
        ("train cube.img labels.tif -o labels.tif", "one of the inputs"),
        ("train export.tif labels.tif -o export.hdr", "one of the inputs"),
        ("train cube.img labels.tif -o absent/model", "does not exist"),
        ("predict cut-model cube.img -o old.tif", "cut-model is truncated"),
        ("predict new-model cube.img -o old.tif", "upgrade gpuforest"),
        ("predict table-model cube.img -o old.tif", "classifies tables"),
        ("predict cube.img model -o old.tif", "no gpuforest model"),
        ("predict absent cube.img -o old.tif", "absent"),
        ("predict model cut.img -o old.tif", "cut.img is truncated"),
        ("predict model fewer.img -o old.tif", "has 9 bands, but the model was trained on 10"),
        ("predict model shifted.img -o old.tif", "other wavelengths"),
        ("predict model offset.img -o old.tif", "an offset of about"),
        ("predict model cube.hdr -o cube.img", "one of the inputs"),
        ("predict model export.tif -o old.tif --probabilities export.tif", "one of the inputs"),
        ("predict model cube.img -o old.tif --probabilities old.tif", "two outputs"),
        ("predict model cube.img -o old.tif --probabilities p.png", "PNG holds only"),
        ("predict model cube.img -o map.jpg", "its extension must be"),
        ("info cut-model", "cut-model is truncated"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(arguments, cause):
    before = contents()
    result = run(*arguments.split())
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert cause in result.output
    assert contents() == before


def test_a_band_with_a_gap_is_named():
    cube = small.scene().cube.copy()
    cube[:9, :, 4] = 9
    files.write_envi(Path("gap.img"), cube, data_ignore_value=9, bbl=[0] + [1] * 9)
    trained = succeed("train", "gap.img", "labels.tif", "-o", "m", *few_trees("context"))
    assert f"{np.count_nonzero(small.scene().labels[:9])} labelled pixels lack data" in trained
    assert "use and map more pixels: 5\n" in trained
    assert "and 468 have no data" in succeed("predict", "m", "gap.img", "-o", "map.tif")


def test_an_envi_map_spares_the_header_of_a_tiff():
    before = contents()
    succeed("predict", "model", "export.tif", "-o", "export.img")
    assert before.items() < contents().items()
    assert_array_equal(gf.read_map("export.img").labels, gf.load("model").predict(small.scene()))


def test_the_scale_check_can_be_set_aside():
    assert "Wrote map.png" in succeed("predict", "model", "offset.img", "-o", "map.png", "--no-check-scale")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupted_run_changes_no_file(name, monkeypatch):
    number, map_tiles = getattr(signal, name), SceneMapper.map_tiles
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip(f"this process ignores {name}")

    def interrupted(*arguments, **options):
        yield from map_tiles(*arguments, **options)
        os.kill(os.getpid(), number)

    monkeypatch.setattr(SceneMapper, "map_tiles", interrupted)
    before = contents()
    assert run("predict", "model", "cube.img", "-o", "old.tif", "--probabilities", "p.img").exit_code > 0
    assert contents() == before


@pytest.mark.parametrize(
    ("cube", "labels", "field"),
    [
        ("enmap_potsdam/cube.tif", "labels.tif", []),
        ("enmap_potsdam/cube.tif", "points.gpkg", ["--label-field=level_2"]),
        ("formats/landsat/lsat7_2000_*.tif", "landsat96_labelled_pixels.tif", []),
        ("formats/landsat/lsat7_2000_*.tif", "landsat96_polygons.shp", ["--label-field=label"]),
    ],
)
def test_public_scenes_go_from_files_to_a_report(data, cube, labels, field):
    cube, labels = data / cube, (data / cube).with_name(labels)
    succeed("train", cube, labels, *field, "-o", "m", *few_trees("context"))
    succeed("predict", "m", cube, "-o", "map.tif")
    result = json.loads(succeed("evaluate", "map.tif", labels, *field, "--json", "-o", "report.html"))
    # On the training labels, so this shows only that labels and map lie on the same pixels.
    assert np.trace(result["confusion_matrix"]) > 0.8 * (result["n_pixels"] - result["n_unclassified"])
    assert Path("report.html").stat().st_size > 10_000


def train_on_stripes(*more):
    stripes = np.indices(small.scene().labels.shape, np.uint8)[1] // 5 % 3
    files.write_raster(Path("stripes.tif"), stripes)
    return succeed("train", "cube.img", "stripes.tif", "-o", "m", "--device=cpu", *more)


def test_train_says_what_its_accuracy_is():
    text, model = train_on_stripes(*few_trees("context")), gf.load("m")
    far, near = model.field_accuracy_, model.blocked_accuracy_
    quoted = "Expected accuracy on new ground: {:.1%} (90% interval: {:.0%} to {:.0%})".format(
        far.overall_accuracy, *far.interval
    )
    quoted += f"; a plain pixel forest: {far.pixel_forest_accuracy:.1%}"
    assert text.index(quoted) < text.index(f"Accuracy near the labels: {near.overall_accuracy:.1%}")
    assert quoted in succeed("info", "m")
    assert "validation is turned off" in train_on_stripes("--set=n_folds=none")
    files.write_raster(Path("two.tif"), 1 + np.indices(small.scene().labels.shape, np.uint8)[1] // 26)
    assert "label at least two separate fields" in succeed("train", "cube.img", "two.tif", "-o", "m")


@pytest.mark.parametrize("method", ["context", "paper", "rf"])
def test_the_estimates_are_given_as_json_and_kept_for_info(method):
    settings = ["--method=rf", "--set=n_estimators=5"] if method == "rf" else few_trees(method)
    given = json.loads(train_on_stripes("--json", *settings))
    far = given["new_ground"]
    assert far["interval"][0] <= far["overall_accuracy"] <= far["interval"][1]
    assert sum(own["pixels"] * own["recall"] for own in far["classes"]) == pytest.approx(
        far["n_pixels"] * far["overall_accuracy"]
    )
    assert given["near_labels"]["n_pixels"] > 500
    kept = json.loads(succeed("info", "m", "--json"))["accuracy"]
    assert kept == {name: given[name] for name in ("new_ground", "near_labels")}


def test_novel_ground_is_written_counted_and_rejected():
    cube = small.scene().cube.copy()
    cube[:5, :10] = cube[:5, :10, ::-1]
    np.save("patched.npy", cube)
    assert "of the scene is unlike any training label" in succeed(
        "predict", "model", "patched.npy", "-o", "a.tif"
    )
    text = succeed("predict", "model", "patched.npy", "-o", "b.tif", "--novelty=n.tif", "--reject-novel")
    novelty, plain, rejected = (
        gf.load("model").predict_novelty(cube),
        gf.read_map("a.tif"),
        gf.read_map("b.tif"),
    )
    np.testing.assert_array_equal(gf.read_scene("n.tif").cube[..., 0], novelty)
    assert (novelty[:5, :10] > 1).all()
    assert f"{np.mean(novelty > 1):.1%} of the mapped pixels are unlike" in text
    assert rejected.class_names[13] == "novel"
    np.testing.assert_array_equal(rejected.labels, np.where(novelty > 1, 13, plain.labels))
    succeed("predict", "model", "patched.npy", "-o", "maps/", "--novelty=maps/", "--reject-novel")
    np.testing.assert_array_equal(gf.read_map("maps/patched.tif").labels, rejected.labels)
    np.testing.assert_array_equal(gf.read_scene("maps/patched_novelty.tif").cube[..., 0], novelty)


@pytest.mark.parametrize("units", [("extra",), ("random", "extra")])
def test_units_are_set_by_their_names(units, folder, tmp_path):
    inputs = [str(folder / name) for name in ("cube.img", "labels.tif")]
    path = str(tmp_path / "model")
    succeed(
        "train", *inputs, "-o", path, "--device=cpu", *few_trees("paper"), f"--set=units={','.join(units)}"
    )
    assert gf.load(path).units == units


def test_the_default_model_maps_without_the_slowest_imports(folder, tmp_path):
    model = small.fitted("ContextForest")
    model.save(tmp_path / "m.gpuforest")
    arguments = "predict", tmp_path / "m.gpuforest", folder / "cube.img", "-o", tmp_path / "map.npy"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gpuforest", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numba" in imported
    assert not imported & {"sklearn", "pandas", "scipy.optimize", "scipy.spatial", "scipy.interpolate"}
    assert_array_equal(np.load(tmp_path / "map.npy"), model.predict(small.scene()))
