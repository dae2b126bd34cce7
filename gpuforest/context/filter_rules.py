"""The edge-preserving filter's rules, which both devices run."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int16, int32, uint64

from gpuforest.kernels.cpu import Number, rule
from gpuforest.runtime.device import Array

PIXEL = 64  # the length of a step with no edge
_WALL = 32767  # an edge that no radius spans
_EDGE_FLOOR = float32(0.8)  # of a typical difference between neighbours: up to here it is all noise


class Lines(NamedTuple):
    """The rows, or the columns, of a part of an image. Pixels are numbered row by row, from its corner."""

    n_lines: Number
    length: Number
    line_step: Number
    pixel_step: Number
    n_channels: Number


class EdgeJob(NamedTuple):
    rows: Lines
    image: Array  # int16
    valid: Array  # bool
    weights: Array  # float32, for the first channels
    across: Array  # int16: the edge to each pixel's right
    down: Array


class PassJob(NamedTuple):
    lines: Lines
    source: Array  # int16
    edges: Array
    radius: Number
    edge_cost: Number
    target: Array


@rule
def pixel_of(lines: Lines, line: Number, place: Number) -> Number:
    return line * lines.line_step + place * lines.pixel_step


@rule
def measure_edges(job: EdgeJob, row: Number, col: Number) -> None:
    here = pixel_of(job.rows, row, col)
    job.across[uint64(here)] = _edge(job, here, here + 1, col + 1 < job.rows.length)
    job.down[uint64(here)] = _edge(job, here, here + job.rows.line_step, row + 1 < job.rows.n_lines)


@rule
def _edge(job: EdgeJob, here: Number, there: Number, inside: Number) -> Number:
    if not (inside and job.valid[uint64(here)] and job.valid[uint64(there)]):
        return int16(_WALL)
    square = float32(0)
    for channel in range(len(job.weights)):
        first = float32(job.image[uint64(here * job.rows.n_channels + channel)])
        second = float32(job.image[uint64(there * job.rows.n_channels + channel)])
        difference = (first - second) * job.weights[channel]
        square += difference * difference
    excess = max(np.sqrt(square) - _EDGE_FLOOR, float32(0))
    return int16(min(excess * float32(PIXEL), float32(_WALL)))


@rule
def step_from(job: PassJob, line: Number, place: Number) -> Number:
    """The length from `place` to the next."""
    return PIXEL + job.edge_cost * int32(job.edges[uint64(pixel_of(job.lines, line, place))])
