"""Seconds and peak memory. DF21's older Python runs this file too, so it imports nothing of ours."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

_ENOUGH_SECONDS = 1.5


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(work, most_runs=5):
    """What `work` gives, its best time, and the memory that its first run took."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = _peak_megabytes(), []
    while len(times) < most_runs and sum(times) < _ENOUGH_SECONDS:
        result, start = None, perf_counter()
        result = work()
        times.append(perf_counter() - start)
        if len(times) == 1:
            megabytes = _peak_megabytes() - before
    return result, Cost(min(times), megabytes)


def _peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def in_new_process(function, *args):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.peers.forests", "gpuforest.estimators.forests"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *args).result()


def figure(value):
    """Three significant digits, and no exponent."""
    return f"{float(f'{value:.3g}'):,g}" if value < 1e5 else f"{value:,.0f}"
