"""Fitted estimators in model files."""

import warnings
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any, TypeGuard

import numpy as np

from gpuforest.estimators.engines import import_xgboost
from gpuforest.io.container import can_store, read_container, write_container
from gpuforest.io.paths import PathLike
from gpuforest.trees.integrity import check_forest
from gpuforest.trees.nodes import Forest

# What a model file may hold. The names on the left, and the types' field names, are part of the format:
# a class may move or be renamed, but its name here stays, and a new field needs a default.
ESTIMATORS = {
    "ADAEsGcForest": "gpuforest.paper.estimator:ADAEsGcForest",
    "CascadeForestClassifier": "gpuforest.cascade.estimator:CascadeForestClassifier",
    "CompletelyRandomForestClassifier": "gpuforest.estimators.forests:CompletelyRandomForestClassifier",
    "ContextForest": "gpuforest.context.estimator:ContextForest",
    "ExtraTreesClassifier": "gpuforest.estimators.forests:ExtraTreesClassifier",
    "MultiGrainedScanner": "gpuforest.estimators.scanner:MultiGrainedScanner",
    "PixelClassifier": "gpuforest.estimators.pixel_classifier:PixelClassifier",
    "RandomForestClassifier": "gpuforest.estimators.forests:RandomForestClassifier",
    "RotationForestClassifier": "gpuforest.estimators.rotation:RotationForestClassifier",
}
TYPES = {
    "bags": "gpuforest.trees.bags:Bags",
    "binned cascade": "gpuforest.cascade.estimator:BinnedCascade",
    "binned forest": "gpuforest.estimators.forests:BinnedForest",
    "bins": "gpuforest.trees.bins:Bins",
    "blend": "gpuforest.context.blend:Blend",
    "blocked accuracy": "gpuforest.validation.estimate:BlockedAccuracy",
    "cascade": "gpuforest.cascade.levels:Cascade",
    "cascade level": "gpuforest.cascade.levels:Level",
    "context features": "gpuforest.context.features:ContextFeatures",
    "context model": "gpuforest.context.model:ContextModel",
    "context trees": "gpuforest.context.learners:ContextTrees",
    "discriminant": "gpuforest.context.learners:Discriminant",
    "estimator": "gpuforest.estimators.persistence:SavedEstimator",
    "forest": "gpuforest.trees.nodes:Forest",
    "forest unit": "gpuforest.cascade.units.forest:ForestModel",
    "grown forest": "gpuforest.trees.forests:Grown",
    "kernel ridge": "gpuforest.context.kernel_ridge:KernelRidge",
    "known spectra": "gpuforest.stages.scene_check:KnownSpectra",
    "legend": "gpuforest.scene.values:Legend",
    "mean of folds": "gpuforest.cascade.units.classifier:MeanModel",
    "novelty": "gpuforest.stages.novelty:Novelty",
    "paper model": "gpuforest.paper.pipeline:PaperModel",
    "pixel model": "gpuforest.estimators.pixel_classifier:PixelModel",
    "places": "gpuforest.context.learners:Places",
    "projection": "gpuforest.stages.reduction:Projection",
    "rotated tree": "gpuforest.stages.rotation:RotatedTree",
    "rotation forest": "gpuforest.stages.rotation:RotationForest",
    "row scanner": "gpuforest.stages.row_scanning:RowScanner",
    "scanner": "gpuforest.stages.scanning:Scanner",
    "similarity": "gpuforest.context.kernel_ridge:Similarity",
    "xgboost unit": "gpuforest.cascade.units.xgboost:XGBoostModel",
}

_XGBOOST = "xgboost.sklearn:XGBClassifier"  # kept in its own format, which holds no code

# These belong to the machine and the run, not to the model.
NOT_STORED = {"device", "memory_limit", "n_jobs", "verbose", "timings_"}


@dataclass(frozen=True)
class SavedEstimator:
    name: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]


def save(estimator: Any, path: PathLike) -> None:
    write_container(path, _stored(estimator), TYPES)


def load(path: PathLike, *, device: str = "auto") -> Any:
    """Open a model file from an estimator's `save` or from `gpuforest train`. No code in it is run.

    Parameters
    ----------
    path : path
        The model file, from this release or an earlier one.
    device : str, default "auto"
        Where the model is to predict, whichever device trained it: "auto", "cpu", "cuda" or "cuda:N".

    Returns
    -------
    estimator
        The fitted estimator.

    Examples
    --------
    >>> import gpuforest as gf
    >>> gf.RandomForestClassifier(5, bootstrap=False).fit([[0], [1]], ["dry", "wet"]).save("model.gpuforest")
    >>> gf.load("model.gpuforest").predict([[1]]).tolist()
    ['wet']
    """
    return _restored(_read(path), path, device)


def load_to_map(path: PathLike, device: str) -> Any:
    """As `load`, but of a `ContextForest` only the half that maps, which starts far sooner."""
    from gpuforest.estimators.scene_mapper import SceneMapper

    saved, mapper = _read(path), SceneMapper()
    if saved.name != "ContextForest":
        return _restored(saved, path, device)
    vars(mapper).update(saved.attributes, device=device, n_jobs=None, memory_limit=None, verbose=False)
    return mapper


def _read(path: PathLike) -> SavedEstimator:
    saved = read_container(path, TYPES, _check_record)
    if not isinstance(saved, SavedEstimator):
        raise ValueError(f"{path} holds no gpuforest model")
    return saved


def _place(value: object) -> str:
    return f"{type(value).__module__}:{type(value).__qualname__}"


def _stored(estimator: Any) -> SavedEstimator:
    names = [name for name, place in ESTIMATORS.items() if place == _place(estimator)]
    if not names and _place(estimator) != _XGBOOST:
        kind = f"{type(estimator).__qualname__} from {type(estimator).__module__}"
        raise ValueError(f"a model file cannot hold a {kind}, only {', '.join(ESTIMATORS)}")
    attributes = {
        name: value
        for name, value in vars(estimator).items()
        if names and name.endswith("_") and name not in NOT_STORED
    }
    if _wraps_a_classifier(model := attributes.get("model_")):
        attributes["model_"] = replace(model, classifier=_stored(model.classifier))
    if not names and estimator.__sklearn_is_fitted__():
        attributes["booster"] = np.frombuffer(estimator.get_booster().save_raw("ubj"), np.uint8)
    parameters = {}
    for name, value in estimator.get_params(deep=False).items():
        if name == "estimator" and value is not None:
            parameters[name] = _stored(value)
        elif not can_store(value, TYPES):
            consequence = "the saved model predicts the same, but would refit without it"
            warnings.warn(f"{name}={value!r} is not stored: {consequence}", stacklevel=4)
        elif name not in NOT_STORED:
            parameters[name] = value
    return SavedEstimator(names[0] if names else "XGBClassifier", parameters, attributes)


def _restored(saved: SavedEstimator, path: PathLike, device: str) -> Any:
    if saved.name == "XGBClassifier":
        boosted = import_xgboost().XGBClassifier(**saved.parameters)
        if "booster" in saved.attributes:
            boosted.load_model(bytearray(saved.attributes["booster"].data))
        return boosted
    kind = resolve_name(ESTIMATORS[saved.name]) if saved.name in ESTIMATORS else None
    if kind is None or not saved.parameters.keys() <= kind().get_params().keys():
        raise ValueError(f"{path} holds a {saved.name} from a newer release; upgrade gpuforest to open it")
    estimator = kind(**saved.parameters, device=device)
    vars(estimator).update(saved.attributes)
    if isinstance(inner := saved.parameters.get("estimator"), SavedEstimator):
        estimator.estimator = _restored(inner, path, "auto")
    if _wraps_a_classifier(model := saved.attributes.get("model_")):
        estimator.model_ = replace(model, classifier=_restored(model.classifier, path, device))
    return estimator


def _wraps_a_classifier(model: object) -> TypeGuard[Any]:
    return hasattr(model, "classifier")


def _check_record(record: Any) -> None:
    if isinstance(record, Forest):
        check_forest(record)
