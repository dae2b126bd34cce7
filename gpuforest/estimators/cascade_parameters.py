"""The cascade's parameters, which a table estimator and a scene classifier share."""

from gpuforest.estimators.checks import check_integer, check_option
from gpuforest.stages.cascade import CascadePlan
from gpuforest.trees.forests import Recipe
from gpuforest.units.forest import ForestUnit


class CascadeParameters:
    cascade: str
    n_forests: int
    n_random_trees: int
    n_completely_random_trees: int
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    max_levels: int
    early_stopping: bool

    def _cascade_plan(self) -> CascadePlan:
        def forest(count: str, random_thresholds: bool) -> ForestUnit:
            recipe = Recipe(
                check_integer(count, getattr(self, count)),
                random_thresholds,
                n_candidates=1 if random_thresholds else None,
                max_depth=None if self.max_depth is None else check_integer("max_depth", self.max_depth),
                min_samples_split=check_integer("min_samples_split", self.min_samples_split, 2),
                min_samples_leaf=check_integer("min_samples_leaf", self.min_samples_leaf),
            )
            return ForestUnit(recipe)

        return CascadePlan(
            units=(forest("n_random_trees", False), forest("n_completely_random_trees", True)),
            n_copies=check_integer("n_forests", self.n_forests),
            enhanced=check_option("cascade", self.cascade, ("enhanced", "classic")) == "enhanced",
            max_levels=check_integer("max_levels", self.max_levels),
            early_stopping=check_option("early_stopping", self.early_stopping, (True, False)),
        )
