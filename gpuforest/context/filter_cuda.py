"""The edge-preserving filter on a GPU: a thread slides a window along a run of a line, in a few channels."""

import numpy as np
from numpy import float32, int16, int32, int64

from gpuforest.context.filter_rules import EdgeJob, PassJob, measure_edges, pixel_of, step_from
from gpuforest.kernels import cuda
from gpuforest.kernels.cpu import Number
from gpuforest.runtime.device import Array

CHANNELS = 4  # to a thread, which reads them as one int64
_THREADS = 128
_RUN = 64  # places for one thread: long against most windows, yet enough runs to fill a card


def launch_edges(job: EdgeJob) -> None:
    _measure_edges.launch(cuda.blocks_for(job.rows.n_lines * job.rows.length, _THREADS), _THREADS, job)


def launch_pass(job: PassJob) -> None:
    lines = job.lines._replace(n_channels=job.lines.n_channels // CHANNELS)
    job = job._replace(lines=lines, source=job.source.view(int64), target=job.target.view(int64))
    n_runs = cuda.blocks_for(lines.length, _RUN) * lines.n_lines
    _average_runs.launch(cuda.blocks_for(n_runs * lines.n_channels, _THREADS), _THREADS, job)


@cuda.kernel
def _measure_edges(job: EdgeJob) -> None:
    row = cuda.global_index() // job.rows.length
    if row < job.rows.n_lines:
        measure_edges(job, row, cuda.global_index() % job.rows.length)


@cuda.kernel
def _average_runs(job: PassJob) -> None:
    run, word = cuda.global_index() // job.lines.n_channels, cuda.global_index() % job.lines.n_channels
    line, start, length = run % job.lines.n_lines, int32(run // job.lines.n_lines * _RUN), job.lines.length
    if start >= length:
        return
    sums = cuda.local_array(int32, CHANNELS)
    for each in range(CHANNELS):
        sums[each] = 0
    _add(job, line, start, word, 1, sums)
    first, last = start, start  # the window's ends
    behind, ahead = int32(0), int32(0)  # and their distances
    while first > 0 and behind + step_from(job, line, first - 1) <= job.radius:
        first -= 1
        behind += step_from(job, line, first)
        _add(job, line, first, word, 1, sums)

    for place in range(start, int32(min(int64(start + _RUN), length))):
        while last + 1 < length and ahead + step_from(job, line, last) <= job.radius:
            ahead += step_from(job, line, last)
            last += 1
            _add(job, line, last, word, 1, sums)
        while behind > job.radius:
            _add(job, line, first, word, -1, sums)
            behind -= step_from(job, line, first)
            first += 1
        count, means = float32(last - first + 1), int64(0)
        for each in range(CHANNELS):
            means |= (int64(np.rint(float32(sums[each]) / count)) & 0xFFFF) << (16 * each)
        job.target[pixel_of(job.lines, line, place) * job.lines.n_channels + word] = means
        behind += step_from(job, line, place)
        ahead -= step_from(job, line, place)


def _add(job: PassJob, line: Number, place: Number, word: Number, sign: Number, sums: Array) -> None:
    values = job.source[pixel_of(job.lines, line, place) * job.lines.n_channels + word]
    for each in range(CHANNELS):
        sums[each] += sign * int32(int16(values >> (16 * each)))
