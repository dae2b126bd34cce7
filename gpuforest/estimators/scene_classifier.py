"""What the scene classifiers share: a survey of the cube before a fit, and whole maps in memory."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import prod
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuforest.estimators.band_importances import BandSample
from gpuforest.estimators.base import DeviceEstimator
from gpuforest.estimators.scene_inputs import LabelledScene, checked_scene, labelled_scene
from gpuforest.estimators.scene_mapper import SceneMapper
from gpuforest.estimators.tile_mapping import SceneModel
from gpuforest.runtime.budget import require_memory
from gpuforest.runtime.device import Array, Device, is_cupy, like, to_host
from gpuforest.runtime.parameters import integer_seed
from gpuforest.runtime.progress import Progress
from gpuforest.scene import Cube, Scene
from gpuforest.scene.bands import brightness, check_wild_values, complete_spectra
from gpuforest.scene.labels import with_legend
from gpuforest.scene.legends import legend_for
from gpuforest.scene.tiles import TileReader, Window, tiles
from gpuforest.scene.views import moved
from gpuforest.scene.xarrays import XarrayCube
from gpuforest.stages.novelty import fit_novelty
from gpuforest.stages.reduction import Moments
from gpuforest.stages.scene_check import fit_known_spectra

_KEPT_VALUES = 1 << 25  # of labelled spectra; keeping them spares a pass over a file


class Survey:
    """What one pass over every pixel finds out."""

    labelled: BandSample
    spectra: np.ndarray | None = None  # of all labelled pixels that have data, if those are kept

    def __init__(self, device: Device) -> None:
        self.moments = Moments(device.n_threads)

    def add(self, strip: Array) -> None:
        """Take in (rows, cols, bands) values."""
        self.moments.add(strip.reshape(-1, strip.shape[2]))


class Training(NamedTuple):
    """A fit's input. The labelled pixels that have data are listed row by row, on the host.

    Several scenes come as one cube, in which they lie far apart with no data between them.
    """

    reader: TileReader
    survey: Survey
    rows: np.ndarray
    cols: np.ndarray
    codes: np.ndarray
    classes: np.ndarray  # the user's id for each code
    seed: int
    progress: Progress
    scenes: np.ndarray  # each labelled pixel's scene, numbered from 0
    windows: tuple[Window, ...]  # where each scene lies in the cube
    sample: np.ndarray  # a few thousand pixels from all over them, labelled or not
    wavelengths: np.ndarray | None

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def spectra(self, pixels: np.ndarray | slice) -> Array:
        """float32 (pixels, bands) of some labelled pixels, on the device."""
        if self.survey.spectra is None:
            return self.reader.spectra(self.rows[pixels], self.cols[pixels])
        return self.reader.device.put(self.survey.spectra[pixels])


class SceneClassifier(SceneMapper, DeviceEstimator):
    """A subclass checks its parameters, and fits a `SceneModel` from a `Training`."""

    random_state: Any

    def check_parameters(self) -> None:
        """Raise on a parameter that `fit` would refuse, before any scene is read."""
        raise NotImplementedError

    def _fit(self, training: Training, device: Device) -> SceneModel:
        raise NotImplementedError

    def _new_survey(self, sample: np.ndarray, device: Device) -> Survey:
        return Survey(device)

    def _reading(self) -> tuple[np.ndarray, bool]:
        """Which bands the fitted model takes for a spectrum, and whether it ignores their gain."""
        layers = np.zeros(self.n_bands_, bool) if self.wavelengths_ is None else np.isnan(self.wavelengths_)
        return ~layers | layers.all(), False

    def fit(
        self, cube: Cube | Scene | Iterable[Scene], labels: Array | Sequence[Array] | None = None
    ) -> Self:
        """Learn from the labelled pixels of one scene, or of several.

        Parameters
        ----------
        cube : Scene, array of shape (rows, cols, bands), xarray.DataArray, or a list of those
            A `Scene` also brings its legend, its wavelengths and its labels. The classes of several scenes
            are joined by name, and their bands are resampled to one set. No context crosses between them.
        labels : array of shape (rows, cols) or GeoDataFrame, or a list of those, optional
            Class ids, with 0 for unlabelled. By default the scene's own. One GeoDataFrame may serve all.

        Returns
        -------
        self
            The fitted classifier.
        """
        self.check_parameters()
        labelled = labelled_scene(cube, labels)
        scene, windows = labelled.scene, labelled.windows
        values, device = scene.cube, self.resolved_device()
        progress = Progress(device, self.verbose)
        with device.use(), self._plain_parameters():
            if device.is_gpu:  # a CPU's batches are a megabyte each
                needed = Moments.scratch_bytes(prod(tiles(values.shape)[0].shape), values.shape[2])
                require_memory(needed, f"the PCA of a cube of shape {tuple(values.shape)}", device)
            reader = TileReader(values, device, whole=len(windows) == 1)
            sample = complete_spectra(values)
            survey = self._new_survey(sample, device)
            usable = _survey_scene(reader, survey, labelled, progress)
            rows, cols = labelled.rows[usable], labelled.cols[usable]
            check_wild_values(survey.moments.covariance.diagonal(), brightness(sample))
            spectra, ids, numbers = survey.labelled.pixels()
            points = np.column_stack([labelled.rows[numbers], labelled.cols[numbers]])
            classes, codes = np.unique(labelled.ids[usable], return_inverse=True)
            del labelled
            codes, seed = codes.astype(np.int32), integer_seed(self.random_state)
            scenes = np.searchsorted([window.bottom for window in windows], rows, "right").astype(np.int32)
            training = Training(
                reader,
                survey,
                rows,
                cols,
                codes,
                classes,
                seed,
                progress,
                scenes,
                windows,
                sample,
                scene.wavelengths,
            )
            self._keep(self._fit(training, device), device)
        self.classes_ = classes.astype(np.min_scalar_type(int(classes[-1])))
        self.legend_ = legend_for(self.classes_.tolist(), scene.legend)
        self.n_bands_ = int(values.shape[2])
        self.wavelengths_, self.kept_bands_ = scene.wavelengths, scene.kept_bands
        spectral, ignores_gain = self._reading()
        self.known_spectra_ = fit_known_spectra(spectra, sample, spectral, ignores_gain)
        self.novelty_ = fit_novelty(spectra, ids, points, spectral & ignores_gain)
        self.class_counts_ = np.bincount(codes)
        self.timings_ = progress.seconds
        self._band_sample = survey.labelled
        self.__dict__.pop("band_importances_", None)
        return self

    @cached_property
    def band_importances_(self) -> np.ndarray:
        """Each band's share in telling the training classes apart, in the order of `wavelengths_`.

        It comes from a forest of extra trees on the bands of some training pixels, as many from each
        class, and so is the same for every method. Bands that are alike share their importance.
        """
        check_is_fitted(self)
        if not hasattr(self, "_band_sample"):
            raise AttributeError("a model from gpuforest 0.1.0 has no band_importances_: train it again")
        return self._band_sample.importances(self.resolved_device())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model, with its legend and bands, to one file that `gpuforest.load` opens.

        Parameters
        ----------
        path : path
            The file. It appears whole or not at all, and has no pickle in it.
        """
        if hasattr(self, "_band_sample"):
            self.band_importances_  # noqa: B018 (the file holds these, and not the pixels behind them)
        super().save(path)

    def predict(self, cube: Cube | Scene, *, check_scale: bool = True) -> Array:
        """Map a scene in memory. `map_to_file` maps one of any size to a file.

        Parameters
        ----------
        cube : Scene, array of shape (rows, cols, bands) or xarray.DataArray
            Bands that have moved since training, or are finer, are resampled with a warning.
        check_scale : bool, default True
            Refuse a cube that the model cannot map: one with an offset, dead bands or bands in another
            order, or with another gain if the model reads brightness.

        Returns
        -------
        array of shape (rows, cols)
            Class ids, with 0 where a pixel has no data, in the cube's own kind of array.
        """
        class_map = self._whole(checked_scene(cube), check_scale, probabilities=False)
        return with_legend(class_map, self.legend_)

    def predict_proba(self, cube: Cube | Scene, *, check_scale: bool = True) -> Array:
        """Each pixel's class probabilities.

        Parameters
        ----------
        cube : Scene, array of shape (rows, cols, bands) or xarray.DataArray
            As for `predict`.
        check_scale : bool, default True
            As for `predict`.

        Returns
        -------
        float32 array of shape (rows, cols, classes)
            In the order of `classes_`, and all 0 where a pixel has no data. A `DataArray` has the
            dimension "class" where the cube has its bands.
        """
        return self._whole(checked_scene(cube), check_scale, probabilities=True)

    def predict_novelty(self, cube: Cube | Scene, *, check_scale: bool = True) -> Array:
        """How unlike every labelled training pixel each pixel is.

        Parameters
        ----------
        cube : Scene, array of shape (rows, cols, bands) or xarray.DataArray
            As for `predict`.
        check_scale : bool, default True
            As for `predict`.

        Returns
        -------
        float32 array of shape (rows, cols)
            The distance to the nearest labelled spectrum. Above 1 it is larger than is usual among the
            labels themselves, and no estimate of accuracy applies. NaN where a pixel has no data.
        """
        scene, device = checked_scene(cube), self.resolved_device()
        values, novelty = self.checked_cube(scene, check_scale), self.fitted_novelty()
        whole = np.empty(values.shape[:2], np.float32)
        with device.use():
            reader = TileReader(values, device, whole=False)
            for window in tiles(values.shape):
                whole[window.slices] = to_host(novelty.in_window(reader, window))
        if isinstance(scene.cube, XarrayCube):
            return scene.cube.georeferenced(whole, self.classes_)
        return like(whole, scene.cube)

    def _whole(self, scene: Scene, check_scale: bool, probabilities: bool) -> Array:
        cube, device = self.checked_cube(scene, check_scale), self.resolved_device()
        shape = (*cube.shape[:2], len(self.classes_)) if probabilities else cube.shape[:2]
        stays = is_cupy(scene.cube) and device.is_gpu
        with device.use():
            dtype = np.float32 if probabilities else self.classes_.dtype
            whole = (device.xp if stays else np).empty(shape, dtype)
            for tile in self.map_tiles(cube, tiles(cube.shape, self.tile_size(device)), probabilities):
                part = tile.probabilities if probabilities else tile.classes
                whole[tile.window.slices] = part if stays else to_host(part)
        if isinstance(scene.cube, XarrayCube):
            return scene.cube.georeferenced(whole, self.classes_)
        return whole if stays else like(whole, scene.cube)


def _survey_scene(
    reader: TileReader, survey: Survey, labelled: LabelledScene, progress: Progress
) -> np.ndarray:
    """Show the survey every pixel, and flag the labelled ones that have data."""
    rows, cols = labelled.rows, labelled.cols
    usable, survey.labelled = np.ones(len(rows), bool), BandSample(labelled.ids)
    is_kept = not hasattr(labelled.scene.cube, "strides") and len(rows) * reader.shape[2] <= _KEPT_VALUES
    spectra = np.empty((len(rows) * is_kept, reader.shape[2]), np.float32)
    windows = [
        moved(tile, place.top, place.left) for place in labelled.windows for tile in tiles(place.shape)
    ]
    with progress.stage("PCA", len(windows)) as advance:
        for window in windows:
            for strip, values in reader.strips(window):
                survey.add(values)
                own = np.arange(*np.searchsorted(rows, (strip.top, strip.bottom)))
                own = own[(cols[own] >= strip.left) & (cols[own] < strip.right)]
                places = rows[own] - strip.top, cols[own] - strip.left
                survey.labelled.add(values, own, *places)
                if is_kept and len(own):
                    spectra[own] = to_host(values[reader.device.put(places)])
                if values.dtype.kind == "f" and len(own):
                    has_data = to_host(reader.device.xp.isfinite(values).all(axis=2))
                    usable[own] = has_data[places]
            advance()
    if not usable.any():
        raise ValueError(
            f"0 of the {len(rows):,} labelled pixels have data in all {reader.shape[2]} bands: "
            "check the labels' place, and drop any band that is wholly NaN"
        )
    if is_kept:
        survey.spectra = spectra if usable.all() else spectra[usable]
    return usable
