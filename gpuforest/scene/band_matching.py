"""Giving a scene the bands that a model, or another scene, has."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from gpuforest.runtime.device import is_cupy
from gpuforest.runtime.text import listing
from gpuforest.scene.resampling import band_widths, resampling_weights, tolerance
from gpuforest.scene.values import Cube, S, SceneValues
from gpuforest.scene.views import OtherBands

_COARSER = 1.25


class Bands(NamedTuple):
    size: int
    kept: np.ndarray | None  # a flag for each band in the file that they came from
    wavelengths: np.ndarray | None

    @classmethod
    def of(cls, scene: SceneValues) -> "Bands":
        wavelengths = None if scene.wavelengths is None else np.asarray(scene.wavelengths, np.float64)
        return cls(scene.cube.shape[2], scene.kept_bands, wavelengths)

    def only(self, chosen: np.ndarray) -> "Bands":
        """The bands with these numbers, from 0."""
        kept = None
        if (np.diff(chosen) > 0).all():  # flags cannot tell of another order
            kept = np.isin(np.arange(len(self.flags)), np.flatnonzero(self.flags)[chosen])
        return Bands(len(chosen), kept, None if self.wavelengths is None else self.wavelengths[chosen])

    @property
    def flags(self) -> np.ndarray:
        return (
            self.kept if self.kept is not None and self.kept.sum() == self.size else np.ones(self.size, bool)
        )

    def __str__(self) -> str:
        return str(self.size) if self.flags.all() else f"{self.size} (of {len(self.flags)} in its file)"


def matching_bands(
    scene: SceneValues, n_bands: int, kept: np.ndarray | None, wavelengths: np.ndarray | None
) -> Cube:
    """The scene's cube with just a model's `n_bands`, which were those `kept` from its training file.

    Bands that have moved, or are finer, are resampled with a warning.
    """
    found, wanted = Bands.of(scene), Bands(n_bands, kept, wavelengths)
    recipe = _recipe(found, wanted)
    if recipe is None or not _supplied(recipe).all():
        raise ValueError(_mismatch(found, wanted, recipe))
    if recipe.ndim == 2:
        name = scene.files[0] if scene.files else "the scene"
        warnings.warn(f"{name} is resampled from {_span(found)} to the model's {_span(wanted)}", stacklevel=4)
    return _made(scene.cube, recipe)


def common_bands(scenes: Sequence[S], names: Sequence[str]) -> list[S]:
    """The scenes with one set of bands: those of the first, or of a coarser one, that all of them supply."""
    widths = np.array([_typical_width(scene) for scene in scenes])
    first = int(np.argmax(widths * _COARSER >= widths.max()))
    wanted = Bands.of(scenes[first])
    recipes, shared = [], np.ones(wanted.size, bool)
    for scene, name in zip(scenes, names, strict=True):
        recipe = _recipe(Bands.of(scene), wanted)
        if recipe is None or 2 * np.count_nonzero(shared := shared & _supplied(recipe)) < wanted.size:
            raise ValueError(
                f"the bands of {name} cannot be reconciled with those of {names[first]}: "
                f"it has {_span(Bands.of(scene))}, against {_span(wanted)}"
            )
        recipes.append(recipe if recipe.ndim == 1 else scipy.sparse.csr_array(recipe))
    if not shared.all():
        dropped = listing(np.flatnonzero(wanted.flags)[~shared] + 1)
        warnings.warn(f"bands that some scenes lack are left out: {dropped} of {names[first]}", stacklevel=4)
    chosen = np.flatnonzero(shared)
    wanted = wanted.only(chosen)
    for recipe, name in zip(recipes, names, strict=True):
        if recipe.ndim == 2:
            warnings.warn(f"{name} is resampled to the wavelengths of {names[first]}", stacklevel=4)
    return [_with_bands(scene, recipe[chosen], wanted) for scene, recipe in zip(scenes, recipes, strict=True)]


def resampled(scene: S, wanted: Bands) -> S:
    """`scene` with as many of the `wanted` bands as it can supply."""
    found = Bands.of(scene)
    if found.wavelengths is None or wanted.wavelengths is None:
        lacking = "the scene" if found.wavelengths is None else "the one to resample it to"
        raise ValueError(f"resampling needs the wavelengths of both cubes, and {lacking} has none")
    recipe = _recipe(found, wanted)
    assert recipe is not None
    chosen = np.flatnonzero(_supplied(recipe))
    if len(chosen) == 0:
        raise ValueError(
            f"the scene's {_span(found)} cannot be resampled to {_span(wanted)}: they are coarser, "
            "or lie elsewhere"
        )
    return _with_bands(scene, recipe[chosen], wanted.only(chosen))


def _recipe(found: Bands, wanted: Bands) -> np.ndarray | None:
    """For each wanted band, the number of a found one or -1; or else a row of weights. None if unknown."""
    numbers = None
    if len(found.flags) == len(wanted.flags):
        numbers = np.where(found.flags, np.cumsum(found.flags) - 1, -1)[wanted.flags]
    elif found.size == wanted.size:
        numbers = np.arange(found.size)
    if found.wavelengths is None or wanted.wavelengths is None:
        return numbers
    if numbers is not None and (numbers >= 0).any():
        ours, theirs = found.wavelengths[numbers[numbers >= 0]], wanted.wavelengths[numbers >= 0]
        if np.allclose(ours, theirs, 0, tolerance(wanted.wavelengths), equal_nan=True):
            return numbers
    weights = resampling_weights(found.wavelengths, wanted.wavelengths, numbers)
    if (np.count_nonzero(weights, axis=1) > 1).any():
        return weights
    return np.where(weights.any(axis=1), weights.argmax(axis=1), -1)


def _supplied(recipe: np.ndarray) -> np.ndarray:
    return recipe >= 0 if recipe.ndim == 1 else np.count_nonzero(recipe, axis=1) > 0


def _made(cube: Cube, recipe: "np.ndarray | scipy.sparse.csr_array") -> Cube:
    if recipe.ndim == 2:
        return OtherBands(cube, scipy.sparse.csr_array(recipe))
    if np.array_equal(recipe, np.arange(cube.shape[2])):
        return cube
    return cube[:, :, recipe] if is_cupy(cube) else OtherBands(cube, recipe)


def _with_bands(scene: S, recipe: "np.ndarray | scipy.sparse.csr_array", bands: Bands) -> S:
    return replace(
        scene, cube=_made(scene.cube, recipe), wavelengths=bands.wavelengths, kept_bands=bands.kept
    )


def _mismatch(found: Bands, wanted: Bands, recipe: np.ndarray | None) -> str:
    counts = f"the cube has {found} bands, but the model was trained on {wanted}"
    if recipe is None:
        return counts
    missing = ~_supplied(recipe)
    numbers = np.flatnonzero(wanted.flags)[missing]
    if len(found.flags) == len(wanted.flags) and not found.flags[numbers].any():
        return (
            f"the model needs bands that are bad or have no data in this scene: {listing(numbers + 1)}; "
            "train it without them"
        )
    assert wanted.wavelengths is not None
    lacking = wanted.wavelengths[missing]
    if np.isnan(lacking).any():
        return (
            f"{counts}, and {len(lacking[np.isnan(lacking)])} of those were stacked layers with no wavelength"
        )
    return (
        f"{'the scene has other wavelengths' if found.size == wanted.size else counts}: its bands are too "
        f"coarse for, or too far from, the model's at {listing((f'{nm:g}' for nm in lacking), 5)} nm; "
        "train with --like CUBE (Scene.resampled) to use the bands that it has"
    )


def _known(wavelengths: np.ndarray | None) -> np.ndarray:
    return np.empty(0) if wavelengths is None else wavelengths[~np.isnan(wavelengths)]


def _typical_width(scene: SceneValues) -> float:
    known = _known(scene.wavelengths)
    return float(np.median(band_widths(known))) if len(known) else 0.0


def _span(bands: Bands) -> str:
    known = _known(bands.wavelengths)
    place = f"at {known.min():g} to {known.max():g} nm" if len(known) else "with no wavelengths"
    return f"{bands.size} bands {place}"
