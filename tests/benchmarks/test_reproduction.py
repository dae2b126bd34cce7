from collections import Counter

from benchmarks import reproduction
from gpuforest.study.runner import run_study


def test_every_part_has_one_seed_before_any_has_two():
    plan = reproduction.Reproduction(["headline", "ablation", "shares", "sweep"], 3, "cpu", 500)
    n_headline, n_all = 7 * 2 + 4, 7 * 2 * 3 + 6 + 5 + 3
    assert Counter(run.seed for run in plan.runs[:n_all]) == {0: n_all}
    assert plan.runs[n_all : n_all + 2 * n_headline] == [
        run._replace(seed=seed) for seed in (1, 2) for run in plan.runs[:n_headline]
    ]


def test_nothing_starts_once_the_time_is_spent(pines):
    study = run_study(pines, reproduction.Reproduction(["sweep"], 1, "cpu", 500), seconds=0, verbose=False)
    assert (len(study.runs), study.outcomes, study.errors) == (5, {}, {})
