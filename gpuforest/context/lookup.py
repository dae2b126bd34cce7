"""The bins of int16 columns, each by one look into a list. Both devices run this rule."""

from typing import NamedTuple

import numpy as np
from numpy import int64, uint8, uint64

from gpuforest.context.rows import Rows, places_of
from gpuforest.kernels.cpu import Number, entry, rule
from gpuforest.kernels.each import for_each
from gpuforest.runtime.device import Array, Device, array_module, to_host

_RUN = 64  # rows in an item: a cache line of each column's bins
_LOWEST = -(1 << 15)
_LENGTH = (1 << 16) + 4160  # so that the lists' middles do not all fall in one part of the cache


class LookupJob(NamedTuple):
    values: Array
    starts: Array  # int64, for each row
    columns: Array  # int64: their offsets
    lists: Array
    out: Array


def list_bins(edges: Array) -> Array:
    """uint8: for one column after another, the bin of every int16."""
    last_places = np.floor(to_host(edges).astype(float).clip(_LOWEST - 1, _LOWEST + _LENGTH - 1)) - _LOWEST
    sizes = np.diff(last_places.astype(int64), axis=1, prepend=-1)
    codes = np.tile(np.arange(edges.shape[1], dtype=uint8), len(edges))
    return array_module(edges).asarray(codes.repeat(sizes.ravel()))


def look_up(table: Rows, columns: Array, lists: Array, device: Device) -> Array:
    """What `Bins.encode` makes of these columns."""
    out = device.xp.empty((len(columns), len(table)), uint8)
    job = LookupJob(*places_of(table, columns), lists, out.ravel())
    for_each(_look_up, _look_up_span, job, -(-len(table) // _RUN), device)
    return out.T


@rule
def _look_up(job: LookupJob, run: Number, lane: Number, n_lanes: Number) -> None:
    for k in range(len(job.columns)):
        zero, column = k * _LENGTH - _LOWEST, job.columns[k]
        for row in range(run * _RUN + lane, min((run + 1) * _RUN, len(job.starts)), n_lanes):
            value = job.values[uint64(job.starts[uint64(row)] + column)]
            job.out[uint64(k * len(job.starts) + row)] = job.lists[uint64(zero + value)]


@entry
def _look_up_span(job: LookupJob, start: int, stop: int) -> None:
    for run in range(start, stop):
        _look_up(job, run, int64(0), int64(1))
