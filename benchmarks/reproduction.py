"""The Indian Pines study behind docs/reproduction.md, printed as Markdown tables.

    python -m benchmarks.reproduction --seeds 3 > tables.md

Runs go seed by seed and are saved as they end, so the command can be stopped, repeated, or given more seeds.
The spatially disjoint table needs indian_pines/splits.npz in the folder that GPUFOREST_DATA names.
"""

import argparse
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


def reproduction_plan(n_seeds, device, n_trees, dase):
    plan = plans.Plan(plans.seed_list(n_seeds), [device], n_trees)
    shares = plan.protocols("random", sorted(plans.PAPER_TRAIN_SIZES, reverse=True))
    plan.add(plans.PAPER_METHODS, plans.PAPER_OVERSAMPLERS, shares, 60)
    plan.add("rf", "none", shares[:1], 60)  # checks the protocol against the paper's 80%
    plan.add_component_sweep(shares[0])
    plan.add_ablation(shares[:1], 60)
    if dase is not None:
        disjoint = plan.protocols({"DASE disjoint": dase}, plans.PAPER_TRAIN_SIZES)
        plan.add([*plans.PAPER_METHODS, "svm"], "adasyn", disjoint, 60)
    return plan


def dase_split():
    path = Path(os.environ.get("GPUFOREST_DATA", ""), "indian_pines", "splits.npz")
    if not path.is_file():
        print(f"{path} is absent, so the spatially disjoint table is left out", file=sys.stderr)
        return None
    with np.load(path) as maps:
        return maps["dase_train"], maps["dase_test"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", default="build/reproduction", help="the study's folder")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--trees", type=int, default=PAPER_TREES, help="fewer, for a rehearsal")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    options = parser.parse_args()
    plan = reproduction_plan(options.seeds, options.device, options.trees, dase_split())
    study = run_study(
        load_indian_pines(), plan, options.out, name="Indian Pines", scheduler=options.scheduler
    )
    print("\n".join(table.markdown() for table in all_tables(study)))
    if study.errors:
        sys.exit(describe_failures(study))


if __name__ == "__main__":
    main()
