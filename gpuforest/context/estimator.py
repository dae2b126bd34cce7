"""ContextForest, the most accurate scene classifier here."""

from numbers import Real
from typing import Any

import numpy as np

from gpuforest.context.blend_fitting import choose_blend, partial_fields
from gpuforest.context.channels import fit_channels
from gpuforest.context.model import ContextModel
from gpuforest.context.noise import NeighbourDifferences, Spikes
from gpuforest.context.training_table import describe_labels
from gpuforest.context.trials import choose_design
from gpuforest.context.validation import validate
from gpuforest.estimators.holdouts import Holdouts
from gpuforest.estimators.scene_classifier import SceneClassifier, Survey, Training
from gpuforest.runtime.budget import require_memory
from gpuforest.runtime.device import Array, Device, to_host
from gpuforest.runtime.parameters import check_integer
from gpuforest.trees.nodes import MAX_TREES
from gpuforest.validation.holdout import thinned

_MOST_FOLDS = 100


class _NoiseSurvey(Survey):
    def __init__(self, sample: np.ndarray, device: Device) -> None:
        super().__init__(device)
        self.differences, self._spikes = NeighbourDifferences(), Spikes(sample, device)

    def add(self, strip: Array) -> None:
        strip = self._spikes.blanked(strip)
        super().add(strip)
        self.differences.add(strip)


class ContextForest(SceneClassifier):
    """The default scene classifier, made to be right both beside the labels and on ground that has none.

    Four learners read the shape of each spectrum, at the pixel and averaged within its field. Beside the
    labels, trees on the wide averages decide. Away from them, learners that carry over to other ground take
    over. Validation inside the training labels sets their weights, calibrates the probabilities and
    estimates the accuracy.

    Parameters
    ----------
    n_estimators : int, default 200
        Trees on the averages. A quarter as many more read groups of bands.
    n_components : int, default 22
        Minimum noise fraction components; fewer if the cube has fewer.
    context : float or "auto", default "auto"
        The weight, from 0 to 1, of the trees on the averages. With "auto" validation chooses it, and it
        falls away from the labels.
    n_folds : int or None, default 5
        Folds of blocks, and of whole fields or scenes, to validate on. None skips validation.
    max_samples : int or None, default 200,000
        The most labelled pixels to learn from. They are drawn at random, but rare classes are spared.
    device : str, default "auto"
        "auto", "cpu", "cuda" or "cuda:N".
    n_jobs : int, optional
        CPU threads; by default all usable cores.
    memory_limit : int or str, optional
        Memory to stay within, such as "3GB".
    random_state : int, optional
        The seed.
    verbose : bool, default False
        Show progress bars on a terminal or in a notebook.

    Attributes
    ----------
    classes_ : ndarray
        The class ids.
    legend_ : Legend
        Those ids, with their names and colours if the scene had any.
    field_accuracy_ : BlockedAccuracy or None
        The accuracy to expect on new ground, from whole fields or scenes held out in turn: its
        `overall_accuracy`, an `interval` for that, the `pixel_forest_accuracy` of a plain random forest, and
        scores for each class. None without validation, or if too few classes have a second field.
    blocked_accuracy_ : BlockedAccuracy or None
        The same near the labels, from held-out blocks.
    context_ : float
        The weight of the trees on the averages, beside the labels.
    uses_brightness_ : bool
        Whether the labels showed that brightness is needed. If not, a change of gain leaves the map as it is.
    layers_ : ndarray
        The positions of the bands that were taken for stacked layers, such as a height model.
    device_ : str
        The device that trained.
    timings_ : dict
        Seconds for each stage of the fit.

    Examples
    --------
    >>> import gpuforest as gf
    >>> scene = gf.datasets.load_indian_pines()
    >>> train, test = gf.splits.count_split(scene.labels, 15, random_state=0)
    >>> model = gf.ContextForest(random_state=0).fit(scene, train)
    >>> gf.evaluate(test, model.predict(scene)).overall_accuracy > 0.9
    True
    >>> model.field_accuracy_.overall_accuracy < 0.7  # fields with no label are much harder
    True
    """

    def __init__(
        self,
        *,
        n_estimators: int = 200,
        n_components: int = 22,
        context: float | str = "auto",
        n_folds: int | None = 5,
        max_samples: int | None = 200_000,
        device: str = "auto",
        n_jobs: int | None = None,
        memory_limit: int | str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_components = n_components
        self.context = context
        self.n_folds = n_folds
        self.max_samples = max_samples
        self.device = device
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    def check_parameters(self) -> None:
        check_integer("n_estimators", self.n_estimators, most=MAX_TREES)
        check_integer("n_components", self.n_components)
        if self.n_folds is not None:
            check_integer("n_folds", self.n_folds, 2, _MOST_FOLDS)
        if self.max_samples is not None:
            check_integer("max_samples", self.max_samples)
        self._given_context()

    def _given_context(self) -> float | None:
        if isinstance(self.context, str) and self.context == "auto":
            return None
        if not isinstance(self.context, Real) or not 0 <= float(self.context) <= 1:
            raise ValueError(f"context must be 'auto' or a number from 0 to 1, got {self.context!r}")
        return float(self.context)

    def _new_survey(self, sample: np.ndarray, device: Device) -> Survey:
        return _NoiseSurvey(sample, device)

    def _fit(self, training: Training, device: Device) -> ContextModel:
        survey, seed, progress, n_classes = (
            training.survey,
            training.seed,
            training.progress,
            training.n_classes,
        )
        assert isinstance(survey, _NoiseSurvey)
        kept = thinned(training.codes, self.max_samples or len(training.codes), seed)
        codes, context = training.codes[kept], self._given_context()
        with progress.stage("context"):
            differences = survey.differences.sample()
            channels = fit_channels(
                survey.moments, differences, training.sample, training.wavelengths, self.n_components
            )
            channels = channels._replace(features=device.put(channels.features))
            require_memory(
                5 * len(codes) * channels.features.width, f"a fit on {len(codes):,} labelled pixels", device
            )
            table, around = describe_labels(training, kept, channels.features)
            design = choose_design(channels, table, codes, seed, device)
            partial = partial_fields(
                to_host(design.places(table, codes, seed, device).distances(around, device))
            )
        blend, self.blocked_accuracy_, self.field_accuracy_ = (
            choose_blend(None, None, partial, context),
            None,
            None,
        )
        if self.n_folds is not None:
            with progress.stage("validation", 2 * self.n_folds) as advance:
                holdouts = Holdouts(training, kept, self.n_folds)
                blend, estimates = validate(
                    design, table, holdouts, n_classes, context, partial, seed, device, advance
                )
                self.blocked_accuracy_, self.field_accuracy_ = estimates
        with progress.stage("forest"):
            model = design.fit(table, codes, n_classes, self.n_estimators, blend, seed, device)
        self.context_, self.layers_ = blend.context, np.flatnonzero(~channels.spectral)
        self.uses_brightness_ = design.brightness or not channels.is_light
        return model

    def _reading(self) -> tuple[np.ndarray, bool]:
        return ~np.isin(np.arange(self.n_bands_), self.layers_), not self.uses_brightness_
