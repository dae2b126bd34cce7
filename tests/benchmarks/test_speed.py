import json

import numpy as np
import pytest

from benchmarks import gpu_counts, gpu_profile, gpu_speed, gpu_tables, tte
from benchmarks.jobs import Job, in_new_process, run_here
from benchmarks.measuring import measure
from gpuforest.runtime.device import resolve_device
from tests.support.nvml import nvml_stand_in


def test_a_measurement_waits_for_the_card_and_reads_its_memory_and_energy(card):
    device = resolve_device("cuda")
    card.reset_counts()
    energy = iter([1000, 3500])
    with nvml_stand_in(
        used=lambda: card.live_bytes, nvmlDeviceGetTotalEnergyConsumption=lambda _: next(energy)
    ):
        _, measured = measure(lambda: device.xp.zeros(2048 * 512, "u1"), device)
    assert (measured.peak_mb, measured.joules, card.synchronizations) == (1.048576, 2.5, 2)


def test_tte_writes_a_table_json_and_a_chart(card, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.jobs.gpu_problem", lambda: "so the stand-ins are used")
    monkeypatch.setattr(
        tte, "in_new_process", lambda job, n_runs: run_here(job, n_runs) | {"cold_seconds": 9}
    )
    tte.main(
        f"--rehearse --scenes indian_pines --methods rf adaboost --train-sizes 0.6 --out {tmp_path}".split()
    )
    cells = json.loads((tmp_path / "tte.json").read_text())["cells"]
    assert [(cell["method"], cell["column"], cell["device_used"]) for cell in cells] == [
        ("rf", "CPU", "cpu"),
        ("rf", "GPU", "cuda:0"),
        ("rf", "GPU, cuML", "cuda:0"),
        ("adaboost", "CPU", "cpu"),
    ]
    assert list(cells[1]["runs"][1]["stages"]) == ["PCA", "oversampling", "fit", "mapping"]
    assert "A rehearsal" in (tmp_path / "tte.md").read_text()
    assert (tmp_path / "tte.png").stat().st_size > 10_000


def test_a_job_that_fails_in_its_process_tells_why():
    with pytest.raises(RuntimeError, match="device must be"):
        in_new_process(Job(device="tpu"), n_runs=1)


def test_the_rows_beside_cuml_and_the_profile_rehearse(card, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.jobs.gpu_problem", lambda: "so the stand-ins are used")
    monkeypatch.setattr(gpu_tables, "TABLES", gpu_tables.TABLES[:2])
    monkeypatch.setattr(gpu_profile, "JOBS", dict(list(gpu_profile.JOBS.items())[:1]))
    gpu_speed.main(["tables", "profile", "--rehearse", "--out", str(tmp_path)])
    tables, profile = (
        json.loads((tmp_path / f"{row}.json").read_text())["lines"] for row in ("tables", "profile")
    )
    assert [line["what"].split(": ")[1] for line in tables] == [
        "fit",
        "cuML's fit",
        "predict_proba",
        "cuML's predict_proba",
    ] * 2
    assert {"search", "descend", "finish", "_vote"} < {line["what"].split(": ")[-1] for line in profile}


def test_the_counts_see_cupys_calls_and_kernels(card):
    values = resolve_device("cuda").put(np.arange(9))
    with gpu_counts.counting(card) as counts:
        values += 1
        (values * values * values).astype(np.float32)[:3].get()
    assert [counts[column] for column in gpu_counts.COLUMNS] == [0, 4, 0, 1, 0, 3]


def test_a_speed_row_has_the_gpu_beside_the_cpu(card, tmp_path):
    gpu_speed.main(["pines", "--rehearse", "--out", str(tmp_path)])
    gpu, cpu = json.loads((tmp_path / "pines.json").read_text())["lines"]
    assert (gpu["what"].split()[-1], cpu["what"].split()[-1]) == ("cuda:0", "cpu")
    assert "100.000% of the map the same" in cpu["remark"]
