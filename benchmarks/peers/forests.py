"""Fitting and predicting with each kind of forest: fully grown trees, the same number for everyone."""

import logging
from importlib import import_module
from importlib.util import find_spec
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from joblib import cpu_count

import gpuforest as gf
from benchmarks.peers.cases import CASES, available
from benchmarks.peers.timing import Cost, cost_of, figure, in_new_process
from gpuforest.report.tables import Table

KINDS = ("Random", "Extra", "Completely random")
_MODULES = {"scikit-learn": "sklearn.ensemble", "oneDAL": "sklearnex.ensemble", "YDF": "ydf"}
_FEW_ROWS = (1, 100)


class Result(NamedTuple):
    fit: Cost
    predict: Cost
    accuracy: str
    few_rows: list[Cost]


class Ydf:
    """YDF's random forest with scikit-learn's methods and stopping rules."""

    def __init__(self, n_trees):
        self.n_trees = n_trees

    def fit(self, X, y):
        ydf = import_module("ydf")
        ydf.verbose(0)
        learner = ydf.RandomForestLearner(
            label="y",
            num_trees=self.n_trees,
            max_depth=-1,
            min_examples=1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=cpu_count(),
        )
        self.model = learner.train({"X": np.asarray(X), "y": y})
        return self

    def predict_proba(self, X):
        scores = self.model.predict({"X": np.asarray(X)})
        return np.stack([1 - scores, scores], axis=1) if scores.ndim == 1 else scores

    @property
    def classes_(self):
        return np.array(self.model.label_classes(), int)


def forest_of(library, kind, n_trees, seed=0):
    if library == "YDF":
        return Ydf(n_trees)
    module, settings = (
        (gf, {"device": "cpu"}) if library == "gpuforest" else (import_module(_MODULES[library]), {})
    )
    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    chosen = module.RandomForestClassifier if kind == "Random" else module.ExtraTreesClassifier
    max_features = 1 if kind == "Completely random" else "sqrt"
    return chosen(n_trees, max_features=max_features, n_jobs=-1, random_state=seed, **settings)


def run(library, kind, case):
    forest_of(library, kind, 2).fit(case.X[::20], case.y[::20]).predict_proba(case.new[:3000])
    forest, fit = cost_of(lambda: forest_of(library, kind, case.n_trees).fit(case.X, case.y))
    for n in (None, *_FEW_ROWS):  # each size may take its own way, which is compiled on first use
        forest.predict_proba(case.new[:n])
    scores, predict = cost_of(lambda: forest.predict_proba(case.new))
    accuracy = "–"
    if case.truth is not None:
        accuracy = f"{(forest.classes_[scores.argmax(axis=1)] == case.truth)[case.truth >= 0].mean():.1%}"
    few = [cost_of(lambda n=n: forest.predict_proba(case.new[:n]), 50)[1] for n in _FEW_ROWS]
    return Result(fit, predict, accuracy, few)


def tables(options):
    libraries = [name for name, module in _MODULES.items() if find_spec(module.partition(".")[0])]
    results = {kind: {} for kind in KINDS}
    for name in options.cases or available():
        title, make = CASES[name]
        case = make()
        for kind in KINDS:
            entrants = ["gpuforest", *(name for name in libraries if name != "YDF" or kind == "Random")]
            own = {library: in_new_process(run, library, kind, case) for library in entrants}
            results[kind][f"{title}, {case.n_trees} trees"] = own
    for kind, by_case in results.items():
        yield _table(f"{kind} forests: fit", by_case, lambda result: result.fit, scored=True)
        yield _table(f"{kind} forests: predict_proba", by_case, lambda result: result.predict)
    for place, n in enumerate(_FEW_ROWS):
        title = f"Random forests: predict_proba of {n} row(s)"
        yield _table(title, results["Random"], lambda result, place=place: result.few_rows[place])


def _table(title, by_case, pick, scored=False):
    rows, leads = [], []
    for name, results in by_case.items():
        costs = {library: pick(result) for library, result in results.items()}
        ours, *theirs = costs
        fastest = min(theirs, key=costs.get)
        leads.append([costs[peer].seconds / costs[ours].seconds for peer in (fastest, "scikit-learn")])
        row = [name, *(figure(1000 * cost.seconds) for cost in costs.values())]
        row += [f"{lead:.1f}×" for lead in leads[-1]]
        row.append(f"{costs[ours].megabytes:.0f} / {costs[fastest].megabytes:.0f}")
        rows.append(row + [f"{results[ours].accuracy} / {results[fastest].accuracy}"] * scored)
    means = [f"{geometric_mean(column):.1f}×" for column in zip(*leads, strict=True)]
    rows.append(["Geometric mean", *[""] * len(costs), *means, *[""] * (1 + scored)])
    header = ["Input", *costs, "Lead on fastest", "on scikit-learn", "MB", *["Accuracy"] * scored]
    return Table(title, header, rows, "Milliseconds. Pairs are ours / the fastest peer's.")
