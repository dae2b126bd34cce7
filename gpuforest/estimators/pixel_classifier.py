"""Any classifier of tables as a classifier of scenes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from gpuforest.estimators.base import DeviceEstimator
from gpuforest.estimators.engines import boosts_on_gpu
from gpuforest.estimators.forests import RandomForestClassifier
from gpuforest.estimators.holdouts import estimate_by_refitting, with_fewer_trees
from gpuforest.estimators.samplers import ADASYN, SMOTE
from gpuforest.estimators.scene_classifier import SceneClassifier, Training
from gpuforest.runtime.device import Array, Device, array_module, to_host
from gpuforest.runtime.parameters import check_integer, check_option, seeded_copy
from gpuforest.runtime.progress import Progress
from gpuforest.scene.tiles import TileReader, Window
from gpuforest.stages.reduction import Projection, principal_components
from gpuforest.validation.splits import Fold

_SAMPLERS = {"adasyn": ADASYN, "smote": SMOTE, None: None}


@dataclass(frozen=True)
class PixelModel:
    projection: Projection | None  # None where the classifier takes the bands
    classifier: Any
    labels: Array  # what the classifier calls each class, rising

    @property
    def margin(self) -> int:
        return 0

    def score_tile(
        self, reader: TileReader, tile: Window, n_classes: int, exact: bool
    ) -> tuple[Array, Array]:
        xp = reader.device.xp
        valid, scores = xp.empty(tile.shape, bool), [xp.empty((0, n_classes), np.float32)]
        for strip, values in reader.strips(tile):
            valid[strip.inside(tile).slices] = has_data = xp.isfinite(values).all(axis=2)
            if has_data.any():
                scores.append(self.score_pixels(values[has_data], reader.device, exact))
        return valid, xp.concatenate(scores)

    def score_pixels(self, spectra: Array, device: Device, exact: bool = True) -> Array:
        """float32 class probabilities. A classifier that has none gives all to the class that it predicts."""
        table = _table(spectra, self.projection, self.classifier, device)
        ours = isinstance(self.classifier, DeviceEstimator)
        if ours:
            _run_on(self.classifier, device)
        if hasattr(self.classifier, "predict_proba") and (exact or not ours):
            return device.xp.asarray(self.classifier.predict_proba(table), np.float32)
        predicted = device.xp.asarray(self.classifier.predict(table))
        return (predicted.reshape(-1, 1) == self.labels).astype(np.float32)


class PixelClassifier(SceneClassifier):
    """Any classifier of tables as a scene classifier, which judges each pixel by its own spectrum.

    It trains on files of any size, maps tile by tile and checks a second scene as the other scene
    classifiers do. It can be saved if the classifier is one of gpuforest's, or XGBoost's.

    Parameters
    ----------
    estimator : scikit-learn classifier, optional
        By default gpuforest's `RandomForestClassifier`. A copy is fitted, on the labels' own class ids.
    n_components : int, optional
        Give it this many whitened principal components of the scene, in place of the bands.
    oversampler : {"adasyn", "smote"}, optional
        Grow the classes under a quarter of the largest by half of the gap, as the paper does.
    estimate_accuracy : bool, default False
        Also fit lighter copies on parts of the labels, to measure `field_accuracy_` on new ground and
        `blocked_accuracy_` near the labels. `gpuforest train` always does.
    device : str, default "auto"
        "auto", "cpu", "cuda" or "cuda:N". Other libraries' classifiers get NumPy arrays, but for XGBoost
        with a GPU as its own `device`.
    n_jobs : int, optional
        CPU threads; by default all usable cores.
    memory_limit : int or str, optional
        Memory to stay within on the device, in bytes or as in "3GB". A job that needs more is refused.
    random_state : int, optional
        The seed, for the classifier too unless it has its own.
    verbose : bool, default False
        Show progress bars on a terminal or in a notebook.

    Attributes
    ----------
    estimator_ : classifier
        The fitted copy.
    classes_ : ndarray
        The class ids.
    field_accuracy_, blocked_accuracy_ : BlockedAccuracy or None
        With `estimate_accuracy`, as for `ContextForest`.
    legend_ : Legend
        Those ids, with their names and colours if the scene had any.
    band_importances_ : ndarray of shape (bands,)
        Each band's share in telling the training classes apart.

    Examples
    --------
    >>> import gpuforest as gf
    >>> from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    >>> scene = gf.datasets.load_indian_pines()
    >>> gf.PixelClassifier(LinearDiscriminantAnalysis()).fit(scene).predict(scene).shape
    (145, 145)
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        n_components: int | None = None,
        oversampler: str | None = None,
        estimate_accuracy: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        memory_limit: int | str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.oversampler = oversampler
        self.estimate_accuracy = estimate_accuracy
        self.device = device
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    @property
    def estimator_(self) -> BaseEstimator:
        return self.model_.classifier

    def check_parameters(self) -> None:
        given = self.estimator
        if given is not None and not (isinstance(given, BaseEstimator) and is_classifier(given)):
            raise ValueError(f"estimator must be a scikit-learn classifier of tables, got {given!r}")
        if self.n_components is not None:
            check_integer("n_components", self.n_components)
        check_option("estimate_accuracy", self.estimate_accuracy, (True, False))
        check_option("oversampler", self.oversampler, tuple(_SAMPLERS))

    def _fit(self, training: Training, device: Device) -> PixelModel:
        given = RandomForestClassifier() if self.estimator is None else self.estimator
        classifier, projection = seeded_copy(given, training.seed, device.name), None
        if isinstance(classifier, DeviceEstimator):
            _run_on(classifier, device)
        # XGBoost wants labels from 0 without gaps. Others get the user's ids, which `class_weight` may name.
        boosted = any(hasattr(part, "get_booster") for part in (given, *given.get_params().values()))
        labels = np.arange(training.n_classes) if boosted else training.classes.astype(np.int64)
        with training.progress.stage("PCA"):
            if self.n_components is not None:
                projection = device.put(principal_components(training.survey.moments, self.n_components))
            spectra = training.spectra(slice(None))
            table = _table(spectra, projection, classifier, device)
            del spectra

        def refit(fold: Fold) -> Array:
            known, codes = np.unique(training.codes[fold.train], return_inverse=True)
            own = np.arange(len(known)) if boosted else labels[known]
            train, test = (table[array_module(table).asarray(side)] for side in fold)
            light = with_fewer_trees(classifier)
            self._learn(light, train, own[codes], training.seed, device, Progress(device))
            shares = device.xp.zeros((len(test), training.n_classes), np.float32)
            shares[:, device.put(known)] = PixelModel(None, light, device.put(own)).score_pixels(
                device.put(test), device
            )
            return shares

        self.blocked_accuracy_, self.field_accuracy_ = (
            estimate_by_refitting(training, refit, device) if self.estimate_accuracy else (None, None)
        )
        self._learn(classifier, table, labels[training.codes], training.seed, device, training.progress)
        return PixelModel(projection, classifier, device.put(labels))

    def _learn(
        self, classifier: Any, table: Array, targets: Array, seed: int, device: Device, progress: Progress
    ) -> None:
        if (sampler := _SAMPLERS[self.oversampler]) is not None:
            with progress.stage("oversampling"):
                sampler = _run_on(sampler(mu=0.5, threshold=0.25, random_state=seed), device)
                table, targets = sampler.fit_resample(table, targets)
        with progress.stage("classifier"):
            classifier.fit(table, to_host(targets))


def _table(spectra: Array, projection: Projection | None, classifier: Any, device: Device) -> Array:
    table = spectra.astype(np.float32, copy=False)
    if projection is not None:
        table = projection.project(table, device)
    return table if isinstance(classifier, DeviceEstimator) or boosts_on_gpu(classifier) else to_host(table)


def _run_on(estimator: Any, device: Device) -> Any:
    """One of our table estimators, set to work where the scene classifier does."""
    settings = {"device": device.name, "n_jobs": device.n_threads, "memory_limit": device.memory_limit}
    vars(estimator).update({name: value for name, value in settings.items() if hasattr(estimator, name)})
    return estimator
