"""The edge-preserving filter on a CPU: a mean is the difference of two running sums, found with no branch.

Columns go side by side, so that memory is read in runs. The sums are kept only for as long as a window can
reach back, and a place is written only after it has been summed, so a pass can work in place.
"""

import numpy as np
from numpy import float32, int32, uint64

from gpuforest.context.filter_rules import PIXEL, EdgeJob, PassJob, measure_edges, pixel_of, step_from
from gpuforest.kernels.cpu import entry, rule
from gpuforest.kernels.lanes import (
    LANES,
    aligned_zeros,
    as_float,
    load,
    nearest_int,
    prefetch,
    spread,
    store,
    where,
)
from gpuforest.runtime.device import Device
from gpuforest.runtime.threads import in_parallel, shares

_FEWEST_LINES = 32  # that are worth a thread
_COLUMNS = 8  # side by side
_STEPS = np.arange(LANES, dtype=int32)
_AHEAD = 4  # places; down a column, the processor does not foresee the next ones


def measure(job: EdgeJob, device: Device) -> None:
    tasks = shares(int(job.rows.n_lines), device.n_threads, _FEWEST_LINES)
    in_parallel(lambda span: _measure_rows(job, *span), tasks, device.n_threads)


def average(job: PassJob, device: Device) -> None:
    n_lines, length, line_step, _, n_channels = map(int, job.lines)
    group, reach = _COLUMNS if line_step == 1 else 1, int(job.radius) // PIXEL

    def average_some(span: tuple[int, int]) -> None:
        positions = np.empty(length + 2 * reach + LANES, int32)
        windows = np.empty((group, 3, length + LANES), int32)
        sums = aligned_zeros(group * n_channels << (2 * reach + 1).bit_length(), int32)
        _average_lines(job, *span, positions, windows, sums)

    in_parallel(average_some, shares(n_lines, device.n_threads, _FEWEST_LINES), device.n_threads)


@entry
def _measure_rows(job: EdgeJob, start: int, stop: int) -> None:
    for row in range(start, stop):
        for col in range(job.rows.length):
            measure_edges(job, row, col)


@entry
def _average_lines(
    job: PassJob, start: int, stop: int, positions: np.ndarray, windows: np.ndarray, sums: np.ndarray
) -> None:
    """`sums` is a ring. It is never cleared, since only differences count, even where they wrap around."""
    length, n, reach = job.lines.length, job.lines.n_channels, job.radius // PIXEL
    pitch = len(windows) * n
    ring, step = len(sums) // pitch - 1, job.lines.pixel_step * n
    for line in range(start, stop, len(windows)):
        count, corner = min(stop - line, len(windows)), pixel_of(job.lines, line, 0) * n
        for k in range(count):
            _find_windows(job, line + k, positions, windows, k, ring)
        for place in range(-reach, length):
            if place + reach < length:
                at = corner + (place + reach) * step
                before, after = ((place + reach) & ring) * pitch, ((place + reach + 1) & ring) * pitch
                for own in range(0, count * n, LANES):
                    store(sums, after + own, load(sums, before + own) + load(job.source, at + own))
            for k in range(count if place >= 0 else 0):
                low, high = windows[k, 0, uint64(place)], windows[k, 1, uint64(place)]
                at, size = corner + place * step + k * n, float32(windows[k, 2, uint64(place)])
                prefetch(job.source, at + (reach + _AHEAD) * step)
                for own in range(0, n, LANES):
                    total = load(sums, high + own) - load(sums, low + own)
                    store(job.target, at + own, nearest_int(as_float(total) / size))


@rule
def _find_windows(
    job: PassJob, line: int, positions: np.ndarray, windows: np.ndarray, k: int, ring: int
) -> None:
    """For each place of a group's k-th line: where its window's two sums lie in the ring, and its size."""
    length, reach, too_far = job.lines.length, job.radius // PIXEL, job.radius + 1
    position = 0
    for place in range(-reach, length + reach):
        positions[uint64(reach + place)] = position  # which may wrap around too
        position += min(step_from(job, line, place), too_far) if 0 <= place < length - 1 else too_far
    for place in range(0, length, LANES):
        here = load(positions, reach + place)
        first = end = spread(place) + load(_STEPS, 0)
        for distance in range(1, reach + 1):
            first = first - where(here - load(positions, reach + place - distance) < too_far, 1, 0)
            end = end + where(load(positions, reach + place + distance) - here < too_far, 1, 0)
        own, n = 3 * k * windows.shape[2] + place, job.lines.n_channels
        store(windows, own, ((first & ring) * len(windows) + k) * n)
        store(windows, own + windows.shape[2], (((end + 1) & ring) * len(windows) + k) * n)
        store(windows, own + 2 * windows.shape[2], end + 1 - first)
