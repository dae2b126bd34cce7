"""gpuforest on its own: threads, mapping speed and start-up."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import cpu_count

import gpuforest as gf
from benchmarks.peers.cases import CASES
from benchmarks.peers.timing import cost_of, figure
from gpuforest.report.tables import Table

_CLASSIFIERS = {"ContextForest": 0.1, "ADAEsGcForest": 0.6}  # and the share of labels that each trains on


def _trained(name, scene, **settings):
    train, _ = gf.splits.random_split(scene.labels, train_size=_CLASSIFIERS[name], random_state=0)
    return getattr(gf, name)(device="cpu", random_state=0, **settings).fit(scene.cube, train)


def threads(options):
    scene, case = gf.datasets.load_indian_pines(), CASES["pines"][1]()
    forest = gf.RandomForestClassifier(500, device="cpu", random_state=0).fit(case.X, case.y)
    jobs = {
        "Random forest fit": lambda n: forest.set_params(n_jobs=n).fit(case.X, case.y),
        "Random forest predict_proba": lambda n: forest.set_params(n_jobs=n).predict_proba(case.new),
        **{
            f"{name} fit and map": lambda n, name=name: _trained(name, scene, n_jobs=n).predict(scene.cube)
            for name in _CLASSIFIERS
        },
    }
    rows = []
    for name, job in jobs.items():
        one, many = (cost_of(lambda n=n, job=job: job(n))[1].seconds for n in (1, cpu_count()))
        rows.append([name, figure(one), figure(many), f"{one / many:.2f}×"])
    yield Table("Threads, on Indian Pines", ["Work", "1", str(cpu_count()), "Gain"], rows, "Seconds.")


def mapping(options):
    scene = gf.datasets.load_indian_pines()
    cube, rows = np.tile(scene.cube, (4, 4, 1)), []
    for name, share in _CLASSIFIERS.items():
        model = _trained(name, scene)
        works = (lambda method=method: method(cube) for method in (model.predict, model.predict_proba))
        speeds = [f"{cube[..., 0].size / cost_of(work)[1].seconds:,.0f}" for work in works]
        rows.append([f"{name}, trained on {share:.0%}", *speeds])
    title = f"Mapping Indian Pines repeated to {cube.shape[0]} × {cube.shape[1]} pixels"
    yield Table(title, ["Classifier", "predict", "predict_proba"], rows, "Pixels per second.")


def startup(options):
    fit = "import gpuforest as gf; gf.RandomForestClassifier().fit([[0], [1]], [0, 1]).predict([[0]])"
    commands = {
        "Python alone": ["-c", "pass"],
        "import gpuforest": ["-c", "import gpuforest"],
        "gpuforest --help": ["-m", "gpuforest", "--help"],
        "Importing scikit-learn's forests": ["-c", "import sklearn.ensemble"],
        "A first tiny fit and prediction": ["-c", fit],
    }
    rows = [[name, figure(_seconds(arguments))] for name, arguments in commands.items()]
    with TemporaryDirectory() as folder:
        scene, names = gf.datasets.load_indian_pines(), ("cube.npy", "labels.npy", "model", "map.tif")
        cube, labels, model, class_map = (str(Path(folder, name)) for name in names)
        np.save(cube, scene.cube)
        np.save(labels, gf.splits.random_split(scene.labels, 0.1, random_state=0).train)
        train = ["-m", "gpuforest", "train", cube, labels, "-o", model, "--device", "cpu"]
        predict = ["-m", "gpuforest", "predict", model, cube, "-o", class_map, "--device", "cpu"]
        first, later = (
            [_seconds(each, runs, NUMBA_CACHE_DIR=folder) for each in (train, predict)] for runs in (1, 5)
        )
    rows.append(["gpuforest train on Indian Pines", figure(later[0])])
    rows.append(["gpuforest predict on Indian Pines", figure(later[1])])
    rows.append(["Compiling, on the first train and predict", figure(sum(first) - sum(later))])
    yield Table("Start-up", ["New process", "Seconds"], rows)


def _seconds(arguments, runs=5, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    work = partial(subprocess.run, command, check=True, capture_output=True, env=environment)
    return min(cost_of(work, 1)[1].seconds for _ in range(runs))
