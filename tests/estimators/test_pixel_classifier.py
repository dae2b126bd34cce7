import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gpuforest as gf
from tests.models import small

SCENE = small.scene()
PIXELS = SCENE.cube.reshape(-1, 10).astype(np.float32)
LABELLED = SCENE.labels.ravel() > 0


@pytest.mark.parametrize(
    "classifier",
    [
        make_pipeline(StandardScaler(), SVC(class_weight={2: 5.0})),
        gf.RandomForestClassifier(5, random_state=1),
        gf.RotationForestClassifier(2, random_state=1),
    ],
)
def test_the_map_is_the_classifiers_own_answer_for_each_pixel(classifier):
    cube = SCENE.cube.astype(np.float32)
    cube[(SCENE.labels == 0) & (np.arange(52) % 9 == 0), 3] = np.nan
    model = gf.PixelClassifier(classifier, device="cpu").fit(cube, SCENE.labels)
    expected = clone(classifier).fit(PIXELS[LABELLED], SCENE.labels.ravel()[LABELLED]).predict(PIXELS)
    expected = expected.reshape(37, 52) * ~np.isnan(cube[..., 3])
    assert_array_equal(model.predict(cube), expected)
    assert_array_equal(
        model.classes_[model.predict_proba(cube).argmax(axis=2)][expected > 0], expected[expected > 0]
    )
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(cube), expected)


def test_components_are_those_of_the_whole_scene():
    table = PCA(4, whiten=True).fit_transform(PIXELS.astype(float))
    oracle = LogisticRegression(tol=1e-6).fit(table[LABELLED], SCENE.labels.ravel()[LABELLED])
    model = gf.PixelClassifier(LogisticRegression(tol=1e-6), n_components=4).fit(SCENE)
    assert_allclose(
        model.predict_proba(SCENE).reshape(len(table), -1), oracle.predict_proba(table), atol=5e-3
    )


def test_xgboost_maps_the_users_ids_and_is_saved(tmp_path):
    boosted = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, max_depth=8)
    model = gf.PixelClassifier(boosted, oversampler="smote", device="cpu", random_state=0).fit(SCENE)
    assert gf.evaluate(SCENE.labels, model.predict(SCENE)).overall_accuracy > 0.8
    model.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(SCENE), model.predict_proba(SCENE))
    assert loaded.get_params()["estimator__max_depth"] == 8


def test_a_loaded_model_refits_and_another_librarys_cannot_be_saved(tmp_path):
    model = gf.PixelClassifier(gf.ExtraTreesClassifier(3), random_state=0).fit(SCENE)
    model.save(tmp_path / "model")
    assert_array_equal(clone(gf.load(tmp_path / "model")).fit(SCENE).predict(SCENE), model.predict(SCENE))
    with pytest.raises(ValueError, match="cannot hold a SVC"):
        gf.PixelClassifier(SVC()).fit(SCENE).save(tmp_path / "other")
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize("estimator", [LinearRegression(), SVC, "rf", gf.ContextForest()])
def test_what_classifies_no_tables_is_refused(estimator):
    with pytest.raises(ValueError, match="classifier of tables"):
        gf.PixelClassifier(estimator).fit(SCENE)


@pytest.mark.parametrize("classifier", [gf.RandomForestClassifier(3), SVC()])
def test_a_gpu_gives_the_cpus_map(classifier, gpu):
    part = SCENE[:15, :30]
    models = [
        gf.PixelClassifier(classifier, oversampler="smote", device=device, random_state=0).fit(part)
        for device in ("cpu", gpu.name)
    ]
    expected = models[0].predict(part)
    assert_array_equal(models[1].predict(part), expected)
    assert_array_equal(models[1].set_params(device="cpu").predict(part), expected)


def test_a_file_is_read_once_and_teaches_what_its_array_does(corner, tmp_path, monkeypatch):
    cube, train, _ = corner
    cube = np.where((np.arange(30) == 4)[:, None, None], np.nan, cube).astype(np.float32)
    np.save(tmp_path / "cube.npy", cube)
    model = gf.PixelClassifier(
        gf.RandomForestClassifier(5), estimate_accuracy=True, device="cpu", random_state=0
    )
    expected = model.fit(cube, train).predict_proba(cube), model.blocked_accuracy_.overall_accuracy
    monkeypatch.delattr("gpuforest.scene.tiles.TileReader.spectra")
    model.fit(gf.open_scene(tmp_path / "cube.npy"), train)
    np.testing.assert_array_equal(model.predict_proba(cube), expected[0])
    assert model.blocked_accuracy_.overall_accuracy == expected[1]
