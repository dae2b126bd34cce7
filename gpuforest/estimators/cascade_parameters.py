"""The cascade's parameters, which a table estimator and a scene classifier share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpuforest.device import Device
from gpuforest.estimators.checks import check_integer, check_option, check_stopping
from gpuforest.estimators.engines import uses_cuml
from gpuforest.stages.cascade import CascadePlan
from gpuforest.trees.forests import Recipe
from gpuforest.units.base import Unit
from gpuforest.units.classifier import ClassifierUnit
from gpuforest.units.cuml import CumlUnit
from gpuforest.units.forest import ForestUnit
from gpuforest.units.xgboost import XGBoostUnit, import_xgboost, is_xgboost

_NAMED_UNITS = ("random", "extra", "completely_random", "xgboost")


class CascadeParameters:
    cascade: str
    units: Sequence[Any]
    n_forests: int
    n_random_trees: int
    n_completely_random_trees: int
    n_folds: int
    max_levels: int
    early_stopping: bool

    def _cascade_plan(self, n_rows: int) -> CascadePlan:
        if not isinstance(self.units, list | tuple) or not self.units:
            raise ValueError(f"units must be a list of at least one name or classifier, got {self.units!r}")
        stopping, n_folds = check_stopping(self, n_rows), check_integer("n_folds", self.n_folds, 2)
        random = Recipe(check_integer("n_random_trees", self.n_random_trees), **stopping)
        n_trees = check_integer("n_completely_random_trees", self.n_completely_random_trees)
        forests: dict[str, Unit] = {
            "random": CumlUnit(random, n_folds) if uses_cuml(self) else ForestUnit(random),
            "extra": ForestUnit(replace(random, random_thresholds=True)),
            "completely_random": ForestUnit(
                Recipe(n_trees, random_thresholds=True, n_candidates=1, **stopping)
            ),
        }
        return CascadePlan(
            units=tuple(_unit(wanted, forests, n_folds) for wanted in self.units),
            n_copies=check_integer("n_forests", self.n_forests),
            enhanced=check_option("cascade", self.cascade, ("enhanced", "classic")) == "enhanced",
            max_levels=check_integer("max_levels", self.max_levels),
            early_stopping=check_option("early_stopping", self.early_stopping, (True, False)),
        )

    def _cascade_bytes_per_row(self, n_features: int, n_classes: int) -> int:
        """A training row's bins, twice, its class vectors and its place in a bag."""
        plan = self._cascade_plan(n_rows=1)
        return 2 * n_features + 4 * n_classes * len(plan.units) * plan.n_copies + 32

    def _placed(self, model: Any, device: Device) -> Any:
        return replace(device.put(replace(model, cascade=None)), cascade=model.cascade.placed(device))


def _unit(wanted: Any, forests: dict[str, Unit], n_folds: int) -> Unit:
    if isinstance(wanted, str):
        if check_option("a named unit", wanted, _NAMED_UNITS) in forests:
            return forests[wanted]
        wanted = import_xgboost().XGBClassifier()
    if isinstance(wanted, type) or not all(hasattr(wanted, name) for name in ("fit", "predict_proba")):
        raise ValueError(f"a unit must be a name, or an instance with fit and predict_proba, got {wanted!r}")
    return (XGBoostUnit if is_xgboost(wanted) else ClassifierUnit)(wanted, n_folds)
