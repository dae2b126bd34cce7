"""How many pixels a second the scene classifiers map on a CPU, from Indian Pines repeated.

    python -m benchmarks.mapping [context] [paper] [--against CHECKOUT]

With --against, a checkout of another version takes turns with this one, each in a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

import gpuforest as gf

_WORK = {"context": ("ContextForest", 0.1, (1024, 2048)), "paper": ("ADAEsGcForest", 0.6, (290, 290))}


def rates(name):
    """Pixels a second, for each method and number of threads."""
    kind, share, (rows, cols) = _WORK[name]
    pines = gf.datasets.load_indian_pines()
    train = gf.splits.random_split(pines.labels, share, random_state=0).train
    model = getattr(gf, kind)(device="cpu", random_state=0).fit(pines.cube, train)
    cube = np.pad(pines.cube, ((0, rows - 145), (0, cols - 145), (0, 0)), "wrap")
    model.predict(cube[: rows // 4])  # large enough to load every kernel
    found = {}
    runs = [("predict", None), ("predict_proba", None)] + [("predict", 1)] * (name == "context")
    for method, n_jobs in runs:
        start = perf_counter()
        getattr(model.set_params(n_jobs=n_jobs), method)(cube)
        found[f"{kind}.{method}, {n_jobs or 'all'} threads"] = rows * cols / (perf_counter() - start)
    return found


def in_checkout(folder, name):
    command = [sys.executable, "-P", __file__, name, "--json"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(folder)}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", nargs="*", default=list(_WORK))
    parser.add_argument("--against", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--json", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.json:
        print(json.dumps(rates(*options.work)))
        return
    folders = [Path(__file__).parents[1], *filter(None, [options.against])]
    for name in options.work:
        runs = [[in_checkout(folder, name) for folder in folders] for _ in range(options.repeats)]
        for row in runs[0][0]:
            ours, *other = np.max([[found[row] for found in run] for run in runs], axis=0)
            print(f"{row}: {ours:,.0f}", *(f"against {rate:,.0f}: {ours / rate:.2f} times" for rate in other))


if __name__ == "__main__":
    main()
