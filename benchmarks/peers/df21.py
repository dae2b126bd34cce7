"""Run by DF21's own Python: `-m benchmarks.peers.df21 CASE.npz TREES LEVELS` prints JSON."""

import json
import sys

import numpy as np
from deepforest import CascadeForestClassifier

from benchmarks.peers.timing import cost_of

if __name__ == "__main__":
    case, n_trees, n_levels = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    X, y, new, truth = (case[name] for name in ("X", "y", "new", "truth"))
    cascade = CascadeForestClassifier(
        n_trees=n_trees, max_layers=n_levels, n_jobs=-1, random_state=0, verbose=0
    )
    _, fit = cost_of(lambda: cascade.fit(X, y), most_runs=1)
    _, scores = cost_of(lambda: cascade.predict_proba(new))
    classes, predict = cost_of(lambda: cascade.predict(new))
    print(json.dumps([[fit, predict, scores], (classes == truth)[truth >= 0].mean(), cascade.n_layers_]))
