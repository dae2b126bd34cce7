"""ContextForest: extra trees on components smoothed within fields."""

from typing import Any

import numpy as np

from gpuforest.device import Array, Device
from gpuforest.estimators.checks import check_integer
from gpuforest.estimators.scene_classifier import SceneClassifier, Survey, Training
from gpuforest.io.tiles import TileReader, Window, pixels_by_tile
from gpuforest.stages.context import ContextModel, choose_context, fit_context_model
from gpuforest.stages.context_features import SCALES, NeighbourDifferences, fit_context_features, reach
from gpuforest.trees.bags import Samples
from gpuforest.validation.splits import block_folds


class _NoiseSurvey(Survey):
    def __init__(self) -> None:
        super().__init__()
        self.differences = NeighbourDifferences()

    def add(self, strip: Array) -> None:
        super().add(strip)
        self.differences.add(strip)


class ContextForest(SceneClassifier):
    """Extra trees on a pixel's components, and on the same smoothed within its field at three scales."""

    def __init__(
        self,
        *,
        n_estimators: int = 200,
        n_components: int = 22,
        device: str = "auto",
        n_jobs: int | None = None,
        memory_limit: int | str | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_components = n_components
        self.device = device
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        for name in ("n_estimators", "n_components"):
            check_integer(name, getattr(self, name))

    def _new_survey(self) -> Survey:
        return _NoiseSurvey()

    def _fit(self, training: Training, device: Device) -> ContextModel:
        reader, survey, rows, cols, codes, n_classes, seed, progress = training
        assert isinstance(survey, _NoiseSurvey)
        n_scales = len(SCALES)
        with progress.stage("context"):
            features = device.put(
                fit_context_features(survey.moments, survey.differences.sample(), self.n_components)
            )
            table = device.xp.empty((len(rows), (1 + n_scales) * features.n_channels), np.int16)
            for box, own in pixels_by_tile(rows, cols):
                seen = box.grown(reach(n_scales), reader.shape)
                places = device.put((rows[own] - seen.top, cols[own] - seen.left))
                projected = reader.projected(seen, features.projection)
                table[device.put(own)] = features.at(projected, *places, n_scales, device)
        samples = Samples.real(device.put(codes), n_classes)
        self.blocked_accuracy_ = None
        with progress.stage("validation"):
            folds = block_folds(rows, cols, codes, 4, buffer=2, random_state=seed)
            if folds and len(rows) > 500:
                n_scales, self.blocked_accuracy_ = choose_context(
                    features, table, samples, folds, seed, device
                )
        with progress.stage("forest"):
            return fit_context_model(features, n_scales, table, samples, self.n_estimators, seed, device)

    def _score_tile(
        self, model: ContextModel, reader: TileReader, tile: Window, exact: bool
    ) -> tuple[Array, Array]:
        device = reader.device
        seen = tile.grown(reach(model.n_scales), reader.shape)
        inner = tile.inside(seen)
        projected = reader.projected(seen, model.features.projection)
        valid = ~device.xp.isnan(projected[inner.slices][..., 0])
        rows, cols = device.xp.nonzero(valid)
        table = model.features.at(projected, rows + inner.top, cols + inner.left, model.n_scales, device)
        return valid, model.probabilities(table, device)
