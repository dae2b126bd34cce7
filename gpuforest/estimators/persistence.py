"""Fitted estimators in model files."""

import warnings
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from sklearn.utils.validation import check_is_fitted

from gpuforest.io.container import can_store, read_container, write_container
from gpuforest.io.paths import PathLike
from gpuforest.trees.nodes import Forest
from gpuforest.trees.soundness import check_forest
from gpuforest.units.classifier import foreign_classifiers

# What a model file may hold. The names on the left, and the types' field names, are part of the format:
# a class may move or be renamed, but its name here stays, and a new field needs a default.
ESTIMATORS = {
    "ADAEsGcForest": "gpuforest.estimators.paper:ADAEsGcForest",
    "CascadeForestClassifier": "gpuforest.estimators.cascade:CascadeForestClassifier",
    "CompletelyRandomForestClassifier": "gpuforest.estimators.forests:CompletelyRandomForestClassifier",
    "ContextForest": "gpuforest.estimators.context:ContextForest",
    "ExtraTreesClassifier": "gpuforest.estimators.forests:ExtraTreesClassifier",
    "MultiGrainedScanner": "gpuforest.estimators.scanner:MultiGrainedScanner",
    "RandomForestClassifier": "gpuforest.estimators.forests:RandomForestClassifier",
    "RotationForestClassifier": "gpuforest.estimators.rotation:RotationForestClassifier",
}
TYPES = {
    "bags": "gpuforest.trees.bags:Bags",
    "binned cascade": "gpuforest.estimators.cascade:BinnedCascade",
    "binned forest": "gpuforest.estimators.forests:BinnedForest",
    "bins": "gpuforest.trees.bins:Bins",
    "blend": "gpuforest.stages.context:Blend",
    "blocked accuracy": "gpuforest.stages.context_validation:BlockedAccuracy",
    "cascade": "gpuforest.stages.cascade:Cascade",
    "cascade level": "gpuforest.stages.cascade:Level",
    "context features": "gpuforest.stages.context_features:ContextFeatures",
    "context model": "gpuforest.stages.context:ContextModel",
    "context trees": "gpuforest.stages.context:ContextTrees",
    "estimator": "gpuforest.estimators.persistence:SavedEstimator",
    "forest": "gpuforest.trees.nodes:Forest",
    "forest unit": "gpuforest.units.forest:ForestModel",
    "grown forest": "gpuforest.trees.forests:Grown",
    "kernel ridge": "gpuforest.stages.kernel_ridge:KernelRidge",
    "legend": "gpuforest.scene:Legend",
    "mean of folds": "gpuforest.units.classifier:MeanModel",
    "paper model": "gpuforest.stages.paper:PaperModel",
    "projection": "gpuforest.stages.reduction:Projection",
    "rotated tree": "gpuforest.stages.rotation:RotatedTree",
    "rotation forest": "gpuforest.stages.rotation:RotationForest",
    "row scanner": "gpuforest.stages.row_scanning:RowScanner",
    "scanner": "gpuforest.stages.scanning:Scanner",
    "similarity": "gpuforest.stages.kernel_ridge:Similarity",
    "xgboost unit": "gpuforest.units.xgboost:XGBoostModel",
}

# These belong to the machine and the run, not to the model.
NOT_STORED = {"device", "memory_limit", "n_jobs", "verbose", "timings_"}


@dataclass(frozen=True)
class SavedEstimator:
    name: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]


def save(estimator: Any, path: PathLike) -> None:
    check_is_fitted(estimator)
    kind = type(estimator)
    names = [name for name, place in ESTIMATORS.items() if place == f"{kind.__module__}:{kind.__qualname__}"]
    if not names:
        raise ValueError(f"a model file cannot hold a {kind.__qualname__}, only {', '.join(ESTIMATORS)}")
    _refuse_foreign_units(estimator.model_)
    parameters = {}
    for name, value in estimator.get_params(deep=False).items():
        if not can_store(value, TYPES):
            consequence = "the saved model predicts the same, but would refit without it"
            warnings.warn(f"{name}={value!r} is not stored: {consequence}", stacklevel=3)
        elif name not in NOT_STORED:
            parameters[name] = value
    attributes = {
        name: value
        for name, value in vars(estimator).items()
        if name.endswith("_") and name not in NOT_STORED
    }
    write_container(path, SavedEstimator(names[0], parameters, attributes), TYPES)


def _refuse_foreign_units(model: Any) -> None:
    levels = model.cascade.levels if hasattr(model, "cascade") else ()
    models = [copy for level in levels for kind in level.models for copy in kind]
    if names := sorted({type(classifier).__name__ for classifier in foreign_classifiers(models)}):
        raise ValueError(
            f"the unit {' and the unit '.join(names)} cannot be saved without pickle: a model file holds "
            "gpuforest's own forests and XGBoost units. Use pickle for a file that only you will open"
        )


def load(path: PathLike, *, device: str = "auto") -> Any:
    """The fitted estimator in a file from `save`, set to predict on `device`, whichever one trained it."""
    saved = read_container(path, TYPES, _check_record)
    if not isinstance(saved, SavedEstimator):
        raise ValueError(f"{path} holds no gpuforest model")
    kind = resolve_name(ESTIMATORS[saved.name]) if saved.name in ESTIMATORS else None
    if kind is None or not saved.parameters.keys() <= kind().get_params().keys():
        raise ValueError(f"{path} holds a {saved.name} from a newer release; upgrade gpuforest to open it")
    estimator = kind(**saved.parameters, device=device)
    vars(estimator).update(saved.attributes)
    return estimator


def _check_record(record: Any) -> None:
    if isinstance(record, Forest):
        check_forest(record)
