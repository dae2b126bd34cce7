"""What a study has found so far, and its tidy tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpuforest.scene import Scene
from gpuforest.study.methods import Setup
from gpuforest.study.plan import Plan, Protocol, Run
from gpuforest.study.steps import Machine
from gpuforest.study.store import Outcome
from gpuforest.validation.accuracy import Evaluation, evaluate
from gpuforest.validation.splits import Split

METRICS = ("overall_accuracy", "average_accuracy", "kappa", "precision", "recall", "f1", "f_score")
NEAR = 4  # the reach of the paper's smallest window
_COLUMNS = (
    *("method", "oversampler", "split", "train_size", "n_per_class", "block_size", "buffer", "n_components"),
    *(
        "seed",
        "device",
        "engine",
        *METRICS,
        "tte_seconds",
        "features_seconds",
        "oversampling_seconds",
        "fit_seconds",
    ),
    *("predict_seconds", "n_levels", "device_used", "n_jobs", "n_trees", "n_train", "n_test", "parameters"),
    "error",
)
_INTEGERS = ("n_per_class", "block_size", "n_components", "n_levels")


@dataclass
class Study:
    name: str
    scene: Scene
    plan: Plan
    machine: Machine
    runs: list[Run]
    splits: dict[tuple[Protocol, int], Split]
    outcomes: dict[Run, Outcome] = field(default_factory=dict)
    scores: dict[Run, Evaluation] = field(default_factory=dict)
    errors: dict[Run, str] = field(default_factory=dict)
    _rows: dict[Run, dict[str, Any]] = field(default_factory=dict)

    def setup(self, run: Run) -> Setup:
        setup = Setup(
            run.oversampler, run.n_components, run.seed, run.device, self.machine.n_threads, self.plan.n_trees
        )
        if run.device == "cpu":
            return setup
        return setup._replace(engine=self.plan.engine, memory_limit=self.plan.memory_limit)

    def truth(self, run: Run) -> np.ndarray:
        """The labels of the run's test pixels."""
        test = self.splits[run.protocol, run.seed].test
        return test[test != 0]

    def finish(self, run: Run, outcome: Outcome) -> None:
        legend = self.scene.legend
        self.scores[run] = evaluate(
            self.truth(run), outcome.predicted, truth_legend=legend, predicted_legend=legend
        )
        self.outcomes[run] = outcome

    def class_name(self, value: int) -> str:
        return self.scene.class_names.get(value, str(value))

    def frame(self) -> pd.DataFrame:
        """A row for each run that has ended, well or not."""
        for run in {*self.outcomes, *self.errors} - {*self._rows}:
            self._rows[run] = self._row(run)
        frame = pd.DataFrame([self._rows[run] for run in self.runs if run in self._rows], columns=_COLUMNS)
        return frame.astype(dict.fromkeys(_INTEGERS, "Int64") | {"train_size": float})

    def class_frame(self) -> pd.DataFrame:
        """A row for each class of each finished run."""
        rows = []
        for run in filter(self.scores.__contains__, self.runs):
            score = self.scores[run]
            columns = score.support, score.per_class_recall, score.per_class_precision, score.per_class_f1
            for values in zip(score.classes, score.class_names, *columns, strict=True):
                names = "class", "class_name", "support", "recall", "precision", "f1"
                rows.append(_settings(run) | dict(zip(names, values, strict=True)))
        frame = pd.DataFrame(rows)
        return frame.astype({name: "Int64" for name in _INTEGERS if name in frame})

    def _row(self, run: Run) -> dict[str, Any]:
        train, test = self.splits[run.protocol, run.seed]
        row = _settings(run) | {
            "engine": self.setup(run).engine,
            "n_jobs": self.machine.n_threads,
            "n_trees": self.plan.n_trees,
            "n_train": np.count_nonzero(train),
            "n_test": np.count_nonzero(test),
            "parameters": _describe(self.plan.methods[run.method].build(self.setup(run))),
            "error": self.errors.get(run),
        }
        if run in self.outcomes:
            row |= self.outcomes[run].facts | {name: getattr(self.scores[run], name) for name in METRICS}
        return row


def _settings(run: Run) -> dict[str, Any]:
    settings = run._asdict()
    return (
        {"method": run.method, "oversampler": run.oversampler} | settings.pop("protocol")._asdict() | settings
    )


def _describe(estimator: Any) -> str:
    given = {name: value for name, value in estimator.get_params(deep=False).items() if value is not None}
    return " ".join(
        f"{type(estimator).__name__}({', '.join(f'{k}={v!r}' for k, v in given.items())})".split()
    )
