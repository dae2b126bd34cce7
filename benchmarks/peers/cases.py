"""The tables that forests are timed and scored on. All but the first two are synthetic."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

import gpuforest as gf
from benchmarks.synthetic import synthetic_scene


class Case(NamedTuple):
    X: Any
    y: np.ndarray
    new: Any  # the rows to predict
    truth: np.ndarray | None  # their classes; -1 where a row is not scored
    n_trees: int


def scene_case(scene, n_trees, seed=0):
    """60 components, 60% of the labels for training, and the whole scene to predict."""
    pixels = scene.cube.reshape(-1, scene.cube.shape[2]).astype(np.float32)
    table = np.ascontiguousarray(PCA(60, whiten=True).fit_transform(pixels))
    halves = gf.splits.random_split(scene.labels, train_size=0.6, random_state=seed)
    train, test = (half.ravel().astype(int) - 1 for half in halves)
    return Case(table[train >= 0], train[train >= 0], table, test, n_trees)


def stand_in(name):
    """For timing only: accuracy on it would be mistaken for that on the real scene."""
    return scene_case(synthetic_scene(name), 100)._replace(truth=None)


def forest_species(seed=0):
    data = np.load(Path(os.environ["GPUFOREST_DATA"], "forest_species", "pixels.npz"))
    y = np.unique(data["y"], return_inverse=True)[1]
    X, new, y, truth = train_test_split(data["X"], y, train_size=0.6, stratify=y, random_state=seed)
    return Case(X, y, new, truth, 500)


def generated(n_rows, n_features, n_classes, n_trees=100, given=np.float32, n_new=None, seed=0, **settings):
    settings = {"n_informative": min(n_features - 2, 20), "class_sep": 1.5} | settings
    X, y = make_classification(
        n_rows + (n_new or n_rows), n_features, n_classes=n_classes, random_state=seed, **settings
    )
    return Case(given(X[:n_rows]), y[:n_rows], given(X[n_rows:]), y[n_rows:], n_trees)


def heavy_tailed(seed=0):
    """Log-normal columns over some ten orders of magnitude, and classes of 70% down to 2%."""
    shares = [0.7, 0.2, 0.08, 0.02]
    return generated(10_000, 30, 4, 200, lambda X: np.exp(X).astype(np.float32), seed=seed, weights=shares)


def _frame(X):
    return pd.DataFrame(X).add_prefix("band ")


CASES = {
    "pines": (
        "Indian Pines, 6,150 × 60, 16 classes",
        lambda: scene_case(gf.datasets.load_indian_pines(), 500),
    ),
    "species": ("Forest species, 1,938 × 65, 8 classes", forest_species),
    "tiny": ("200 × 10, 2 classes", lambda: generated(200, 10, 2)),
    "tall": ("1,000,000 × 10, 2 classes", lambda: generated(1_000_000, 10, 2, 8, n_new=200_000)),
    "wide": ("3,000 × 5,000, 3 classes", lambda: generated(3000, 5000, 3, n_redundant=200)),
    "classes": ("20,000 × 50, 200 classes", lambda: generated(20_000, 50, 200, 40, class_sep=3)),
    "float64": ("20,000 × 30, 5 classes, float64", lambda: generated(20_000, 30, 5, given=np.float64)),
    "fortran": (
        "30,000 × 120, 4 classes, Fortran order",
        lambda: generated(30_000, 120, 4, 50, lambda X: np.asfortranarray(X, np.float32)),
    ),
    "frame": ("10,000 × 40, 10 classes, data frame", lambda: generated(10_000, 40, 10, given=_frame)),
    "salinas": (
        "Salinas-sized, 32,477 × 60, 16 classes",
        lambda: stand_in("salinas"),
    ),
    "pavia": (
        "Pavia-sized, 25,666 × 60, 9 classes",
        lambda: stand_in("pavia_university"),
    ),
}


def available():
    return [name for name in CASES if name != "species" or "GPUFOREST_DATA" in os.environ]
