"""Synthetic scenes with the shape, bands and class sizes of Salinas and Pavia University.

They are for timing and memory only: their accuracy means nothing. Labels are the true maps if
GPUFOREST_DATA names a folder with label_maps/*_gt.mat, and generated fields otherwise. Spectra are
mixes of Indian Pines pixels, resampled to the scene's bands.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from gpuforest.datasets import load_indian_pines
from gpuforest.scene import Legend, Scene

_FIELD_PIXELS = 1500
_NOISE = 20.0  # in the sensor's counts; it also gives resampled bands their full rank


class Layout(NamedTuple):
    shape: tuple[int, int, int]
    class_sizes: tuple[int, ...]
    label_file: str
    label_variable: str


LAYOUTS = {
    "salinas": Layout(
        (512, 217, 204),
        (2009, 3726, 1976, 1394, 2678, 3959, 3579, 11271, 6203, 3278, 1068, 1927, 916, 1070, 7268, 1807),
        "Salinas_gt.mat",
        "salinas_gt",
    ),
    "pavia_university": Layout(
        (610, 340, 103), (6631, 18649, 2099, 3064, 1345, 5029, 1330, 3682, 947), "PaviaU_gt.mat", "paviaU_gt"
    ),
}


def synthetic_scene(name: str, seed: int = 0) -> Scene:
    """The stand-in for "salinas" or "pavia_university", with a uint16 cube."""
    if name not in LAYOUTS:
        raise ValueError(f"a synthetic scene is one of {', '.join(LAYOUTS)}, got {name!r}")
    layout, random = LAYOUTS[name], np.random.default_rng(seed)
    labels = _true_labels(layout)
    if labels is None:
        labels = _generated_fields(layout, random)
    legend = Legend(tuple(range(1, len(layout.class_sizes) + 1)))
    return Scene(_spectra(labels, layout.shape[2], random), labels, legend)


def _true_labels(layout: Layout) -> np.ndarray | None:
    if "GPUFOREST_DATA" not in os.environ:
        return None
    path = Path(os.environ["GPUFOREST_DATA"], "label_maps", layout.label_file)
    return np.ascontiguousarray(loadmat(path)[layout.label_variable], np.uint8)


def _generated_fields(layout: Layout, random: np.random.Generator) -> np.ndarray:
    """Fields down the length of vertical strips, with unlabelled ground between them."""
    n_rows, n_cols, _ = layout.shape
    fields = [
        np.full(len(part), label, np.uint8)
        for label, size in enumerate(layout.class_sizes, 1)
        for part in np.array_split(np.arange(size), -(-size // _FIELD_PIXELS))
    ]
    gaps = np.array_split(np.zeros(n_rows * n_cols - sum(layout.class_sizes), np.uint8), len(fields))
    order = random.permutation(len(fields))
    line = np.concatenate([part for k, gap in zip(order, gaps, strict=True) for part in (fields[k], gap)])
    strip_of = np.tile(np.arange(n_cols) * (n_cols // int(_FIELD_PIXELS**0.5)) // n_cols, n_rows)
    labels = np.empty(n_rows * n_cols, np.uint8)
    labels[np.argsort(strip_of, kind="stable")] = line
    return labels.reshape(n_rows, n_cols)


def _spectra(labels: np.ndarray, n_bands: int, random: np.random.Generator) -> np.ndarray:
    """Each class draws on the Indian Pines class of the same rank in size, and unlabelled on unlabelled."""
    pines = load_indian_pines()
    bands = np.arange(pines.cube.shape[2])
    places = np.linspace(0, bands[-1], n_bands)
    resampling = np.maximum(1 - np.abs(bands[:, np.newaxis] - places), 0).astype(np.float32)
    cube = np.empty((*labels.shape, n_bands), np.uint16)
    for label, source in zip(_by_size(labels), _by_size(pines.labels), strict=False):
        pool, here = pines.cube[pines.labels == source] @ resampling, labels == label
        first, second = random.integers(len(pool), size=(2, here.sum()))
        mix = random.random((len(first), 1), np.float32) / 4
        values = pool[first] * (1 - mix) + pool[second] * mix
        values += _NOISE * random.standard_normal(values.shape, np.float32)
        cube[here] = values.clip(0)
    return cube


def _by_size(labels: np.ndarray) -> list[int]:
    """0, then the classes from the largest down."""
    return [0, *(np.argsort(-np.bincount(labels.ravel())[1:], kind="stable") + 1).tolist()]
