"""What every table estimator owes to scikit-learn's users."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import gpuforest as gf

COMMON = {"device": "cpu", "n_jobs": 1, "random_state": 0}
CLASSIFIERS = [
    gf.RandomForestClassifier(10, **COMMON),
    gf.ExtraTreesClassifier(10, **COMMON),
    gf.CompletelyRandomForestClassifier(10, **COMMON),
    gf.RotationForestClassifier(5, **COMMON),
    gf.CascadeForestClassifier(n_random_trees=5, n_completely_random_trees=5, max_levels=2, **COMMON),
]
SCANNER = gf.MultiGrainedScanner((2, 3), n_estimators=10, **COMMON)
X, Y = make_blobs([90, 40, 20], n_features=4, random_state=1)


def named(estimator):
    return type(estimator).__name__


@pytest.fixture(params=CLASSIFIERS, ids=named)
def model(request):
    return clone(request.param)


@pytest.fixture(params=[*CLASSIFIERS, SCANNER], ids=named)
def estimator(request):
    return clone(request.param)


def output(estimator, table):
    return estimator.transform(table) if hasattr(estimator, "transform") else estimator.predict_proba(table)


def test_scikit_learns_checks(estimator):
    exempt = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    reasons = dict.fromkeys(exempt, "bags and bins are drawn over rows")
    check_estimator(estimator, expected_failed_checks=reasons, on_skip=None)
    check_dataframe_column_names_consistency(named(estimator), estimator)


def test_a_grid_search_over_a_pipeline(model):
    name = f"{named(model).lower()}__max_depth"
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {name: [1, None]}, scoring="neg_log_loss")
    assert search.fit(X, Y).best_params_ == {name: None}


def test_imbalanced_learns_pipeline(model):
    pipeline = make_sampling_pipeline(gf.PCA(3), gf.ADASYN(random_state=0), clone(SCANNER), model)
    assert pipeline.fit(X[::2], Y[::2]).score(X[1::2], Y[1::2]) > 0.9


def test_pickles_threads_and_batches_change_nothing(estimator):
    expected = output(estimator.fit(X, Y), X + 0.5)
    assert_array_equal(output(pickle.loads(pickle.dumps(estimator)), X + 0.5), expected)
    assert_array_equal(output(estimator, X[7:8] + 0.5), expected[7:8])
    assert_array_equal(output(clone(estimator).set_params(n_jobs=3).fit(X, Y), X + 0.5), expected)
    assert not np.array_equal(output(estimator.set_params(random_state=1).fit(X, Y), X + 3), expected)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["maize", "", "é"])[Y],
        pd.Series(np.array(["b", "c", "a"])[Y], dtype="category"),
        pd.Series(np.array(["b", "c", "a"])[Y], dtype="string"),
        np.array([-5, 70_000, 0])[Y],
        Y == 1,
    ],
    ids=["text", "category", "string", "gaps", "flags"],
)
def test_labels_come_back_as_given(model, labels):
    model.fit(X, labels)
    assert model.classes_.tolist() == sorted(set(labels))
    assert (model.predict(X) == np.asarray(labels)).mean() > 0.95


def test_any_way_of_storing_a_table_gives_one_model(estimator):
    whole = np.rint(10 * X) + 200
    frame = pd.DataFrame(whole, columns=list("abcd")).astype({"a": "Int64", "b": "Float32", "c": "uint16"})
    expected = output(estimator.fit(whole, Y), whole)
    others = [whole.astype(dtype) for dtype in ("f2", ">f4", "u2", "i8", object)]
    for table in (frame, whole.tolist(), np.asfortranarray(whole), np.repeat(whole, 2, 1)[:, ::2], *others):
        assert_array_equal(output(estimator.fit(table, Y), table), expected)


def test_masked_and_missing_values_are_nan(estimator):
    holes = np.random.default_rng(0).random(X.shape) < 0.2
    with_nan = np.where(holes, np.nan, X)
    for table in (np.ma.array(X, mask=holes), pd.DataFrame(with_nan).astype("Float64")):
        if isinstance(estimator, gf.RotationForestClassifier):
            with pytest.raises(ValueError, match="NaN"):
                estimator.fit(table, Y)
        else:
            expected = output(estimator.fit(with_nan, Y), with_nan)
            assert_array_equal(output(estimator.fit(table, Y), table), expected)


@pytest.mark.parametrize(
    ("table", "labels"),
    [(X, np.full(len(X), 7)), (X[:1], Y[:1]), (X[:2], [3, 9]), (np.ones((9, 3)), [0, 1, 1] * 3)],
    ids=["one class", "one row", "two rows", "constant"],
)
def test_degenerate_tables(estimator, table, labels):
    vectors = output(estimator.fit(table, labels), table + 1).reshape(-1, len(set(labels)))
    assert_allclose(vectors.sum(axis=1), 1, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_more_classes_than_a_byte_holds(model):
    labels = np.repeat(np.arange(300), 4)
    table = np.column_stack(divmod(labels, 20))
    assert model.set_params(min_samples_split=2).fit(table, labels).score(table, labels) > 0.9


def test_the_whole_range_of_float32(model):
    largest = float(np.finfo(np.float32).max)
    table = np.array([-largest, 0, largest])[Y, np.newaxis]
    assert model.fit(table, Y).score(table, Y) == 1


@pytest.mark.parametrize("value", [1e39, -1e300])
def test_values_beyond_float32_are_refused(estimator, value):
    table = X.copy()
    table[3, 2] = value
    with pytest.raises(ValueError, match="too large for float32"):
        estimator.fit(table, Y)
    with pytest.raises(ValueError, match="too large for float32"):
        output(estimator.fit(X, Y), table)


def test_weights_move_the_vote(model):
    table, labels = np.zeros((4000, 1)), np.repeat(["a", "b"], [3000, 1000])
    if isinstance(model, gf.CascadeForestClassifier):
        model.set_params(max_levels=1)

    def share_of_b(sample_weight=None, class_weight=None):
        model.set_params(class_weight=class_weight).fit(table, labels, sample_weight)
        return model.predict_proba([[0]])[0, 1]

    triple = np.where(labels == "b", 3, 1)
    shares = [
        share_of_b(),
        share_of_b(triple * 1e-200),
        share_of_b(class_weight="balanced"),
        share_of_b(class_weight="balanced_subsample"),
        share_of_b(triple, "balanced"),
        share_of_b(triple, {"b": 3}),
    ]
    assert shares == pytest.approx([0.25, 0.5, 0.5, 0.5, 0.5, 0.75], abs=0.04)
    assert share_of_b(labels == "a") == share_of_b(labels == "a", "balanced") == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y[:-1]), "150 and 149"),
        ((X, X[:, 0]), "continuous"),
        ((X, np.where(Y, Y, np.nan)), "y contains NaN"),
        ((X, np.ma.masked_equal(Y, 0)), "90 of the 150 labels are missing"),
        ((X, np.where(Y, "a", None)), "90 of the 150 labels are missing"),
        ((X, pd.Series(np.where(Y, "a", None), dtype="string")), "90 of the 150 labels are missing"),
        ((X + np.inf, Y), "infinity"),
        ((csr_array(X), Y), "(?i)sparse"),
        ((X, Y, np.ones(3)), r"\(3,\).*150"),
        ((X, Y, Y - 1), "not negative.*-1 to 1"),
        ((X, Y, 0 * Y), "not all zero"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        clone(CLASSIFIERS[0]).fit(*arguments)


def test_every_parameter_is_checked(estimator):
    for name in estimator.get_params().keys() - {"verbose", "memory_limit"}:
        for value in ("wrong", -7.5):
            with pytest.raises(ValueError, match=f"{name}.*{value}"):
                clone(estimator).set_params(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    "estimator",
    [*CLASSIFIERS, gf.MultiGrainedScanner(n_estimators=2, **COMMON)],
    ids=lambda e: type(e).__name__,
)
def test_a_refit_that_fails_leaves_no_old_model_with_new_features_or_classes(estimator):
    X, y = make_blobs(30, 6, random_state=0)
    estimator = clone(estimator).fit(X, y)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        estimator.fit(X[:, :2], y[1:])
    with pytest.raises(NotFittedError):
        (estimator.predict if hasattr(estimator, "predict") else estimator.transform)(X[:, :2])
