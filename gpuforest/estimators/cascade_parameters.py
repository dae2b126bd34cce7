"""The cascade's parameters, which a table estimator and a scene classifier share."""

from gpuforest.estimators.checks import check_integer, check_option, check_stopping
from gpuforest.stages.cascade import CascadePlan
from gpuforest.trees.forests import Recipe
from gpuforest.units.forest import ForestUnit


class CascadeParameters:
    cascade: str
    n_forests: int
    n_random_trees: int
    n_completely_random_trees: int
    max_levels: int
    early_stopping: bool

    def _cascade_plan(self, n_rows: int) -> CascadePlan:
        def forest(count: str, random_thresholds: bool) -> ForestUnit:
            recipe = Recipe(
                check_integer(count, getattr(self, count)),
                random_thresholds,
                n_candidates=1 if random_thresholds else None,
                **check_stopping(self, n_rows),
            )
            return ForestUnit(recipe)

        return CascadePlan(
            units=(forest("n_random_trees", False), forest("n_completely_random_trees", True)),
            n_copies=check_integer("n_forests", self.n_forests),
            enhanced=check_option("cascade", self.cascade, ("enhanced", "classic")) == "enhanced",
            max_levels=check_integer("max_levels", self.max_levels),
            early_stopping=check_option("early_stopping", self.early_stopping, (True, False)),
        )
