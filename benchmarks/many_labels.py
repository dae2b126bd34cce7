"""How the paper's method grows with its labels, on fully labelled synthetic scenes.

    python -m benchmarks.many_labels [SIDE,CLASSES ...] [--even] [--jobs N]

Each scene is SIDE pixels square, with 64 bands. Its fields are 4 pixels square, and class k has 1/k as many
as the largest or, with --even, as many. Every forest has two trees, and the cascade two levels. A small scene
lacks rare classes.
"""

import argparse
from time import perf_counter, process_time

import numpy as np

import gpuforest as gf
from gpuforest.stages.oversampling import growth_quotas

_FIELD, _BANDS = 4, 64


def scene(side, n_classes, even=False):
    random, shares = np.random.default_rng(0), 1 / np.arange(1, n_classes + 1) ** (not even)
    fields = random.choice(n_classes, (side // _FIELD,) * 2, p=shares / shares.sum())
    labels = fields.repeat(_FIELD, axis=0).repeat(_FIELD, axis=1) + 1
    spectra = random.standard_normal((n_classes + 1, _BANDS), np.float32) / 2
    return spectra[labels] + random.standard_normal((*labels.shape, _BANDS), np.float32), labels


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="*", default=["264,16", "528,16"])
    parser.add_argument("--even", action="store_true")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    trees = dict.fromkeys(("n_scanning_trees", "n_random_trees", "n_completely_random_trees"), 2)
    model = gf.ADAEsGcForest(
        **trees, max_levels=2, early_stopping=False, device="cpu", n_jobs=options.jobs, random_state=0
    )
    model.fit(*scene(32, 4))
    print("| Labels | Classes | Synthetic samples | Oversampling | Scanning | Seconds in all | CPU seconds |")
    print("| ---: " * 7 + "|")
    for given in options.scenes:
        cube, labels = scene(*map(int, given.split(",")), options.even)
        start, cpu_start = perf_counter(), process_time()
        stages = model.fit(cube, labels).timings_
        seconds = (
            stages["oversampling"],
            stages["scanning"],
            perf_counter() - start,
            process_time() - cpu_start,
        )
        counts = labels.size, len(model.classes_), growth_quotas(model.class_counts_).sum()
        cells = [*(f"{count:,}" for count in counts), *(f"{each:.1f}" for each in seconds)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
