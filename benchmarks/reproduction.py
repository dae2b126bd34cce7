"""The Indian Pines study behind docs/reproduction.md, printed as Markdown tables.

    python -m benchmarks.reproduction --seeds 3 --minutes 30 > tables.md

The first seed of every part runs first, and then each part's other seeds, in the order of --parts. Runs are
saved as they end, so the command can be stopped and repeated; --minutes 0 prints what is there.
The part "disjoint" needs indian_pines/splits.npz in the folder that GPUFOREST_DATA names.
"""

import argparse
import math
import os
import sys
from pathlib import Path

import numpy as np

from gpuforest.datasets import load_indian_pines
from gpuforest.study import plan as plans
from gpuforest.study.comparison import describe_failures
from gpuforest.study.methods import PAPER_TREES
from gpuforest.study.runner import run_study
from gpuforest.study.writing import all_tables

BEYOND_THE_PAPER = ["context", "svm"]


def headline(plan):
    share = plan.protocols("random", 0.6)
    plan.add(plans.PAPER_METHODS, plans.PAPER_OVERSAMPLERS, share, 60)
    plan.add("rf", "none", share, 60)  # checks the protocol against the paper's 80%
    plan.add(BEYOND_THE_PAPER, "adasyn", share, 60)


def disjoint(plan):
    path = Path(os.environ.get("GPUFOREST_DATA", ""), "indian_pines", "splits.npz")
    if not path.is_file():
        print(f"{path} is absent, so the spatially disjoint table is left out", file=sys.stderr)
        return
    with np.load(path) as maps:
        given = {"DASE disjoint": (maps["dase_train"], maps["dase_test"])}
    plan.add([*plans.PAPER_METHODS, *BEYOND_THE_PAPER], "adasyn", plan.protocols(given, 0.6), 60)


def ablation(plan):
    plan.add_ablation(plan.protocols("random", 0.6), 60)


def shares(plan):
    plan.add(plans.PAPER_METHODS, plans.PAPER_OVERSAMPLERS, plan.protocols("random", [0.5, 0.4]), 60)


def sweep(plan):
    plan.add_component_sweep(*plan.protocols("random", 0.6))


PARTS = {part.__name__: part for part in (headline, disjoint, ablation, shares, sweep)}


class Reproduction(plans.Plan):
    """A plan whose runs go in order of importance."""

    def __init__(self, parts, n_seeds, device, n_trees):
        super().__init__(plans.seed_list(n_seeds), [device], n_trees)
        self.rank = {}
        for place, name in enumerate(parts):
            PARTS[name](self)
            self.rank = dict.fromkeys(super().runs, place) | self.rank

    @property
    def runs(self):
        return sorted(super().runs, key=lambda run: (run.seed > 0, self.rank[run]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", default="build/reproduction", help="the study's folder")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no run after this long")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--trees", type=int, default=PAPER_TREES, help="fewer, for a rehearsal")
    options = parser.parse_args()
    plan = Reproduction(options.parts, options.seeds, options.device, options.trees)
    study = run_study(
        load_indian_pines(), plan, options.out, name="Indian Pines", seconds=60 * options.minutes
    )
    print("\n".join(table.markdown() for table in all_tables(study)))
    print(f"{len(study.outcomes)} of {len(study.runs)} runs have finished", file=sys.stderr)
    if study.errors:
        sys.exit(describe_failures(study))


if __name__ == "__main__":
    main()
