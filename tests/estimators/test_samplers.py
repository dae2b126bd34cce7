from collections import Counter

import imblearn.over_sampling
import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import gpuforest as gf

both = pytest.mark.parametrize("sampler", [gf.ADASYN, gf.SMOTE])


def table(sizes=(120, 30, 12)):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(0).normal(size=(len(y), 3)) + y[:, None], y


@both
def test_scikit_learns_checks(sampler):
    check_estimator(sampler(), on_skip=None)


@pytest.mark.parametrize(
    "strategy", ["auto", "all", "minority", "not minority", "not majority", {1: 44}, lambda y: {2: len(y)}]
)
def test_strategies_mean_what_they_do_in_imbalanced_learn(strategy):
    X, y = table()
    grown, labels = gf.SMOTE(sampling_strategy=strategy).fit_resample(X, y)
    assert_array_equal(labels, imblearn.over_sampling.SMOTE(sampling_strategy=strategy).fit_resample(X, y)[1])
    assert_array_equal(grown[: len(X)], X)


def test_a_ratio_and_the_papers_rule():
    X, y = table()
    assert gf.SMOTE(sampling_strategy=0.5).fit(X, y).sampling_strategy_ == {1: 30, 2: 48}
    assert gf.ADASYN(mu=0.5, threshold=0.25).fit(X, y).sampling_strategy_ == {2: 54}


@pytest.mark.parametrize("name", ["ADASYN", "SMOTE"])
def test_new_rows_are_spread_as_imbalanced_learns_are(name):
    X, y = table((6000, 60))
    ours = getattr(gf, name)(random_state=0).fit_resample(X, y)[0][len(X) :]
    theirs = getattr(imblearn.over_sampling, name)(random_state=0).fit_resample(X, y)[0][len(X) :]
    assert np.abs(ours.mean(axis=0) - theirs.mean(axis=0)).max() < 0.04
    assert np.abs(np.cov(ours.T) - np.cov(theirs.T)).max() < 0.05


@both
def test_unsigned_spectra_in_tiny_classes_do_not_wrap(sampler):
    X = np.array([[9, 9]] * 50 + [[65535, 0], [65000, 700], [3, 4]], np.uint16)
    grown, labels = sampler(random_state=0).fit_resample(X, np.array([7] * 50 + [300, 300, 0]))
    assert grown.dtype == np.uint16
    assert Counter(labels) == {7: 50, 300: 50, 0: 50}
    assert (grown[labels == 300] >= [65000, 0]).all()
    assert (grown[labels == 300] <= [65535, 700]).all()
    assert (grown[labels == 0] == [3, 4]).all()


@both
def test_frames_keep_their_names_and_dtypes(sampler):
    X, y = table()
    frame = pd.DataFrame({"a": X[:, 0].astype("float32"), "b": (X[:, 1] * 9).astype("int16")})
    names = pd.Series(np.array(["oak", "ash", "yew"])[y], name="tree", dtype="category")
    grown, labels = sampler().fit_resample(frame, names)
    pd.testing.assert_frame_equal(grown[: len(frame)], frame)
    pd.testing.assert_series_equal(labels[: len(names)], names)
    assert Counter(labels) == {"oak": 120, "ash": 120, "yew": 120}


def test_a_grid_search_over_imbalanced_learns_pipeline():
    X, y = table()
    pipeline = make_pipeline(gf.PCA(2), gf.ADASYN(random_state=0), RidgeClassifier())
    search = GridSearchCV(pipeline, {"adasyn__threshold": [0.01, 1]}, scoring="balanced_accuracy", cv=3)
    assert search.fit(X, y).best_params_ == {"adasyn__threshold": 1}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"k_neighbors": 0}, "k_neighbors.*got 0"),
        ({"mu": 2}, "mu.*got 2"),
        ({"sampling_strategy": "most"}, "got 'most'"),
        ({"sampling_strategy": {5: 9}}, r"class 5.*\[0, 1, 2\]"),
        ({"sampling_strategy": {1: 9}}, "at least 30, got 9"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        gf.SMOTE(**parameters).fit_resample(*table())


@both
def test_cupy_in_gives_cupy_out(gpu, sampler):
    X, y = table()
    grown, labels = sampler(device="cuda", random_state=0).fit_resample(gpu.put(X), gpu.put(y))
    expected = sampler(device="cpu", random_state=0).fit_resample(X, y)
    assert_array_equal(grown.get(), expected[0])
    assert_array_equal(labels.get(), expected[1])
