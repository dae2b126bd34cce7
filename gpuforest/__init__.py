"""Deep forests for imbalanced hyperspectral images, on an NVIDIA GPU or a CPU.

Names load on first use, so importing the package is instant.
"""

from importlib import import_module

__version__ = "0.1.0"

_MODULES = {
    "datasets": "datasets",
    "metrics": "validation.metrics",
    "plot": "study.plot",
    "splits": "validation.splits",
}
_NAMES = {
    "ADASYN": "estimators.samplers",
    "ADAEsGcForest": "estimators.paper",
    "CascadeForestClassifier": "estimators.cascade",
    "CompletelyRandomForestClassifier": "estimators.forests",
    "ContextForest": "estimators.context",
    "ExtraTreesClassifier": "estimators.forests",
    "MultiGrainedScanner": "estimators.scanner",
    "RandomForestClassifier": "estimators.forests",
    "RotationForestClassifier": "estimators.rotation",
    "PCA": "estimators.pca",
    "SMOTE": "estimators.samplers",
    "Scene": "scene",
    "load": "estimators.persistence",
    "map_to_file": "estimators.mapping",
    "open_scene": "io.scenes",
    "read_map": "io.scenes",
    "read_scene": "io.scenes",
    "write_map": "io.writers",
    "compare": "study.comparison",
    "evaluate": "validation.accuracy",
}
__all__ = [*_MODULES, *_NAMES]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name in _NAMES:
        return getattr(import_module(f"{__name__}.{_NAMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
